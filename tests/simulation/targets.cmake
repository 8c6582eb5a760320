# The real scheduler, store and cache, without libllama.
add_library(simulated STATIC $<TARGET_OBJECTS:scheduler> $<TARGET_OBJECTS:store> $<TARGET_OBJECTS:cache>
            src/engine/snapshot.c src/engine/ledger.c)
target_link_libraries(simulated PUBLIC base PkgConfig::SQLITE PkgConfig::XXHASH PkgConfig::HIREDIS)

# Objects come before libraries on the link line, so each of these stands in for the library file with its symbols.
add_library(fake_engine OBJECT tests/simulation/fake_engine.c tests/simulation/client.c tests/simulation/faulty_disk.c)
target_include_directories(fake_engine PUBLIC tests)
target_link_libraries(fake_engine PUBLIC simulated)

add_executable(simulate tests/simulation/simulate.c tests/simulation/turns.c)
target_link_libraries(simulate PRIVATE fake_engine)
file(GLOB scene_tests CONFIGURE_DEPENDS tests/simulation/*_test.c)
foreach(source ${scene_tests})
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} tests/simulation/${name}.c tests/simulation/scene.c)
  target_link_libraries(${name} PRIVATE fake_engine PkgConfig::CMOCKA)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# Programs with one known fault, which the exactness tests must catch.
add_executable(simulate-rule_off_by_one tests/simulation/simulate.c tests/simulation/turns.c
               tests/faults/rule_off_by_one.c)
target_link_libraries(simulate-rule_off_by_one PRIVATE fake_engine)
file(GLOB faults CONFIGURE_DEPENDS tests/faults/*.c)
foreach(source ${faults})
  get_filename_component(fault "${source}" NAME_WE)
  add_executable(reprise-${fault} src/cli/main.c tests/faults/${fault}.c)
  target_link_libraries(reprise-${fault} PRIVATE cli)
endforeach()

include(tests/simulation/replay.cmake)
