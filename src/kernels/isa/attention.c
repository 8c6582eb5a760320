// Divides attention into jobs. Cells are cut into segments at fixed places; each segment gets a softmax of its own, and
// a row's segments are merged in order. A row's sums are thus the same whether one job walks all segments, as in a
// large batch, or each segment is a job, as in generation. Tiles that a token cannot see are never read for it.
#include "base/memory.h"
#include "kernels/isa/attention_tile.h"

enum {
    SEGMENT_TILES = 4,             // short enough to share out a few thousand cells; merging costs about 1%
    JOB_BYTES = 256 << 10,         // of queries and sums, which should stay in the second-level cache
    MAX_JOB_ROWS = 192,            // rounding a tile costs as much as about six rows
    FEW_ROWS = 24,                 // up to here memory is the limit, so a job reads all heads of a cell together
    JOBS_PER_WORKER = 4,           // enough to even out the load
    MAX_PARTIALS_BYTES = 64 << 20, // beyond it, jobs are made from fewer rows instead of from segments
};

enum visibility { HIDDEN, PARTLY_MASKED, CLEAR };

struct plan {
    const struct attention *attention;
    int group;                     // query heads for each KV head
    size_t key_bytes, value_bytes; // of one head in one cell
    int tiles, segments;
    int job_tokens, job_heads, token_blocks, head_blocks;
    bool by_segment;
    uint8_t *map;   // [stream][token][tile] of enum visibility
    char *partials; // by_segment: softmaxes [stream][token][head][segment]
};

struct piece {
    int block, segment;
};

// Its rows are ordered by KV head, token, and query head within the group.
struct job {
    const struct plan *plan;
    int stream, first_token, tokens, first_head, heads, rows;
    uint32_t *queries;
    float *query_units;
    char *running, *merged; // softmaxes: of this segment, and of those before it
    struct tile tile;
    struct piece *pieces; // by_segment: room for all
};

static enum visibility visibility_of(const uint16_t *mask) {
    words biased = {0}, visible = {0};
    UNROLLED
    for (size_t i = 0; i < TILE; i += 2 * (size_t)LANES) {
        words pairs = (words)load(mask + i);
        biased |= pairs;
        visible |= pairs ^ (HALF_MINUS_INFINITY * 0x10001U);
    }
    if (!any_bit(biased))
        return CLEAR;
    return any_bit(visible) ? PARTLY_MASKED : HIDDEN;
}

static uint8_t *map_row(const struct plan *plan, int stream, int token) {
    return plan->map + ((size_t)stream * (size_t)plan->attention->tokens + (size_t)token) * (size_t)plan->tiles;
}

static void map_mask(const struct plan *plan, struct worker *worker) {
    const struct attention *attention = plan->attention;
    for (struct jobs jobs = jobs_begin(worker, (size_t)attention->streams * (size_t)attention->tokens);
         jobs_next(worker, &jobs);) {
        int stream = (int)jobs.current / attention->tokens, token = (int)jobs.current % attention->tokens;
        const uint16_t *mask = row_at(&attention->mask, token, 0, stream);
        uint8_t *row = map_row(plan, stream, token);
        for (size_t tile = 0; tile < (size_t)plan->tiles; tile++)
            row[tile] = visibility_of(mask + tile * TILE);
    }
    worker_wait(worker);
}

static bool sees_any(const struct plan *plan, int stream, int token, int segment) {
    const uint8_t *row = map_row(plan, stream, token);
    for (int tile = segment * SEGMENT_TILES; tile < MIN((segment + 1) * SEGMENT_TILES, plan->tiles); tile++)
        if (row[tile] != HIDDEN)
            return true;
    return false;
}

static void clear_softmaxes(const struct attention *attention, char *first, int count) {
    memset(first, 0, (size_t)count * softmax_size(attention));
    for (size_t i = 0; i < (size_t)count; i++)
        softmax_at(attention, first, i)->top[0] = NO_SCORE;
}

