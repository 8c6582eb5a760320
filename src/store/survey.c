#include "store/survey.h"

#include <limits.h>
#include <stdlib.h>

#include "base/memory.h"
#include "cache/rule.h"

size_t layout_row_bytes(const struct memory_layout *layout, enum record_kind kind) {
    return kind == RECORD_ROWS ? layout->row_bytes : layout->window_row_bytes;
}

int layout_window_first(const struct memory_layout *layout, int length) {
    return layout->window_row_bytes ? MAX(0, length - layout->window_rows) : length;
}

bool snapshot_is_checkpoint(const struct snapshot *snapshot) {
    return snapshot->window.count || snapshot->state || snapshot->logits;
}

void survey_free(struct survey *survey) {
    for (size_t i = 0; i < survey->count; i++)
        contents_release(&survey->pieces[i].contents);
    free(survey->pieces);
    *survey = (struct survey){.layout = survey->layout};
}

static void insert(struct survey *survey, struct piece piece) {
    survey->pieces = alloc_grow(survey->pieces, &survey->capacity, survey->count + 1, sizeof piece);
    size_t at = survey->count++;
    for (; at > 0 && survey->pieces[at - 1].record.first > piece.record.first; at--)
        survey->pieces[at] = survey->pieces[at - 1];
    survey->pieces[at] = piece;
}

void survey_add_record(struct survey *survey, enum tier tier, const struct record *record, int end) {
    insert(survey, (struct piece){.record = *record, .end = end, .tier = tier});
}

struct walk {
    struct survey *survey;
    struct index *index;
    struct block block;
    bool check_names;
};

static bool is_as_named(const struct walk *walk, const struct record *record, const token_id *tokens) {
    struct name name = record_name(&walk->block.link, record, tokens);
    uint64_t rows = (uint64_t)(record->end - record->first);
    return memcmp(&name, &record->name, sizeof name) == 0 &&
           (record_is_checkpoint(record->kind) ||
            record->bytes == rows * layout_row_bytes(walk->survey->layout, record->kind));
}

static void visit_record(void *context, const struct record *record, const token_id *tokens) {
    struct walk *walk = context;
    const struct block *block = &walk->block;
    int end = block->first + tokens_common(tokens, record->end - block->first, block->tokens, block->count);
    if (end <= record->first || (walk->check_names && !is_as_named(walk, record, tokens)))
        index_note_damage(walk->index);
    else
        survey_add_record(walk->survey, TIER_DISK, record, end);
}

void survey_add_index(struct survey *survey, struct index *index, const uint8_t identity[IDENTITY_BYTES],
                      struct cache_key key, bool check_names) {
    struct walk walk = {survey, index, block_first(identity, key), check_names};
    index_begin(index);
    for (; walk.block.count && !index->failure; block_advance(&walk.block, key))
        index_match(index, &walk.block, visit_record, &walk);
    index_end(index);
}

static void add_runs(struct survey *survey, enum record_kind kind, const struct row_runs *runs, int common) {
    for (size_t i = 0; i < runs->count && runs->items[i].first < common; i++) {
        const struct row_run *run = &runs->items[i];
        struct record record = {.kind = kind, .first = run->first, .end = run->first + run->count};
        insert(survey,
               (struct piece){record, MIN(record.end, common), {.data = blob_retain(run->rows)}, .present = true});
    }
}

static struct record checkpoint_record(const struct snapshot *snapshot) {
    return (struct record){.kind = snapshot->logits ? RECORD_CHECKPOINT_WITH_LOGITS : RECORD_CHECKPOINT,
                           .first = snapshot->length - 1,
                           .end = snapshot->length};
}

void survey_add_snapshot(struct survey *survey, const struct snapshot *snapshot, int common) {
    add_runs(survey, RECORD_ROWS, &snapshot->rows, common);
    add_runs(survey, RECORD_WINDOW, &snapshot->window, common);
    if (!snapshot_is_checkpoint(snapshot) || common < snapshot->length)
        return;
    struct record record = checkpoint_record(snapshot);
    struct contents contents = {blob_retain(snapshot->state), blob_retain(snapshot->logits)};
    insert(survey, (struct piece){record, record.end, contents, .present = true});
}

