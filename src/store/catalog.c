#include "store/catalog.h"

#include <stdlib.h>

#include "base/memory.h"
#include "store/threads.h"

#define SHELF_LAST "127"     // the rank of the last entry that a shelf keeps
#define SHELF_EXCESS "-129"  // and of the first that it does not, from the other end
#define KEPT_SECONDS "86400" // since its last use, if the store has not evicted it before

enum { CROWDED_ENTRIES = 32 }; // from here on, entries are renewed so that others do not push them out

static const size_t NO_COPY = SIZE_MAX;

// On its own block's shelf, the block's tokens up to `end` follow.
struct entry {
    uint32_t kind, lasting;
    int32_t first, end;
    int32_t reach; // on the next block's shelf, where the record's tokens stop being the sequence's; otherwise 0
    uint32_t unused;
    uint64_t bytes, logits_bytes;
    struct name name, nonce;
};

_Static_assert(sizeof(struct entry) == 104, "an entry has no padding");

// An entry that is of the sequence, or is not authentic.
struct listing {
    struct buffer sealed;
    size_t copy; // or NO_COPY
    bool lasting;
};

struct shelf {
    struct block block;
    struct cipher cipher;
    struct shared_key key;
    struct listing *listings; // owned
    size_t count, capacity;
    bool crowded, renewed;
    bool foreign; // the key holds no sorted set
};

bool catalog_open(struct catalog *catalog, struct shared *shared, struct patience patience) {
    *catalog = (struct catalog){.shared = shared, .session = valkey_begin(shared->valkey, patience)};
    return catalog->session;
}

enum error_kind catalog_close(struct catalog *catalog) {
    enum error_kind failure = valkey_end(catalog->shared->valkey, catalog->session);
    for (struct shelf *shelf = catalog->shelves; shelf && shelf < catalog->shelves + catalog->shelf_count; shelf++) {
        for (size_t i = 0; i < shelf->count; i++)
            buffer_free(&shelf->listings[i].sealed);
        free(shelf->listings);
    }
    free(catalog->shelves);
    free(catalog->copies);
    *catalog = (struct catalog){0};
    return failure;
}

static void tell(struct catalog *catalog, struct valkey_command command) {
    session_send(catalog->session, &command, (struct receiver){0});
}

static struct listing *add_listing(struct shelf *shelf, struct listing listing) {
    shelf->listings = alloc_grow(shelf->listings, &shelf->capacity, shelf->count + 1, sizeof listing);
    shelf->listings[shelf->count] = listing;
    return &shelf->listings[shelf->count++];
}

static struct copy *add_copy(struct catalog *catalog, struct record record, uint64_t logits_bytes,
                             const struct name *nonce) {
    catalog->copies =
        alloc_grow(catalog->copies, &catalog->copy_capacity, catalog->copy_count + 1, sizeof *catalog->copies);
    record.id = (int64_t)catalog->copy_count;
    struct copy *copy = &catalog->copies[catalog->copy_count++];
    *copy = (struct copy){.record = record,
                          .logits_bytes = logits_bytes,
                          .nonce = *nonce,
                          .cipher = cipher_derive(&catalog->shared->secret, CIPHER_COPY, nonce)};
    return copy;
}

static struct copy *copy_of(struct catalog *catalog, const struct entry *entry) {
    for (size_t i = catalog->copy_count; i-- > 0;)
        if (memcmp(&catalog->copies[i].nonce, &entry->nonce, sizeof entry->nonce) == 0)
            return &catalog->copies[i];
    struct record record = {entry->kind, entry->first, entry->end, entry->name, entry->bytes, 0};
    return add_copy(catalog, record, entry->logits_bytes, &entry->nonce);
}

// Only a holder of the secret can have sealed it, but a fault there must not overrun a buffer here.
static bool is_sound(const struct catalog *catalog, const struct block *block, const struct entry *entry, int tokens) {
    int first = block->first - (entry->reach ? BLOCK_TOKENS : 0);
    if (entry->kind >= RECORD_KINDS || entry->first < MAX(first, 0) || entry->end <= entry->first ||
        entry->end > first + BLOCK_TOKENS || entry->reach > entry->end ||
        tokens != (entry->reach ? 0 : entry->end - first) || entry->logits_bytes > entry->bytes ||
        (entry->logits_bytes > 0) != (entry->kind == RECORD_CHECKPOINT_WITH_LOGITS))
        return false;
    uint64_t rows = (uint64_t)(entry->end - entry->first);
    return record_is_checkpoint(entry->kind) ? rows == 1 && entry->bytes >> 40 == 0
                                             : entry->bytes == rows * layout_row_bytes(catalog->layout, entry->kind);
}

