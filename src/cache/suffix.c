// A match is followed for as long as it holds. A new one comes from a hash table of where each run of 2, 4, 8 and 16
// tokens last ended, or from just after the place where a long match broke off, as it does at an edit.
#include "cache/suffix.h"

#include <stdlib.h>

#include "base/memory.h"
#include "cache/suffix_branches.h"

enum {
    RUNS = 4, // of 2 << i tokens
    LONGEST_RUN = 2 << (RUNS - 1),
    TREE_TOKENS = 1 << 18, // copied and searched for one request, whatever the size of the tree
    INDEX_STEP = 1 << 14,  // tokens indexed in one call, so that a long prompt stalls no token
    TABLE_BITS_MIN = 12,
    TABLE_BITS_MAX = 21,
    GRADES = 7,        // matches of 1 << i tokens or more
    RESUME_AFTER = 8,  // a match this long is taken to be a copy, which may go on after an edit
    RESUME_REACH = 24, // the most tokens that the edit may add or remove
};

static const uint64_t SPREAD = 0x9E3779B97F4A7C15;

struct index {
    int *table; // owned; for a hash, the position after the run, or 0
    int bits;
    int indexed;
    uint64_t hashes[RUNS]; // of the runs that end at `indexed`
};

// The reply's last `length` tokens also come before `next`.
struct match {
    int length; // 0 if there is none
    int next;
    bool in_tree;
    bool resumed;
};

struct record {
    float right, tried;
};

struct suffix {
    struct tokens tree;
    struct index indexes[2]; // of the request, and of the tree
    int seen;                // tokens of the request that the match has been held against
    struct match match;
    struct match broken;              // the last long match, at the token where it failed
    int broken_at;                    // that token's position in the request
    struct record records[2][GRADES]; // by whether the match is resumed
};

// About how many tokens of a match fall in its grade, and so how many it takes to outweigh what was known before.
static float grade_weight(int grade) {
    return (float)(4 + (1 << grade));
}

struct suffix *suffix_new(const struct cache *cache, struct cache_key key) {
    static const float first_guess[2][GRADES] = {{0.1F, 0.25F, 0.5F, 0.75F, 0.9F, 0.96F, 0.985F},
                                                 {0.4F, 0.65F, 0.85F, 0.92F, 0.95F, 0.97F, 0.985F}};
    struct suffix *suffix = alloc_zeroed(1, sizeof *suffix);
    if (cache)
        branches_copy(cache, key, TREE_TOKENS, &suffix->tree);
    suffix->seen = key.count;
    for (int resumed = 0; resumed < 2; resumed++)
        for (int grade = 0; grade < GRADES; grade++)
            suffix->records[resumed][grade] =
                (struct record){first_guess[resumed][grade] * grade_weight(grade), grade_weight(grade)};
    return suffix;
}

void suffix_free(struct suffix *suffix) {
    if (!suffix)
        return;
    tokens_free(&suffix->tree);
    free(suffix->indexes[0].table);
    free(suffix->indexes[1].table);
    free(suffix);
}

// Each hash shifts a token out altogether after as many steps as its run is long.
static void roll(uint64_t hashes[RUNS], token_id token) {
    uint64_t mixed = ((uint64_t)token + 1) * SPREAD;
    for (int run = 0; run < RUNS; run++)
        hashes[run] = (hashes[run] << (32 >> run)) + (mixed ^ mixed >> 32);
}

static int *entry(const struct index *index, uint64_t hash) {
    return &index->table[hash * SPREAD >> (64 - index->bits)];
}

// The run that ends the text is left out, since nothing is known to follow it.
static void extend_index(struct index *index, const struct tokens *text) {
    int bits = TABLE_BITS_MIN;
    while (bits < TABLE_BITS_MAX && 1L << bits < 2L * RUNS * text->count)
        bits++;
    if (bits > index->bits + 1) {
        free(index->table);
        *index = (struct index){.table = alloc_zeroed((size_t)1 << bits, sizeof(int)), .bits = bits};
    }
    for (int end = MIN(text->count - 1, index->indexed + INDEX_STEP); index->indexed < end;) {
        roll(index->hashes, text->ids[index->indexed++]);
        for (int run = 0; run < RUNS; run++)
            *entry(index, index->hashes[run]) = index->indexed;
    }
}

