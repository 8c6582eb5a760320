// Splits a template into text and the tokens of its tags, with trim_blocks and lstrip_blocks on.
#include <ctype.h>
#include <string.h>

#include "jinja/parser.h"
#include "jinja/unicode.h"

struct lexer {
    struct parser *p;
    struct text source;
    size_t at;
    int line;
};

static struct text rest(const struct lexer *l) {
    return text_slice(l->source, l->at, l->source.size);
}

static void move_to(struct lexer *l, size_t to) {
    for (; l->at < to; l->at++)
        l->line += l->source.data[l->at] == '\n';
}

static bool skip(struct lexer *l, const char *word) {
    bool found = text_starts_with(rest(l), text_of(word));
    if (found)
        move_to(l, l->at + strlen(word));
    return found;
}

static void skip_space(struct lexer *l) {
    move_to(l, l->source.size - jj_strip_space(rest(l), SIDE_LEFT).size);
}

static struct token *add_token(struct lexer *l, enum token_kind kind, struct text text) {
    struct parser *p = l->p;
    p->tokens = alloc_grow(p->tokens, &p->token_capacity, p->token_count + 1, sizeof *p->tokens);
    p->tokens[p->token_count] = (struct token){.kind = kind, .line = l->line, .text = text};
    return &p->tokens[p->token_count++];
}

// Moves over the closing delimiter, if it comes next, and the white space that it swallows.
static bool skip_closer(struct lexer *l, const char *closer) {
    struct lexer after = *l;
    bool is_print = closer[0] == '}';
    bool strip = skip(&after, "-");
    bool keep = !strip && (is_print || skip(&after, "+"));
    if (!skip(&after, closer))
        return false;
    if (strip)
        skip_space(&after);
    else if (!keep)
        skip(&after, "\n");
    *l = after;
    return true;
}

// Adds the text before the tag at `tag`, and moves over the tag's opening delimiter.
static void add_text_before(struct lexer *l, size_t tag) {
    const char *source = l->source.data; // ends in a NUL
    struct text text = text_slice(l->source, l->at, tag);
    char sign = source[tag + 2];
    struct text stripped = jj_strip_space(text, SIDE_RIGHT);
    if (sign == '-') {
        text = stripped;
    } else if (sign != '+' && source[tag + 1] != '{') {
        size_t line_start = tag;
        while (line_start > l->at + stripped.size && source[line_start - 1] != '\n')
            line_start--;
        if (line_start == 0 || source[line_start - 1] == '\n')
            text.size = line_start - l->at;
    }
    if (text.size)
        add_token(l, TOKEN_TEXT, text);
    move_to(l, tag + 2 + (sign == '-' || sign == '+'));
}

static bool skip_word(struct lexer *l, const char *word) {
    skip_space(l);
    bool found = skip(l, word);
    skip_space(l);
    return found;
}

static bool read_raw(struct lexer *l) {
    struct lexer body = *l;
    if (!skip_word(&body, "raw") || !(skip(&body, "%}") || (rest(&body).data[0] == '-' && skip_closer(&body, "%}"))))
        return false;
    for (size_t tag = body.at; (tag = text_find(l->source, TEXT("{%"), tag)) != TEXT_NOT_FOUND; tag += 2) {
        struct lexer end = {.source = l->source, .at = tag + 2};
        if (!skip(&end, "-"))
            skip(&end, "+");
        if (skip_word(&end, "endraw") && skip_closer(&end, "%}")) {
            *l = body;
            add_text_before(l, tag);
            move_to(l, end.at);
            return true;
        }
    }
    jj_reject(l->p, l->line, "'raw' has no 'endraw'");
}

static void skip_comment(struct lexer *l) {
    size_t end = text_find(l->source, TEXT("#}"), l->at);
    if (end == TEXT_NOT_FOUND)
        jj_reject(l->p, l->line, "the comment has no end");
    bool has_sign = end > l->at && (l->source.data[end - 1] == '-' || l->source.data[end - 1] == '+');
    move_to(l, end - has_sign);
    skip_closer(l, "#}");
}

static size_t name_size(struct text text) {
    size_t size = 0;
    for (size_t at = 0; at < text.size; size = at) {
        uint32_t character = jj_next_character(text, &at);
        if (character != '_' && !jj_in_class(character, CLASS_WORD))
            break;
    }
    return size;
}

static size_t sign_size(struct lexer *l) {
    static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">="};
    struct text text = rest(l);
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (text_starts_with(text, text_of(pairs[i])))
            return 2;
    if (text.data[0] && strchr("+-*/%~[](){}<>=.:|,;", text.data[0]))
        return 1;
    size_t size = 0;
    jj_next_character(text, &size);
    jj_reject(l->p, l->line, "unexpected character '%.*s'", (int)size, text.data);
}

static const struct token *read_token(struct lexer *l) {
    struct text text = rest(l);
    struct token *token = add_token(l, TOKEN_LITERAL, text);
    if (text.data[0] == '"' || text.data[0] == '\'') {
        text.size = jj_read_string(l->p, text, token);
    } else if (isdigit((unsigned char)text.data[0])) {
        text.size = jj_read_number(l->p, text, text.data[-1] == '.', token);
    } else {
        size_t size = name_size(text);
        token->kind = size ? TOKEN_NAME : TOKEN_SIGN;
        text.size = size ? size : sign_size(l);
    }
    token->text = text;
    move_to(l, l->at + text.size);
    return token;
}

static void read_tag(struct lexer *l, const char *opener, const char *closer) {
    int line = add_token(l, TOKEN_SIGN, text_of(opener))->line;
    for (int braces = 0;;) {
        skip_space(l);
        struct lexer before = *l;
        if (braces <= 0 && skip_closer(l, closer)) {
            add_token(&before, TOKEN_SIGN, text_of(closer));
            return;
        }
        if (l->at == l->source.size)
            jj_reject(l->p, line, "'%s' has no '%s'", opener, closer);
        const struct token *token = read_token(l);
        braces += jj_token_is(token, "{") - jj_token_is(token, "}");
    }
}

// A copy without a byte order mark or a last newline, in which every line ends in \n.
static struct text normalize(struct parser *p, struct text source) {
    char *copy = arena_alloc(p->arena, source.size + 1);
    size_t size = 0;
    for (size_t at = text_starts_with(source, TEXT("\xef\xbb\xbf")) ? 3 : 0; at < source.size; at++) {
        if (source.data[at] != '\r')
            copy[size++] = source.data[at];
        else if (at + 1 == source.size || source.data[at + 1] != '\n')
            copy[size++] = '\n';
    }
    if (size && copy[size - 1] == '\n')
        copy[--size] = '\0';
    return (struct text){copy, size};
}

void jj_tokenize(struct parser *p, struct text source) {
    struct lexer l = {.p = p, .source = normalize(p, source), .line = 1};
    for (size_t at = 0; (at = text_find(l.source, TEXT("{"), at)) != TEXT_NOT_FOUND;) {
        char kind = l.source.data[at + 1];
        if (kind != '{' && kind != '%' && kind != '#') {
            at++;
            continue;
        }
        add_text_before(&l, at);
        if (kind == '#')
            skip_comment(&l);
        else if (kind == '{')
            read_tag(&l, "{{", "}}");
        else if (!read_raw(&l))
            read_tag(&l, "{%", "%}");
        at = l.at;
    }
    if (rest(&l).size)
        add_token(&l, TOKEN_TEXT, rest(&l));
    move_to(&l, l.source.size);
    add_token(&l, TOKEN_END, TEXT(""));
    p->at = p->tokens;
}
