// What the kernel tests share: random numbers and rows in every format, their exact values, and a team of threads.
// The tests use no framework, so that they also build for another CPU and run in an emulator.
#pragma once

#include "base/memory.h"
#include "kernels/kernels.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition, ...)                                                                                          \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            fprintf(stderr, "%s:%d: ", __FILE__, __LINE__);                                                            \
            fprintf(stderr, __VA_ARGS__);                                                                              \
            fputc('\n', stderr);                                                                                       \
            abort();                                                                                                   \
        }                                                                                                              \
    } while (0)

static uint64_t random_state;

static inline uint32_t random_bits(void) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(random_state >> 32);
}

static inline int random_in(int low, int high) {
    return low + (int)(random_bits() % (uint32_t)(high - low + 1));
}
static inline float random_float(void) {
    return (float)(int32_t)random_bits() * 0x1p-31F;
}

// The caller frees the result.
static inline float *random_floats(size_t count) {
    float *values = alloc_zeroed(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = random_float();
    return values;
}

static inline bool same_numbers(const float *a, const float *b, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (a[i] != b[i] && !(isnan(a[i]) && isnan(b[i])))
            return false;
    return true;
}

static inline double half_at(const uint8_t *bytes) {
    int bits = bytes[0] | bytes[1] << 8, exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 31 ? INFINITY : exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

// A random f16 of either sign, below 2^(exponent + 1) in size.
static inline void put_half(uint8_t *bytes, int exponent) {
    uint16_t bits = (uint16_t)((random_bits() & 0x83ff) | (uint32_t)(15 + exponent - random_in(0, 2)) << 10);
    memcpy(bytes, &bits, sizeof bits);
}

// Fills whole blocks with numbers of about 1 in size. With `extreme`, all codes and group scales are the same byte.
static inline void random_row(enum format format, uint8_t *row, int values, const uint8_t *extreme) {
    size_t size = (size_t)format_layout(format).block_bytes;
    for (uint8_t *block = row; block < row + format_bytes(format, values); block += size) {
        float value = random_float();
        for (size_t i = 0; i < size; i++)
            block[i] = extreme ? *extreme : (uint8_t)random_bits();
        if (format == FORMAT_F32 || format == FORMAT_BF16)
            memcpy(block, (char *)&value + sizeof value - size, size);
        else if (format == FORMAT_Q6_K)
            put_half(block + 208, -11);
        else
            put_half(block, format == FORMAT_F16 ? -1 : format == FORMAT_Q4_0 || format == FORMAT_Q5_0 ? -4 : -8);
        if (format == FORMAT_Q4_K || format == FORMAT_Q5_K)
            put_half(block + 2, -6);
    }
}

static inline double q4_k_value(enum format format, const uint8_t *block, int i) {
    const uint8_t *packed = block + 4, *nibbles = block + format_layout(format).block_bytes - 128;
    int group = i / 32, code = nibbles[group / 2 * 32 + i % 32] >> (group % 2 * 4) & 15;
    if (format == FORMAT_Q5_K)
        code += 16 * (block[16 + i % 32] >> group & 1);
    int scale = group < 4 ? packed[group] % 64 : packed[group + 4] % 16 + packed[group - 4] / 64 * 16;
    int minimum = group < 4 ? packed[group + 4] % 64 : packed[group + 4] / 16 + packed[group] / 64 * 16;
    return half_at(block) * scale * code - half_at(block + 2) * minimum;
}

static inline double value_at(enum format format, const void *row, int index) {
    struct format_layout layout = format_layout(format);
    const uint8_t *block = (const uint8_t *)row + index / layout.block_values * layout.block_bytes;
    int i = index % layout.block_values;
    float value = 0;
    switch (format) {
    case FORMAT_F16:
        return half_at(block);
    case FORMAT_Q8_0:
        return half_at(block) * (int8_t)block[2 + i];
    case FORMAT_Q4_0:
        return half_at(block) * ((block[2 + i % 16] >> (i / 16 * 4) & 15) - 8);
    case FORMAT_Q5_0:
        return half_at(block) * ((block[6 + i % 16] >> (i / 16 * 4) & 15) + 16 * (block[2 + i / 8] >> i % 8 & 1) - 16);
    case FORMAT_Q4_K:
    case FORMAT_Q5_K:
        return q4_k_value(format, block, i);
    case FORMAT_Q6_K:
        return half_at(block + 208) * (int8_t)block[192 + i / 16] *
               ((block[i / 128 * 64 + i % 64] >> (i % 128 / 64 * 4) & 15) +
                16 * (block[128 + i / 128 * 32 + i % 32] >> (i % 128 / 32 * 2) & 3) - 32);
    default:
        memcpy((char *)&value + sizeof value - layout.block_bytes, block, (size_t)layout.block_bytes);
        return value;
    }
}

struct launch {
    void (*kernel)(const struct kernel_set *set, const void *arguments, struct worker *worker);
    const struct kernel_set *set;
    const void *arguments;
    struct worker worker;
};

static inline void *launch_worker(void *data) {
    struct launch *launch = data;
    launch->kernel(launch->set, launch->arguments, &launch->worker);
    return NULL;
}

enum { MAX_TEST_THREADS = 7 };
static struct team *test_team; // one for all cases, so that each starts with what the last one left

// Runs a kernel on a random number of threads.
static inline void run_on_team(struct launch launch) {
    int count = random_in(1, MAX_TEST_THREADS);
    struct launch launches[MAX_TEST_THREADS];
    pthread_t threads[MAX_TEST_THREADS];
    for (int i = 0; i < count; i++) {
        launches[i] = launch;
        launches[i].worker = (struct worker){.team = test_team, .index = i, .count = count};
        CHECK(pthread_create(&threads[i], NULL, launch_worker, &launches[i]) == 0, "no thread");
    }
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

// Runs `test` with each seed on each build that this CPU can run. An argument sets the number of seeds.
static inline int run_seeds(int argc, char **argv, int seeds, void (*test)(const struct kernel_set *set, int seed)) {
    seeds = argc > 1 ? (int)strtol(argv[1], NULL, 10) : seeds;
    CHECK(kernel_set_at(0), "this CPU runs no build of the kernels");
    test_team = team_new();
    for (int build = 0; kernel_set_at(build); build++) {
        for (int seed = 0; seed < seeds; seed++) {
            random_state = (uint64_t)seed * 0x9e3779b97f4a7c15U;
            test(kernel_set_at(build), seed);
        }
        printf("%s: %d cases passed\n", kernel_set_at(build)->name, seeds);
    }
    team_free(test_team);
    return 0;
}
