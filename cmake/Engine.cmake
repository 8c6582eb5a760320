# Defines the `llama_engine` target: one llama.cpp, its link options, and ENGINE_* definitions that describe it.
#
# REPRISE_ENGINE_ROOT is an install prefix, a folder of unpacked Debian packages, a built llama.cpp checkout or that
# checkout's build folder. Empty means the system's. Configuring fails if the engine cannot serve.

set(REPRISE_ENGINE_ROOT "" CACHE PATH "The llama.cpp to build against; empty for the system's")
set(REPRISE_ENGINE_ROUTE "" CACHE STRING "Where the engine came from, for --version; empty for its folder")

# Like find_path and find_library (`kind`), but never cached, and confined to the root when there is one.
function(engine_find kind result name)
  set(where)
  if(REPRISE_ENGINE_ROOT)
    set(where PATHS "${REPRISE_ENGINE_ROOT}" PATH_SUFFIXES ${ARGN} NO_DEFAULT_PATH)
  endif()
  unset(engine_found CACHE)
  cmake_language(CALL find_${kind} engine_found "${name}" ${where})
  set(${result} "${engine_found}" PARENT_SCOPE)
  unset(engine_found CACHE)
endfunction()

set(multiarch "lib/${CMAKE_LIBRARY_ARCHITECTURE}")
set(library_folders lib lib64 ${multiarch} usr/${multiarch} build/bin bin)
engine_find(path llama_include llama.h include usr/include ../include)
engine_find(path ggml_include ggml.h include usr/include ggml/include ../ggml/include)
engine_find(path mtmd_include mtmd-helper.h include usr/include tools/mtmd ../tools/mtmd)
engine_find(library llama_library llama ${library_folders})
engine_find(library ggml_library ggml ${library_folders})
engine_find(library ggml_base_library ggml-base ${library_folders})
engine_find(library mtmd_library mtmd ${library_folders})
engine_find(library common_library llama-common ${library_folders})
if(NOT (llama_include AND ggml_include AND ggml_library AND ggml_base_library
        AND llama_library MATCHES "\\${CMAKE_SHARED_LIBRARY_SUFFIX}$"))
  message(FATAL_ERROR "Unusable engine: found no shared libllama and libggml with their headers.")
endif()
get_filename_component(llama_folder "${llama_library}" DIRECTORY)
get_filename_component(ggml_folder "${ggml_library}" DIRECTORY)

# The engine's headers are copied out, because the C library's headers may lie beside them.
set(engine_include "${CMAKE_BINARY_DIR}/engine-include")
file(GLOB engine_headers "${llama_include}/llama*.h" "${ggml_include}/ggml*.h" "${ggml_include}/gguf.h")
set(engine_libraries "${llama_library}" "${ggml_library}" "${ggml_base_library}")
if(mtmd_include AND mtmd_library)
  list(APPEND engine_headers "${mtmd_include}/mtmd.h" "${mtmd_include}/mtmd-helper.h")
  list(APPEND engine_libraries "${mtmd_library}")
endif()
file(REMOVE_RECURSE "${engine_include}")
foreach(header ${engine_headers})
  file(COPY "${header}" DESTINATION "${engine_include}" FOLLOW_SYMLINK_CHAIN)
endforeach()

