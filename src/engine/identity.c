#include "engine/identity.h"

#include <gguf.h>
#include <limits.h>
#include <openssl/sha.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "engine/backend.h"
#include "engine/draft.h"
#include "engine/identity_file.h"
#include "engine/model.h"

enum { PART_DIGITS = 5 }; // as in NAME-00001-of-00003.gguf

struct identity {
    const struct engine_options *options;
    char *memo_folder;       // owned, or NULL
    struct held_file *files; // owned; the parts, in order, and then a drafter's
    int file_count;
    size_t file_capacity;

    pthread_mutex_t lock;      // guards what follows
    struct buffer description; // of the settings, and then of each file that has been summed
    int files_summed;
    struct error failure; // why there will be no digest
};

// Writes the common start of a split model's names.
static int count_parts(const char *path, char prefix[PATH_MAX]) {
    size_t length = strlen(path), tail = PART_DIGITS + strlen(".gguf");
    int count = length > tail ? (int)strtol(path + length - tail, NULL, 10) : 0;
    return count > 1 && llama_split_prefix(prefix, PATH_MAX, path, 0, count) ? count : 1;
}

static void hold_parts(struct identity *identity, const char *path) {
    char prefix[PATH_MAX], part[PATH_MAX];
    int count = count_parts(path, prefix);
    identity->files = alloc_grow(identity->files, &identity->file_capacity,
                                 (size_t)identity->file_count + (size_t)count, sizeof *identity->files);
    identity->files[identity->file_count++] = held_file_open(path);
    // A whole model may bear such a name; the engine refuses a split one that lacks a part.
    for (int i = 1; i < count; i++) {
        llama_split_path(part, sizeof part, prefix, i, count);
        struct held_file file = held_file_open(part);
        if (file.descriptor < 0) {
            held_file_close(&file);
            break;
        }
        identity->files[identity->file_count++] = file;
    }
}

struct identity *identity_new(const struct engine_options *options, const char *memo_folder) {
    struct identity *identity = alloc_zeroed(1, sizeof *identity);
    identity->options = options;
    identity->memo_folder = memo_folder ? alloc_string(memo_folder) : NULL;
    pthread_mutex_init(&identity->lock, NULL);
    hold_parts(identity, options->model_path);
    if (options->drafts.model_path)
        hold_parts(identity, options->drafts.model_path);
    return identity;
}

void identity_free(struct identity *identity) {
    if (!identity)
        return;
    for (int i = 0; i < identity->file_count; i++)
        held_file_close(&identity->files[i]);
    free(identity->files);
    free(identity->memo_folder);
    buffer_free(&identity->description);
    pthread_mutex_destroy(&identity->lock);
    free(identity);
}

static void describe_bytes(struct buffer *out, const char *label, const void *data, size_t size) {
    buffer_printf(out, "%s %zu ", label, size);
    if (size)
        buffer_append(out, data, size);
}

static void describe_string(struct buffer *out, const char *label, const char *string) {
    describe_bytes(out, label, string, string ? strlen(string) : 0);
}

static bool has_tensor(const struct identity *identity, const char *name) {
    bool found = false;
    for (int i = 0; i < identity->file_count && !found; i++) {
        struct gguf_context *header =
            gguf_init_from_file(identity->files[i].path, (struct gguf_init_params){.no_alloc = true});
        found = header && gguf_find_tensor(header, name) >= 0;
        gguf_free(header);
    }
    return found;
}

// A LongRoPE model turns to other frequencies when its context is longer than the one it was first trained for.
static bool uses_long_rope(const struct identity *identity, const struct model *model, const struct engine *engine) {
    const struct model_facts *facts = model_facts(model);
    char key[128], value[32];
    snprintf(key, sizeof key, "%s.rope.scaling.original_context_length", facts->architecture);
    long original = model_metadata(model, key, value, sizeof value) ? strtol(value, NULL, 10) : facts->trained_context;
    if (identity->options->rope.yarn_original_context)
        original = identity->options->rope.yarn_original_context;
    return engine->shape.context > original && has_tensor(identity, "rope_factors_long.weight");
}