int survey_cover(const struct survey *survey, enum record_kind kind, int first, int end, struct slices *slices) {
    if (!layout_row_bytes(survey->layout, kind))
        return end;
    struct piece *near = NULL, *far = NULL;
    for (size_t next = 0; first < end;) {
        for (; next < survey->count && survey->pieces[next].record.first <= first; next++) {
            struct piece *piece = &survey->pieces[next];
            struct piece **rival = piece->tier == TIER_SHARED ? &far : &near;
            if (piece->record.kind == kind && !piece->lost &&
                (!*rival || piece->end > (*rival)->end || (piece->end == (*rival)->end && piece->present)))
                *rival = piece;
        }
        struct piece *best = near && near->end > first ? near : far && far->end > first ? far : NULL;
        if (!best)
            return first;
        if (slices) {
            slices->items = alloc_grow(slices->items, &slices->capacity, slices->count + 1, sizeof *slices->items);
            slices->items[slices->count++] = (struct slice){best, first, MIN(best->end, end)};
        }
        first = best->end;
    }
    return end;
}

int survey_next_start(const struct survey *survey, enum record_kind kind, int position) {
    for (size_t i = 0; i < survey->count; i++) {
        const struct piece *piece = &survey->pieces[i];
        if (piece->record.kind == kind && !piece->lost && piece->record.first > position)
            return piece->record.first;
    }
    return INT_MAX;
}

bool survey_in_window(const struct survey *survey, const struct piece *piece, int length) {
    return piece->record.kind == RECORD_WINDOW && piece->record.first < length &&
           piece->end > layout_window_first(survey->layout, length);
}

bool survey_window(const struct survey *survey, int length, struct slices *slices) {
    return survey_cover(survey, RECORD_WINDOW, layout_window_first(survey->layout, length), length, slices) == length;
}

int survey_resume(const struct survey *survey, int count, int first_row, int limit, struct piece **checkpoint) {
    int rows = survey_cover(survey, RECORD_ROWS, first_row, limit, NULL);
    // A dense model's rows are its whole state, so every position is a checkpoint without logits.
    int resume = survey->layout->kind == MEMORY_DENSE ? MAX(0, MIN(rows, count - 1)) : 0;
    *checkpoint = NULL;
    for (size_t i = survey->count; i-- > 0 && survey->pieces[i].record.first + 1 >= resume;) {
        struct piece *piece = &survey->pieces[i];
        const struct record *record = &piece->record;
        if (record_is_checkpoint(record->kind) && !piece->lost && record->end <= rows &&
            (!*checkpoint || piece->present || (!(*checkpoint)->present && piece->tier < (*checkpoint)->tier)) &&
            state_usable(record->end, piece->end, count, record->kind == RECORD_CHECKPOINT_WITH_LOGITS) &&
            survey_window(survey, record->end, NULL)) {
            *checkpoint = piece;
            resume = record->end;
        }
    }
    return resume;
}

struct piece *survey_checkpoint_within(const struct survey *survey, int length) {
    struct piece *best = NULL;
    for (size_t i = 0; i < survey->count; i++) {
        struct piece *piece = &survey->pieces[i];
        if (record_is_checkpoint(piece->record.kind) && !piece->lost && piece->end <= length &&
            (!best || piece->end > best->end || piece->record.kind > best->record.kind))
            best = piece;
    }
    return best;
}

bool survey_next_gap(const struct survey *stored, const struct survey *held, int end, struct gap *gap) {
    enum record_kind kind = gap->record.kind;
    struct slices slices = {0};
    for (int first = gap->record.end; !slices.count && (first = survey_cover(stored, kind, first, end, NULL)) < end;) {
        int gap_end = MIN(end, survey_next_start(stored, kind, first));
        int reached = survey_cover(held, kind, first, MIN(gap_end, (first / BLOCK_TOKENS + 1) * BLOCK_TOKENS), &slices);
        gap->record = (struct record){.kind = kind, .first = first, .end = reached};
        first = MIN(gap_end, survey_next_start(held, kind, first));
    }
    for (gap->count = 0; gap->count < slices.count; gap->count++)
        gap->parts[gap->count] = slice_bytes(held, slices.items[gap->count]);
    free(slices.items);
    return gap->count;
}

static struct text text_of_blob(const struct blob *blob) {
    return blob ? (struct text){(const char *)blob->data, blob->size} : (struct text){0};
}

struct gap survey_checkpoint_gap(const struct snapshot *snapshot) {
    return (struct gap){
        checkpoint_record(snapshot), {text_of_blob(snapshot->state), text_of_blob(snapshot->logits)}, 2};
}

struct text slice_bytes(const struct survey *survey, struct slice slice) {
    const struct piece *piece = slice.piece;
    size_t row_bytes = layout_row_bytes(survey->layout, piece->record.kind);
    return (struct text){(const char *)piece->contents.data->data +
                             (size_t)(slice.first - piece->record.first) * row_bytes,
                         (size_t)(slice.end - slice.first) * row_bytes};
}
