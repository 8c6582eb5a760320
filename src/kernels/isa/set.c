// The table of one build of the kernels.
#include "kernels/isa/set.h"

const struct kernel_set ISA(kernel_set) = {
    .name = ISA_NAME,
    .attend = ISA(attend),
    .multiply = ISA(multiply),
    .recur = ISA(recur),
    .join_series = ISA(join_series),
    .convolve = ISA(convolve),
    .spin_floats = ISA(spin_floats),
    .spin_shorts = ISA(spin_shorts),
    .spin_bytes = ISA(spin_bytes),
    .read_memory = ISA(read_memory),
};
