// The steps of recurrent layers against double-precision references, on random shapes.
#include "unit/kernels/support.h"

static void recur(const struct kernel_set *set, const void *arguments, struct worker *worker) {
    set->recur(arguments, worker);
}

static void convolve(const struct kernel_set *set, const void *arguments, struct worker *worker) {
    set->convolve(arguments, worker);
}

static void join_series(const struct kernel_set *set, const void *arguments, struct worker *worker) {
    set->join_series(arguments, worker);
}

// Numbers within `spread` of `middle`.
static struct rows random_rows(const struct recurrence *r, int size, int heads, float middle, float spread) {
    size_t token = (size_t)size * heads + 3, count = token * r->tokens * r->sequences;
    float *values = random_floats(count);
    for (size_t i = 0; i < count; i++)
        values[i] = middle + spread * values[i];
    return (struct rows){values, sizeof(float) * token, sizeof(float) * size, sizeof(float) * token * r->tokens};
}

static size_t state_floats(const struct recurrence *r) {
    return (size_t)r->heads * r->value_size * r->key_size;
}

static struct recurrence random_recurrence(int seed) {
    static const int32_t slots[] = {2, 0, 2};
    struct recurrence r = {.kind = seed % 2 ? RECURRENCE_DELTA : RECURRENCE_MAMBA,
                           .slots = seed % 4 < 2 ? slots : NULL};
    r.sequences = random_in(1, 3);
    r.tokens = random_in(1, 20);
    r.key_heads = random_in(1, 2);
    r.heads = r.key_heads * random_in(1, 3);
    r.key_size = HEAD_STEP * random_in(1, 8);
    r.value_size = RECURRENCE_ROWS * random_in(1, 20);
    r.snapshots = random_in(1, 3);
    r.queries = random_rows(&r, r.key_size, r.key_heads, 0, 1);
    r.keys = random_rows(&r, r.key_size, r.key_heads, 0, 1.5F / sqrtf((float)r.key_size));
    r.values = random_rows(&r, r.value_size, r.heads, 0, 1);
    r.log_decays = random_rows(&r, 1, r.heads, -0.2F, 0.2F);
    r.rates = random_rows(&r, 1, r.heads, 0.5F, r.kind == RECURRENCE_DELTA ? 0.5F : 25);
    r.states = random_floats(3 * state_floats(&r));
    r.snapshot_floats = state_floats(&r) * r.sequences;
    r.new_states = random_floats(r.snapshot_floats * r.snapshots);
    r.out = random_floats((size_t)r.sequences * r.tokens * r.heads * r.value_size);
    return r;
}

static double number_at(const struct rows *rows, int token, int head, int sequence, int index) {
    return ((const float *)row_at(rows, token, head, sequence))[index];
}

static void check_row(const struct recurrence *r, int seed, int sequence, int head, int row) {
    bool delta = r->kind == RECURRENCE_DELTA;
    int key_head = delta ? head % r->key_heads : head * r->key_heads / r->heads;
    size_t within = ((size_t)head * r->value_size + row) * r->key_size;
    double state[MAX_HEAD_SIZE] = {0};
    for (int i = 0; i < r->key_size; i++)
        state[i] = r->states[(r->slots ? r->slots[sequence] : sequence) * state_floats(r) + within + i];
    for (int token = 0; token < r->tokens; token++) {
        double rate = number_at(&r->rates, token, head, sequence, 0),
               value = number_at(&r->values, token, head, sequence, row);
        rate = delta ? rate : log1p(exp(rate));
        double decay = exp(number_at(&r->log_decays, token, head, sequence, 0) * (delta ? 1 : rate)), out = 0;
        for (int i = 0; i < r->key_size; i++) {
            state[i] *= decay;
            value -= delta ? state[i] * number_at(&r->keys, token, key_head, sequence, i) : 0;
        }
        for (int i = 0, age = r->tokens - 1 - token; i < r->key_size; i++) {
            state[i] += rate * value * number_at(&r->keys, token, key_head, sequence, i);
            out += state[i] * number_at(&r->queries, token, key_head, sequence, i) / (delta ? sqrt(r->key_size) : 1);
            CHECK(age >= r->snapshots ||
                      fabs(r->new_states[(age * r->sequences + sequence) * state_floats(r) + within + i] - state[i]) <
                          2e-5,
                  "seed %d: wrong state after token %d", seed, token);
        }
        float actual = r->out[((sequence * r->tokens + token) * r->heads + head) * r->value_size + row];
        CHECK(fabs(actual - out) < 1e-4, "seed %d, token %d: %g is not %g", seed, token, actual, out);
    }
}