static void merge(const struct attention *attention, struct softmax *into, const struct softmax *part) {
    float top = MAX(into->top[0], part->top[0]);
    floats keep = power_of_two(splat(into->top[0] - top)), weight = power_of_two(splat(part->top[0] - top));
    into->top[0] = top;
    store(into->total, fma_lanes(load(part->total), weight, load(into->total) * keep));
    for (int i = 0; i < attention->value_size; i += LANES)
        store(into->sum + i, fma_lanes(load(part->sum + i), weight, load(into->sum + i) * keep));
}

static void write_row(const struct attention *attention, const struct softmax *softmax, int stream, int token,
                      int head) {
    float total = sum_lanes(load(softmax->total)), keep = 1;
    if (attention->sinks) {
        float sink = attention->sinks[head] * LOG2_E, top = MAX(sink, softmax->top[0]);
        keep = power_of_two(splat(softmax->top[0] - top))[0];
        total = total * keep + power_of_two(splat(sink - top))[0];
    }
    float factor = total == 0 ? 0 : keep / total;
    size_t row = ((size_t)stream * (size_t)attention->tokens + (size_t)token) * (size_t)attention->heads + (size_t)head;
    for (int i = 0; i < attention->value_size; i += LANES)
        store(attention->out + row * (size_t)attention->value_size + i, load(softmax->sum + i) * factor);
}

static int token_of(const struct job *job, int row) {
    return job->first_token + row / job->plan->group % job->tokens;
}

static int head_of(const struct job *job, int row) {
    int group = job->plan->group;
    return (job->first_head + row / group / job->tokens) * group + row % group;
}

static void load_queries(struct job *job) {
    const struct attention *attention = job->plan->attention;
    for (int row = 0; row < job->rows; row++) {
        const float *query = row_at(&attention->queries, token_of(job, row), head_of(job, row), job->stream);
        job->query_units[row] = ISA(round_query)(attention, job->queries + (size_t)row * key_words(attention), query);
    }
}

// Of one KV head.
static int rows_that_see(const struct job *job, int tile) {
    const uint8_t *entry = map_row(job->plan, job->stream, job->first_token) + tile;
    int tokens = 0;
    for (int token = 0; token < job->tokens; token++, entry += job->plan->tiles)
        tokens += *entry != HIDDEN;
    return tokens * job->plan->group;
}

// If a job's heads fill the cells, a tile is consecutive memory, and a share of it is fetched during each head's work.
static bool reads_whole_cells(const struct job *job) {
    const struct attention *attention = job->plan->attention;
    return job->plan->key_bytes * (size_t)job->heads == attention->keys.token_stride &&
           job->plan->value_bytes * (size_t)job->heads == attention->values.token_stride;
}

static struct lookahead share_of_tile(const struct job *job, int tile, int head, int chances) {
    const struct attention *attention = job->plan->attention;
    size_t keys = job->plan->key_bytes * TILE, values = job->plan->value_bytes * TILE;
    return (struct lookahead){(const char *)row_at(&attention->keys, tile * TILE, 0, job->stream) + (size_t)head * keys,
                              (const char *)row_at(&attention->values, tile * TILE, 0, job->stream) +
                                  (size_t)head * values,
                              (size_t)ceil_div((int)keys, chances), (size_t)ceil_div((int)values, chances)};
}

// Otherwise each head fetches its own part of a few cells before each group of rows.
struct cell_range {
    int first, end, step;
};

static void attend_group(struct job *job, struct row_group *group, int head, struct cell_range *ahead) {
    const struct attention *attention = job->plan->attention;
    for (int end = MIN(ahead->first + ahead->step, ahead->end); ahead->first < end; ahead->first++) {
        prefetch_bytes(row_at(&attention->keys, ahead->first, job->first_head + head, job->stream),
                       job->plan->key_bytes);
        prefetch_bytes(row_at(&attention->values, ahead->first, job->first_head + head, job->stream),
                       job->plan->value_bytes);
    }
    ISA(tile_attend)(&job->tile, group);
    group->count = 0;
}

