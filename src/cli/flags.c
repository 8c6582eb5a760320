// Walks the table of flags, and stores one flag's value.
#include "cli/flags.h"

#include <assert.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"

bool flag_next(struct flag_cursor *cursor) {
    if (!cursor->group) {
        *cursor = (struct flag_cursor){honoured_flags, honoured_flags->flags, 0};
        return true;
    }
    cursor->index++;
    if (++cursor->flag < cursor->group->flags + cursor->group->count)
        return true;
    bool honoured = cursor->group->class == FLAG_HONOURED;
    cursor->group++;
    if (!cursor->group->count && honoured)
        cursor->group = other_flags;
    cursor->flag = cursor->group->flags;
    return cursor->group->count > 0;
}

size_t flag_count(void) {
    struct flag_cursor cursor = {0};
    while (flag_next(&cursor))
        continue;
    return cursor.index;
}

static bool same_name(struct text known, struct text typed) {
    if (known.size != typed.size)
        return false;
    bool is_long = text_starts_with(typed, TEXT("--"));
    for (size_t i = 0; i < known.size; i++)
        if (known.data[i] != (is_long && typed.data[i] == '_' ? '-' : typed.data[i]))
            return false;
    return true;
}

bool flag_find(struct text name, struct flag_cursor *found, bool *negated) {
    for (*found = (struct flag_cursor){0}; flag_next(found);) {
        *negated = false;
        for (const char *rest = found->flag->names; *rest; rest += strspn(rest, " ")) {
            struct text known = {rest, strcspn(rest, " ")};
            if (*rest == '/')
                *negated = true;
            else if (same_name(known, name))
                return true;
            rest += known.size;
        }
    }
    return false;
}

bool flag_variable(const struct flag *flag, bool negated, struct buffer *out) {
    if (!flag->variable || (negated && !strchr(flag->names, '/')))
        return false;
    if (flag->variable[0] != '$') {
        buffer_printf(out, "LLAMA_ARG_%s%s", negated ? "NO_" : "", flag->variable);
        return true;
    }
    const char *name = flag->variable + 1;
    int prefix = (int)strcspn(name, "_");
    buffer_printf(out, "%.*s%s%s", prefix, name, negated ? "_NO" : "", name + prefix);
    return true;
}

enum flag_source flag_source(const struct settings *settings, const char *name) {
    struct flag_cursor cursor;
    bool negated, known = flag_find(text_of(name), &cursor, &negated);
    assert(known);
    return settings->sources[cursor.index];
}

// The word of "a|b|c" that equals `word` in any case; with no data if there is none.
static struct text pick(const char *words, const char *word) {
    while (*words) {
        size_t length = strcspn(words, "|");
        if (length == strlen(word) && strncasecmp(words, word, length) == 0)
            return (struct text){words, length};
        words += length + (words[length] == '|');
    }
    return (struct text){0};
}

bool flag_read_choice(const char *word, enum choice *choice) {
    *choice = pick("on|true|1|enabled|yes", word).data     ? CHOICE_ON
              : pick("off|false|0|disabled|no", word).data ? CHOICE_OFF
                                                           : CHOICE_AUTO;
    return *choice != CHOICE_AUTO || pick("auto|-1", word).data;
}

static bool read_integer(const char *value, long long least, long long most, long long *number, struct error *error) {
    return (word_to_integer(value, number) && *number >= least && *number <= most) ||
           fail(error, ERROR_INVALID, "'%s' is not a whole number from %lld to %lld", value, least, most);
}

static bool store_integer(const struct flag *flag, const char *value, void *field, struct error *error) {
    long long number;
    bool seed = flag->type == TYPE_SEED;
    if (!read_integer(value, seed ? -1 : flag->least, seed ? (long long)UINT32_MAX : flag->most, &number, error))
        return false;
    if (seed)
        *(uint32_t *)field = (uint32_t)number;
    else
        *(int *)field = (int)number;
    return true;
}

static bool store_real(const struct flag *flag, const char *value, void *field, struct error *error) {
    double number;
    if (!word_to_real(value, &number))
        return fail(error, ERROR_INVALID, "'%s' is not a number", value);
    if (number < flag->least)
        return fail(error, ERROR_INVALID, "'%s' is less than %d", value, flag->least);
    if (flag->type == TYPE_OPTIONAL_REAL)
        *(struct optional_float *)field = (struct optional_float){true, (float)number};
    else
        *(float *)field = (float)number;
    return true;
}

static bool store_string(const struct flag *flag, const char *value, const char **field, struct arena *arena,
                         struct error *error) {
    struct text text = flag->type == TYPE_ONE_OF ? pick(flag->value, value) : text_of(value);
    if (!text.data)
        return fail(error, ERROR_INVALID, "'%s' is not one of %s", value, flag->value);
    struct buffer whole = {0};
    if (flag->type == TYPE_JOINED && *field)
        buffer_printf(&whole, "%s,", *field);
    buffer_append_text(&whole, text);
    *field = whole.size ? arena_copy(arena, buffer_text(&whole)).data : NULL;
    buffer_free(&whole);
    return true;
}

bool flag_store(const struct flag *flag, const char *value, struct settings *settings, struct error *error) {
    void *field = (char *)settings + flag->offset;
    switch (flag->type) {
    case TYPE_NONE:
        break;
    case TYPE_SWITCH:
    case TYPE_INVERSE:
        *(bool *)field = (strcmp(value, "on") == 0) == (flag->type == TYPE_SWITCH);
        break;
    case TYPE_CHOICE:
        return flag_read_choice(value, field) || fail(error, ERROR_INVALID, "'%s' is not on, off or auto", value);
    case TYPE_INTEGER:
    case TYPE_SEED:
        return store_integer(flag, value, field, error);
    case TYPE_REAL:
    case TYPE_OPTIONAL_REAL:
        return store_real(flag, value, field, error);
    case TYPE_STRING:
    case TYPE_ONE_OF:
    case TYPE_JOINED:
        return store_string(flag, value, (const char **)field, &settings->arena, error);
    case TYPE_LIST:
        words_split(field, value, ",", &settings->arena);
        break;
    case TYPE_EACH:
        words_add(field, text_of(value), &settings->arena);
        break;
    }
    return true;
}