static void describe_computation(struct buffer *out, const struct llama_context_params *params) {
    buffer_printf(out, "types %d %d rope %d %a %a yarn %u %a %a %a %a ", params->type_k, params->type_v,
                  params->rope_scaling_type, params->rope_freq_base, params->rope_freq_scale, params->yarn_orig_ctx,
                  params->yarn_ext_factor, params->yarn_attn_factor, params->yarn_beta_fast, params->yarn_beta_slow);
    // Older engines do not note in a blob whether its quantized rows are rotated.
    const char *unrotated = getenv("LLAMA_ATTN_ROT_DISABLE");
    bool quantized = ggml_is_quantized(params->type_k) || ggml_is_quantized(params->type_v);
    buffer_printf(out, "unrotated %d ", quantized && unrotated && strtol(unrotated, NULL, 10));
}

// The number of streams is left out: rows do not depend on it.
static void describe_section(struct buffer *out, const struct section_format *format) {
    buffer_printf(out, "cell %zu blocks %zu ", format->cell_bytes, format->block_count);
    describe_bytes(out, "header", format->header, format->header_bytes);
    for (size_t i = 0; i < format->block_count; i++)
        describe_bytes(out, "block", format->blocks[i].header, BLOCK_HEADER_BYTES);
}

static void describe_layout(struct buffer *out, const struct engine *engine,
                            const struct llama_context_params *params) {
    const struct engine_shape *shape = &engine->shape;
    const struct memory_layout *layout = &shape->layout;
    buffer_printf(out, "state %d %s %zu %zu %d %zu ", LLAMA_STATE_SEQ_VERSION, memory_kind_name(layout->kind),
                  layout->row_bytes, layout->window_row_bytes, layout->window_rows, layout->state_bytes);
    if (layout->kind == MEMORY_OPAQUE) {
        buffer_printf(out, "slots %d %d %d flash %d window %d ", shape->slots, shape->unified, shape->context,
                      params->flash_attn_type, params->swa_full);
        return;
    }
    describe_section(out, &engine->rows_format);
    describe_section(out, &engine->window_format);
    describe_bytes(out, "empty", engine->no_state.data, engine->no_state.size);
}

static void describe_drafter(struct buffer *out, const struct model *source, const struct drafter *drafter) {
    buffer_printf(out, "drafter %d ", model_drafter_kind(source));
    describe_computation(out, model_context_params(source));
    if (drafter_stored_context(drafter))
        describe_layout(out, drafter_stored_context(drafter), model_context_params(source));
}

void identity_describe(struct identity *identity, const struct model *model, const struct engine *engine) {
    struct buffer *out = &identity->description;
    describe_string(out, "engine", backend_version()); // a release may correct a model's arithmetic
    describe_string(out, "overrides", identity->options->metadata_overrides);
    describe_computation(out, model_context_params(model));
    buffer_printf(out, "long %d ", uses_long_rope(identity, model, engine));
    describe_layout(out, engine, model_context_params(model));
    if (engine->drafter)
        describe_drafter(out, model_drafter(model), engine->drafter);
    for (int i = 0; i < identity->file_count; i++)
        if (!held_file_is_current(&identity->files[i]))
            fail(&identity->failure, ERROR_INTERNAL, "%s changed while it was loading", identity->files[i].path);
}

bool identity_digest(struct identity *identity, uint8_t digest[IDENTITY_BYTES], struct error *error) {
    pthread_mutex_lock(&identity->lock);
    uint8_t part[FILE_DIGEST_BYTES];
    for (; !identity->failure.kind && identity->files_summed < identity->file_count; identity->files_summed++)
        if (held_file_digest(&identity->files[identity->files_summed], identity->memo_folder, identity->options->stop,
                             part, &identity->failure))
            describe_bytes(&identity->description, "file", part, sizeof part);
    bool known = !identity->failure.kind;
    if (known)
        SHA256((const uint8_t *)identity->description.data, identity->description.size, digest);
    else
        *error = identity->failure;
    pthread_mutex_unlock(&identity->lock);
    return known;
}
