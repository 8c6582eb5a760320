# Test programs are found by where they lie, and each is linked to the library of src/FOLDER:
#   tests/unit/FOLDER/NAME_test.c   a cmocka test, run by ctest
#   tests/tools/FOLDER/NAME.c       a program that pytest drives
#   tests/fuzz/FOLDER/NAME_fuzz.c   a libFuzzer entry point, built with REPRISE_FUZZ; `fuzzers` builds them all
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
add_custom_target(fuzzers)

file(GLOB programs CONFIGURE_DEPENDS tests/unit/*/*_test.c tests/tools/*/*.c tests/fuzz/*/*_fuzz.c)
foreach(source ${programs})
  get_filename_component(name "${source}" NAME_WE)
  get_filename_component(folder "${source}" DIRECTORY)
  get_filename_component(folder "${folder}" NAME)
  if(NOT name MATCHES "_fuzz$")
    add_executable(${name} "${source}")
  elseif(REPRISE_FUZZ)
    add_executable(${name} "${source}")
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers ${name})
  else()
    # Still compiled, so that it cannot rot and the linters see it.
    add_library(${name} OBJECT "${source}")
  endif()
  target_include_directories(${name} PRIVATE tests)
  target_link_libraries(${name} PRIVATE ${folder} PkgConfig::CMOCKA)
  if(name MATCHES "_test$")
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "\\[  SKIPPED \\]")
  endif()
endforeach()
include(tests/simulation/targets.cmake)
