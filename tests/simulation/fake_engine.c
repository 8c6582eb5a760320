#include "simulation/fake_engine.h"

#include <assert.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "engine/ledger.h"
#include "simulation/random.h"

enum { OUTPUT_DIGITS = 4 }; // logits that spell out the 64 bits of the output, 16 in each

// A slot's latest span, and its mark.
struct latest {
    uint64_t outputs[DRAFT_TOKENS_MAX + 1]; // counted back from the last token
    int tokens, drafted;
    long call;
    int mark; // 0 if there is none
    uint64_t marked_state;
};

struct engine {
    struct fake_settings settings;
    struct fake_sequence *slots; // owned
    struct latest *latest;       // owned; for each slot
    float *logits;               // owned; a row for each slot
    long calls;
    struct ledger ledger;
    struct fake_counts counts;
    uint64_t random;
};

static _Atomic double now;

double clock_now(void) {
    return now;
}

void fake_sleep(double seconds) {
    now = now + seconds;
}

struct fake_settings fake_settings_for(enum memory_kind kind, bool unified) {
    bool window = kind == MEMORY_WINDOW || kind == MEMORY_HYBRID_WINDOW;
    bool recurrent = kind == MEMORY_RECURRENT || kind == MEMORY_HYBRID || kind == MEMORY_HYBRID_WINDOW;
    struct memory_layout layout = {
        .kind = kind,
        .row_bytes = kind == MEMORY_RECURRENT || kind == MEMORY_OPAQUE ? 0 : 32,
        .window_row_bytes = window ? 64 : 0,
        .window_rows = window ? 47 : 0,
        .state_bytes = recurrent ? 2048 : 0,
    };
    return (struct fake_settings){
        .shape = {.layout = layout,
                  .slots = 4,
                  .context = 4096,
                  .vocab_size = FAKE_VOCAB,
                  .call_tokens = 128,
                  .mixes_lengths = unified && !recurrent,
                  .unified = unified,
                  .kernels = "fake"},
        .token_seconds = 1e-3,
        .pass_seconds = 1e-3,
        .byte_seconds = 1e-9,
    };
}

void fake_add_drafts(struct fake_settings *settings, int model_tokens, int suffix_tokens, int kept_states) {
    enum memory_kind kind = settings->shape.layout.kind;
    settings->shape.drafts = "fake";
    settings->shape.draft_limits = (struct draft_limits){
        .model_tokens = model_tokens,
        .suffix_tokens = suffix_tokens,
        .call_tokens = 24,
        .unmarked_tokens = kind == MEMORY_DENSE || kind == MEMORY_WINDOW ? INT_MAX
                           : kind == MEMORY_HYBRID                       ? kept_states + 1
                                                                         : 0,
    };
}

uint64_t fake_choice(const struct fake_sequence *sequence, uint64_t variety) {
    return mix(sequence->output, variety);
}

struct fake_sequence fake_sequence_new(const struct engine_shape *shape) {
    return (struct fake_sequence){
        .layout = shape->layout,
        .rows = alloc_zeroed((size_t)shape->context, sizeof(uint64_t)),
        .window = alloc_zeroed((size_t)shape->context, sizeof(uint64_t)),
    };
}

void fake_sequence_free(struct fake_sequence *sequence) {
    free(sequence->rows);
    free(sequence->window);
}

void fake_sequence_read(struct fake_sequence *sequence, const token_id *tokens, int count) {
    const struct memory_layout *layout = &sequence->layout;
    for (int i = 0; i < count; i++) {
        int at = sequence->length++;
        uint64_t past = mix(mix(sequence->row_sum, sequence->window_sum), sequence->state);
        sequence->output = mix(past, (uint64_t)tokens[i]);
        sequence->row_sum += sequence->rows[at] = layout->row_bytes ? mix(sequence->output, 1) : 0;
        sequence->window_sum += sequence->window[at] = layout->window_rows ? mix(sequence->output, 2) : 0;
        if (at >= layout->window_rows)
            sequence->window_sum -= sequence->window[at - layout->window_rows];
        if (layout->state_bytes || layout->kind == MEMORY_OPAQUE)
            sequence->state = mix(sequence->output, 3);
    }
}

static float output_digit(uint64_t output, int digit) {
    return (float)(uint16_t)(output >> 16 * digit);
}