// The last token alone, from the state before it.
static void check_resumed(const struct kernel_set *set, const struct recurrence *r, int seed) {
    struct recurrence alone = *r;
    size_t outputs = (size_t)r->heads * r->value_size;
    struct rows *inputs[] = {&alone.queries, &alone.keys, &alone.values, &alone.log_decays, &alone.rates};
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        inputs[i]->data = row_at(inputs[i], r->tokens - 1, 0, 0);
    alone.tokens = alone.sequences = alone.snapshots = 1;
    alone.slots = NULL;
    alone.states = r->new_states + r->sequences * state_floats(r);
    alone.out = random_floats(outputs + state_floats(r));
    alone.new_states = alone.out + outputs;
    run_on_team((struct launch){.kernel = recur, .set = set, .arguments = &alone});
    CHECK(same_numbers(alone.out, r->out + (r->tokens - 1) * outputs, outputs) &&
              same_numbers(alone.new_states, r->new_states, state_floats(r)),
          "seed %d: the batch changed a row", seed);
    free(alone.out);
}

static void test_recurrence(const struct kernel_set *set, int seed) {
    struct recurrence r = random_recurrence(seed);
    CHECK(recurrence_is_covered(&r), "seed %d is not covered", seed);
    run_on_team((struct launch){.kernel = recur, .set = set, .arguments = &r});
    check_row(&r, seed, r.sequences - 1, r.heads - 1, r.value_size - 1);
    for (int i = 0; i < 20; i++)
        check_row(&r, seed, random_in(0, r.sequences - 1), random_in(0, r.heads - 1), random_in(0, r.value_size - 1));
    if (r.tokens > 1 && r.snapshots > 1)
        check_resumed(set, &r, seed);
    const void *owned[] = {r.queries.data, r.keys.data, r.values.data, r.log_decays.data,
                           r.rates.data,   r.states,    r.new_states,  r.out};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        free((void *)owned[i]);
}

// The two steps in turn, against a sum that reads the history and the new tokens where they lie.
static void test_convolution(const struct kernel_set *set, int seed) {
    int sequences = random_in(1, 3), tokens = random_in(1, seed % 2 ? 3 : 150), taps = random_in(2, MAX_TAPS),
        kept = taps - 1;
    int channels = CONVOLUTION_CHANNELS * random_in(1, 5), rows = sequences * channels;
    float *history = random_floats((size_t)rows * kept), *news = random_floats((size_t)rows * tokens);
    float *series = random_floats((size_t)rows * (kept + tokens)), *out = random_floats((size_t)rows * tokens);
    float *weights = random_floats((size_t)channels * taps);
    struct series_join join = {sequences, tokens,
                               channels,  kept,
                               history,   {news, sizeof(float) * channels, 0, sizeof(float) * channels * tokens},
                               series};
    struct convolution convolution = {sequences, tokens, channels, taps, series, weights, out};
    run_on_team((struct launch){.kernel = join_series, .set = set, .arguments = &join});
    run_on_team((struct launch){.kernel = convolve, .set = set, .arguments = &convolution});
    for (int i = 0; i < rows * tokens; i++) {
        int channel = i % channels, token = i / channels % tokens, sequence = i / channels / tokens;
        double sum = 0;
        for (int tap = 0; tap < taps; tap++)
            sum += weights[channel * taps + tap] *
                   (token + tap < kept ? history[(sequence * channels + channel) * kept + token + tap]
                                       : number_at(&join.news, token + tap - kept, 0, sequence, channel));
        CHECK(fabs(out[i] - sum) < 2e-6, "seed %d, token %d: %g is not %g", seed, token, out[i], sum);
    }
    float *owned[] = {history, news, series, out, weights};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        free(owned[i]);
}

static void test_case(const struct kernel_set *set, int seed) {
    test_recurrence(set, seed);
    test_convolution(set, seed);
}

int main(int argc, char **argv) {
    return run_seeds(argc, argv, 80, test_case);
}
