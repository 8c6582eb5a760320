# shellcheck shell=bash
# The set-up that ./run, ./test, bench/run and .ci/run share. Source it.
#
# Every step is quick and silent when its work is already done, and then needs no network. Steps speak only on standard
# error, keep the caller's working directory, and write only under $build. The shell may be macOS's bash 3.2.

set -euo pipefail

absolute() {
    case $1 in
    /*) echo "$1" ;;
    *) echo "$PWD/$1" ;;
    esac
}

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$(absolute "${REPRISE_BUILD:-$root/build}")
models=$(absolute "${REPRISE_MODELS:-$build/models}")

say() {
    echo "reprise: $*" >&2
}

die() {
    say "$@"
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# Runs a command, and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1 </dev/null) && return
    tail -n 60 <<<"$output" >&2
    return 1
}

# Whether FILE holds exactly TEXT. Such stamps record what a finished step was done for.
stamp_is() {
    [[ -f $1 && $(<"$1") == "$2" ]]
}

# Runs a command while no other set-up of this build folder does; a proxy may start several servers at once.
exclusively() {
    mkdir -p "$build"
    {
        if have flock; then
            flock 9
        fi
        "$@"
    } 9>"$build/setup.lock"
}

# shellcheck source=scripts/packages.sh
source "$root/scripts/packages.sh"
# shellcheck source=scripts/engine.sh
source "$root/scripts/engine.sh"
# shellcheck source=scripts/python.sh
source "$root/scripts/python.sh"

# Reads a build's output, and says once that it is compiling, if it is.
announce_work() {
    local line announced=
    while read -r line; do
        if [[ ! $announced && $line == *Building* ]]; then
            say "compiling in $1"
            announced=yes
        fi
    done
}

# compile FOLDER TARGET [CMAKE_OPTION...] builds against the chosen engine.
compile() {
    local folder=$1 target=$2 tests=OFF
    shift 2
    if pkg-config --exists cmocka; then
        tests=ON
    fi
    set -- -G Ninja -S "$root" -B "$folder" -DREPRISE_TESTS=$tests \
        "-DREPRISE_ENGINE_ROOT=$engine_root" "-DREPRISE_ENGINE_ROUTE=$engine_route" "$@"
    local wanted
    wanted="$* $(fingerprint "$engine_library")"
    if ! stamp_is "$folder/configured" "$wanted"; then
        quietly cmake "$@" || die "CMake could not configure $folder"
        echo "$wanted" >"$folder/configured"
    fi
    cmake --build "$folder" --target "$target" 2>&1 </dev/null | tee "$folder/build.log" | announce_work "$folder" || {
        tail -n 60 "$folder/build.log" >&2
        die "the build failed"
    }
}

# Builds TARGET in $build, with all that this takes.
set_up() {
    need_packages "${BUILD_PACKAGES[@]}"
    choose_engine
    compile "$build" "$1"
}

set_up_tests() {
    need_packages "${BUILD_PACKAGES[@]}" libcmocka-dev python3-venv chromium openssl
    need_tools valkey-server redis-server nginx promtool
    set_up all
    need_python test
    need_tiny_models
    need_talking_models dense hybrid window
}

# run_tests FOLDER [PYTEST_ARGUMENT...] runs the C and Python tests of one build.
run_tests() {
    local folder=$1
    shift
    (cd "$folder" && REPRISE_MODELS=$models ctest --parallel 2 --output-on-failure --no-tests=error)
    run_pytest "$folder" "$@"
}

run_pytest() {
    local folder=$1
    shift
    # Compute threads that spin while they wait would starve the other worker's server.
    REPRISE_BUILD=$folder REPRISE_MODELS=$models OMP_WAIT_POLICY=passive \
        "$python" -m pytest --numprocesses 2 --dist worksteal "$@"
}