bool fake_sequence_gives(const struct fake_sequence *sequence, const float *logits) {
    for (int digit = 0; digit < OUTPUT_DIGITS; digit++)
        if (logits[digit] != output_digit(sequence->output, digit))
            return false;
    return true;
}

// Sets the length and sums up whatever rows are there, right or not.
static void resum(struct fake_sequence *sequence, int length) {
    sequence->length = length;
    sequence->row_sum = sequence->window_sum = 0;
    for (int at = 0; at < length; at++)
        sequence->row_sum += sequence->rows[at];
    for (int at = MAX(sequence->oldest, length - sequence->layout.window_rows); at < length; at++)
        sequence->window_sum += sequence->window[at];
}

struct engine *fake_open(const struct fake_settings *settings) {
    const struct engine_shape *shape = &settings->shape;
    struct engine *engine = alloc_zeroed(1, sizeof *engine);
    engine->settings = *settings;
    engine->random = settings->seed;
    engine->ledger = ledger_new(shape->slots);
    engine->logits = alloc_zeroed((size_t)shape->slots * (size_t)shape->vocab_size, sizeof(float));
    engine->latest = alloc_zeroed((size_t)shape->slots, sizeof *engine->latest);
    engine->slots = alloc_zeroed((size_t)shape->slots, sizeof *engine->slots);
    for (int slot = 0; slot < shape->slots; slot++)
        engine->slots[slot] = fake_sequence_new(shape);
    return engine;
}

void engine_close(struct engine *engine) {
    for (int slot = 0; slot < engine->settings.shape.slots; slot++)
        fake_sequence_free(&engine->slots[slot]);
    free(engine->slots);
    free(engine->latest);
    free(engine->logits);
    ledger_free(&engine->ledger);
    free(engine);
}

struct fake_counts fake_counts(const struct engine *engine) {
    return engine->counts;
}

const struct engine_shape *engine_shape(const struct engine *engine) {
    return &engine->settings.shape;
}

int engine_length(const struct engine *engine, int slot) {
    return engine->slots[slot].length;
}

int engine_room(const struct engine *engine, int slot, int donor, int rows) {
    const struct engine_shape *shape = engine_shape(engine);
    return shape->context - (engine_pools_cells(shape) ? ledger_cells(&engine->ledger, slot, donor, rows) : rows);
}

bool engine_can_cut(struct engine *engine, int slot, int length) {
    const struct fake_sequence *sequence = &engine->slots[slot];
    enum memory_kind kind = sequence->layout.kind;
    return length == 0 || length == sequence->length || kind == MEMORY_DENSE ||
           (kind == MEMORY_WINDOW && sequence->oldest <= MAX(0, length - sequence->layout.window_rows));
}

void engine_cut(struct engine *engine, int slot, int length) {
    struct fake_sequence *sequence = &engine->slots[slot];
    assert(length <= sequence->length && engine_can_cut(engine, slot, length));
    if (length == 0)
        sequence->state = sequence->oldest = 0;
    resum(sequence, length);
    ledger_resize(&engine->ledger, slot, length);
}

static bool fails(struct engine *engine) {
    return one_in(&engine->random, engine->settings.fail_one_in);
}

// Like libllama's ring, a window keeps some unforeseeable number of cells more than it needs.
static void recycle_window(struct engine *engine, struct fake_sequence *sequence, int drafted) {
    int oldest = sequence->length - drafted - sequence->layout.window_rows - random_below(&engine->random, 64);
    while (sequence->layout.window_rows && sequence->oldest < oldest)
        sequence->window[sequence->oldest++] = 0;
}

static void read_span(struct engine *engine, const struct span *span) {
    struct fake_sequence *sequence = &engine->slots[span->slot];
    struct latest *latest = &engine->latest[span->slot];
    assert(span->drafted || !latest->mark);
    latest->tokens = span->count;
    latest->drafted = span->drafted;
    latest->call = span->wants_logits ? engine->calls : 0;
    for (int i = 0; i < span->count; i++) {
        fake_sequence_read(sequence, span->tokens + i, 1);
        if (span->count - 1 - i <= span->drafted)
            latest->outputs[span->count - 1 - i] = sequence->output;
    }
    ledger_resize(&engine->ledger, span->slot, sequence->length);
    recycle_window(engine, sequence, span->drafted ? span->count : 0);
}

