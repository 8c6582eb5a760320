#include "cli/hub_access.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/arena_printf.h"
#include "base/log.h"
#include "base/memory.h"
#include "cli/hub_cache.h"
#include "cli/text_file.h"

// Or NULL, also if it is empty.
static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool is_on(const char *name) {
    static const char *const spellings[] = {"1", "on", "yes", "true"};
    const char *value = variable(name);
    for (size_t i = 0; value && i < COUNT_OF(spellings); i++)
        if (strcasecmp(value, spellings[i]) == 0)
            return true;
    return false;
}

static bool take_token(struct hub_access *access, const char *given, struct arena *arena, struct error *error) {
    struct text token = text_trim(text_of(given ? given : ""));
    for (size_t i = 0; i < token.size; i++)
        if (!isgraph((unsigned char)token.data[i]))
            return fail(error, ERROR_INVALID, "the token has a space or a control character in it");
    access->token = token.size ? arena_copy(arena, token).data : NULL;
    return true;
}

// The one that `hf auth login` saved. Nobody asked for it, so a bad one must not stop a public download.
static void take_saved_token(struct hub_access *access, struct arena *arena) {
    static const struct hub_place places[] = {
        {"HF_TOKEN_PATH", ""},
        {"HF_HOME", "/token"},
        {"XDG_CACHE_HOME", "/huggingface/token"},
        {"HOME", "/.cache/huggingface/token"},
    };
    const char *path = hub_find_place(places, COUNT_OF(places), arena);
    if (!path || stat(path, &(struct stat){0}) != 0)
        return;
    struct error error = {0};
    const char *saved = text_file_read(path, arena, &error);
    if (!saved || !take_token(access, saved, arena, &error))
        log_line(LOG_WARNING, "the token in %s is not used: %s", path, error.message);
}

bool hub_access_read(struct hub_access *access, const struct hub_options *options, struct arena *arena,
                     struct error *error) {
    const char *other_hub = variable("MODEL_ENDPOINT"); // huggingface_hub would never send its token there
    const char *endpoint = other_hub ? other_hub : variable("HF_ENDPOINT");
    endpoint = endpoint ? endpoint : "https://huggingface.co";
    access->endpoint = arena_printf(arena, "%s%s", endpoint, text_ends_with(text_of(endpoint), TEXT("/")) ? "" : "/");
    access->offline = options->offline || is_on("HF_HUB_OFFLINE");
    if (!take_token(access, options->token, arena, error))
        return false;
    if (!access->token && !access->offline && !other_hub && !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
        take_saved_token(access, arena);
    return true;
}
