// Matrix and expert products against a double-precision reference, on random shapes.
#include "unit/kernels/support.h"

static void multiply(const struct kernel_set *set, const void *arguments, struct worker *worker) {
    set->multiply(arguments, worker);
}

// Quantized weights get inputs that 8 bits hold exactly, so that the reference can be strict: 128ths, with 127 of them
// in every block. `extreme` makes them all that, which is where a narrow sum would overflow.
static float *exact_inputs(size_t count, bool extreme) {
    float *inputs = alloc_zeroed(count, sizeof *inputs);
    for (size_t i = 0; i < count; i++)
        inputs[i] = (float)(extreme || i % 32 == 5 ? 127 : random_in(-127, 127)) / 128;
    return inputs;
}

static struct product random_product(int seed, bool exact) {
    static const enum format formats[] = {FORMAT_F32,  FORMAT_Q8_0, FORMAT_Q4_0, FORMAT_Q5_0,
                                          FORMAT_Q4_K, FORMAT_Q5_K, FORMAT_Q6_K};
    static const uint8_t extremes[] = {0xff, 0x80, 0x7f};
    struct product p = {
        .format = formats[seed % COUNT_OF(formats)], .rows = random_in(1, 100), .experts = 1, .chosen = 1};
    int step = MAX(format_layout(p.format).block_values, PRODUCT_STEP);
    p.columns = step * random_in(1, 1024 / step);
    p.tokens = random_in(1, random_in(0, 3) ? 14 : 200);
    if (random_in(0, 2) == 0) {
        p.experts = random_in(1, 9);
        p.chosen = random_in(1, 3);
        int32_t *choices = alloc_zeroed((size_t)p.tokens * 4, sizeof *choices);
        for (int i = 0; i < p.tokens * 4; i++)
            choices[i] = random_in(0, p.experts - 1);
        p.choices = (struct rows){.data = choices, .token_stride = 4 * sizeof *choices};
    }
    bool extreme = exact && random_in(0, 3) == 0;
    uint8_t *weights = alloc_zeroed((size_t)p.experts * p.rows, format_bytes(p.format, p.columns));
    random_row(p.format, weights, p.experts * p.rows * p.columns, extreme ? &extremes[random_in(0, 2)] : NULL);
    p.weights = weights;
    size_t row = (size_t)p.columns + 32, count = row * p.tokens * p.chosen;
    p.inputs = (struct rows){exact ? exact_inputs(count, extreme) : random_floats(count),
                             sizeof(float) * row * p.chosen, sizeof(float) * row * random_in(0, 1), 0};
    p.out = random_floats((size_t)p.tokens * p.chosen * p.rows);
    return p;
}

static void check_use(const struct product *p, int seed, int use, bool exact) {
    int token = use / p->chosen, choice = use % p->chosen;
    int expert = p->choices.data ? ((const int32_t *)row_at(&p->choices, token, 0, 0))[choice] : 0;
    const float *input = row_at(&p->inputs, token, choice, 0);
    for (int row = 0; row < p->rows; row++) {
        const char *weights = (const char *)p->weights + (expert * p->rows + row) * format_bytes(p->format, p->columns);
        double sum = 0, squares = 0, size = 0;
        for (int i = 0; i < p->columns; i++) {
            double weight = value_at(p->format, weights, i);
            sum += weight * input[i];
            squares += weight * weight;
            size += fabs(weight * input[i]) + fabs((double)input[i]);
        }
        // Rounding moves an input below 1 by 1/440 in the mean square; this allows six times that.
        double allowed = 3e-5 * size / sqrt(p->columns) + 1e-5 * fabs(sum) + (exact ? 0 : sqrt(squares) / 73);
        float actual = p->out[use * p->rows + row];
        CHECK(fabs(actual - sum) <= allowed, "seed %d, %s, row %d: %g is not %g", seed, format_layout(p->format).name,
              row, actual, sum);
    }
}

static void check_alone(const struct kernel_set *set, const struct product *p, int seed) {
    struct product alone = *p;
    int token = random_in(0, p->tokens - 1);
    size_t count = (size_t)p->chosen * p->rows;
    alone.tokens = 1;
    alone.inputs.data = row_at(&p->inputs, token, 0, 0);
    alone.choices.data = p->choices.data ? row_at(&p->choices, token, 0, 0) : NULL;
    alone.out = random_floats(count);
    run_on_team((struct launch){.kernel = multiply, .set = set, .arguments = &alone});
    CHECK(same_numbers(alone.out, p->out + token * count, count), "seed %d: the batch changed a row", seed);
    ((float *)alone.inputs.data)[random_in(0, p->columns - 1)] = NAN;
    run_on_team((struct launch){.kernel = multiply, .set = set, .arguments = &alone});
    CHECK(isnan(alone.out[0]), "seed %d: rounding hid a NaN", seed);
    free(alone.out);
}

static void test_case(const struct kernel_set *set, int seed) {
    bool exact = seed % 4 != 0;
    struct product p = random_product(seed, exact);
    CHECK(product_is_covered(p.format, p.columns), "seed %d is not covered", seed);
    run_on_team((struct launch){.kernel = multiply, .set = set, .arguments = &p});
    int uses = p.tokens * p.chosen;
    for (int use = uses - 1; use >= 0; use -= random_in(1, 1 + uses / 6))
        check_use(&p, seed, use, exact);
    check_alone(set, &p, seed);
    const void *owned[] = {p.weights, p.choices.data, p.inputs.data, p.out};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        free((void *)owned[i]);
}

int main(int argc, char **argv) {
    return run_seeds(argc, argv, 180, test_case);
}
