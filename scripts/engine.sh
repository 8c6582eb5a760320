# shellcheck shell=bash disable=SC2154 # setup.sh sets root and build
# Chooses the llama.cpp to build against, and fetches one if the machine has none.
#
# choose_engine sets engine_root, engine_route and engine_library. A fetched engine is used only once its stamp is
# written, so an interrupted download starts again. Functions that are called as conditions check each of their steps,
# because `set -e` does not apply there.

DEBIAN_KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

# Text that changes when one of the files does.
fingerprint() {
    LC_ALL=C TZ=UTC ls -iLln "$@" 2>/dev/null || true
}

# try_engine FOLDER ROUTE takes the engine in FOLDER if it passes the probes.
try_engine() {
    local probe=$build/probe output
    rm -rf "$probe"
    if ! output=$(cmake -G Ninja -S "$root/cmake/probe" -B "$probe" "-DREPRISE_ENGINE_ROOT=$1" 2>&1); then
        # CMake wraps its messages, and ends each with a call stack.
        output=$(tr -s ' \n' ' ' <<<"$output")
        output=${output#*Unusable engine: }
        say "passing over the engine in $1: ${output%% Call Stack*}"
        return 1
    fi
    engine_root=$1
    engine_route=$2
    engine_library=$(sed -n 's/^library=//p' "$probe/engine.txt")
}

# The folders, one a line, where an installed llama.cpp has its headers.
installed_engines() {
    local server prefix prefixes=(/usr/local /usr)
    if server=$(command -v llama-server); then
        prefixes=("$(dirname "$server")/.." "$(dirname "$(readlink -f "$server")")/.." "${prefixes[@]}")
    fi
    for prefix in "${prefixes[@]}"; do
        if [[ -f $prefix/include/llama.h || (-f $prefix/CMakeCache.txt && -f $prefix/../include/llama.h) ]]; then
            (cd "$prefix" && pwd -P)
        fi
    done | awk '!seen[$0]++'
}

try_installed_engines() {
    local prefix
    while IFS= read -r prefix; do
        try_engine "$prefix" "installed in $prefix" && return
    done < <(installed_engines)
    return 1
}

# shellcheck disable=SC2016 # apt expands these
debian_mirror() {
    local mirror=${REPRISE_DEBIAN_MIRROR:-}
    [[ $mirror ]] || mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian')
    if [[ ! $mirror ]] && grep -qsx ID=debian /etc/os-release; then
        # Container images come without package lists; then only the release's name marks Debian's own source.
        mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' \
            "Release: $(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)")
    fi
    head -n 1 <<<"$mirror"
}

wants_vulkan() {
    case ${REPRISE_VULKAN:-auto} in
    on) true ;;
    off) false ;;
    auto) [[ -e /dev/nvidiactl ]] || compgen -G '/dev/dri/renderD*' >/dev/null ;;
    *) die "REPRISE_VULKAN must be on, off or auto" ;;
    esac
}

