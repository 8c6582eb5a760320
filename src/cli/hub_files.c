#include "cli/hub_files.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/buffer.h"
#include "base/memory.h"

// A part of a split model ends in "-00002-of-00003.gguf".
enum { PART_DIGITS = 5, PART_ENDING = sizeof "-00001-of-00001.gguf" - 1, COUNT_OFFSET = sizeof "-00001-of-" - 1 };

struct part {
    int number, count;
    int stem; // the length of the path before the ending
};

void hub_files_add(struct hub_files *files, struct hub_file file) {
    files->items = alloc_grow(files->items, &files->capacity, files->count + 1, sizeof file);
    files->items[files->count++] = file;
}

void hub_files_free(struct hub_files *files) {
    free(files->items);
    *files = (struct hub_files){0};
}

static int part_number(const char *digits) {
    return strspn(digits, "0123456789") == PART_DIGITS ? (int)strtol(digits, NULL, 10) : 0;
}

// A file that is not split is part 1 of 1.
static struct part part_of(const char *path) {
    size_t length = strlen(path);
    if (length > PART_ENDING) {
        const char *ending = path + length - PART_ENDING;
        struct part part = {part_number(ending + 1), part_number(ending + COUNT_OFFSET), (int)(ending - path)};
        if (*ending == '-' && part.number && part.count && strncmp(ending + 1 + PART_DIGITS, "-of-", 4) == 0)
            return part;
    }
    return (struct part){1, 1, 0};
}

bool hub_is_model(const char *path) {
    static const char *const drafts[] = {"mtp-", "eagle3-", "dflash-", "dspark-"};
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path, *extension = strrchr(name, '.');
    for (size_t i = 0; i < COUNT_OF(drafts); i++)
        if (strncasecmp(name, drafts[i], strlen(drafts[i])) == 0)
            return false;
    return extension && strcasecmp(extension, ".gguf") == 0 && !strcasestr(name, "mmproj") &&
           !strcasestr(name, "imatrix") && part_of(path).number == 1;
}

// As a word of its own: F16 is not in BF16, nor Q4_K in Q4_K_M.
static bool names_quant(const char *path, const char *quant) {
    for (const char *at = path; (at = strcasestr(at, quant)); at++) {
        char after = at[strlen(quant)];
        if ((at == path || !isalnum((unsigned char)at[-1])) && after && strchr(".-/", after))
            return true;
    }
    return false;
}

static const struct hub_file *find_path(const struct hub_files *files, const char *path) {
    for (size_t i = 0; i < files->count; i++)
        if (strcmp(files->items[i].path, path) == 0)
            return &files->items[i];
    return NULL;
}

// A NULL quant matches any.
static const struct hub_file *find_quant(const struct hub_files *files, const char *quant) {
    for (size_t i = 0; i < files->count; i++)
        if (hub_is_model(files->items[i].path) && (!quant || names_quant(files->items[i].path, quant)))
            return &files->items[i];
    return NULL;
}

static const struct hub_file *find_wish(const struct hub_files *files, struct hub_wish wish) {
    if (wish.file)
        return find_path(files, wish.file);
    if (wish.quant)
        return find_quant(files, wish.quant);
    static const char *const usual[] = {"Q4_K_M", "Q8_0", NULL};
    const struct hub_file *found = NULL;
    for (size_t i = 0; i < COUNT_OF(usual) && !found; i++)
        found = find_quant(files, usual[i]);
    return found;
}

static bool fail_listing_models(const struct hub_files *files, struct hub_wish wish, struct error *error) {
    struct buffer names = {0};
    for (size_t i = 0; i < files->count; i++)
        if (hub_is_model(files->items[i].path))
            buffer_printf(&names, "%s%s", names.size ? ", " : "", files->items[i].path);
    if (names.size)
        fail(error, ERROR_INVALID, "it has no %s, only %s", wish.file ? wish.file : wish.quant, names.data);
    else
        fail(error, ERROR_INVALID, "it has no GGUF model; such repositories usually have names that end in -GGUF");
    buffer_free(&names);
    return false;
}

bool hub_choose(const struct hub_files *files, struct hub_wish wish, struct hub_files *parts, struct error *error) {
    const struct hub_file *chosen = find_wish(files, wish);
    if (!chosen)
        return fail_listing_models(files, wish, error);
    struct part split = part_of(chosen->path);
    for (int number = 1; number <= split.count; number++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s-%05d-of-%05d.gguf", split.stem, chosen->path, number, split.count);
        const struct hub_file *part = split.count == 1 ? chosen : find_path(files, path);
        if (!part)
            return fail(error, ERROR_INVALID, "it lacks the part %s", path);
        hub_files_add(parts, *part);
    }
    return true;
}

// Projectors are small and suffer from quantizing, so 16 bits come first.
const struct hub_file *hub_choose_projector(const struct hub_files *files) {
    static const char *const types[] = {"F16", "BF16", "Q8_0", NULL};
    for (size_t type = 0; type < COUNT_OF(types); type++) {
        for (size_t i = 0; i < files->count; i++) {
            const char *path = files->items[i].path, *slash = strrchr(path, '/');
            if (strcasestr(slash ? slash : path, "mmproj") && text_ends_with(text_of(path), TEXT(".gguf")) &&
                (!types[type] || names_quant(path, types[type])))
                return &files->items[i];
        }
    }
    return NULL;
}

bool hub_path_is_safe(const char *path) {
    for (const char *at = path; *at; at++)
        if (iscntrl((unsigned char)*at) || *at == '\\')
            return false;
    for (;; path++) {
        size_t length = strcspn(path, "/");
        if (strspn(path, ".") == length || length > NAME_MAX) // empty, "." or ".."
            return false;
        path += length;
        if (!*path)
            return true;
    }
}

bool hub_is_hash(const char *word, size_t digits) {
    return word && strlen(word) == digits && strspn(word, "0123456789abcdef") == digits;
}
