// The inner loops of the matrix products: one panel times a few inputs, with the sums in registers. Integer sums are
// exact and float sums run in column order, so an output is the same however many inputs go with it.
#include "kernels/isa/panel.h"

enum { MAX_INPUTS = REGISTERS / 4 }; // half of the registers hold sums

// Where partial sums have 32 bits, the sums that they are added to stay in registers too.
INLINE size_t most_inputs(enum format format) {
    return DOT_IS_NARROW || method_of(format) == BY_FLOATS ? MAX_INPUTS : MAX_INPUTS * 3 / 4;
}

// `count` is a constant wherever this is used, so that the loops over it vanish.
struct operands {
    const struct panel *panel;
    size_t count, columns;
    const struct input_chunk *inputs[MAX_INPUTS];
    floats (*sums)[SIDES];
};

#define FOR_EACH_SUM(operands, t, s)                                                                                   \
    FOR_EACH (t, (operands)->count)                                                                                    \
        FOR_EACH (s, SIDES)

INLINE words input_word(const struct operands *o, size_t input, size_t step) {
    return load_word(o->inputs[input]->codes + 4 * step);
}

INLINE void multiply_floats(const struct operands *o) {
    floats sums[MAX_INPUTS][SIDES];
    FOR_EACH_SUM (o, t, s)
        sums[t][s] = splat(0);
    for (size_t first = 0; first < o->columns; first += 4) {
        UNROLLED
        for (size_t step = first; step < first + 4; step++)
            FOR_EACH_SUM (o, t, s)
                sums[t][s] = fma_lanes((floats)o->panel->codes[step][s], (floats)input_word(o, t, step), sums[t][s]);
    }
    FOR_EACH_SUM (o, t, s)
        o->sums[t][s] += sums[t][s];
}

INLINE void clear(const struct operands *o, ints sums[][SIDES]) {
    FOR_EACH_SUM (o, t, s)
        sums[t][s] = (ints){0};
}

// Adds the products of `steps` words to `partial`.
INLINE void dot_steps(const struct operands *o, ints partial[][SIDES], size_t first, const size_t steps,
                      bool by_shorts) {
    UNROLLED
    for (size_t i = 0; i < steps; i++) {
        FOR_EACH_SUM (o, t, s) {
            words weights = o->panel->codes[first + i][s], input = input_word(o, t, first + i);
            ints sum = by_shorts ? dot_shorts(partial[t][s], weights, input) : dot_bytes(partial[t][s], weights, input);
            KEEP_IN_REGISTER(sum);
            partial[t][s] = sum;
        }
    }
}

INLINE void block_totals(enum format format, const struct operands *o, ints total[][SIDES], size_t block) {
    if (method_of(format) == BY_SHORTS) {
        clear(o, total);
        dot_steps(o, total, block * (BLOCK / 2), BLOCK / 2, true);
        return;
    }
    FOR_EACH_SUM (o, t, s)
        total[t][s] = (ints)load_word(&o->inputs[t]->offsets[block]);
    if (!DOT_IS_NARROW) {
        dot_steps(o, total, block * (BLOCK / 4), BLOCK / 4, false);
        return;
    }
    const size_t run = safe_steps(format, BLOCK / 4);
    FOR_EACH (part, BLOCK / 4 / run) {
        ints partial[MAX_INPUTS][SIDES];
        clear(o, partial);
        dot_steps(o, partial, block * (BLOCK / 4) + part * run, run, false);
        FOR_EACH_SUM (o, t, s)
            total[t][s] = dot_fold(total[t][s], partial[t][s], unit_scale());
    }
}

INLINE void multiply_blocks(enum format format, const struct operands *o) {
    floats sums[MAX_INPUTS][SIDES];
    FOR_EACH_SUM (o, t, s)
        sums[t][s] = o->sums[t][s];
    for (size_t block = 0; block < o->columns / BLOCK; block++) {
        ints total[MAX_INPUTS][SIDES];
        block_totals(format, o, total, block);
        FOR_EACH_SUM (o, t, s)
            sums[t][s] = add_block(sums[t][s], total[t][s], o->panel->scales[block][s], o->inputs[t], block);
    }
    FOR_EACH_SUM (o, t, s)
        o->sums[t][s] = sums[t][s];
}

