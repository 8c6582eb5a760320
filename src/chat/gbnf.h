// Builds the text of a GBNF grammar. Every string that it returns is an expression that can stand in a later rule, and
// lives as long as the builder. A control token matches only quoted literals, never a class or "any text".
#pragma once

#include "base/text.h"

struct gbnf;

struct gbnf *gbnf_new(void);
void gbnf_free(struct gbnf *gbnf);

// Adds a rule with this body and returns its name. Equal bodies share one rule.
const char *gbnf_rule(struct gbnf *gbnf, const char *format, ...) __attribute__((format(printf, 2, 3)));

// For recursion: a new name now, and its body later. Defining the name "root" completes the grammar.
const char *gbnf_declare(struct gbnf *gbnf);
void gbnf_define(struct gbnf *gbnf, const char *name, const char *format, ...) __attribute__((format(printf, 3, 4)));

// `text` in quotes.
const char *gbnf_literal(struct gbnf *gbnf, struct text text);

// Any text, empty too, that does not contain `delimiter`. It does not match the delimiter that follows it.
const char *gbnf_without(struct gbnf *gbnf, struct text delimiter);

// The rules so far, for grammar_new. Valid until the builder next changes.
const char *gbnf_text(const struct gbnf *gbnf);

// A copy of the formatted text, which lives as long as the builder.
const char *gbnf_format(struct gbnf *gbnf, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Where to keep the rule for `key`, so that it is built once. It starts as NULL.
const char **gbnf_memo(struct gbnf *gbnf, struct text key);

// The work that this grammar may still cost, for all who add to it to draw on. It is spent once negative.
long *gbnf_budget(struct gbnf *gbnf);
