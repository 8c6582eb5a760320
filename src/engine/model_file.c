// Reads headers only, through the engine's own GGUF reader.
#include "engine/model_file.h"

#include <errno.h>
#include <gguf.h>
#include <limits.h>
#include <llama.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "engine/backend.h"

// Any type of integer or truth value, or `otherwise`.
static int64_t number_of(const struct gguf_context *header, const char *prefix, const char *name, int64_t otherwise) {
    char key[128];
    snprintf(key, sizeof key, "%s.%s", prefix, name);
    int64_t id = gguf_find_key(header, key);
    switch (id < 0 ? GGUF_TYPE_COUNT : gguf_get_kv_type(header, id)) {
    case GGUF_TYPE_BOOL:
        return gguf_get_val_bool(header, id);
    case GGUF_TYPE_UINT16:
        return gguf_get_val_u16(header, id);
    case GGUF_TYPE_UINT32:
        return gguf_get_val_u32(header, id);
    case GGUF_TYPE_INT32:
        return gguf_get_val_i32(header, id);
    default:
        return otherwise;
    }
}

static const char *string_of(const struct gguf_context *header, const char *key) {
    int64_t id = gguf_find_key(header, key);
    return id >= 0 && gguf_get_kv_type(header, id) == GGUF_TYPE_STRING ? gguf_get_val_str(header, id) : "";
}

