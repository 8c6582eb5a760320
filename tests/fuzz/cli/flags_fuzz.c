// A command line, with one argument on each line of the input.
#include <assert.h>
#include <string.h>

#include "cli/flags.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct settings settings = settings_defaults();
    struct words words = {0};
    words_split(&words, arena_copy(&settings.arena, (struct text){(const char *)data, size}).data, "\n",
                &settings.arena);
    char **arguments = (char **)arena_alloc(&settings.arena, ((size_t)words.count + 1) * sizeof *arguments);
    for (int i = 0; i < words.count; i++)
        arguments[i] = (char *)words.items[i];
    struct buffer notices = {0};
    struct error error = {0};
    bool ok = flags_parse(arguments, &settings, &notices, &error);
    // Paths made up by the fuzzer are never opened.
    bool names_file = settings.api_key_file || settings.template_file || settings.grammar_file || settings.schema_file;
    if (ok && !names_file)
        ok = settings_complete(&settings, &error);
    assert(ok || (error.message[0] && !strchr(error.message, '\n')));
    buffer_free(&notices);
    settings_free(&settings);
    return 0;
}
