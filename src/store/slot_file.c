#include "store/slot_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cells.h"
#include "base/memory.h"
#include "store/survey.h"

#define MAGIC "RPRSSLOT"
#define NO_SUCH_FILE "there is no such slot file"

struct header {
    char magic[8];
    uint32_t version, zero;
    struct name tenant, model; // digests, so that a file shows neither
    int32_t tokens, snapshots;
};

struct snapshot_header {
    int32_t length, row_runs, window_runs, zero;
    uint64_t state_bytes, logits_bytes;
};

struct run_header {
    int32_t first, count;
};

static struct header header_of(const struct slot_owner *owner) {
    static const uint8_t no_identity[IDENTITY_BYTES];
    struct cache_key key = {.tenant = &owner->tenant};
    struct header header = {.version = FORMAT_VERSION,
                            .tenant = block_first(no_identity, key).link,
                            .model = block_first(owner->identity, key).link};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    return header;
}

static bool is_slot_file(const struct header *header) {
    return memcmp(header->magic, MAGIC, sizeof header->magic) == 0;
}

static bool same_name(const struct name *a, const struct name *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

static void write_blob(struct sealed *stream, const struct blob *blob) {
    if (blob)
        sealed_write(stream, blob->data, blob->size);
}

static void write_runs(struct sealed *stream, const struct row_runs *runs, size_t row_bytes) {
    for (size_t i = 0; i < runs->count; i++) {
        const struct row_run *run = &runs->items[i];
        sealed_write(stream, &(struct run_header){run->first, run->count}, sizeof(struct run_header));
        sealed_write(stream, run->rows->data, (size_t)run->count * row_bytes);
    }
}

bool slot_file_write(FILE *file, const struct slot_owner *owner, const struct saved_slot *saved) {
    struct sealed stream = sealed_writer(file, NULL);
    struct header header = header_of(owner);
    header.tokens = saved->tokens.count;
    header.snapshots = (int32_t)saved->count;
    sealed_write(&stream, &header, sizeof header);
    sealed_write(&stream, saved->tokens.ids, (size_t)saved->tokens.count * sizeof(token_id));
    for (size_t i = 0; i < saved->count; i++) {
        const struct snapshot *snapshot = &saved->snapshots[i];
        struct snapshot_header sizes = {.length = snapshot->length,
                                        .row_runs = (int32_t)snapshot->rows.count,
                                        .window_runs = (int32_t)snapshot->window.count,
                                        .state_bytes = snapshot->state ? snapshot->state->size : 0,
                                        .logits_bytes = snapshot->logits ? snapshot->logits->size : 0};
        sealed_write(&stream, &sizes, sizeof sizes);
        write_runs(&stream, &snapshot->rows, owner->layout.row_bytes);
        write_runs(&stream, &snapshot->window, owner->layout.window_row_bytes);
        write_blob(&stream, snapshot->state);
        write_blob(&stream, snapshot->logits);
    }
    return sealed_end_writing(&stream);
}

// The runs must cover [first, end) without a gap, and stay within the slot's `tokens`.
static void read_runs(struct sealed *stream, struct row_runs *runs, int count, size_t row_bytes, int first, int end,
                      int tokens) {
    int reached = first;
    for (int i = 0; i < count && !stream->failed; i++) {
        struct run_header run = {0};
        sealed_read(stream, &run, sizeof run);
        stream->failed |= !row_bytes || run.first < 0 || run.count <= 0 || run.count > tokens - run.first ||
                          (i ? run.first != reached : run.first > first);
        struct blob *rows = sealed_read_blob(stream, (uint64_t)run.count * row_bytes);
        if (rows) {
            row_runs_add(runs, run.first, run.count, rows);
            reached = run.first + run.count;
        }
    }
    stream->failed |= row_bytes && reached < end;
}

static void read_snapshot(struct sealed *stream, const struct slot_owner *owner, struct snapshot *snapshot, int after,
                          int tokens, bool last) {
    const struct memory_layout *layout = &owner->layout;
    struct snapshot_header sizes = {0};
    sealed_read(stream, &sizes, sizeof sizes);
    stream->failed |= sizes.length <= after || sizes.length > tokens || (last && sizes.length < tokens) ||
                      (!last && sizes.row_runs) ||
                      (layout->kind == MEMORY_OPAQUE ? !sizes.state_bytes : sizes.state_bytes != layout->state_bytes) ||
                      (sizes.logits_bytes && sizes.logits_bytes != (uint64_t)owner->vocab_size * sizeof(float));
    if (stream->failed)
        return;
    snapshot->length = sizes.length;
    read_runs(stream, &snapshot->rows, sizes.row_runs, layout->row_bytes, 0, last ? tokens : 0, tokens);
    read_runs(stream, &snapshot->window, sizes.window_runs, layout->window_row_bytes,
              layout_window_first(layout, sizes.length), sizes.length, tokens);
    snapshot->state = sealed_read_blob(stream, sizes.state_bytes);
    snapshot->logits = sealed_read_blob(stream, sizes.logits_bytes);
}

static void read_body(struct sealed *stream, const struct slot_owner *owner, const struct header *header,
                      struct saved_slot *saved) {
    stream->failed |=
        header->tokens < 0 || header->snapshots < (header->tokens > 0) || header->snapshots > header->tokens;
    for (int i = 0; i < header->tokens && !stream->failed; i++) {
        token_id token = 0;
        sealed_read(stream, &token, sizeof token);
        stream->failed |= (token < 0 && !token_is_cell(token)) || token >= owner->vocab_size;
        tokens_append(&saved->tokens, &token, 1);
    }
    if (stream->failed)
        return;
    saved->snapshots = alloc_zeroed((size_t)header->snapshots, sizeof *saved->snapshots);
    for (int i = 0; i < header->snapshots && !stream->failed; i++)
        read_snapshot(stream, owner, &saved->snapshots[saved->count++], i ? saved->snapshots[i - 1].length : 0,
                      header->tokens, i == header->snapshots - 1);
}

static bool check_header(const struct header *header, const struct slot_owner *owner, struct error *error) {
    struct header expected = header_of(owner);
    if (!is_slot_file(header))
        return fail(error, ERROR_INVALID, "it is not a slot file that Reprise saved");
    if (header->version != FORMAT_VERSION)
        return fail(error, ERROR_INVALID, "its format is version %u, which this Reprise cannot read", header->version);
    if (!same_name(&header->tenant, &expected.tenant))
        return fail(error, ERROR_INVALID, NO_SUCH_FILE);
    if (!same_name(&header->model, &expected.model))
        return fail(error, ERROR_INVALID, "it was saved with another model, engine, KV type or RoPE setting");
    return header->tokens <= owner->context ||
           fail(error, ERROR_INVALID, "it holds %d tokens, and the context only %d", header->tokens, owner->context);
}

bool slot_file_read(FILE *file, uint64_t size, const struct slot_owner *owner, struct saved_slot *saved,
                    struct error *error) {
    *saved = (struct saved_slot){0};
    struct sealed stream = sealed_reader(file, size, NULL);
    struct header header = {0};
    sealed_read(&stream, &header, sizeof header);
    bool ours = check_header(&header, owner, error);
    if (ours)
        read_body(&stream, owner, &header, saved);
    if (sealed_end_reading(&stream) && ours)
        return true;
    saved_slot_free(saved);
    return ours && fail(error, ERROR_INVALID, "it is cut short or damaged");
}

bool slot_file_check_name(const char *name, struct error *error) {
    bool plain = name[0] && name[0] != '.' && strlen(name) <= NAME_MAX && !strpbrk(name, "/\\");
    for (const char *at = name; *at; at++)
        plain &= (unsigned char)*at >= ' ' && *at != '\x7f';
    return plain ||
           fail(error, ERROR_INVALID,
                "Invalid filename: it must have 1 to %d bytes, no slash or control character, and no dot first",
                NAME_MAX);
}

static bool make_path(char path[PATH_MAX], const char *folder, const char *name, struct error *error) {
    return slot_file_check_name(name, error) &&
           (snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX ||
            fail(error, ERROR_INVALID, "Invalid filename: it is too long for --slot-save-path"));
}

// NULL unless it is a plain file. A link could lead out of the folder.
static FILE *open_plain(const char *path, uint64_t *size) {
    int descriptor = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    struct stat status;
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
        close(descriptor);
        return NULL;
    }
    *size = (uint64_t)status.st_size;
    return alloc_required(fdopen(descriptor, "rb"));
}

