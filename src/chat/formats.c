// The tables of call formats and reply styles.
#include "chat/formats.h"

#include <string.h>
#include <strings.h>

#include "base/memory.h"

// The opening tag of one argument, and so on, in each tagged family.
static const struct argument_tags QWEN_TAGS = {"<parameter=" HOLE_KEY ">\n", "<parameter=" HOLE_KEY ">\n",
                                               "\n</parameter>", "\n", ""};
static const struct argument_tags SEED_TAGS = {"<parameter=" HOLE_KEY ">", "<parameter=" HOLE_KEY ">", "</parameter>",
                                               "\n", ""};
static const struct argument_tags GLM_46_TAGS = {"<arg_key>" HOLE_KEY "</arg_key>\n<arg_value>",
                                                 "<arg_key>" HOLE_KEY "</arg_key>\n<arg_value>", "</arg_value>", "\n",
                                                 ""};
static const struct argument_tags GLM_47_TAGS = {"<arg_key>" HOLE_KEY "</arg_key><arg_value>",
                                                 "<arg_key>" HOLE_KEY "</arg_key><arg_value>", "</arg_value>", "", ""};
static const struct argument_tags MINIMAX_TAGS = {"<parameter name=\"" HOLE_KEY "\">",
                                                  "<parameter name=\"" HOLE_KEY "\">", "</parameter>", "\n", ""};
static const struct argument_tags DSML_TAGS = {"<｜DSML｜parameter name=\"" HOLE_KEY "\" string=\"false\">",
                                               "<｜DSML｜parameter name=\"" HOLE_KEY "\" string=\"true\">",
                                               "</｜DSML｜parameter>", "\n", ""};
static const struct argument_tags KIMI_TAGS = {"<|open|>argument key=\"" HOLE_KEY "\" type=\"" HOLE_TYPE "\"<|sep|>",
                                               "<|open|>argument key=\"" HOLE_KEY "\" type=\"string\"<|sep|>",
                                               "<|close|>argument<|sep|>", "", ""};
static const struct argument_tags PYTHON_TAGS = {HOLE_KEY "=", NULL, "", "", ", "};

#define JSON_CALL "{\"name\": \"" HOLE_NAME "\", \"arguments\": " HOLE_ARGUMENTS
#define FUNCTION_CALL HOLE_NAME ">\n" HOLE_ARGUMENTS "</function>\n"
#define LLAMA_CALL HOLE_NAME "\", \"parameters\": " HOLE_ARGUMENTS "}"
#define DSML_CALL "\n<｜DSML｜invoke name=\"" HOLE_NAME "\">\n" HOLE_ARGUMENTS "</｜DSML｜invoke>"
#define HARMONY_CALL(middle) "functions." HOLE_NAME middle "json<|message|>" HOLE_ARGUMENTS

