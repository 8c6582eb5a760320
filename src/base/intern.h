// Numbers distinct byte strings from 0, in the order in which they were added. A zeroed table is empty.
#pragma once

#include <stdint.h>

#include "base/arena.h"

enum { INTERN_ABSENT = -1 };

struct intern {
    struct text *keys; // owned; by number, each aligned for any type, followed by a NUL and never moved
    int count;
    size_t capacity;
    struct intern_slot *slots; // owned; at most half are in use
    size_t slot_count;
    struct arena arena;
};

// The number of `key`, or INTERN_ABSENT.
int intern_find(const struct intern *table, struct text key);

// The number of `key`. A new key is copied, and gets the number that `count` had before the call.
int intern_add(struct intern *table, struct text key);
void intern_free(struct intern *table);
