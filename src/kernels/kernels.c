// Chooses among the builds of the kernels, and says what they cover.
#include "kernels/kernels.h"

#if defined(__x86_64__)
extern const struct kernel_set kernel_set_avx2, kernel_set_avx512;

const struct kernel_set *kernel_set_at(int index) {
    // Every CPU with AVX2 and FMA has F16C, which not every compiler can ask about.
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
    if (avx512 && index-- == 0)
        return &kernel_set_avx512;
    return avx2 && index == 0 ? &kernel_set_avx2 : NULL;
}
#elif defined(__aarch64__)
#if defined(__linux__)
#include <sys/auxv.h>
static bool has_dot_product(void) {
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
}
#else
static bool has_dot_product(void) {
    return true;
} // every Mac with an Arm CPU
#endif

extern const struct kernel_set kernel_set_neon;

const struct kernel_set *kernel_set_at(int index) {
    return index == 0 && has_dot_product() ? &kernel_set_neon : NULL;
}
#else
const struct kernel_set *kernel_set_at(int index) {
    (void)index;
    return NULL;
}
#endif

static bool head_is_covered(enum format format, int size) {
    bool rounds = format_layout(format).block_values == 1 || format == FORMAT_Q8_0 || format == FORMAT_Q4_0;
    return rounds && size > 0 && size <= MAX_HEAD_SIZE && size % HEAD_STEP == 0 &&
           size % format_layout(format).block_values == 0;
}

bool attention_is_covered(const struct attention *attention) {
    return head_is_covered(attention->key_format, attention->key_size) &&
           head_is_covered(attention->value_format, attention->value_size) && attention->cells % ATTENTION_TILE == 0 &&
           attention->heads % attention->kv_heads == 0;
}

bool product_is_covered(enum format format, int64_t columns) {
    if (format == FORMAT_F16 || format == FORMAT_BF16)
        return false; // turning their rows into lanes is slower than memory, which the engine's plain sums keep up with
    return columns > 0 && columns % PRODUCT_STEP == 0 && columns % format_layout(format).block_values == 0;
}

bool recurrence_is_covered(const struct recurrence *recurrence) {
    return recurrence->key_size % HEAD_STEP == 0 && recurrence->value_size % RECURRENCE_ROWS == 0 &&
           recurrence->heads % recurrence->key_heads == 0;
}
