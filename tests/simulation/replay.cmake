# Recorded agent sessions on the fake engine, for bench/replay.py.
add_executable(replay tests/simulation/replay.c tests/simulation/replay_lru.c tests/simulation/replay_trace.c)
target_link_libraries(replay PRIVATE fake_engine PkgConfig::JANSSON)
