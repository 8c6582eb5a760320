// Prints the limits of one core, and each kernel's share of them, on the shapes of two small models.
// usage: kernel_speed [WORD [BUILD]]     runs the cases whose name contains WORD; BUILD 1 is the second fastest
// Times are the thread's CPU time, best of several runs, so other programs matter little unless they load the memory.
#include "base/memory.h"
#include "kernels/kernels.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    POOL_BYTES = 384 << 20, // operands walk through this much, so that they come from memory and not from a cache
    FLOATS = 8 << 20,       // room for the inputs, and for the outputs, of every case
    RUNS = 5,
    PROBE_ROUNDS = 1 << 20,
};
#define RUN_SECONDS 0.02

struct bench {
    const struct kernel_set *set;
    struct team *team;
    const char *filter;
    char *pool;
    size_t pool_used;
    float *inputs, *outputs;
    double float_limit, short_limit, byte_limit, memory_limit; // operations or bytes in a second
};

typedef void step_function(struct bench *bench, struct worker *worker, void *arguments);

static double thread_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static double seconds_per_step(struct bench *bench, step_function *step, void *arguments) {
    double best = 1e9;
    for (int run = 0; run < RUNS; run++) {
        double start = thread_seconds(), spent;
        int steps = 0;
        do {
            step(bench, &(struct worker){.team = bench->team, .count = 1}, arguments);
            steps++;
            spent = thread_seconds() - start;
        } while (spent < RUN_SECONDS);
        best = MIN(best, spent / steps);
    }
    return best;
}

static char *next_operand(struct bench *bench, size_t size) {
    size = (size + 4095) / 4096 * 4096;
    bench->pool_used = (bench->pool_used + size > POOL_BYTES ? 0 : bench->pool_used) + size;
    return bench->pool + bench->pool_used - size;
}

static void float_step(struct bench *bench, struct worker *worker, void *operations) {
    (void)worker;
    *(double *)operations = bench->set->spin_floats(PROBE_ROUNDS);
}

static void short_step(struct bench *bench, struct worker *worker, void *operations) {
    (void)worker;
    *(double *)operations = bench->set->spin_shorts(PROBE_ROUNDS);
}

static void byte_step(struct bench *bench, struct worker *worker, void *operations) {
    (void)worker;
    *(double *)operations = bench->set->spin_bytes(PROBE_ROUNDS);
}

static void memory_step(struct bench *bench, struct worker *worker, void *bytes) {
    (void)worker;
    *(double *)bytes = POOL_BYTES / 8.0;
    bench->set->read_memory(next_operand(bench, POOL_BYTES / 8), POOL_BYTES / 8);
}

static double measure_limit(struct bench *bench, step_function *step) {
    double amount = 0, seconds = seconds_per_step(bench, step, &amount);
    return amount / seconds;
}

struct cost {
    double operations, limit, bytes;
};

static void report(struct bench *bench, const char *name, step_function *step, void *arguments, struct cost cost) {
    if (!strstr(name, bench->filter))
        return;
    double seconds = seconds_per_step(bench, step, arguments);
    printf("%-58s %7.1f Gop/s %3.0f%% %6.1f GB/s %3.0f%%\n", name, cost.operations / seconds / 1e9,
           100 * cost.operations / seconds / cost.limit, cost.bytes / seconds / 1e9,
           100 * cost.bytes / seconds / bench->memory_limit);
}

static void attention_step(struct bench *bench, struct worker *worker, void *arguments) {
    struct attention *attention = arguments;
    attention->keys.data = next_operand(bench, attention->keys.token_stride * (size_t)attention->cells);
    attention->values.data = next_operand(bench, attention->values.token_stride * (size_t)attention->cells);
    bench->set->attend(attention, worker);
    attention->mask_unchanged = true;
}

static void time_attention(struct bench *bench, enum format format, int size, int heads, int kv_heads, int tokens) {
    enum { CELLS = 4096 };
    static const uint16_t all_visible[CELLS];
    size_t row = format_bytes(format, size), query = sizeof(float) * (size_t)size;
    struct attention attention = {.streams = 1,
                                  .tokens = tokens,
                                  .heads = heads,
                                  .kv_heads = kv_heads,
                                  .cells = CELLS,
                                  .key_size = size,
                                  .value_size = size,
                                  .key_format = format,
                                  .value_format = format,
                                  .queries = {bench->inputs, query * (size_t)heads, query, 0},
                                  .keys = {NULL, row * (size_t)kv_heads, row, 0},
                                  .values = {NULL, row * (size_t)kv_heads, row, 0},
                                  .mask = {.data = all_visible},
                                  .scale = 0.1F,
                                  .out = bench->outputs};
    char name[100];
    snprintf(name, sizeof name, "attention %s, %d heads of %d on %d, %d tokens", format_layout(format).name, heads,
             size, kv_heads, tokens);
    report(
        bench, name, attention_step, &attention,
        (struct cost){4.0 * size * heads * tokens * CELLS, bench->short_limit, 2.0 * (double)row * kv_heads * CELLS});
}