static void take_entry(struct catalog *catalog, struct shelf *shelf, struct text sealed) {
    const struct block *block = &shelf->block;
    struct entry entry;
    token_id tokens[BLOCK_TOKENS];
    size_t token_bytes = sealed.size - CIPHER_OVERHEAD - sizeof entry; // huge if it is too short
    struct room rooms[] = {{&entry, sizeof entry}, {tokens, token_bytes}};
    int count = (int)(token_bytes / sizeof *tokens);
    struct listing listing = {.copy = NO_COPY};
    if (token_bytes <= sizeof tokens && cipher_open(&shelf->cipher, 0, sealed, rooms, COUNT_OF(rooms)) &&
        is_sound(catalog, block, &entry, count)) {
        int end = entry.reach ? entry.reach : block->first + tokens_common(tokens, count, block->tokens, block->count);
        if (end <= entry.first) // another conversation's
            return;
        struct copy *copy = copy_of(catalog, &entry);
        copy->end = MAX(copy->end, end);
        copy->lasting |= entry.lasting != 0;
        listing = (struct listing){.copy = (size_t)copy->record.id, .lasting = entry.lasting};
    }
    buffer_append_text(&add_listing(shelf, listing)->sealed, sealed);
}

static void take_shelf(void *context, size_t number, const redisReply *reply) {
    struct catalog *catalog = context;
    struct shelf *shelf = &catalog->shelves[number];
    shelf->foreign = reply->type != REDIS_REPLY_ARRAY;
    size_t count = shelf->foreign ? 0 : MIN(reply->elements, strtoul(SHELF_LAST, NULL, 10) + 1);
    shelf->crowded = count >= CROWDED_ENTRIES;
    for (size_t i = 0; i < count; i++) {
        const redisReply *entry = reply->element[i];
        if (entry->type == REDIS_REPLY_STRING && entry->len <= 2 * sizeof(token_id[BLOCK_TOKENS]))
            take_entry(catalog, shelf, (struct text){entry->str, entry->len});
    }
}

static void take_presence(void *context, size_t number, const redisReply *reply) {
    struct catalog *catalog = context;
    catalog->copies[number].missing |= reply->type != REDIS_REPLY_INTEGER || reply->integer != 1;
}

static void ask_shelves(struct catalog *catalog, const uint8_t identity[IDENTITY_BYTES], int first) {
    struct cache_key key = catalog->key;
    struct block block = block_first(identity, key);
    while (block.first + BLOCK_TOKENS <= first)
        block_advance(&block, key);
    catalog->shelf_count = (size_t)(key.count - block.first) / BLOCK_TOKENS + 1;
    catalog->shelves = alloc_zeroed(catalog->shelf_count, sizeof *catalog->shelves);
    for (size_t i = 0; i < catalog->shelf_count; i++, block_advance(&block, key)) {
        struct shelf *shelf = &catalog->shelves[i];
        shelf->block = block;
        shelf->cipher = cipher_derive(&catalog->shared->secret, CIPHER_SHELF, &block.link);
        shelf->key = shared_key_of(&shelf->cipher, "");
        struct valkey_command latest = {{TEXT("ZREVRANGE"), shared_key_text(&shelf->key), TEXT("0"), TEXT(SHELF_LAST)}};
        session_send(catalog->session, &latest, (struct receiver){take_shelf, catalog, i, false});
    }
}

bool catalog_survey(struct catalog *catalog, const uint8_t identity[IDENTITY_BYTES], struct cache_key key, int first,
                    struct survey *survey) {
    catalog->key = key;
    catalog->layout = survey->layout;
    ask_shelves(catalog, identity, first);
    session_wait(catalog->session, 0);
    for (size_t i = 0; i < catalog->copy_count; i++)
        chunks_send(catalog->session, &catalog->copies[i], "EXISTS", NULL,
                    (struct receiver){take_presence, catalog, i, false});
    if (!session_wait(catalog->session, 0))
        return false;
    for (size_t i = 0; i < catalog->copy_count; i++)
        if (!catalog->copies[i].missing)
            survey_add_record(survey, TIER_SHARED, &catalog->copies[i].record, catalog->copies[i].end);
    return true;
}

void catalog_fetch(struct catalog *catalog, const struct slices *slices, struct survey *survey) {
    struct fetch *fetches = alloc_zeroed(slices->count, sizeof *fetches);
    for (size_t i = 0; i < slices->count; i++) {
        const struct piece *piece = slices->items[i].piece;
        if (piece->tier != TIER_SHARED || piece->present)
            continue;
        fetches[i] = (struct fetch){.copy = &catalog->copies[piece->record.id], .read = &catalog->shared->read_bytes};
        chunks_fetch(catalog->session, &fetches[i]);
    }
    bool sound = session_wait(catalog->session, 0);
    for (size_t i = 0; i < slices->count; i++) {
        struct piece *piece = slices->items[i].piece;
        if (!fetches[i].copy)
            continue;
        piece->contents = fetches[i].contents;
        piece->present = fetches[i].arrived == piece->record.bytes;
        piece->lost = !piece->present;
        if (fetches[i].damaged) // so that the next publication writes it again
            chunks_send(catalog->session, fetches[i].copy, "UNLINK", NULL, (struct receiver){0});
    }
    for (size_t i = 0; !sound && i < survey->count; i++)
        survey->pieces[i].lost |= survey->pieces[i].tier == TIER_SHARED && !survey->pieces[i].present;
    free(fetches);
}