// Runs the rows of one head that see the tile, in groups of neighbours.
static void attend_rows(struct job *job, int tile, int head, struct cell_range ahead) {
    const struct plan *plan = job->plan;
    const struct attention *attention = plan->attention;
    struct row_group group = {0};
    size_t row = (size_t)head * (size_t)job->tokens * (size_t)plan->group;
    for (int token = job->first_token; token < job->first_token + job->tokens; token++) {
        enum visibility visibility = map_row(plan, job->stream, token)[tile];
        const uint16_t *mask = (const uint16_t *)row_at(&attention->mask, token, 0, job->stream) + (size_t)tile * TILE;
        for (int member = 0; member < plan->group; member++, row++) {
            if (group.count == GROUP_ROWS || (group.count > 0 && visibility == HIDDEN))
                attend_group(job, &group, head, &ahead);
            if (visibility == HIDDEN)
                continue;
            if (group.count == 0) {
                group.queries = job->queries + row * key_words(attention);
                group.query_units = job->query_units + row;
                group.softmaxes = (char *)softmax_at(attention, job->running, row);
            }
            group.masks[group.count++] = visibility == CLEAR ? NULL : mask;
        }
    }
    if (group.count > 0)
        attend_group(job, &group, head, &ahead);
}

// `next` is the tile that this worker will probably read after this one, or -1.
static void attend_tile(struct job *job, int tile, int next) {
    const struct attention *attention = job->plan->attention;
    int rows = rows_that_see(job, tile);
    if (rows == 0)
        return;
    bool look_ahead = next >= 0 && next < job->plan->tiles && rows_that_see(job, next) > 0;
    int chances = ISA(tile_fetches)(attention, rows);
    struct cell_range cells = {0};
    if (look_ahead && reads_whole_cells(job)) {
        prefetch_pages(row_at(&attention->keys, next * TILE, 0, job->stream), TILE * attention->keys.token_stride);
        prefetch_pages(row_at(&attention->values, next * TILE, 0, job->stream), TILE * attention->values.token_stride);
    } else if (look_ahead) {
        cells = (struct cell_range){next * TILE, (next + 1) * TILE, ceil_div(TILE, ceil_div(rows, GROUP_ROWS))};
    }
    for (int head = 0; head < job->heads; head++) {
        const char *nowhere = (const char *)&job->tile;
        job->tile.ahead = look_ahead && reads_whole_cells(job) ? share_of_tile(job, next, head, chances)
                                                               : (struct lookahead){nowhere, nowhere, 0, 0};
        ISA(tile_load)(&job->tile, tile * TILE, job->first_head + head, job->stream, rows);
        attend_rows(job, tile, head, cells);
    }
}

static bool job_sees(const struct job *job, int segment) {
    for (int token = job->first_token; token < job->first_token + job->tokens; token++)
        if (sees_any(job->plan, job->stream, token, segment))
            return true;
    return false;
}

static struct softmax *partial_at(const struct plan *plan, int stream, int token, int head, int segment) {
    const struct attention *attention = plan->attention;
    size_t row = ((size_t)stream * (size_t)attention->tokens + (size_t)token) * (size_t)attention->heads + (size_t)head;
    return softmax_at(attention, plan->partials, row * (size_t)plan->segments + (size_t)segment);
}

static void attend_segment(struct job *job, int segment, int next_segment) {
    const struct plan *plan = job->plan;
    const struct attention *attention = plan->attention;
    clear_softmaxes(attention, job->running, job->rows);
    int end = MIN((segment + 1) * SEGMENT_TILES, plan->tiles);
    for (int tile = segment * SEGMENT_TILES; tile < end; tile++)
        attend_tile(job, tile, tile + 1 < end ? tile + 1 : next_segment * SEGMENT_TILES);
    for (int row = 0; row < job->rows; row++) {
        int token = token_of(job, row);
        const struct softmax *part = softmax_at(attention, job->running, (size_t)row);
        if (!sees_any(plan, job->stream, token, segment))
            continue;
        if (plan->by_segment)
            memcpy(partial_at(plan, job->stream, token, head_of(job, row), segment), part, softmax_size(attention));
        else
            merge(attention, softmax_at(attention, job->merged, (size_t)row), part);
    }
}