static bool check_magic(const char *path, uint64_t *size, struct error *error) {
    struct stat status;
    if (stat(path, &status) != 0)
        return fail(error, ERROR_INVALID, "%s", strerror(errno));
    if (!S_ISREG(status.st_mode))
        return fail(error, ERROR_INVALID, "this is %s, not a GGUF file",
                    S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
    FILE *stream = fopen(path, "rb");
    if (!stream)
        return fail(error, ERROR_INVALID, "%s", strerror(errno));
    char start[32] = {0};
    size_t got = fread(start, 1, sizeof start - 1, stream);
    fclose(stream);
    *size = (uint64_t)status.st_size;
    if (strstr(start, "git-lfs"))
        return fail(error, ERROR_INVALID, "this is a Git LFS pointer, not the model; run `git lfs pull`");
    if (memcmp(start, GGUF_MAGIC, strlen(GGUF_MAGIC)) != 0)
        return fail(error, ERROR_INVALID, got ? "this is not a GGUF file" : "the file is empty");
    return true;
}

static uint64_t bytes_needed(const struct gguf_context *header) {
    uint64_t needed = 0;
    for (int64_t i = 0; i < gguf_get_n_tensors(header); i++)
        needed = MAX(needed, gguf_get_data_offset(header) + gguf_get_tensor_offset(header, i) +
                                 gguf_get_tensor_size(header, i));
    return needed;
}

static void note_layers(const struct gguf_context *header, struct model_file *file) {
    for (int64_t i = 0; i < gguf_get_n_tensors(header); i++) {
        const char *name = gguf_get_tensor_name(header, i);
        file->has_trunk |= text_starts_with(text_of(name), TEXT("blk.0."));
        file->has_head |= strstr(name, "nextn.") != NULL;
    }
}

// The header of one whole part, whose size and layers are added to `file`. The caller frees it.
static struct gguf_context *open_part(const char *path, struct model_file *file, struct error *error) {
    uint64_t size = 0;
    if (!check_magic(path, &size, error))
        return NULL;
    backend_forget_errors();
    struct gguf_context *header = gguf_init_from_file(path, (struct gguf_init_params){.no_alloc = true});
    if (!header) {
        backend_fail(error, ERROR_INVALID, "the GGUF header is cut short, damaged or too new for this engine");
        return NULL;
    }
    uint64_t needed = bytes_needed(header);
    if (size < needed) {
        fail(error, ERROR_INVALID, "the file is cut short: it has %llu of %llu bytes", (unsigned long long)size,
             (unsigned long long)needed);
        gguf_free(header);
        return NULL;
    }
    file->bytes += size;
    note_layers(header, file);
    return header;
}

static bool add_other_parts(const char *path, const struct gguf_context *first, struct model_file *file,
                            struct error *error) {
    int count = (int)number_of(first, "split", "count", 1);
    char prefix[PATH_MAX], part_path[PATH_MAX];
    if (count > 1 && !llama_split_prefix(prefix, sizeof prefix, path, 0, count))
        return fail(error, ERROR_INVALID, "the model has %d parts; name the one that ends in -00001-of-%05d.gguf",
                    count, count);
    for (int i = 1; i < count; i++) {
        llama_split_path(part_path, sizeof part_path, prefix, i, count);
        struct gguf_context *part = open_part(part_path, file, error);
        if (!part)
            return fail_within(error, "its part %s", part_path);
        gguf_free(part);
    }
    return true;
}

static bool check_purpose(const struct gguf_context *header, const char *architecture, struct error *error) {
    const char *type = string_of(header, "general.type");
    if (strcmp(architecture, "clip") == 0 || strcmp(type, "mmproj") == 0)
        return fail(error, ERROR_UNSUPPORTED, "this is a multimodal projector, not a language model");
    if (strcmp(type, "adapter") == 0 || strcmp(type, "imatrix") == 0)
        return fail(error, ERROR_UNSUPPORTED, "this is an %s file, not a language model", type);
    if (!architecture[0])
        return fail(error, ERROR_INVALID, "the file names no architecture, so it is not a language model");
    if (number_of(header, architecture, "pooling_type", LLAMA_POOLING_TYPE_NONE) > LLAMA_POOLING_TYPE_NONE ||
        !number_of(header, architecture, "attention.causal", true))
        return fail(error, ERROR_UNSUPPORTED,
                    "this is an embedding, reranking or other non-causal model (%s); Reprise only generates text",
                    architecture);
    return true;
}

static int size_of(const struct gguf_context *header, const char *architecture, const char *name, int otherwise) {
    int64_t size = number_of(header, architecture, name, otherwise);
    return (int)MAX(0, MIN(size, INT_MAX));
}

static void read_sizes(const struct gguf_context *header, struct model_file *file) {
    int heads = size_of(header, file->architecture, "attention.head_count", 0);
    int head_size = heads ? size_of(header, file->architecture, "embedding_length", 0) / heads : 0;
    file->key_size = size_of(header, file->architecture, "attention.key_length", head_size);
    file->value_size = size_of(header, file->architecture, "attention.value_length", head_size);
    file->trained_context = size_of(header, file->architecture, "context_length", 0);
}

static enum llama_model_kv_override_type override_type(enum gguf_type type) {
    if (type == GGUF_TYPE_FLOAT32 || type == GGUF_TYPE_FLOAT64)
        return LLAMA_KV_OVERRIDE_TYPE_FLOAT;
    return type == GGUF_TYPE_BOOL     ? LLAMA_KV_OVERRIDE_TYPE_BOOL
           : type == GGUF_TYPE_STRING ? LLAMA_KV_OVERRIDE_TYPE_STR
                                      : LLAMA_KV_OVERRIDE_TYPE_INT;
}

// Only the numbers, which is what is read here. The engine would ignore an override of the wrong type.
static bool apply_overrides(struct gguf_context *header, const struct llama_model_kv_override *entry,
                            struct error *error) {
    for (; entry && entry->key[0]; entry++) {
        int64_t id = gguf_find_key(header, entry->key);
        if (id >= 0 && gguf_get_kv_type(header, id) != GGUF_TYPE_ARRAY &&
            override_type(gguf_get_kv_type(header, id)) != entry->tag)
            return fail(error, ERROR_INVALID, "--override-kv: %s has the type %s in this file", entry->key,
                        gguf_type_name(gguf_get_kv_type(header, id)));
        if (entry->tag == LLAMA_KV_OVERRIDE_TYPE_INT && strcmp(entry->key, GGUF_KEY_GENERAL_ALIGNMENT) != 0)
            gguf_set_val_i32(header, entry->key, (int32_t)MAX(INT32_MIN, MIN(entry->val_i64, INT32_MAX)));
    }
    return true;
}

// The engine aborts on these.
static bool check_counts(const struct gguf_context *header, const char *architecture, struct error *error) {
    enum { LAYERS_MAX = 512 }; // its LLAMA_MAX_LAYERS
    int layers = size_of(header, architecture, "block_count", 1);
    int experts = size_of(header, architecture, "expert_count", 0);
    int used = size_of(header, architecture, "expert_used_count", MIN(experts, 1));
    if (layers < 1 || layers > LAYERS_MAX)
        return fail(error, ERROR_INVALID, "%s.block_count must be from 1 to %d", architecture, LAYERS_MAX);
    if (experts > 1 && (used < 1 || used > experts))
        return fail(error, ERROR_INVALID, "%s.expert_used_count must be from 1 to %d", architecture, experts);
    return true;
}

bool model_file_inspect(const char *path, const struct llama_model_kv_override *overrides, struct model_file *file,
                        struct error *error) {
    *file = (struct model_file){0};
    struct gguf_context *header = open_part(path, file, error);
    if (!header)
        return false;
    snprintf(file->architecture, sizeof file->architecture, "%s", string_of(header, "general.architecture"));
    bool ok = add_other_parts(path, header, file, error) && apply_overrides(header, overrides, error) &&
              check_purpose(header, file->architecture, error) && check_counts(header, file->architecture, error);
    read_sizes(header, file);
    gguf_free(header);
    return ok;
}
