// What is stored and what it is called, whichever tier holds it.
//
// A sequence is cut into blocks, and each block has a link: a SHA-256 over the identity, the tenant and every token
// before it. A record lies within one block. Its name follows from the link and the block's tokens up to its end, so
// equal names mean equal states.
#pragma once

#include "store/store.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the format is little-endian, and is written from memory");

enum {
    FORMAT_VERSION = 1,
    BLOCK_TOKENS = 256, // some megabytes of a real model's rows: few files, and little read in vain at a fork
    NAME_BYTES = 32,
};

// A checkpoint counts as a record of its last token.
enum record_kind { RECORD_ROWS, RECORD_WINDOW, RECORD_CHECKPOINT, RECORD_CHECKPOINT_WITH_LOGITS, RECORD_KINDS };

struct name {
    uint8_t bytes[NAME_BYTES];
};

struct record {
    enum record_kind kind;
    int first, end; // tokens
    struct name name;
    uint64_t bytes; // of its contents
    int64_t id;     // in the index
};

// One block of one sequence. The tokens are borrowed.
struct block {
    struct name link;
    int first;
    const token_id *tokens;
    int count;
};

// The block that starts at token 0. After the last block comes one of no tokens.
struct block block_first(const uint8_t identity[IDENTITY_BYTES], struct cache_key key);
void block_advance(struct block *block, struct cache_key key);

// `tokens` run from the start of the record's block to its end.
struct name record_name(const struct name *link, const struct record *record, const token_id *tokens);

static inline bool record_is_checkpoint(enum record_kind kind) {
    return kind >= RECORD_CHECKPOINT;
}
