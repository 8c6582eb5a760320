// The table of one build of the kernels.
#include "kernels/isa/set.h"

const struct kernel_set ISA(kernel_set) = {
    .name = ISA_NAME,
    .attend = ISA(attend),
    .multiply = ISA(multiply),
};
