# What `cmake --install` and CPack put where. The program lies in lib/reprise with a copy of its engine, which it must
# match to the byte, and bin/reprise starts it there.

set(private_folder lib/reprise)

set(launch [["$home/reprise"]])
if(engine_loader)
  # A program can name its loader only by an absolute path, so the loader is run instead.
  set(launch [["$home/loader/reprise" "$home/reprise"]])
endif()
set(library_path_variable LD_LIBRARY_PATH)
if(APPLE)
  set(library_path_variable DYLD_LIBRARY_PATH)
endif()
configure_file(packaging/launcher.sh.in launcher.sh @ONLY)

set(engine_is_the_systems OFF)
if(llama_folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
  set(engine_is_the_systems ON)
endif()

set(objdump "${CMAKE_OBJDUMP}")
install(CODE "set(program [[$<TARGET_FILE:reprise>]])")
foreach(name private_folder llama_folder ggml_folder backend_folder common_library engine_loader engine_is_the_systems
             llama_include objdump)
  install(CODE "set(${name} [[${${name}}]])")
endforeach()
install(SCRIPT cmake/install/Engine.cmake SCRIPT cmake/install/Licences.cmake SCRIPT cmake/install/Generated.cmake)
# install(TARGETS) would pad the rpath of build/reprise with an empty entry, which means the working directory.
install(PROGRAMS $<TARGET_FILE:reprise> DESTINATION ${private_folder})
if(NOT APPLE)
  install(CODE [[file(RPATH_REMOVE FILE "$ENV{DESTDIR}${home}/reprise")]])
endif()
install(PROGRAMS "${CMAKE_BINARY_DIR}/launcher.sh" DESTINATION bin RENAME reprise)
install(FILES packaging/reprise.service DESTINATION lib/systemd/system)
install(FILES LICENSE DESTINATION share/doc/reprise RENAME copyright)
install(FILES README.md CHANGELOG.md DESTINATION share/doc/reprise)
install(DIRECTORY docs DESTINATION share/doc/reprise)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_DIRECTORY "${CMAKE_BINARY_DIR}/packages")
string(TOLOWER "reprise-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}" CPACK_PACKAGE_FILE_NAME)
set(CPACK_PACKAGE_CONTACT "The Reprise authors" CACHE STRING "The maintainer that packages name")
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE zstd)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "It replaces llama-server, and carries its own copy of llama.cpp.")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS /usr/${private_folder})
include(CPack)
