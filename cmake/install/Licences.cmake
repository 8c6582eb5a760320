# Run at install time: copies the licences of the engine and of the libraries that come with it.

set(licences "${CMAKE_INSTALL_PREFIX}/share/doc/reprise/engine-licences")
file(REMOVE_RECURSE "$ENV{DESTDIR}${licences}")
get_filename_component(prefix "${llama_include}" DIRECTORY)

# Debian's packages, of which the system has many that are not ours.
file(GLOB copyrights "${prefix}/share/doc/*/copyright")
if(NOT engine_loader)
  list(FILTER copyrights INCLUDE REGEX "/lib(llama|ggml)[^/]*/copyright$")
endif()
foreach(copyright ${copyrights})
  string(REGEX REPLACE ".*/([^/]+)/copyright$" "\\1" package "${copyright}")
  file(INSTALL "${copyright}" DESTINATION "${licences}" RENAME "${package}")
endforeach()

# A checkout's, and those that scripts/engine.sh keeps of conda's packages.
file(GLOB others "${prefix}/LICENSE" "${prefix}/licenses/*")
if(copyrights)
  # Debian's files only refer to these texts.
  file(GLOB others /usr/share/common-licenses/*-[0-9]*)
endif()
if(others)
  file(INSTALL ${others} DESTINATION "${licences}")
elseif(NOT copyrights)
  message(WARNING "Found no licence of the engine. Copy llama.cpp's LICENSE to ${prefix} before you pass this on.")
endif()
