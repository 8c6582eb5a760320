# shellcheck shell=bash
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
    prometheus) have promtool ;;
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
