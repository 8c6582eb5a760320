# shellcheck shell=bash
# What ./run must know of the server's command line. The server itself checks it.

# has_flag 'NAME|NAME...' WORD... is whether one of the flags is among the words.
has_flag() {
    local names="|$1|" word
    shift
    for word; do
        word=${word%%=*}
        [[ $names == *"|${word//_/-}|"* && $word != *"|"* ]] && return
    done
    return 1
}

# flag_value NAME DEFAULT WORD... prints the last value given to the flag.
flag_value() {
    local name=$1 value=$2 previous='' word
    shift 2
    for word; do
        if [[ $previous == "$name" ]]; then
            value=$word
        elif [[ $word == "$name="* ]]; then
            value=${word#*=}
        fi
        previous=$word
    done
    echo "$value"
}

# Whether the command line needs a model, and neither it nor the environment names one.
lacks_model() {
    [[ ${1:-} != cache && ${1:-} != generate ]] &&
        [[ ! ${LLAMA_ARG_MODEL:-}${LLAMA_ARG_HF_REPO:-}${LLAMA_ARG_HF_FILE:-} ]] &&
        [[ ! ${LLAMA_ARG_MODEL_URL:-}${LLAMA_ARG_DOCKER_REPO:-}${LLAMA_ARG_MODELS_DIR:-} ]] &&
        ! has_flag '-m|--model|-hf|-hfr|--hf-repo|-hff|--hf-file|-mu|--model-url|-dr|--docker-repo|--models-dir' "$@" &&
        ! has_flag '-h|--help|--usage|--version|--list-devices|-cl|--cache-list|--completion-bash' "$@"
}

# Prints a curl command that asks a question of the server that these flags start.
curl_line() {
    local host port prefix scheme=http options=
    host=$(flag_value --host "${LLAMA_ARG_HOST:-127.0.0.1}" "$@")
    port=$(flag_value --port "${LLAMA_ARG_PORT:-9931}" "$@")
    prefix=$(flag_value --api-prefix "${LLAMA_ARG_API_PREFIX:-}" "$@")
    local address=$host:$port
    case $host in
    *.sock) options="--unix-socket $(printf %q "$host") " address=localhost ;;
    0.0.0.0) address=127.0.0.1:$port ;;
    ::) address="[::1]:$port" ;;
    *:*) address="[$host]:$port" ;;
    esac
    if [[ ${LLAMA_ARG_SSL_CERT_FILE:-} ]] || has_flag --ssl-cert-file "$@"; then
        scheme=https
    fi
    if [[ ${LLAMA_API_KEY:-}${LLAMA_ARG_API_KEY_FILE:-} ]] || has_flag '--api-key|--api-key-file' "$@"; then
        options+="-H 'Authorization: Bearer YOUR_KEY' "
    fi
    echo "curl $options'$scheme://$address$prefix/v1/chat/completions' -H 'Content-Type: application/json'" \
        "-d '{\"messages\":[{\"role\":\"user\",\"content\":\"What is the capital of France?\"}],\"temperature\":0}'"
}