static void attend_all_segments(struct job *job) {
    const struct attention *attention = job->plan->attention;
    load_queries(job);
    clear_softmaxes(attention, job->merged, job->rows);
    for (int segment = 0; segment < job->plan->segments; segment++)
        if (job_sees(job, segment))
            attend_segment(job, segment, segment + 1);
    for (int row = 0; row < job->rows; row++)
        write_row(attention, softmax_at(attention, job->merged, (size_t)row), job->stream, token_of(job, row),
                  head_of(job, row));
}

// Late tokens see the most, so they go first.
static void place_job(struct job *job, int block) {
    const struct plan *plan = job->plan;
    job->first_head = block % plan->head_blocks * plan->job_heads;
    job->stream = block / plan->head_blocks / plan->token_blocks;
    job->first_token = (plan->token_blocks - 1 - block / plan->head_blocks % plan->token_blocks) * plan->job_tokens;
    job->heads = MIN(plan->job_heads, plan->attention->kv_heads - job->first_head);
    job->tokens = MIN(plan->job_tokens, plan->attention->tokens - job->first_token);
    job->rows = job->heads * job->tokens * plan->group;
}

static int blocks_of(const struct plan *plan) {
    return plan->attention->streams * plan->token_blocks * plan->head_blocks;
}

static struct job job_with_scratch(const struct plan *plan, struct worker *worker) {
    const struct attention *attention = plan->attention;
    size_t rows = (size_t)plan->job_heads * (size_t)plan->job_tokens * (size_t)plan->group;
    size_t keys = TILE * key_words(attention), values = VALUE_HEIGHT * (size_t)attention->value_size;
    size_t factors = (size_t)MAX_HEAD_SIZE / RUN * TILE;
    size_t all_words = 2 * factors + keys + values + rows * key_words(attention),
           softmax_bytes = rows * softmax_size(attention);
    size_t pieces = plan->by_segment ? (size_t)blocks_of(plan) * (size_t)plan->segments : 0;
    uint32_t *scratch = worker_private(worker, (all_words + rows) * sizeof *scratch + 2 * softmax_bytes +
                                                   pieces * sizeof(struct piece));
    uint32_t *codes = scratch + 2 * factors;
    char *softmaxes = (char *)(scratch + all_words);
    float *units = (float *)(softmaxes + 2 * softmax_bytes);
    return (struct job){
        .plan = plan,
        .tile = {.attention = attention,
                 .key_cells = {NULL, attention->keys.token_stride, (size_t)attention->key_size, (void *)scratch},
                 .value_cells = {NULL, attention->values.token_stride, (size_t)attention->value_size,
                                 (void *)(scratch + factors)},
                 .keys = codes,
                 .values = codes + keys},
        .queries = codes + keys + values,
        .running = softmaxes,
        .merged = softmaxes + softmax_bytes,
        .query_units = units,
        .pieces = (struct piece *)(units + rows)};
}

// Only pieces with work in them become jobs, or all the work of a short sequence could land in one worker's run.
static size_t list_pieces(struct job *job) {
    size_t count = 0;
    for (int block = 0; block < blocks_of(job->plan); block++) {
        place_job(job, block);
        for (int segment = 0; segment < job->plan->segments; segment++)
            if (job_sees(job, segment))
                job->pieces[count++] = (struct piece){block, segment};
    }
    return count;
}

static void run_segment_jobs(struct job *job, struct worker *worker) {
    int loaded = -1;
    for (struct jobs jobs = jobs_begin(worker, list_pieces(job)); jobs_next(worker, &jobs);) {
        struct piece piece = job->pieces[jobs.current];
        if (loaded != piece.block) {
            loaded = piece.block;
            place_job(job, piece.block);
            load_queries(job);
        }
        bool continues = jobs.upcoming < jobs.total && job->pieces[jobs.upcoming].block == piece.block;
        attend_segment(job, piece.segment, continues ? job->pieces[jobs.upcoming].segment : -1);
    }
}