static bool check_replaceable(const char *path, const struct slot_owner *owner, struct error *error) {
    uint64_t size;
    FILE *file = open_plain(path, &size);
    if (!file)
        return true;
    struct header header, own = header_of(owner);
    bool foreign =
        fread(&header, sizeof header, 1, file) == 1 && is_slot_file(&header) && !same_name(&header.tenant, &own.tenant);
    fclose(file);
    return !foreign || fail(error, ERROR_INVALID, "that filename is taken by another API key or cache salt");
}

bool slot_file_save(const char *folder, const char *name, const struct slot_owner *owner,
                    const struct saved_slot *saved, uint64_t *bytes, struct error *error) {
    char path[PATH_MAX], draft[PATH_MAX];
    if (!make_path(path, folder, name, error) || !check_replaceable(path, owner, error))
        return false;
    snprintf(draft, sizeof draft, "%s/.saving-XXXXXX", folder);
    int descriptor = mkstemp(draft);
    if (descriptor < 0)
        return fail(error, ERROR_INTERNAL, "cannot write in --slot-save-path: %s", strerror(errno));
    FILE *file = alloc_required(fdopen(descriptor, "wb"));
    bool written = slot_file_write(file, owner, saved) && fsync(descriptor) == 0;
    bool placed = (!written || check_replaceable(path, owner, error)) && // again, since writing takes a while
                  ((written && rename(draft, path) == 0) ||
                   fail(error, ERROR_INTERNAL, "cannot write the slot file: %s", strerror(errno)));
    *bytes = (uint64_t)ftello(file);
    fclose(file);
    if (!placed)
        unlink(draft);
    return placed;
}

bool slot_file_load(const char *folder, const char *name, const struct slot_owner *owner, struct saved_slot *saved,
                    uint64_t *bytes, struct error *error) {
    char path[PATH_MAX];
    if (!make_path(path, folder, name, error))
        return false;
    FILE *file = open_plain(path, bytes);
    bool loaded = file ? slot_file_read(file, *bytes, owner, saved, error) : fail(error, ERROR_INVALID, NO_SUCH_FILE);
    if (file)
        fclose(file);
    return loaded || fail_within(error, "Unable to restore slot");
}
