# Defines the `llama_engine` target for the llama.cpp unpacked under REPRISE_ENGINE_ROOT.
set(engine_lib "${REPRISE_ENGINE_ROOT}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}")
file(GLOB engine_headers "${REPRISE_ENGINE_ROOT}/usr/include/llama*.h" "${REPRISE_ENGINE_ROOT}/usr/include/gg*.h")
file(COPY ${engine_headers} DESTINATION "${CMAKE_BINARY_DIR}/engine-include")
add_library(llama_engine INTERFACE)
target_include_directories(llama_engine SYSTEM INTERFACE "${CMAKE_BINARY_DIR}/engine-include")
target_compile_definitions(llama_engine INTERFACE ENGINE_BACKEND_DIR="${engine_lib}/ggml/backends0"
                           ENGINE_LIBRARY="${engine_lib}/libllama.so.0")
target_link_options(llama_engine INTERFACE "LINKER:--dynamic-linker=${engine_lib}/ld-linux-x86-64.so.2"
                    "LINKER:--disable-new-dtags,-rpath,${engine_lib},--allow-shlib-undefined,--no-as-needed")
foreach(name libllama.so libggml.so libggml-base.so libstdc++.so.6 libm.so.6 libgomp.so.1 libgcc_s.so.1)
  target_link_libraries(llama_engine INTERFACE "${engine_lib}/${name}")
endforeach()