// Where several signs are found in a template, the earlier row wins.
// clang-format off
static const struct call_format FORMATS[] = {
    {.name = "seed", .sign = "<seed:tool_call>", .spelling = SPELLING_PYTHON, .tags = &SEED_TAGS,
     .start = "<seed:tool_call>", .call = "\n<function=" FUNCTION_CALL "</seed:tool_call>",
     .between = "\n<seed:tool_call>"},

    {.name = "qwen3-coder", .sign = "<function=", .tags = &QWEN_TAGS,
     .start = "<tool_call>", .call = "\n<function=" FUNCTION_CALL "</tool_call>", .between = "\n<tool_call>"},
    {.name = "qwen3-coder", .tags = &QWEN_TAGS, .needs_name = true, // the outer tag is sometimes forgotten
     .start = "<function=", .call = FUNCTION_CALL "</tool_call>", .between = "\n<tool_call>\n<function="},

    {.name = "glm-4.6", .sign = "<arg_key>", .tags = &GLM_46_TAGS,
     .start = "<tool_call>", .call = HOLE_NAME "\n" HOLE_ARGUMENTS "</tool_call>", .between = "\n<tool_call>"},

    {.name = "glm-4.7", .sign = "<arg_key>", .tags = &GLM_47_TAGS,
     .start = "<tool_call>", .call = HOLE_NAME HOLE_ARGUMENTS "</tool_call>", .between = "<tool_call>"},

    {.name = "hermes", .sign = "<tool_call>",
     .start = "<tool_call>", .call = "\n" JSON_CALL "}\n</tool_call>", .between = "\n<tool_call>"},

    {.name = "lfm2", .sign = "List of tools:", .spelling = SPELLING_PYTHON, .tags = &PYTHON_TAGS,
     .start = "<|tool_call_start|>", .call = HOLE_NAME "(" HOLE_ARGUMENTS ")", .first = "[",
     .between = ", ", .end = "]<|tool_call_end|>"},

    {.name = "gemma4", .sign = "<|tool_call>", .spelling = SPELLING_GEMMA,
     .start = "<|tool_call>", .call = "call:" HOLE_NAME HOLE_ARGUMENTS "<tool_call|>", .between = "<|tool_call>"},

    {.name = "gpt-oss", .sign = "<|channel|>", .only_first = true,
     .start = " to=", .call = HARMONY_CALL("<|channel|>commentary ")},
    {.name = "gpt-oss", .only_first = true, .start = " to=", .call = HARMONY_CALL("<|channel|>commentary <|constrain|>")},
    {.name = "gpt-oss", .start = "<|channel|>commentary to=", .call = HARMONY_CALL(" <|constrain|>")},
    {.name = "gpt-oss", .start = "<|channel|>analysis to=", .call = HARMONY_CALL(" <|constrain|>")},

    {.name = "mistral-small", .sign = "[CALL_ID]",
     .start = "[TOOL_CALLS]", .call = HOLE_NAME "[CALL_ID]" HOLE_ID "[ARGS]" HOLE_ARGUMENTS, .between = "[TOOL_CALLS]"},

    {.name = "ministral", .sign = "[ARGS]",
     .start = "[TOOL_CALLS]", .call = HOLE_NAME "[ARGS]" HOLE_ARGUMENTS, .between = "[TOOL_CALLS]"},

    {.name = "mistral-nemo", .sign = "[TOOL_CALLS]",
     .start = "[TOOL_CALLS]", .first = "[", .call = JSON_CALL ", \"id\": \"" HOLE_ID "\"}", .between = ", ", .end = "]"},

    {.name = "deepseek-v3.1", .sign = "<｜tool▁sep｜>",
     .start = "<｜tool▁calls▁begin｜>",
     .call = "<｜tool▁call▁begin｜>" HOLE_NAME "<｜tool▁sep｜>" HOLE_ARGUMENTS "<｜tool▁call▁end｜>",
     .between = "", .end = "<｜tool▁calls▁end｜>"},

    {.name = "deepseek-r1", .sign = "<｜tool▁sep｜>",
     .start = "<｜tool▁calls▁begin｜>",
     .call = "<｜tool▁call▁begin｜>function<｜tool▁sep｜>" HOLE_NAME "\n```json\n" HOLE_ARGUMENTS "\n```<｜tool▁call▁end｜>",
     .between = "\n", .end = "<｜tool▁calls▁end｜>"},

    {.name = "deepseek-v3.2", .sign = "｜DSML｜", .tags = &DSML_TAGS,
     .start = "\n\n<｜DSML｜function_calls>", .call = DSML_CALL, .between = "", .end = "\n</｜DSML｜function_calls>"},

    {.name = "deepseek-v4", .sign = "｜DSML｜", .tags = &DSML_TAGS,
     .start = "\n\n<｜DSML｜tool_calls>", .call = DSML_CALL, .between = "", .end = "\n</｜DSML｜tool_calls>"},

    {.name = "kimi-k2", .sign = "<|tool_calls_section_begin|>", .named_ids = true,
     .start = "<|tool_calls_section_begin|>",
     .call = "<|tool_call_begin|>functions." HOLE_NAME ":" HOLE_NUMBER "<|tool_call_argument_begin|>" HOLE_ARGUMENTS
             "<|tool_call_end|>",
     .between = "", .end = "<|tool_calls_section_end|>"},

    {.name = "kimi-k3", .sign = "<|open|>", .tags = &KIMI_TAGS,
     .start = "<|open|>tools<|sep|>",
     .call = "<|open|>call tool=\"" HOLE_NAME "\" index=\"" HOLE_NUMBER "\"<|sep|>" HOLE_ARGUMENTS "<|close|>call<|sep|>",
     .between = "", .end = "<|close|>tools<|sep|><|close|>message<|sep|>"},

    {.name = "minimax-m2", .sign = "<minimax:tool_call>", .tags = &MINIMAX_TAGS,
     .start = "<minimax:tool_call>", .call = "\n<invoke name=\"" HOLE_NAME "\">\n" HOLE_ARGUMENTS "</invoke>",
     .between = "", .end = "\n</minimax:tool_call>"},

    {.name = "nemotron-v2", .sign = "<TOOLCALL>",
     .start = "<TOOLCALL>", .first = "[", .call = JSON_CALL "}", .between = ", ", .end = "]</TOOLCALL>"},

    {.name = "apertus", .sign = "<|tools_prefix|>",
     .start = "<|tools_prefix|>", .first = "[", .call = "{\"" HOLE_NAME "\": " HOLE_ARGUMENTS "}",
     .between = ", ", .end = "]<|tools_suffix|>"},

    {.name = "command-r7b", .sign = "<|START_ACTION|>",
     .start = "<|START_ACTION|>", .first = "[",
     .call = "\n    {\"tool_call_id\": \"" HOLE_NUMBER "\", \"tool_name\": \"" HOLE_NAME "\", \"parameters\": "
             HOLE_ARGUMENTS "}",
     .between = ",", .end = "\n]<|END_ACTION|>"},

    {.name = "functionary", .sign = ">>>all", .only_first = true, .needs_name = true, // the prompt ends in >>>
     .start = "", .call = HOLE_NAME "\n" HOLE_ARGUMENTS, .between = ">>>"},
    {.name = "functionary", .needs_name = true, .start = ">>>", .call = HOLE_NAME "\n" HOLE_ARGUMENTS, .between = ">>>"},

    {.name = "llama3", .sign = "<|start_header_id|>ipython", .only_first = true, .needs_name = true,
     .start = "{\"name\": \"", .call = LLAMA_CALL},
    {.name = "llama3", .only_first = true, .needs_name = true,
     .start = "{\"type\": \"function\", \"name\": \"", .call = LLAMA_CALL},
    {.name = "llama3", .start = "<|python_tag|>", .call = "{\"name\": \"" LLAMA_CALL},
    {.name = "llama3", .spelling = SPELLING_PYTHON, .tags = &PYTHON_TAGS,
     .start = "<|python_tag|>", .call = HOLE_NAME ".call(" HOLE_ARGUMENTS ")"},
};

