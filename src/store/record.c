#include "store/record.h"

#include <openssl/sha.h>

#include "base/memory.h"

// The first word of what is hashed keeps links and names apart. A record's is its kind.
enum { DOMAIN_ROOT = 256, DOMAIN_LINK = 257 };

static struct name derive(uint32_t domain, uint32_t position, const void *parent, const void *data, size_t size) {
    struct {
        uint32_t domain, position;
        uint8_t parent[NAME_BYTES];
        uint8_t data[BLOCK_TOKENS * sizeof(token_id)];
    } input = {.domain = domain, .position = position};
    memcpy(input.parent, parent, NAME_BYTES);
    memcpy(input.data, data, size);
    struct name name;
    SHA256((const uint8_t *)&input, sizeof input - sizeof input.data + size, name.bytes);
    return name;
}

struct block block_first(const uint8_t identity[IDENTITY_BYTES], struct cache_key key) {
    return (struct block){
        .link = derive(DOMAIN_ROOT, FORMAT_VERSION, identity, key.tenant->digest, sizeof key.tenant->digest),
        .tokens = key.tokens,
        .count = MIN(key.count, BLOCK_TOKENS),
    };
}

void block_advance(struct block *block, struct cache_key key) {
    block->link = derive(DOMAIN_LINK, (uint32_t)block->first, &block->link, block->tokens,
                         (size_t)block->count * sizeof(token_id));
    block->first += block->count;
    block->tokens += block->count;
    block->count = MIN(key.count - block->first, BLOCK_TOKENS);
}

struct name record_name(const struct name *link, const struct record *record, const token_id *tokens) {
    int count = record->end - record->first / BLOCK_TOKENS * BLOCK_TOKENS;
    return derive(record->kind, (uint32_t)record->first, link, tokens, (size_t)count * sizeof(token_id));
}
