// A repository's files, on the Hub or in the cache, and the choice of a model among them. Pure.
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"

struct hub_file {
    const char *path;
    const char *id; // the blob's name: its SHA-256, or its Git hash if it is small; NULL in a listing of the cache
    uint64_t size;
};

// The strings are borrowed. A zeroed list is empty.
struct hub_files {
    struct hub_file *items; // owned
    size_t count, capacity;
};

// What the user asked for. With neither, a usual quant is chosen.
struct hub_wish {
    const char *file, *quant;
};

void hub_files_add(struct hub_files *files, struct hub_file file);
void hub_files_free(struct hub_files *files);

// Whether `path` is a language model or its first part, and not a projector, a draft or another helper.
bool hub_is_model(const char *path);

// Adds every part of the chosen model to `parts`, in order.
bool hub_choose(const struct hub_files *files, struct hub_wish wish, struct hub_files *parts, struct error *error);

// The projector to go with any of the models, or NULL.
const struct hub_file *hub_choose_projector(const struct hub_files *files);

// The Hub's answers become names on disk, so each is checked first.
bool hub_path_is_safe(const char *path);
bool hub_is_hash(const char *word, size_t digits);
enum { GIT_HASH_DIGITS = 40, SHA256_DIGITS = 64 };
