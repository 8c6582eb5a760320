// The recurrent steps of Gated DeltaNet and Mamba-2. In both, each row of a head's state evolves by itself:
//     row = row * decay + strength * key;  output = row . query
// and they differ only in where decay and strength come from. A job keeps a few rows in the first-level cache while it
// walks all tokens, and passes over them once for each.
#include "base/memory.h"
#include "kernels/isa/set.h"

#include <math.h>

enum { JOB_ROWS = 32, ROWS = RECURRENCE_ROWS }; // 32 rows of 128 fill half of the first-level cache

enum { FEW_TOKENS = 8 }; // up to here, moving the state takes longer than the arithmetic

// One token's pass over the rows of a job.
struct step {
    const float *from, *key, *query, *next_key;
    float *to, *out;
    const float *ahead; // during the first token, as many rows to prefetch: probably those of the next job
    size_t size, rows;
    float decay, out_scale;
    float strengths[JOB_ROWS];
    float recalls[JOB_ROWS]; // the delta rule's row . key, for the coming token
};

// Prefetches as much as one turn of an inner loop reads.
INLINE void fetch_ahead(const float *ahead, size_t first) {
    FOR_EACH (line, ROWS * sizeof(floats) / CACHE_LINE)
        prefetch((const char *)(ahead + first) + line * CACHE_LINE);
}

INLINE void update_rows(struct step *step, size_t first, const bool recall) {
    const size_t size = step->size;
    const float *from = step->from + first * size, *key = step->key, *query = step->query, *next_key = step->next_key;
    float *to = step->to + first * size;
    const float *ahead = step->ahead;
    floats decay = splat(step->decay), outputs[ROWS] = {0}, recalls[ROWS] = {0}, strengths[ROWS];
    UNROLLED
    for (size_t r = 0; r < ROWS; r++)
        strengths[r] = splat(step->strengths[first + r]);
    for (size_t i = 0; i < size; i += LANES) {
        floats key_part = load(key + i);
        if (ahead)
            fetch_ahead(ahead, first * size + i * ROWS);
        UNROLLED
        for (size_t r = 0; r < ROWS; r++) {
            floats row = fma_lanes(strengths[r], key_part, load(from + r * size + i) * decay);
            outputs[r] = fma_lanes(row, load(query + i), outputs[r]);
            if (recall)
                recalls[r] = fma_lanes(row, load(next_key + i), recalls[r]);
            store(to + r * size + i, row);
        }
    }
    UNROLLED
    for (size_t r = 0; r < ROWS; r++) {
        step->out[first + r] = sum_lanes(outputs[r]) * step->out_scale;
        if (recall)
            step->recalls[first + r] = sum_lanes(recalls[r]);
    }
}

// The same sums as update_rows makes for later tokens, so that it does not matter where a batch starts.
static void recall_first(struct step *step, const float *key) {
    for (size_t first = 0; first < step->rows; first += ROWS) {
        floats recalls[ROWS] = {0};
        for (size_t i = 0; i < step->size; i += LANES) {
            fetch_ahead(step->ahead, first * step->size + i * ROWS);
            UNROLLED
            for (size_t r = 0; r < ROWS; r++)
                recalls[r] = fma_lanes(load(step->from + (first + r) * step->size + i), load(key + i), recalls[r]);
        }
        UNROLLED
        for (size_t r = 0; r < ROWS; r++)
            step->recalls[first + r] = sum_lanes(recalls[r]);
    }
}

static void delta_step(struct step *step, const float *values, float log_decay, float rate) {
    step->decay = expf(log_decay);
    for (size_t r = 0; r < step->rows; r++)
        step->strengths[r] = (values[r] - step->decay * step->recalls[r]) * rate;
    for (size_t first = 0; first < step->rows; first += ROWS)
        update_rows(step, first, true);
}

static void mamba_step(struct step *step, const float *values, float log_decay, float raw_time) {
    float time = raw_time > 20 ? raw_time : log1pf(expf(raw_time)); // softplus, which floats cannot tell from x there
    step->decay = expf(log_decay * time);
    for (size_t r = 0; r < step->rows; r++)
        step->strengths[r] = values[r] * time;
    for (size_t first = 0; first < step->rows; first += ROWS)
        update_rows(step, first, false);
}

static void run_job(const struct recurrence *r, int sequence, int head, size_t first_row) {
    size_t size = (size_t)r->key_size, rows = (size_t)r->value_size, head_floats = rows * size;
    size_t state_floats = (size_t)r->heads * head_floats, within = (size_t)head * head_floats + first_row * size;
    bool delta = r->kind == RECURRENCE_DELTA;
    int key_head = delta ? head % r->key_heads : head / (r->heads / r->key_heads);
    struct step step = {.from = r->states + (size_t)(r->slots ? r->slots[sequence] : sequence) * state_floats + within,
                        .size = size,
                        .rows = MIN(JOB_ROWS, rows - first_row),
                        .out_scale = delta ? 1 / sqrtf((float)size) : 1};
    step.ahead = step.from + step.rows * size;
    if (delta)
        recall_first(&step, row_at(&r->keys, 0, key_head, sequence));
    for (int token = 0; token < r->tokens; token++, step.from = step.to, step.ahead = NULL) {
        int snapshot = MIN(r->tokens - 1 - token, r->snapshots - 1), later = MIN(token + 2, r->tokens - 1);
        prefetch_bytes(row_at(&r->keys, later, key_head, sequence), size * sizeof(float));
        prefetch_bytes(row_at(&r->queries, later, key_head, sequence), size * sizeof(float));
        prefetch_bytes((const float *)row_at(&r->values, later, head, sequence) + first_row, step.rows * sizeof(float));
        step.to = r->new_states + (size_t)snapshot * r->snapshot_floats + (size_t)sequence * state_floats + within;
        step.out = r->out +
                   (((size_t)sequence * (size_t)r->tokens + (size_t)token) * (size_t)r->heads + (size_t)head) * rows +
                   first_row;
        step.key = row_at(&r->keys, token, key_head, sequence);
        step.next_key = row_at(&r->keys, MIN(token + 1, r->tokens - 1), key_head, sequence);
        step.query = row_at(&r->queries, token, key_head, sequence);
        const float *values = (const float *)row_at(&r->values, token, head, sequence) + first_row;
        const float *log_decay = row_at(&r->log_decays, token, head, sequence),
                    *rate = row_at(&r->rates, token, head, sequence);
        (delta ? delta_step : mamba_step)(&step, values, *log_decay, *rate);
    }
}

void ISA(recur)(const struct recurrence *recurrence, struct worker *worker) {
    unsigned saved = flush_denormals();
    size_t parts = (size_t)ceil_div(recurrence->value_size, JOB_ROWS), heads = (size_t)recurrence->heads;
    size_t total = (size_t)recurrence->sequences * heads * parts;
    struct jobs jobs = recurrence->tokens <= FEW_TOKENS ? jobs_begin_evenly(worker, total) : jobs_begin(worker, total);
    while (jobs_next(worker, &jobs))
        run_job(recurrence, (int)(jobs.current / parts / heads), (int)(jobs.current / parts % heads),
                jobs.current % parts * JOB_ROWS);
    worker_finish(worker);
    restore_denormals(saved);
}
