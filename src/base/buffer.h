// Growable bytes. A zeroed buffer is empty; once written, `data` is followed by a NUL that `size` does not count.
#pragma once

#include "base/text.h"

struct buffer {
    char *data; // owned
    size_t size;
    size_t capacity;
};

void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_append_text(struct buffer *buffer, struct text text);
void buffer_append_string(struct buffer *buffer, const char *string);
void buffer_append_byte(struct buffer *buffer, char byte);
void buffer_printf(struct buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Adds `size` unwritten bytes and returns the first, valid until the buffer next grows.
char *buffer_extend(struct buffer *buffer, size_t size);
void buffer_truncate(struct buffer *buffer, size_t size);

// The contents, never with NULL data, valid until the buffer next changes.
struct text buffer_text(const struct buffer *buffer);
void buffer_free(struct buffer *buffer);
