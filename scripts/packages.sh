# shellcheck shell=bash disable=SC2154 # setup.sh sets build
# System packages. They go by Debian's names, but are looked for by what they provide, so any origin will do.

# shellcheck disable=SC2034 # used by the scripts that source this one
BUILD_PACKAGES=(gcc libc6-dev cmake ninja-build pkg-config libevent-dev libjansson-dev libssl-dev libcurl4-openssl-dev
    libsqlite3-dev libxxhash-dev libhiredis-dev ca-certificates)

is_present() {
    case $1 in
    gcc) have "${CC:-cc}" ;;
    libc6-dev) "${CC:-cc}" -E - <<<'#include <stdio.h>' ;;
    ninja-build) have ninja ;;
    libevent-dev) pkg-config --exists libevent libevent_pthreads libevent_openssl ;;
    libjansson-dev) pkg-config --exists jansson ;;
    libssl-dev) pkg-config --exists openssl ;;
    libcurl4-openssl-dev) pkg-config --exists libcurl ;;
    libsqlite3-dev) pkg-config --exists sqlite3 ;;
    libxxhash-dev) pkg-config --exists libxxhash ;;
    libhiredis-dev) pkg-config --exists hiredis ;;
    libcmocka-dev) pkg-config --exists cmocka ;;
    libclang-rt-dev) compgen -G "$(clang -print-runtime-dir)/libclang_rt.fuzzer*" ;;
    python3-venv) python3 -c 'import ensurepip, venv' ;;
    ca-certificates) ! have apt-get || [[ -s /etc/ssl/certs/ca-certificates.crt ]] ;;
    debian-archive-keyring) [[ -f $DEBIAN_KEYRING ]] ;;
    *) have "$1" ;;
    esac >/dev/null 2>&1
}

# Installs those of the named packages that are missing, or stops and names them.
need_packages() {
    local package missing=()
    for package; do
        is_present "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    have apt-get || die "install this system's counterparts of these Debian packages (docs/install.md): ${missing[*]}"
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    say "installing with apt: ${missing[*]}"
    if ((EUID != 0)); then
        { have sudo && sudo true; } || die "as root, run: apt-get install ${missing[*]}"
        as_root=(sudo "${as_root[@]}")
    fi
    # One unreachable source fails the update, and may not matter to the install.
    quietly "${as_root[@]}" apt-get update || true
    quietly "${as_root[@]}" apt-get install --yes --no-install-recommends "${missing[@]}" ||
        die "apt could not install: ${missing[*]}"
}

# need_tools PROGRAM... makes $build/tools/PROGRAM run each of them. Their Debian packages would start system services,
# so those that the machine lacks are unpacked privately from Debian testing, where each has a package of its name.
need_tools() {
    local tools=$build/tools program path missing=()
    mkdir -p "$tools"
    for program; do
        if [[ -x $tools/$program ]]; then
            continue
        elif path=$(PATH=$PATH:/usr/sbin command -v "$program"); then
            ln -sf "$path" "$tools/$program"
        else
            missing+=("$program")
        fi
    done
    ((${#missing[@]})) || return 0

    local folder=$tools/debian-${missing[0]} mirror='' loaders
    if have apt-get; then
        mirror=$(debian_mirror)
    fi
    [[ $mirror ]] || die "put these on the PATH, or set REPRISE_DEBIAN_MIRROR: ${missing[*]}"
    need_packages debian-archive-keyring
    say "unpacking Debian testing's ${missing[*]} into $folder; nothing is installed"
    unpack_debian_packages "$mirror" "$folder" "${missing[@]}" || die "could not unpack: ${missing[*]}"
    loaders=("$folder"/usr/lib/*-linux-gnu*/ld-linux*)
    for program in "${missing[@]}"; do
        path=$(PATH=$folder/usr/bin:$folder/usr/sbin command -v "$program")
        rm -f "$tools/$program"
        printf '#!/usr/bin/env bash\nexec %q --library-path %q %q "$@"\n' "${loaders[0]}" "${loaders[0]%/*}" "$path" \
            >"$tools/$program"
        chmod +x "$tools/$program"
    done
}