enum decode_result engine_decode(struct engine *engine, const struct span *spans, int count) {
    const struct engine_shape *shape = engine_shape(engine);
    int tokens = 0, drafted = 0, outputs = 0;
    for (int i = 0; i < count; i++) {
        assert(spans[i].count > 0 && (shape->mixes_lengths || spans[i].count == spans[0].count));
        assert(engine_length(engine, spans[i].slot) + spans[i].count <= shape->context);
        tokens += spans[i].count;
        drafted += spans[i].drafted;
        outputs += spans[i].wants_logits + spans[i].drafted;
    }
    assert(!drafted || outputs <= shape->draft_limits.call_tokens + shape->slots);
    assert(!drafted || shape->unified || spans[count - 1].slot - spans[0].slot == count - 1);
    assert(tokens <= shape->call_tokens);
    if (engine_pools_cells(shape) && tokens > engine_room(engine, 0, 0, engine_length(engine, 0))) {
        engine->counts.no_room++;
        for (int i = 0; i < count; i++)
            engine->latest[spans[i].slot].mark = 0;
        return DECODE_NO_ROOM;
    }
    bool failed = fails(engine);
    engine->calls++;
    memset(engine->logits, 0, (size_t)shape->slots * (size_t)shape->vocab_size * sizeof(float));
    for (const struct span *span = spans; span < spans + count; span++) {
        read_span(engine, span);
        if (failed) {
            engine->latest[span->slot].mark = 0;
            engine_cut(engine, span->slot, 0);
        }
    }
    engine->counts.decoded_tokens += tokens;
    fake_sleep(engine->settings.pass_seconds + tokens * engine->settings.token_seconds);
    return failed ? DECODE_FAILED : DECODE_DONE;
}

void engine_set_deadline(struct engine *engine, double deadline) {
    (void)engine, (void)deadline; // its decodes take no real time
}

const float *engine_logits_before(struct engine *engine, int slot, int drafted) {
    const struct latest *latest = &engine->latest[slot];
    assert(latest->call == engine->calls && drafted <= latest->drafted);
    float *logits = engine->logits + (ptrdiff_t)slot * engine->settings.shape.vocab_size;
    for (int digit = 0; digit < OUTPUT_DIGITS; digit++)
        logits[digit] = output_digit(latest->outputs[drafted], digit);
    return logits;
}

const float *engine_logits(struct engine *engine, int slot) {
    return engine_logits_before(engine, slot, 0);
}

int engine_propose(struct engine *engine, int slot, const struct tokens *text, int most, token_id *draft) {
    struct fake_sequence ahead = engine->slots[slot]; // it writes only to rows past the slot's length
    assert(0 < most && ahead.length < text->count && text->count + most <= engine->settings.shape.context);
    fake_sequence_read(&ahead, text->ids + ahead.length, text->count - ahead.length);
    for (int i = 0; i < most; i++) {
        bool wrong = i + 1 == engine->settings.wrong_at || one_in(&engine->random, engine->settings.wrong_one_in);
        draft[i] = (token_id)((fake_choice(&ahead, 0) + wrong) % FAKE_VOCAB);
        fake_sequence_read(&ahead, &draft[i], 1);
    }
    fake_sleep(most * engine->settings.pass_seconds / 10);
    return most;
}

bool engine_mark(struct engine *engine, int slot) {
    if (fails(engine))
        return false;
    engine->latest[slot].mark = engine_length(engine, slot);
    engine->latest[slot].marked_state = engine->slots[slot].state;
    fake_sleep((double)engine_state_bytes(engine, slot) * engine->settings.byte_seconds);
    return true;
}

int engine_take_back(struct engine *engine, int slot, int length) {
    struct fake_sequence *sequence = &engine->slots[slot];
    struct latest *latest = &engine->latest[slot];
    int rejected = sequence->length - length, mark = latest->mark;
    assert(latest->call == engine->calls && 0 <= rejected && rejected <= latest->drafted);
    assert(mark || latest->tokens <= engine->settings.shape.draft_limits.unmarked_tokens);
    latest->mark = 0;
    if (rejected == 0)
        return length;
    if (fails(engine)) {
        engine_cut(engine, slot, 0);
        return 0;
    }
    engine->counts.marks_used += mark > 0;
    if (mark)
        sequence->state = latest->marked_state;
    else if (sequence->layout.state_bytes)
        sequence->state = mix(latest->outputs[rejected], 3);
    resum(sequence, mark ? mark : length);
    ledger_resize(&engine->ledger, slot, sequence->length);
    return sequence->length;
}