static struct shelf *shelf_of(const struct catalog *catalog, const struct record *record) {
    return &catalog->shelves[record->first / BLOCK_TOKENS];
}

struct copy *catalog_write(struct catalog *catalog, struct record record, const struct text *parts, size_t count,
                           uint64_t logits_bytes, struct survey *survey) {
    const struct block *block = &shelf_of(catalog, &record)->block;
    record.name = record_name(&block->link, &record, block->tokens);
    for (size_t i = 0; i < count; i++)
        record.bytes += parts[i].size;
    struct name nonce;
    cipher_random(&nonce, sizeof nonce);
    struct copy *copy = add_copy(catalog, record, logits_bytes, &nonce);
    copy->end = record.end;
    chunks_write(catalog->session, copy, parts, count, &catalog->shared->written_bytes);
    survey_add_record(survey, TIER_SHARED, &copy->record, copy->end);
    return copy;
}

static void shelve(struct catalog *catalog, struct shelf *shelf, const struct listing *listing) {
    char score[32];
    snprintf(score, sizeof score, "%.3f", store_real_time());
    tell(catalog, (struct valkey_command){
                      {TEXT("ZADD"), shared_key_text(&shelf->key), text_of(score), buffer_text(&listing->sealed)}});
}

static void unshelve(struct catalog *catalog, const struct shelf *shelf, size_t copy) {
    for (size_t i = 0; i < shelf->count; i++)
        if (shelf->listings[i].copy == copy)
            tell(catalog, (struct valkey_command){
                              {TEXT("ZREM"), shared_key_text(&shelf->key), buffer_text(&shelf->listings[i].sealed)}});
}

// `reach` is as in an entry.
static void list(struct catalog *catalog, struct shelf *shelf, const struct copy *copy, int reach) {
    const struct record *record = &copy->record;
    struct text key = shared_key_text(&shelf->key);
    const struct listing *listed = NULL;
    for (const struct listing *each = shelf->listings; each && each < shelf->listings + shelf->count; each++)
        if (each->copy == (size_t)record->id && each->lasting == copy->lasting)
            listed = each;
    if (listed && shelf->crowded)
        shelve(catalog, shelf, listed);
    bool adds = !listed && (reach || copy->end == record->end); // otherwise its tokens are not known
    if (adds) {
        struct entry entry = {record->kind,  copy->lasting,      record->first, record->end, reach, 0,
                              record->bytes, copy->logits_bytes, record->name,  copy->nonce};
        size_t tokens = reach ? 0 : (size_t)(record->end - shelf->block.first);
        struct text parts[] = {{(const char *)&entry, sizeof entry},
                               {(const char *)shelf->block.tokens, tokens * sizeof(token_id)}};
        struct listing *listing =
            add_listing(shelf, (struct listing){.copy = (size_t)record->id, .lasting = copy->lasting});
        cipher_seal(&shelf->cipher, 0, parts, COUNT_OF(parts), &listing->sealed);
        shelve(catalog, shelf, listing);
        tell(catalog, (struct valkey_command){{TEXT("ZREMRANGEBYRANK"), key, TEXT("0"), TEXT(SHELF_EXCESS)}});
    }
    if (adds || !shelf->renewed)
        tell(catalog, (struct valkey_command){{TEXT("EXPIRE"), key, TEXT(KEPT_SECONDS)}});
    shelf->renewed = true;
}

static bool has_next(const struct catalog *catalog, const struct shelf *shelf) {
    return shelf + 1 < catalog->shelves + catalog->shelf_count;
}

void catalog_keep(struct catalog *catalog, const struct copy *copy) {
    struct shelf *shelf = shelf_of(catalog, &copy->record);
    chunks_send(catalog->session, copy, "EXPIRE", KEPT_SECONDS, (struct receiver){0});
    list(catalog, shelf, copy, 0);
    if (!record_is_checkpoint(copy->record.kind) && has_next(catalog, shelf))
        list(catalog, shelf + 1, copy, copy->end);
}

void catalog_drop(struct catalog *catalog, const struct copy *copy) {
    const struct shelf *shelf = shelf_of(catalog, &copy->record);
    unshelve(catalog, shelf, (size_t)copy->record.id);
    if (has_next(catalog, shelf))
        unshelve(catalog, shelf + 1, (size_t)copy->record.id);
    chunks_send(catalog->session, copy, "UNLINK", NULL, (struct receiver){0});
}

void catalog_tidy(struct catalog *catalog) {
    for (size_t i = 0; i < catalog->shelf_count; i++) {
        const struct shelf *shelf = &catalog->shelves[i];
        if (shelf->foreign)
            tell(catalog, (struct valkey_command){{TEXT("UNLINK"), shared_key_text(&shelf->key)}});
        unshelve(catalog, shelf, NO_COPY);
    }
    for (size_t i = 0; i < catalog->copy_count; i++)
        if (catalog->copies[i].missing)
            catalog_drop(catalog, &catalog->copies[i]);
}
