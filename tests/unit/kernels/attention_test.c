// Attention against a double-precision reference, on random shapes, formats and masks.
#include "unit/kernels/support.h"

enum { HIDDEN = 0xfc00, MINUS_ONE = 0xbc00 };

static void attend(const struct kernel_set *set, const void *arguments, struct worker *worker) {
    set->attend(arguments, worker);
}

static struct rows new_rows(size_t row_bytes, int tokens, int heads, int streams) {
    size_t token_stride = row_bytes * (size_t)heads + 32 * (size_t)random_in(0, 1);
    size_t stream_stride = token_stride * (size_t)tokens;
    return (struct rows){alloc_zeroed((size_t)streams, stream_stride), token_stride, row_bytes, stream_stride};
}

static struct rows random_rows(enum format format, int size, int tokens, int heads, int streams) {
    struct rows rows = new_rows(format_bytes(format, size), tokens, heads, streams);
    for (int i = 0; i < streams * tokens * heads; i++)
        random_row(format, (uint8_t *)row_at(&rows, i / heads % tokens, i % heads, i / heads / tokens), size, NULL);
    return rows;
}

// Runs of cells belong to one of three sequences, to all of them, or to none; tokens see a window of their own cells.
// The cells of nobody and of the third sequence hold NaN, which must reach only that sequence's tokens.
static void fill_mask(struct attention *a, int stream) {
    enum { POISONED = 2, SHARED, UNUSED };
    int *owners = alloc_zeroed((size_t)a->cells, sizeof *owners), longest = random_in(0, 1) ? 300 : 3;
    for (int cell = 0, owner = SHARED; cell < a->cells; cell++) {
        owners[cell] = owner = random_in(0, longest) == 0 ? random_in(0, UNUSED) : owner;
        for (int head = 0; head < a->kv_heads && (owner == UNUSED || owner == POISONED); head++) {
            memset((void *)row_at(&a->keys, cell, head, stream), 0xff, a->keys.head_stride);
            memset((void *)row_at(&a->values, cell, head, stream), 0xff, a->values.head_stride);
        }
    }
    int window = random_in(0, 2) ? a->cells : random_in(0, a->cells), bias = random_in(0, 4) ? 0 : MINUS_ONE;
    for (int token = 0, sequence = 0; token < a->tokens; token++) {
        sequence = random_in(0, 7) ? sequence : random_in(0, POISONED);
        uint16_t *mask = (uint16_t *)row_at(&a->mask, token, 0, stream);
        for (int cell = 0, end = a->cells - (a->tokens - 1 - token) % a->cells; cell < a->cells; cell++) {
            bool visible = cell < end && cell >= end - window && (owners[cell] == sequence || owners[cell] == SHARED);
            mask[cell] = !visible ? HIDDEN : cell % 5 ? 0 : (uint16_t)bias;
        }
    }
    free(owners);
}

static struct attention random_attention(int seed) {
    static const enum format formats[] = {FORMAT_F16, FORMAT_Q8_0, FORMAT_BF16, FORMAT_Q4_0, FORMAT_F32};
    static const int sizes[] = {64, 64, 128, 32, 96, 256, 512, 576, 80, 16};
    struct attention a = {.streams = random_in(1, 2), .kv_heads = random_in(1, 3), .scale = 0.4F};
    a.key_format = formats[seed % 5];
    a.value_format = formats[random_in(0, 4)];
    a.key_size = sizes[random_in(0, format_layout(a.key_format).block_values == 1 ? 9 : 7)];
    a.value_size = sizes[random_in(0, format_layout(a.value_format).block_values == 1 ? 9 : 7)];
    a.heads = a.kv_heads * random_in(1, 8);
    a.tokens = random_in(1, seed % 3 == 0 ? 3 : seed % 3 == 1 ? 12 : 90);
    a.cells = ATTENTION_TILE * random_in(1, 14);
    a.softcap = random_in(0, 3) ? 0 : 3;
    a.sinks = random_in(0, 3) ? NULL : random_floats((size_t)a.heads);
    a.queries = random_rows(FORMAT_F32, a.key_size, a.tokens, a.heads, a.streams);
    a.keys = random_rows(a.key_format, a.key_size, a.cells, a.kv_heads, a.streams);
    a.values = random_rows(a.value_format, a.value_size, a.cells, a.kv_heads, a.streams);
    a.mask = new_rows(2 * (size_t)a.cells, a.tokens, 1, a.streams);
    for (int stream = 0; stream < a.streams; stream++)
        fill_mask(&a, stream);
    a.out = random_floats((size_t)a.streams * a.tokens * a.heads * a.value_size);
    return a;
}