size_t engine_state_bytes(struct engine *engine, int slot) {
    const struct fake_sequence *sequence = &engine->slots[slot];
    return sequence->layout.kind == MEMORY_OPAQUE ? 8 * (size_t)(sequence->length + 1) : sequence->layout.state_bytes;
}

// Copies the hashes of positions [first, end) that `runs` have, in either direction. A hash starts its row.
static void move_runs(struct engine *engine, const struct row_runs *runs, uint64_t *hashes, size_t row_bytes, int first,
                      int end, bool saving) {
    for (const struct row_run *run = runs->items; run && run < runs->items + runs->count; run++) {
        assert(run->rows->size == (size_t)run->count * row_bytes);
        assert(!saving || (run->first >= first && run->first + run->count <= end));
        for (int at = MAX(first, run->first); at < MIN(end, run->first + run->count); at++) {
            uint8_t *row = run->rows->data + (size_t)(at - run->first) * row_bytes;
            memcpy(saving ? (void *)row : &hashes[at], saving ? (void *)&hashes[at] : row, sizeof *hashes);
        }
        fake_sleep((double)run->rows->size * engine->settings.byte_seconds);
    }
}

bool engine_save(struct engine *engine, int slot, struct snapshot *snapshot) {
    struct fake_sequence *sequence = &engine->slots[slot];
    const struct memory_layout *layout = &sequence->layout;
    int length = sequence->length;
    assert(snapshot->length == length);
    if (fails(engine))
        return false;
    move_runs(engine, &snapshot->rows, sequence->rows, layout->row_bytes, 0, length, true);
    move_runs(engine, &snapshot->window, sequence->window, layout->window_row_bytes, length - layout->window_rows,
              length, true);
    if (snapshot->state) {
        assert(snapshot->state->size == engine_state_bytes(engine, slot));
        memcpy(snapshot->state->data, &sequence->state, sizeof sequence->state);
        fake_sleep((double)snapshot->state->size * engine->settings.byte_seconds);
    }
    return true;
}

// A cell is hashed like any token.
enum decode_result engine_decode_image(struct engine *engine, const struct span *span, struct image_rows rows) {
    (void)rows;
    return engine_decode(engine, span, 1);
}

bool engine_restore(struct engine *engine, int slot, const struct snapshot *snapshot, int donor, int borrowed) {
    const struct engine_shape *shape = engine_shape(engine);
    const struct memory_layout *layout = &shape->layout;
    struct fake_sequence *sequence = &engine->slots[slot];
    int length = snapshot->length;
    assert(borrowed <= MIN(length, engine_length(engine, donor)) && (borrowed == 0 || layout->row_bytes));
    assert(shape->unified || borrowed == 0 || (donor == slot && borrowed == length));
    assert(length - borrowed <= engine_room(engine, slot, donor, borrowed));
    engine->counts.restores++;
    if (fails(engine)) {
        engine_cut(engine, slot, 0);
        return false;
    }
    memmove(sequence->rows, engine->slots[donor].rows, (size_t)borrowed * sizeof(uint64_t));
    memset(sequence->rows + borrowed, 0, (size_t)(length - borrowed) * sizeof(uint64_t));
    memset(sequence->window, 0, (size_t)length * sizeof(uint64_t));
    sequence->oldest = MAX(0, length - layout->window_rows);
    move_runs(engine, &snapshot->rows, sequence->rows, layout->row_bytes, borrowed, length, false);
    move_runs(engine, &snapshot->window, sequence->window, layout->window_row_bytes, sequence->oldest, length, false);
    sequence->state = 0;
    if (snapshot->state) {
        memcpy(&sequence->state, snapshot->state->data, sizeof sequence->state);
        fake_sleep((double)snapshot->state->size * engine->settings.byte_seconds);
    }
    resum(sequence, length);
    ledger_borrow(&engine->ledger, slot, donor, borrowed);
    ledger_resize(&engine->ledger, slot, length);
    return true;
}