set(engine_link_options)
set(engine_runtime)
file(GLOB engine_loader "${llama_folder}/ld-linux*.so.*")
if(llama_folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
  set(engine_loader "") # the system's, like the engine
elseif(engine_loader)
  # Unpacked packages need their own, newer, C library, and only an old-style rpath reaches the libraries' needs.
  set(engine_link_options "LINKER:--dynamic-linker=${engine_loader},--disable-new-dtags")
  set(engine_runtime libstdc++.so.6 libm.so.6 libgomp.so.1 libgcc_s.so.1)
else()
  # A conda prefix brings a libcurl and an OpenSSL too. Links, searched first, keep the ones that we compile against.
  set(host_links "${CMAKE_BINARY_DIR}/host-libraries")
  file(REMOVE_RECURSE "${host_links}")
  file(MAKE_DIRECTORY "${host_links}")
  list(APPEND CMAKE_BUILD_RPATH "${host_links}")
  foreach(library ${CURL_LINK_LIBRARIES} ${OPENSSL_LINK_LIBRARIES})
    file(GLOB sonames "${library}.[0-9]")
    foreach(soname ${sonames})
      get_filename_component(name "${soname}" NAME)
      file(CREATE_LINK "${soname}" "${host_links}/${name}" SYMBOLIC)
    endforeach()
  endforeach()
  set(engine_runtime libstdc++.so.6 libgcc_s.so.1)
endif()
# The program names the engine's own runtime libraries itself, or the system's older ones could be loaded first.
foreach(name ${engine_runtime})
  if(EXISTS "${llama_folder}/${name}")
    list(APPEND engine_libraries "${llama_folder}/${name}")
  endif()
endforeach()
if(NOT APPLE)
  # The engine's own needs are met at run time, often by newer libraries than the linker sees.
  list(APPEND engine_link_options "LINKER:--allow-shlib-undefined,--no-as-needed")
endif()

# Debian, Homebrew and `cmake --install` each keep loadable backends in a place of their own.
file(GLOB debian_backends "${ggml_folder}/ggml/backends*")
set(backend_folder "${ggml_folder}")
get_filename_component(ggml_real_folder "${ggml_library}" REALPATH)
get_filename_component(ggml_real_folder "${ggml_real_folder}" DIRECTORY)
foreach(folder ${debian_backends} "${ggml_folder}/ggml" "${ggml_real_folder}/../libexec" "${ggml_folder}/../bin")
  file(GLOB cpu_backends "${folder}/libggml-cpu*")
  if(cpu_backends)
    get_filename_component(backend_folder "${folder}" ABSOLUTE)
    break()
  endif()
endforeach()

file(SHA256 "${llama_library}" engine_sha256)
file(SIZE "${llama_library}" engine_size)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${llama_library}")
if(NOT common_library)
  set(common_library "")
endif()
get_filename_component(common_name "${common_library}" NAME)

# conda-forge's files all say 0.0.1; only its package record has the build number.
set(engine_version "of unknown version")
file(GLOB conda_record "${llama_folder}/../conda-meta/llama.cpp-*.json")
get_filename_component(llama_real "${llama_library}" REALPATH)
if(conda_record MATCHES "/llama\\.cpp-([0-9]+)-[^/]*$")
  set(engine_version "b${CMAKE_MATCH_1}")
elseif(llama_real MATCHES "\\.0\\.0\\.([0-9]+)(\\.dylib)?$")
  set(engine_version "b${CMAKE_MATCH_1}")
elseif(llama_real MATCHES "\\.([0-9]+\\.[0-9]+\\.[0-9]+)(\\.dylib)?$")
  set(engine_version "${CMAKE_MATCH_1}")
endif()
set(engine_route "${REPRISE_ENGINE_ROUTE}")
if(NOT engine_route)
  set(engine_route "${llama_folder}")
endif()
set(engine_description "llama.cpp ${engine_version} (${engine_route})")

add_library(llama_engine INTERFACE)
target_include_directories(llama_engine SYSTEM INTERFACE "${engine_include}")
target_link_libraries(llama_engine INTERFACE ${engine_libraries})
target_link_options(llama_engine INTERFACE ${engine_link_options})
target_compile_definitions(llama_engine INTERFACE
  ENGINE_BACKEND_DIR="${backend_folder}"
  ENGINE_LIBRARY="${llama_library}"
  ENGINE_LIBRARY_SHA256="${engine_sha256}"
  ENGINE_LIBRARY_SIZE=${engine_size}
  ENGINE_COMMON_LIBRARY="${common_library}"
  ENGINE_COMMON_NAME="${common_name}"
  ENGINE_DESCRIPTION="${engine_description}")

include("${CMAKE_CURRENT_LIST_DIR}/EngineProbes.cmake")
if(NOT (mtmd_include AND mtmd_library))
  message(FATAL_ERROR "Unusable engine: found no libmtmd with its headers; build llama.cpp with its tools.")
endif()

# For the scripts that watch the engine for changes, or start its llama-server.
engine_find(program engine_server llama-server bin usr/bin build/bin)
file(WRITE "${CMAKE_BINARY_DIR}/engine.txt"
     "description=${engine_description}\nlibrary=${llama_library}\nbackends=${backend_folder}\n"
     "loader=${engine_loader}\nserver=${engine_server}\n")
message(STATUS "Engine: ${engine_description}")