static int grade_of(int length) {
    int grade = 0;
    while (grade < GRADES - 1 && length >= 2 << grade)
        grade++;
    return grade;
}

static const struct tokens *source_of(const struct suffix *suffix, const struct tokens *text, struct match match) {
    return match.in_tree ? &suffix->tree : text;
}

static bool goes_on(const struct tokens *source, int position) {
    return position < source->count && source->ids[position] != BRANCH_BREAK;
}

// Holds the match against the next token of the request.
static void follow(struct suffix *suffix, const struct tokens *text) {
    struct match *match = &suffix->match;
    const struct tokens *source = source_of(suffix, text, *match);
    int position = suffix->seen++;
    if (!match->length || !goes_on(source, match->next)) {
        match->length = 0;
        return;
    }
    bool right = source->ids[match->next] == text->ids[position];
    int grade = grade_of(match->length);
    struct record *record = &suffix->records[match->resumed][grade];
    float kept = MIN(1, 8 * grade_weight(grade) / record->tried); // a reply moves between prose and copying
    *record = (struct record){record->right * kept + (float)right, record->tried * kept + 1};
    if (!right && (match->length >= RESUME_AFTER || (match->resumed && match->length >= RESUME_AFTER / 2))) {
        suffix->broken = *match;
        suffix->broken_at = position;
    }
    match->length = right ? match->length + 1 : 0;
    match->next++;
}

// Takes the candidate if it is longer than the match, as far as the last grade.
static void consider(struct suffix *suffix, const struct tokens *text, struct match candidate, int least) {
    const struct tokens *source = source_of(suffix, text, candidate);
    if (!goes_on(source, candidate.next))
        return;
    int most = MIN(1 << (GRADES - 1), MIN(candidate.next, text->count));
    while (candidate.length < most &&
           source->ids[candidate.next - 1 - candidate.length] == text->ids[text->count - 1 - candidate.length])
        candidate.length++;
    if (candidate.length >= least && candidate.length > suffix->match.length)
        suffix->match = candidate;
}

static void search(struct suffix *suffix, const struct tokens *text) {
    if (suffix->broken.length && text->count - suffix->broken_at <= RESUME_REACH)
        for (int next = suffix->broken.next + 1; next <= suffix->broken.next + RESUME_REACH; next++)
            consider(suffix, text, (struct match){.next = next, .in_tree = suffix->broken.in_tree, .resumed = true}, 1);
    uint64_t hashes[RUNS] = {0};
    for (int at = MAX(0, text->count - LONGEST_RUN); at < text->count; at++)
        roll(hashes, text->ids[at]);
    for (int in_tree = 0; in_tree < 2; in_tree++)
        for (int run = 0; run < RUNS; run++)
            consider(suffix, text,
                     (struct match){.next = *entry(&suffix->indexes[in_tree], hashes[run]), .in_tree = in_tree}, 2);
}

int suffix_draft(struct suffix *suffix, const struct tokens *text, int most, token_id *draft, float *chances) {
    extend_index(&suffix->indexes[0], text);
    extend_index(&suffix->indexes[1], &suffix->tree);
    while (suffix->seen < text->count)
        follow(suffix, text);
    if (!goes_on(source_of(suffix, text, suffix->match), suffix->match.next))
        suffix->match.length = 0;
    search(suffix, text);
    struct match match = suffix->match;
    const struct tokens *source = source_of(suffix, text, match);
    int count = 0;
    for (int at = match.next; match.length && count < most && (!match.in_tree || goes_on(source, at)); at++, count++) {
        draft[count] = at < source->count ? source->ids[at] : draft[at - source->count]; // text that repeats itself
        const struct record *record = &suffix->records[match.resumed][grade_of(match.length + count)];
        chances[count] = record->right / record->tried;
    }
    return count;
}