static const struct reply_style STYLES[] = {
    {.sign = "<|channel|>", .open = "<|channel|>analysis<|message|>", .close = "<|end|><|start|>assistant",
     .close_is_heading = true,
     .text_openers = {"<|channel|>final<|message|>", "<|channel|>commentary<|message|>",
                      "<|channel|>final <|constrain|>json<|message|>"},
     .text_closers = {"<|end|><|start|>assistant"}},
    {.sign = "<|open|>", .open = "<|open|>think<|sep|>", .close = "<|close|>think<|sep|>",
     .text_openers = {"<|open|>response<|sep|>"},
     .text_closers = {"<|close|>response<|sep|>", "<|close|>message<|sep|>"}},
    {.sign = "<|START_THINKING|>", .open = "<|START_THINKING|>", .close = "<|END_THINKING|>",
     .text_openers = {"<|START_RESPONSE|>"}, .text_closers = {"<|END_RESPONSE|>"}},
    {.sign = "<|channel>", .open = "<|channel>thought", .close = "<channel|>"},
    {.sign = "[THINK]", .open = "[THINK]", .close = "[/THINK]"},
    {.sign = "<seed:think>", .open = "<seed:think>", .close = "</seed:think>"},
    {.sign = "<|inner_prefix|>", .open = "<|inner_prefix|>", .close = "<|inner_suffix|>"},
    {.sign = "think>", .open = "<think>", .close = "</think>"},
    {.sign = ">>>all", .text_openers = {"all\n"}},
};
// clang-format on

const struct call_format *format_next_spelling(const struct call_format *row) {
    return row + 1 < FORMATS + COUNT_OF(FORMATS) && strcmp(row[1].name, row->name) == 0 ? row + 1 : NULL;
}

const struct call_format *format_next(const struct call_format *previous) {
    if (!previous)
        return FORMATS;
    while (format_next_spelling(previous))
        previous++;
    return previous + 1 < FORMATS + COUNT_OF(FORMATS) ? previous + 1 : NULL;
}

const struct call_format *format_named(const char *name) {
    const struct call_format *format = format_next(NULL);
    while (format && strcasecmp(format->name, name) != 0)
        format = format_next(format);
    return format;
}

static bool mentions(const char *marker, struct text piece) {
    return marker && text_find(text_of(marker), piece, 0) != TEXT_NOT_FOUND;
}

const struct reply_style *style_detect(struct text template_source) {
    static const struct reply_style plain = {0};
    for (size_t i = 0; i < COUNT_OF(STYLES); i++)
        if (text_find(template_source, text_of(STYLES[i].sign), 0) != TEXT_NOT_FOUND)
            return &STYLES[i];
    return &plain;
}

bool dialect_uses(const struct dialect *dialect, struct text piece) {
    const struct reply_style *style = dialect->style;
    bool used = mentions(style->open, piece) || mentions(style->close, piece);
    for (int i = 0; i < STYLE_MARKER_LIMIT; i++)
        used = used || mentions(style->text_openers[i], piece) || mentions(style->text_closers[i], piece);
    for (const struct call_format *row = dialect->calls; row; row = format_next_spelling(row))
        used = used || mentions(row->start, piece);
    return used;
}

struct text pattern_next(const char **pattern, char *hole) {
    struct text literal = {*pattern, strcspn(*pattern, HOLES)};
    *hole = literal.data[literal.size];
    *pattern += literal.size + (*hole != 0);
    return literal;
}
