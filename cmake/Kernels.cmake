# Builds src/kernels/isa once for each instruction set of the target CPU family, into the `kernels` library.
file(GLOB isa_sources CONFIGURE_DEPENDS src/kernels/isa/*.c)

function(add_kernel_build name)
  add_library(kernels_${name} OBJECT ${isa_sources})
  target_include_directories(kernels_${name} PRIVATE src)
  # Contraction is off so that a sum is rounded alike in every copy of a loop.
  # Line tables only: tracking variables through the unrolled loops takes the compiler minutes.
  target_compile_options(kernels_${name} PRIVATE -ffp-contract=off -g1 ${ARGN})
  target_sources(kernels PRIVATE $<TARGET_OBJECTS:kernels_${name}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
  add_kernel_build(avx2 -mavx2 -mfma -mf16c)
  add_kernel_build(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mfma -mf16c)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  add_kernel_build(neon -march=armv8.2-a+dotprod)
endif()

# Benchmarks, built on request.
add_executable(kernel_speed EXCLUDE_FROM_ALL bench/kernel_speed.c)
target_link_libraries(kernel_speed PRIVATE kernels)
add_executable(perplexity EXCLUDE_FROM_ALL bench/perplexity.c)
target_link_libraries(perplexity PRIVATE engine)

# Instrumenting every inlined vector temporary makes one of these files take minutes to compile. ASan's bounds checks
# and UBSan's arithmetic ones stay; no fuzzer runs a kernel.
if(REPRISE_FUZZ)
  set_source_files_properties(${isa_sources} PROPERTIES COMPILE_FLAGS "-g1 -fno-sanitize=all")
elseif(REPRISE_SANITIZE)
  set_source_files_properties(${isa_sources} PROPERTIES COMPILE_FLAGS
    "-g1 -fno-sanitize-address-use-after-scope -fno-sanitize=null,alignment,pointer-overflow,object-size")
endif()