# unpack_debian_packages MIRROR FOLDER PACKAGE... uses the machine's apt, with its proxies and signature checks, on
# private lists in which nothing is installed. So it downloads all that the packages need, down to the C library.
unpack_debian_packages() {
    local mirror=$1 folder=$2 work=$2.apt package
    shift 2
    rm -rf "$folder" "$work"
    mkdir -p "$folder" "$work"/{empty,lists/partial,cache/archives/partial} || return
    touch "$work/status"
    echo "deb [signed-by=$DEBIAN_KEYRING] $mirror testing main" >"$work/sources.list"
    cat >"$work/apt.conf" <<END
Dir::Etc { SourceList "$work/sources.list"; SourceParts "$work/empty"; };
Dir::Etc { Preferences "$work/empty/none"; PreferencesParts "$work/empty"; };
Dir::State { Lists "$work/lists"; status "$work/status"; extended_states "$work/extended_states"; };
Dir::Cache "$work/cache";
Dir::Cache::Archives "archives";
APT::Default-Release "";
APT::Architectures "$(dpkg --print-architecture)";
Acquire::Languages "none";
Debug::NoLocking "true";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
END
    quietly apt-get -c "$work/apt.conf" update --error-on=any || return
    quietly apt-get -c "$work/apt.conf" install --yes --download-only --no-install-recommends "$@" || return
    for package in "$work"/cache/archives/*.deb; do
        dpkg -x "$package" "$folder" || return
    done
    rm -rf "$work"
}

try_debian_engine() {
    have apt-get || return
    local folder=$build/engines/debian packages=(libllama-dev llama.cpp-tools libggml0-backend-rpc) mirror
    if wants_vulkan; then
        packages+=(libggml0-backend-vulkan)
        compgen -G '/usr/share/vulkan/icd.d/*' >/dev/null || compgen -G '/etc/vulkan/icd.d/*' >/dev/null ||
            say "to use the GPU, install its Vulkan driver: mesa-vulkan-drivers or nvidia-vulkan-icd"
    fi
    if ! stamp_is "$folder/fetched" "${packages[*]}"; then
        mirror=$(debian_mirror)
        if [[ ! $mirror ]]; then
            say "apt knows no Debian mirror; to use Debian's llama.cpp, set REPRISE_DEBIAN_MIRROR to the URL of one"
            return 1
        fi
        need_packages debian-archive-keyring
        say "unpacking Debian testing's ${packages[*]} into $folder; nothing is installed"
        unpack_debian_packages "$mirror" "$folder" "${packages[@]}" || return
        echo "${packages[*]}" >"$folder/fetched"
    fi
    try_engine "$folder" "Debian testing"
}

# keep_conda_licences PACKAGES FOLDER: conda leaves them in its cache of packages, and an installation needs them.
keep_conda_licences() {
    local licences
    mkdir -p "$2" || return
    while IFS= read -r licences; do
        cp -R "$licences" "$2/$(basename "${licences%/info/licenses}")" || return
    done < <(find "$1" -type d -path '*/info/licenses')
}

try_conda_engine() {
    local folder=$build/engines/conda package=llama.cpp installer
    # Left to choose, the solver may take the CUDA build and its gigabytes of libraries.
    [[ $OSTYPE == darwin* ]] || package='llama.cpp=*=cpu*'
    if ! stamp_is "$folder/fetched" "$package"; then
        installer=$(type -P micromamba mamba conda | head -n 1) || true
        if [[ ! $installer ]]; then
            say "conda-forge's llama.cpp needs micromamba, mamba or conda, and none is installed"
            return 1
        fi
        say "installing conda-forge's llama.cpp into $folder"
        rm -rf "$folder"
        CONDA_PKGS_DIRS=$folder.packages quietly "$installer" create --yes --prefix "$folder" \
            --override-channels --channel conda-forge "$package" || return
        keep_conda_licences "$folder.packages" "$folder/licenses" || return
        rm -rf "$folder.packages"
        echo "$package" >"$folder/fetched"
    fi
    try_engine "$folder" conda-forge
}

try_engines_in_order() {
    case $1 in
    debian) try_debian_engine ;;
    conda) try_conda_engine ;;
    "") try_installed_engines || try_debian_engine || try_conda_engine ;;
    *) try_engine "$1" "named: $1" || try_engines_in_order "" ;;
    esac
}

# Everything that the choice depends on, besides the chosen library.
engine_conditions() {
    local prefix
    echo "named=$1"
    if wants_vulkan; then
        echo vulkan
    fi
    installed_engines | while IFS= read -r prefix; do
        echo "$prefix"
        fingerprint "$prefix"/{include,../include}/llama.h
    done
}

choose_engine() {
    local named=${REPRISE_ENGINE:-} choice=$build/engine-choice conditions
    case $named in
    "" | debian | conda) ;;
    *) named=$(absolute "${named%/}") ;;
    esac
    conditions=$(engine_conditions "$named")

    engine_library=
    if [[ -f $choice ]]; then
        { read -r engine_root && read -r engine_route && read -r engine_library; } <"$choice" || true
    fi
    if ! stamp_is "$choice.conditions" "$conditions $(fingerprint "$engine_library")"; then
        rm -f "$choice.conditions"
        try_engines_in_order "$named" ||
            die "found no usable llama.cpp; set REPRISE_ENGINE to the folder of one (docs/install.md)"
        say "engine: $engine_route"
        printf '%s\n' "$engine_root" "$engine_route" "$engine_library" >"$choice"
        # A named engine that was passed over is tried, and reported, at every start.
        if [[ $named != /* || $named == "$engine_root" ]]; then
            echo "$conditions $(fingerprint "$engine_library")" >"$choice.conditions"
        fi
    fi
    if [[ $engine_route == conda-forge ]]; then
        say "conda-forge's llama.cpp is slower, on x86 CPUs by up to ten times; docs/install.md has other engines"
    fi
}
