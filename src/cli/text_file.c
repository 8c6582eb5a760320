#include "cli/text_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

enum { MOST_MIB = 16 }; // the largest templates and schemas are a hundredth of this

static bool read_lines(FILE *file, struct buffer *out, struct error *error) {
    for (int byte, previous = 0; (byte = getc(file)) != EOF; previous = byte) {
        if (out->size >= (size_t)MOST_MIB << 20)
            return fail(error, ERROR_INVALID, "it is larger than %d MiB", MOST_MIB);
        if (byte != '\n' || previous != '\r')
            buffer_append_byte(out, (char)(byte == '\r' ? '\n' : byte));
    }
    if (ferror(file))
        return fail(error, ERROR_INVALID, "%s", strerror(errno));
    struct text text = buffer_text(out);
    return (utf8_valid(text) && !memchr(text.data, 0, text.size)) ||
           fail(error, ERROR_INVALID, "it is not UTF-8 text; save it as UTF-8");
}

const char *text_file_read(const char *path, struct arena *arena, struct error *error) {
    struct buffer contents = {0};
    FILE *file = fopen(path, "r");
    bool ok = file ? read_lines(file, &contents, error) : fail(error, ERROR_INVALID, "%s", strerror(errno));
    if (file)
        fclose(file);
    struct text text = buffer_text(&contents), mark = TEXT("\xef\xbb\xbf");
    if (text_starts_with(text, mark))
        text = text_slice(text, mark.size, text.size);
    const char *result = ok ? arena_copy(arena, text).data : NULL;
    buffer_free(&contents);
    if (!ok)
        fail_within(error, "cannot read %s", path);
    return result;
}