static void check_row(const struct attention *a, int seed, int stream, int token, int head) {
    const float *query = row_at(&a->queries, token, head, stream);
    const float *out = a->out + (size_t)((stream * a->tokens + token) * a->heads + head) * a->value_size;
    double sums[MAX_HEAD_SIZE] = {0}, total = a->sinks ? exp((double)a->sinks[head]) : 0;
    int kv_head = head / (a->heads / a->kv_heads);
    for (int cell = 0; cell < a->cells; cell++) {
        double bias = value_at(FORMAT_F16, row_at(&a->mask, token, 0, stream), cell), score = 0;
        const uint8_t *key = row_at(&a->keys, cell, kv_head, stream);
        if (isinf(bias))
            continue;
        if (key[0] == 0xff && key[1] == 0xff && key[2] == 0xff) {
            CHECK(isnan(out[0]), "seed %d: a visible NaN was lost", seed);
            return;
        }
        for (int i = 0; i < a->key_size; i++)
            score += (double)a->scale * query[i] * value_at(a->key_format, key, i);
        double weight = exp((a->softcap != 0 ? a->softcap * tanh(score / a->softcap) : score) + bias);
        total += weight;
        for (int i = 0; i < a->value_size; i++)
            sums[i] += weight * value_at(a->value_format, row_at(&a->values, cell, kv_head, stream), i);
    }
    // Values are about 1 in size. Rounding moves each by up to 6e-5, and a score by about 1e-4 of its size.
    for (int i = 0; i < a->value_size; i++) {
        double expected = total > 0 ? sums[i] / total : 0;
        CHECK(fabs(out[i] - expected) < 1.5e-3, "seed %d, token %d, head %d: %g is not %g", seed, token, head, out[i],
              expected);
    }
}

// One token alone, twice, on other numbers of threads; the second time the mask is known.
static void check_alone(const struct kernel_set *set, const struct attention *a, int seed) {
    struct attention alone = *a;
    int token = random_in(0, a->tokens - 1);
    size_t count = (size_t)a->heads * a->value_size;
    alone.tokens = alone.streams = 1;
    alone.queries.data = row_at(&a->queries, token, 0, 0);
    alone.mask.data = row_at(&a->mask, token, 0, 0);
    for (int round = 0; round < 2; round++, alone.mask_unchanged = true) {
        alone.out = random_floats(count);
        run_on_team((struct launch){.kernel = attend, .set = set, .arguments = &alone});
        CHECK(same_numbers(alone.out, a->out + token * count, count), "seed %d: the batch changed a row", seed);
        free(alone.out);
    }
}

static void test_case(const struct kernel_set *set, int seed) {
    struct attention a = random_attention(seed);
    CHECK(attention_is_covered(&a), "seed %d is not covered", seed);
    run_on_team((struct launch){.kernel = attend, .set = set, .arguments = &a});
    check_row(&a, seed, a.streams - 1, a.tokens - 1, a.heads - 1);
    for (int i = 0; i < 8; i++)
        check_row(&a, seed, random_in(0, a.streams - 1), random_in(0, a.tokens - 1), random_in(0, a.heads - 1));
    check_alone(set, &a, seed);
    const void *owned[] = {a.queries.data, a.keys.data, a.values.data, a.mask.data, a.sinks, a.out};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        free((void *)owned[i]);
}

int main(int argc, char **argv) {
    return run_seeds(argc, argv, 60, test_case);
}
