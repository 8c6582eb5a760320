# shellcheck shell=bash disable=SC2154 # setup.sh sets root, build and models
# The Python environment, and the models that it makes.

python=$build/venv/bin/python

# Installs requirements/NAME.txt into the environment.
need_python() {
    local stamp=$build/venv/installed-$1 wanted
    wanted=$(cat "$root"/requirements/*.txt | cksum)
    if [[ -x $python ]] && stamp_is "$stamp" "$wanted"; then
        return
    fi
    need_packages python3-venv
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || die "this needs Python 3.11 or later as python3"
    say "installing the Python packages of requirements/$1.txt into $build/venv"
    quietly python3 -m venv "$build/venv" || die "could not create $build/venv"
    quietly "$python" -m pip install --no-cache-dir --requirement "$root/requirements/$1.txt" \
        --constraint "$root/requirements/pins.txt" || die "pip could not install requirements/$1.txt"
    echo "$wanted" >"$stamp"
}

# Makes smollm2-KIND.gguf for each KIND (dense, hybrid, window) that is missing or older than its recipe.
need_talking_models() {
    local kind stale=() recipe=$root/tools/talking_models.py
    for kind; do
        [[ $models/smollm2-$kind.gguf -nt $recipe ]] || stale+=("$kind")
    done
    ((${#stale[@]})) || return 0
    need_python models
    say "fetching SmolLM2-135M-Instruct (270 MB) from huggingface.co, and converting it into $models: ${stale[*]}"
    HF_HUB_CACHE=$build/downloads HF_XET_CACHE=$build/downloads/xet "$python" "$recipe" "$models" "${stale[@]}" >&2 ||
        die "could not make the model; name one of your own with -m FILE"
}

need_tiny_models() {
    "$python" "$root/tools/tiny_models.py" --update "$models"
}
