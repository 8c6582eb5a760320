// Divides a matrix product into jobs. A use is one token's choice of one expert, and makes one output vector; a plain
// matrix is the only expert of every token. A job is one panel of an expert's rows times a batch of its uses.
#include "base/memory.h"
#include "kernels/isa/panel.h"

#include <assert.h>

enum {
    BATCH_STEP = 12,          // a multiple of the inputs that the inner loops take
    MAX_BATCH = 132,          // uses; unpacking a panel costs as much as about three
    BATCH_BYTES = 256 << 10,  // of rounded inputs, which should stay in the second-level cache
    MIN_BATCH = 48,           // even if they do not
    PRIVATE_INPUTS = 8 << 10, // up to this many numbers, each worker rounds them all rather than wait for the others
};

struct batch {
    uint32_t expert, first, count; // a range of the sorted uses
};

// Each worker makes its own, and they are all alike.
struct plan {
    const struct product *product;
    size_t row_bytes, chunk_size, chunks, panels;
    size_t token_inputs, inputs; // distinct inputs: of a token, and in all
    size_t batch_count;
    struct batch *batches;
    uint32_t *uses, *use_inputs; // sorted by expert: each use's output, and its input
    char *rounded;               // [chunk][input] of struct input_chunk
    struct panel *panel;
    char *padded; // room for PANEL_ROWS rows of one chunk
};

static uint32_t expert_of(const struct product *product, int token, int choice) {
    if (!product->choices.data)
        return 0;
    int32_t expert = ((const int32_t *)row_at(&product->choices, token, 0, 0))[choice];
    assert(expert >= 0 && expert < product->experts);
    return (uint32_t)expert;
}

// A counting sort. `next` has room for a number for each expert.
static void sort_uses(struct plan *plan, uint32_t *next) {
    const struct product *product = plan->product;
    memset(next, 0, (size_t)product->experts * sizeof *next);
    for (int token = 0; token < product->tokens; token++)
        for (int choice = 0; choice < product->chosen; choice++)
            next[expert_of(product, token, choice)]++;
    int most = (int)MIN(MAX(BATCH_BYTES / (plan->chunks * plan->chunk_size), MIN_BATCH), MAX_BATCH);
    for (uint32_t expert = 0, first = 0; expert < (uint32_t)product->experts; expert++) {
        int left = (int)next[expert];
        next[expert] = first;
        while (left > 0) {
            int count = MIN(ceil_div(ceil_div(left, ceil_div(left, most)), BATCH_STEP) * BATCH_STEP, left);
            plan->batches[plan->batch_count++] = (struct batch){expert, first, (uint32_t)count};
            first += (uint32_t)count;
            left -= count;
        }
    }
    for (int token = 0; token < product->tokens; token++) {
        for (int choice = 0; choice < product->chosen; choice++) {
            uint32_t place = next[expert_of(product, token, choice)]++;
            plan->uses[place] = (uint32_t)(token * product->chosen + choice);
            plan->use_inputs[place] = plan->token_inputs == 1 ? (uint32_t)token : plan->uses[place];
        }
    }
}

static size_t chunk_columns(const struct plan *plan, size_t chunk) {
    return MIN(CHUNK, (size_t)plan->product->columns - chunk * CHUNK);
}

static void round_one(const struct plan *plan, size_t input) {
    const struct product *product = plan->product;
    const float *row =
        row_at(&product->inputs, (int)(input / plan->token_inputs), (int)(input % plan->token_inputs), 0);
    for (size_t chunk = 0; chunk < plan->chunks; chunk++) {
        char *out = plan->rounded + (chunk * plan->inputs + input) * plan->chunk_size;
        ISA(round_input)(product->format, (struct input_chunk *)out, row + chunk * CHUNK, chunk_columns(plan, chunk));
    }
}