INLINE void multiply_groups(enum format format, const struct operands *o) {
    const size_t groups = CHUNK / group_size(format), steps = group_size(format) / 4, run = safe_steps(format, steps);
    ints total[MAX_INPUTS][SIDES], partial[MAX_INPUTS][SIDES];
    clear(o, total);
    for (size_t group = 0; group < groups; group++) {
        UNROLLED
        for (size_t step = 0; step < steps; step += run) {
            clear(o, partial);
            dot_steps(o, partial, group * steps + step, run, false);
            FOR_EACH_SUM (o, t, s)
                total[t][s] = dot_fold(total[t][s], partial[t][s], o->panel->group_scales[group][s]);
        }
    }
    FOR_EACH_SUM (o, t, s)
        o->sums[t][s] = add_groups(format, o->sums[t][s], total[t][s], o->panel, s, o->inputs[t]);
}

INLINE void multiply_some(enum format format, const size_t count, struct operands *o, const char *inputs,
                          const uint32_t *indices) {
    o->count = count;
    UNROLLED
    for (size_t t = 0; t < count; t++)
        o->inputs[t] = (const struct input_chunk *)(inputs + (size_t)indices[t] * input_chunk_size(format));
    if (method_of(format) == BY_FLOATS)
        multiply_floats(o);
    else if (method_of(format) == BY_GROUPS)
        multiply_groups(format, o);
    else
        multiply_blocks(format, o);
    o->sums += count;
}

INLINE void multiply_all(enum format format, const struct panel *panel, size_t columns, const char *inputs,
                         const uint32_t *indices, size_t count, floats (*sums)[SIDES]) {
    struct operands o = {.panel = panel, .columns = columns, .sums = sums};
    size_t done = 0;
    for (; done + most_inputs(format) <= count; done += most_inputs(format))
        multiply_some(format, most_inputs(format), &o, inputs, indices + done);
    if (most_inputs(format) > 4 && done + 4 <= count) {
        multiply_some(format, 4, &o, inputs, indices + done);
        done += 4;
    }
    for (; done + 2 <= count; done += 2)
        multiply_some(format, 2, &o, inputs, indices + done);
    if (done < count)
        multiply_some(format, 1, &o, inputs, indices + done);
}

// A function each, so that the compiler assigns registers to one format's loops at a time.
#define MULTIPLIER(name, format)                                                                                       \
    static void name(const struct panel *panel, size_t columns, const char *inputs, const uint32_t *indices,           \
                     size_t count, floats(*sums)[SIDES]) {                                                             \
        multiply_all(format, panel, columns, inputs, indices, count, sums);                                            \
    }
MULTIPLIER(multiply_f32, FORMAT_F32)
MULTIPLIER(multiply_q8_0, FORMAT_Q8_0)
MULTIPLIER(multiply_q4_0, FORMAT_Q4_0)
MULTIPLIER(multiply_q5_0, FORMAT_Q5_0)
MULTIPLIER(multiply_q4_k, FORMAT_Q4_K)
MULTIPLIER(multiply_q5_k, FORMAT_Q5_K)
MULTIPLIER(multiply_q6_k, FORMAT_Q6_K)

void ISA(multiply_panel)(enum format format, const struct panel *panel, size_t columns, const char *inputs,
                         const uint32_t *indices, size_t count, floats (*sums)[SIDES]) {
    static __typeof__(multiply_f32) *const multipliers[FORMAT_COUNT] = {
        [FORMAT_F32] = multiply_f32,   [FORMAT_Q8_0] = multiply_q8_0, [FORMAT_Q4_0] = multiply_q4_0,
        [FORMAT_Q5_0] = multiply_q5_0, [FORMAT_Q4_K] = multiply_q4_k, [FORMAT_Q5_K] = multiply_q5_k,
        [FORMAT_Q6_K] = multiply_q6_k,
    };
    multipliers[format](panel, columns, inputs, indices, count, sums);
}
