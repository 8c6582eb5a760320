# Builds src/kernels/isa once for each instruction set of the target CPU family, into the `kernels` library.
file(GLOB isa_sources CONFIGURE_DEPENDS src/kernels/isa/*.c)

# Sanitizers make the unrolled loops take minutes to compile and models crawl. So the library never has them; in a
# sanitized build the kernels' unit tests also run on a copy that has, with the loops left rolled up.
if(REPRISE_SANITIZE AND (NOT DEFINED REPRISE_TESTS OR REPRISE_TESTS))
  enable_testing()
  file(GLOB kernel_tests CONFIGURE_DEPENDS tests/unit/kernels/*_test.c)
  foreach(source ${kernel_tests})
    get_filename_component(name "${source}" NAME_WE)
    add_executable(${name}_sanitized "${source}")
    target_include_directories(${name}_sanitized PRIVATE tests)
    target_link_libraries(${name}_sanitized PRIVATE kernels)
    add_test(NAME ${name}_sanitized COMMAND ${name}_sanitized 28)
    list(APPEND sanitized_tests ${name}_sanitized)
  endforeach()
endif()

function(add_isa_objects name)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${isa_sources})
  target_include_directories(${name} PRIVATE src)
  # Contraction is off so that a sum is rounded alike in every copy of a loop. Pointers that the compiler
  # packs into vectors would take registers from the sums.
  target_compile_options(${name} PRIVATE -g1 -ffp-contract=off -fno-tree-slp-vectorize ${ARGN})
endfunction()

function(add_kernel_build name)
  add_isa_objects(kernels_${name} -fno-sanitize=all -fomit-frame-pointer ${ARGN})
  target_sources(kernels PRIVATE $<TARGET_OBJECTS:kernels_${name}>)
  if(sanitized_tests)
    # Bounds and arithmetic are checked. The other checks, on every inlined vector temporary, would take minutes.
    add_isa_objects(kernels_${name}_sanitized -O1 -DKERNELS_ROLLED -fno-sanitize-address-use-after-scope
                    -fno-sanitize=null,alignment,pointer-overflow,object-size ${ARGN})
  endif()
  foreach(test ${sanitized_tests})
    target_sources(${test} PRIVATE $<TARGET_OBJECTS:kernels_${name}_sanitized>)
  endforeach()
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
foreach(name kernel_gain perplexity)
  add_executable(${name} EXCLUDE_FROM_ALL bench/${name}.c)
  target_link_libraries(${name} PRIVATE engine)
endforeach()