static void product_step(struct bench *bench, struct worker *worker, void *arguments) {
    struct product *product = arguments;
    product->weights = next_operand(bench, format_bytes(product->format, product->columns) * (size_t)product->rows);
    bench->set->multiply(product, worker);
}

static void time_product(struct bench *bench, enum format format, int rows, int columns, int tokens) {
    struct product product = {.format = format,
                              .rows = rows,
                              .columns = columns,
                              .tokens = tokens,
                              .experts = 1,
                              .chosen = 1,
                              .inputs = {.data = bench->inputs, .token_stride = sizeof(float) * (size_t)columns},
                              .out = bench->outputs};
    char name[100];
    snprintf(name, sizeof name, "product %s, %d by %d, %d tokens", format_layout(format).name, rows, columns, tokens);
    double limit = format_layout(format).block_values == 1 ? bench->float_limit : bench->byte_limit;
    report(bench, name, product_step, &product,
           (struct cost){2.0 * rows * columns * tokens, limit, (double)format_bytes(format, columns) * rows});
}

static void recurrence_step(struct bench *bench, struct worker *worker, void *arguments) {
    struct recurrence *recurrence = arguments;
    recurrence->states = recurrence->new_states =
        (float *)next_operand(bench, sizeof(float) * recurrence->heads * recurrence->value_size * recurrence->key_size);
    bench->set->recur(recurrence, worker);
}

static void time_recurrence(struct bench *bench, bool delta, int tokens) {
    enum { HEADS = 16, SIZE = 128, STATE = HEADS * SIZE * SIZE };
    static const float log_decay = -0.1F, rate = 0.5F;
    struct rows rows = {bench->inputs, sizeof(float) * HEADS * SIZE, sizeof(float) * SIZE, 0};
    struct recurrence recurrence = {.kind = delta ? RECURRENCE_DELTA : RECURRENCE_MAMBA,
                                    .sequences = 1,
                                    .tokens = tokens,
                                    .heads = HEADS,
                                    .key_heads = HEADS,
                                    .key_size = SIZE,
                                    .value_size = SIZE,
                                    .snapshots = 1,
                                    .queries = rows,
                                    .keys = rows,
                                    .values = rows,
                                    .log_decays = {.data = &log_decay},
                                    .rates = {.data = &rate},
                                    .out = bench->outputs};
    char name[100];
    snprintf(name, sizeof name, "%s, %d heads of %d, %d tokens", delta ? "DeltaNet" : "Mamba-2", HEADS, SIZE, tokens);
    report(bench, name, recurrence_step, &recurrence,
           (struct cost){(delta ? 7.0 : 5.0) * STATE * tokens, bench->float_limit, sizeof(float) * (double)STATE});
}

static void time_kernels(struct bench *bench, int tokens) {
    time_attention(bench, FORMAT_F16, 64, 9, 3, tokens);
    time_attention(bench, FORMAT_F16, 128, 32, 8, tokens);
    time_attention(bench, FORMAT_F16, 256, 8, 2, tokens);
    time_attention(bench, FORMAT_Q8_0, 256, 8, 2, tokens);
    time_attention(bench, FORMAT_Q4_0, 256, 8, 2, tokens);
    time_recurrence(bench, true, tokens);
    time_recurrence(bench, false, tokens);
    time_product(bench, FORMAT_Q8_0, 1536, 576, tokens);
    for (enum format format = 0; format < FORMAT_COUNT; format++)
        if (product_is_covered(format, 1024))
            time_product(bench, format, 3584, 1024, tokens);
}

int main(int argc, char **argv) {
    static const int batches[] = {1, 4, 40, 512};
    struct bench bench = {.set = kernel_set_at(argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0),
                          .filter = argc > 1 ? argv[1] : ""};
    if (!bench.set) {
        fputs("this CPU runs no such build of the kernels\n", stderr);
        return 1;
    }
    char *pool = alloc_zeroed(1, POOL_BYTES + 4096);
    bench.pool = pool + -(uintptr_t)pool % 4096;
    memset(bench.pool, 0x2c, POOL_BYTES); // an ordinary number in every format
    bench.team = team_new();
    bench.inputs = alloc_zeroed(FLOATS, sizeof(float));
    bench.outputs = alloc_zeroed(FLOATS, sizeof(float));
    for (size_t i = 0; i < FLOATS; i++)
        bench.inputs[i] = (float)(i % 17) / 256;
    bench.float_limit = measure_limit(&bench, float_step);
    bench.short_limit = measure_limit(&bench, short_step);
    bench.byte_limit = measure_limit(&bench, byte_step);
    bench.memory_limit = measure_limit(&bench, memory_step);
    printf("%s, one core: f32 %.0f Gop/s, int16 %.0f Gop/s, int8 %.0f Gop/s, memory %.1f GB/s\n", bench.set->name,
           bench.float_limit / 1e9, bench.short_limit / 1e9, bench.byte_limit / 1e9, bench.memory_limit / 1e9);
    for (size_t i = 0; i < COUNT_OF(batches); i++)
        time_kernels(&bench, batches[i]);
    team_free(bench.team);
    free(pool);
    free(bench.inputs);
    free(bench.outputs);
    return 0;
}
