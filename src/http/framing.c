#include "http/framing.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"

const char *framing_header(const struct framing *framing, const char *name) {
    struct text head = buffer_text(&framing->head);
    size_t length = strlen(name);
    for (const char *line = head.data; line < head.data + head.size; line += strlen(line) + 1)
        if (strncasecmp(line, name, length) == 0 && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " ");
    return NULL;
}

// Returns the size, which is 0 unless `digits` are a positive number, and at most one more than a body may have.
static uint64_t announce(struct framing *framing, const char *digits, int base) {
    long long size = strtoll(digits, NULL, base);
    uint64_t counted = (uint64_t)MAX(0, MIN(size, MAX_BODY_BYTES + 1));
    framing->announced += counted;
    return counted;
}

static void end_head(struct framing *framing) {
    const char *coding = framing_header(framing, "Transfer-Encoding");
    const char *length = framing_header(framing, "Content-Length");
    bool chunked = coding && strncasecmp(coding, "chunked", strlen("chunked")) == 0;
    framing->part = chunked ? FRAMING_SIZE_LINE : FRAMING_REST;
    if (length && !chunked)
        announce(framing, length, 10);
}

// As for evhttp, a NUL ends a line's text, and blank lines between chunks are skipped.
static void end_line(struct framing *framing) {
    struct buffer *whole = &framing->line;
    buffer_truncate(whole, whole->size - (text_ends_with(buffer_text(whole), TEXT("\r\n")) ? 2 : 1));
    const char *line = whole->data;
    if (framing->part == FRAMING_HEAD && *line) {
        buffer_append(&framing->head, line, strlen(line) + 1);
    } else if (framing->part == FRAMING_HEAD) {
        end_head(framing);
    } else if (*line) {
        framing->chunk_left = announce(framing, line, 16);
        framing->part = framing->chunk_left ? FRAMING_CHUNK : FRAMING_REST;
    }
    buffer_truncate(whole, 0);
}

// Returns how many bytes it took.
static size_t read_line(struct framing *framing, struct text bytes) {
    const char *end = memchr(bytes.data, '\n', bytes.size);
    size_t size = end ? (size_t)(end - bytes.data) + 1 : bytes.size;
    framing->arrived += framing->part == FRAMING_HEAD ? 0 : size;
    if (framing->part == FRAMING_HEAD && (framing->head_bytes += size) > MAX_HEADER_BYTES) {
        framing->part = FRAMING_LONG_HEAD;
    } else if (framing->part == FRAMING_SIZE_LINE && framing->line.size + size > MAX_SIZE_LINE_BYTES) {
        framing->part = FRAMING_LONG_SIZE_LINE;
    } else {
        buffer_append(&framing->line, bytes.data, size);
        if (end)
            end_line(framing);
    }
    return size;
}

size_t framing_skip(struct framing *framing, size_t count) {
    if (framing->part == FRAMING_HEAD || framing->part == FRAMING_SIZE_LINE)
        return 0;
    if (framing->part == FRAMING_CHUNK) {
        count = MIN(count, framing->chunk_left);
        framing->chunk_left -= count;
        framing->part = framing->chunk_left ? FRAMING_CHUNK : FRAMING_SIZE_LINE;
    }
    framing->arrived += count;
    return count;
}

void framing_read(struct framing *framing, struct text bytes) {
    while (bytes.size) {
        size_t skipped = framing_skip(framing, bytes.size);
        bytes = text_slice(bytes, skipped ? skipped : read_line(framing, bytes), bytes.size);
    }
}

void framing_free(struct framing *framing) {
    buffer_free(&framing->head);
    buffer_free(&framing->line);
    *framing = (struct framing){0};
}
