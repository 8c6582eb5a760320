#include "base/intern.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

struct intern_slot {
    uint32_t hash;
    int number; // plus one, so that a zeroed slot is free
};

static uint64_t mix(uint64_t hash, uint64_t word) {
    __uint128_t product = (__uint128_t)(hash ^ word) * 0x9E3779B97F4A7C15U; // 2^64 over the golden ratio
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint32_t hash_of(struct text key) {
    // An address differs between runs, so a client cannot prepare keys that collide.
    uint64_t hash = mix((uintptr_t)&intern_free, key.size);
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= key.size; at += sizeof word) {
        memcpy(&word, key.data + at, sizeof word);
        hash = mix(hash, word);
    }
    uint64_t rest = 0;
    for (; at < key.size; at++)
        rest = rest << 8 | (uint8_t)key.data[at];
    return (uint32_t)mix(hash, rest);
}

// The slot that holds `key`, or the free one where it belongs.
static struct intern_slot *slot_for(const struct intern *table, struct text key, uint32_t hash) {
    for (size_t at = hash;; at++) {
        struct intern_slot *slot = &table->slots[at & (table->slot_count - 1)];
        if (!slot->number || (slot->hash == hash && text_equal(table->keys[slot->number - 1], key)))
            return slot;
    }
}

static void grow(struct intern *table) {
    struct intern_slot *old = table->slots;
    size_t old_count = table->slot_count;
    table->slot_count = MAX(2 * old_count, 64);
    table->slots = alloc_zeroed(table->slot_count, sizeof *old);
    for (size_t i = 0; i < old_count; i++)
        if (old[i].number)
            *slot_for(table, table->keys[old[i].number - 1], old[i].hash) = old[i];
    free(old);
}

int intern_find(const struct intern *table, struct text key) {
    return table->count ? slot_for(table, key, hash_of(key))->number - 1 : INTERN_ABSENT;
}

int intern_add(struct intern *table, struct text key) {
    if (2 * (size_t)table->count >= table->slot_count)
        grow(table);
    uint32_t hash = hash_of(key);
    struct intern_slot *slot = slot_for(table, key, hash);
    if (!slot->number) {
        table->keys = alloc_grow(table->keys, &table->capacity, (size_t)table->count + 1, sizeof *table->keys);
        table->keys[table->count++] = arena_copy(&table->arena, key);
        *slot = (struct intern_slot){hash, table->count};
    }
    return slot->number - 1;
}

void intern_free(struct intern *table) {
    free(table->keys);
    free(table->slots);
    arena_free(&table->arena);
    *table = (struct intern){0};
}
