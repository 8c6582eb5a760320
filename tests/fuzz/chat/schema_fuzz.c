// Converts the input as a JSON Schema in every spelling, and checks that whatever is built is well-formed GBNF.
#include <assert.h>
#include <string.h>

#include "chat/schema.h"
#include "engine/sampler.h"

static void convert(const json_t *schema, struct schema_options options, bool raw, bool quotable) {
    struct error error;
    struct gbnf *gbnf = gbnf_new();
    *gbnf_budget(gbnf) /= 100; // so that running out is explored too
    const char *rule = raw ? schema_raw_string_rule(gbnf, schema, &options, TEXT("</a>"), &error)
                           : schema_rule(gbnf, schema, &options, &error);
    if (rule) {
        gbnf_define(gbnf, "root", "%s", rule);
        struct grammar *grammar = grammar_new(NULL, gbnf_text(gbnf), &error);
        assert(grammar || strstr(error.message, "no finite text"));
        grammar_free(grammar);
    }
    assert(rule || quotable || !strstr(error.message, "schema: (null)"));
    gbnf_free(gbnf);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    json_t *schema = json_loadb((const char *)data, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    if (!schema)
        return 0;
    bool quotable = memmem(data, size, "(null)", 6); // an error may then quote it
    for (int mode = 0; mode < 4; mode++)
        convert(schema, (struct schema_options){.spelling = (enum schema_spelling)(mode % 3), .lenient = mode > 0},
                mode == 3, quotable);
    assert(schema_types(schema, NULL) <= SCHEMA_ANY);
    json_decref(schema_properties(schema, NULL));
    json_decref(schema);
    return 0;
}