static struct plan prepare(const struct product *product, struct worker *worker) {
    struct plan plan = {.product = product,
                        .row_bytes = format_bytes(product->format, product->columns),
                        .chunk_size = input_chunk_size(product->format),
                        .chunks = (size_t)ceil_div(product->columns, CHUNK),
                        .panels = (size_t)ceil_div(product->rows, PANEL_ROWS),
                        .token_inputs = product->inputs.head_stride ? (size_t)product->chosen : 1};
    plan.inputs = (size_t)product->tokens * plan.token_inputs;
    size_t uses = (size_t)product->tokens * (size_t)product->chosen, padded = sizeof(float) * PANEL_ROWS * CHUNK;
    size_t rounded = plan.chunks * plan.inputs * plan.chunk_size;
    bool alone = plan.inputs * (size_t)product->columns <= PRIVATE_INPUTS;
    size_t lists = uses * (sizeof *plan.batches + 2 * sizeof *plan.uses) + (size_t)product->experts * sizeof(uint32_t);
    plan.panel = worker_private(worker, sizeof *plan.panel + padded + (alone ? rounded : 0) + lists);
    plan.padded = (char *)(plan.panel + 1);
    plan.rounded = alone ? plan.padded + padded : worker_shared(worker, SHARED_SCRATCH, rounded);
    plan.batches = (struct batch *)(plan.padded + padded + (alone ? rounded : 0));
    plan.uses = (uint32_t *)(plan.batches + uses);
    plan.use_inputs = plan.uses + uses;
    sort_uses(&plan, plan.use_inputs + uses);
    if (alone) {
        for (size_t input = 0; input < plan.inputs; input++)
            round_one(&plan, input);
    } else {
        for (struct jobs jobs = jobs_begin(worker, plan.inputs); jobs_next(worker, &jobs);)
            round_one(&plan, jobs.current);
        worker_wait(worker);
    }
    return plan;
}

static const char *weights_of(const struct plan *plan, size_t job) {
    size_t row =
        plan->batches[job / plan->panels].expert * (size_t)plan->product->rows + job % plan->panels * PANEL_ROWS;
    return (const char *)plan->product->weights + row * plan->row_bytes;
}

// A panel at the end of a matrix may lack rows. Those that it has are copied, so that nothing past the end is read.
static void unpack_chunk(const struct plan *plan, struct panel_source source, size_t rows) {
    enum format format = plan->product->format;
    if (rows < PANEL_ROWS) {
        source.stride = format_bytes(format, (int)source.columns);
        memset(plan->padded + rows * source.stride, 0, (PANEL_ROWS - rows) * source.stride);
        for (size_t row = 0; row < rows; row++)
            memcpy(plan->padded + row * source.stride, source.first + row * plan->row_bytes, source.stride);
        source.first = plan->padded;
    }
    ISA(unpack_panel)(format, plan->panel, &source);
}

static void sum_batch(const struct plan *plan, const struct batch *batch, struct panel_source source, size_t rows,
                      floats (*sums)[SIDES]) {
    enum format format = plan->product->format;
    const uint32_t *inputs = plan->use_inputs + batch->first;
    size_t chunk_bytes = format_bytes(format, CHUNK), input_stride = plan->inputs * plan->chunk_size;
    if (batch->count == 1 && rows == PANEL_ROWS) {
        ISA(multiply_directly)
        (format, plan->panel, &source, plan->rounded + inputs[0] * plan->chunk_size, input_stride, *sums);
        return;
    }
    memset(sums, 0, batch->count * sizeof *sums);
    for (size_t chunk = 0; chunk < plan->chunks; chunk++) {
        source.columns = chunk_columns(plan, chunk);
        unpack_chunk(plan, source, rows);
        ISA(multiply_panel)
        (format, plan->panel, source.columns, plan->rounded + chunk * input_stride, inputs, batch->count, sums);
        source.first += chunk_bytes;
        source.ahead += chunk_bytes * PANEL_ROWS;
    }
}

// `ahead` is the weights of the worker's next job.
static void run_job(const struct plan *plan, size_t job, const char *ahead) {
    const struct product *product = plan->product;
    const struct batch *batch = &plan->batches[job / plan->panels];
    size_t first_row = job % plan->panels * PANEL_ROWS, rows = MIN(PANEL_ROWS, (size_t)product->rows - first_row);
    floats sums[MAX_BATCH][SIDES];
    prefetch_pages(ahead, PANEL_ROWS * plan->row_bytes);
    sum_batch(plan, batch,
              (struct panel_source){weights_of(plan, job), ahead, plan->row_bytes, (size_t)product->columns}, rows,
              sums);
    for (size_t i = 0; i < batch->count; i++) {
        float *out = product->out + plan->uses[batch->first + i] * (size_t)product->rows + first_row;
        if (rows == PANEL_ROWS)
            memcpy(out, sums[i], sizeof *sums);
        else
            memcpy(out, sums[i], rows * sizeof(float));
    }
}

void ISA(multiply)(const struct product *product, struct worker *worker) {
    struct plan plan = prepare(product, worker);
    struct jobs jobs = jobs_begin(worker, plan.batch_count * plan.panels);
    if (jobs.upcoming < jobs.total) // no job before the first has asked for its weights
        prefetch_bytes(weights_of(&plan, jobs.upcoming), PANEL_ROWS * plan.row_bytes);
    while (jobs_next(worker, &jobs))
        run_job(&plan, jobs.current, weights_of(&plan, jobs.upcoming < jobs.total ? jobs.upcoming : jobs.current));
    worker_finish(worker);
}