static void merge_partials(const struct plan *plan, char *scratch, struct worker *worker) {
    const struct attention *attention = plan->attention;
    size_t rows = (size_t)attention->streams * (size_t)attention->tokens * (size_t)attention->heads;
    struct softmax *merged = softmax_at(attention, scratch, 0);
    for (struct jobs jobs = jobs_begin(worker, rows); jobs_next(worker, &jobs);) {
        int head = (int)jobs.current % attention->heads, position = (int)jobs.current / attention->heads;
        int token = position % attention->tokens, stream = position / attention->tokens;
        clear_softmaxes(attention, scratch, 1);
        for (int segment = 0; segment < plan->segments; segment++)
            if (sees_any(plan, stream, token, segment))
                merge(attention, merged, partial_at(plan, stream, token, head, segment));
        write_row(attention, merged, stream, token, head);
    }
}

static size_t partials_size(const struct plan *plan) {
    const struct attention *attention = plan->attention;
    return (size_t)attention->streams * (size_t)attention->tokens * (size_t)attention->heads * (size_t)plan->segments *
           softmax_size(attention);
}

// Makes blocks of at most this many tokens and KV heads, as equal as they can be.
static void set_blocks(struct plan *plan, int tokens, int heads) {
    const struct attention *attention = plan->attention;
    plan->job_tokens = ceil_div(attention->tokens, ceil_div(attention->tokens, MAX(tokens, 1)));
    plan->job_heads = ceil_div(attention->kv_heads, ceil_div(attention->kv_heads, MAX(heads, 1)));
    plan->token_blocks = ceil_div(attention->tokens, plan->job_tokens);
    plan->head_blocks = ceil_div(attention->kv_heads, plan->job_heads);
}

static struct plan make_plan(const struct attention *attention, int workers) {
    struct plan plan = {.attention = attention, .group = attention->heads / attention->kv_heads};
    plan.key_bytes = format_bytes(attention->key_format, attention->key_size);
    plan.value_bytes = format_bytes(attention->value_format, attention->value_size);
    plan.tiles = attention->cells / TILE;
    plan.segments = ceil_div(plan.tiles, SEGMENT_TILES);
    int most_rows = MIN(MAX_JOB_ROWS, JOB_BYTES / (int)sizeof(float) / (attention->key_size + attention->value_size));
    int head_rows = attention->tokens * plan.group, wanted = workers == 1 ? 1 : JOBS_PER_WORKER * workers;
    set_blocks(&plan, most_rows / plan.group, head_rows <= FEW_ROWS ? most_rows / head_rows : 1);
    plan.by_segment = blocks_of(&plan) < wanted && plan.segments > 1 && partials_size(&plan) <= MAX_PARTIALS_BYTES;
    while (blocks_of(&plan) * (plan.by_segment ? plan.segments : 1) < wanted) {
        if (plan.job_heads > 1)
            set_blocks(&plan, plan.job_tokens, plan.job_heads / 2);
        else if (plan.job_tokens > 1 && plan.job_tokens * plan.group > FEW_ROWS)
            set_blocks(&plan, (plan.job_tokens + 1) / 2, 1);
        else
            break;
    }
    return plan;
}

void ISA(attend)(const struct attention *attention, struct worker *worker) {
    unsigned saved = flush_denormals();
    struct plan plan = make_plan(attention, worker->count);
    size_t map_size = (size_t)attention->streams * (size_t)attention->tokens * (size_t)plan.tiles;
    plan.map = worker_shared(worker, SHARED_MASK_MAP, map_size);
    if (!attention->mask_unchanged)
        map_mask(&plan, worker);
    struct job job = job_with_scratch(&plan, worker);
    if (plan.by_segment) {
        plan.partials = worker_shared(worker, SHARED_SCRATCH, partials_size(&plan));
        run_segment_jobs(&job, worker);
        worker_wait(worker);
        merge_partials(&plan, job.merged, worker);
    } else {
        for (struct jobs jobs = jobs_begin(worker, (size_t)blocks_of(&plan)); jobs_next(worker, &jobs);) {
            place_job(&job, (int)jobs.current);
            attend_all_segments(&job);
        }
    }
    worker_finish(worker);
    restore_denormals(saved);
}
