// xxHash's XXH3. Its plain functions use only SSE2 on x86; the library's dispatching ones are twice as fast with AVX2,
// and this header puts them under the same names. The sums are the same.
#pragma once

#include <xxhash.h>

#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif
