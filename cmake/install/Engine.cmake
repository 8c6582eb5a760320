# Run at install time: copies the engine, and whatever it needs from its own folders, into one folder.
cmake_policy(VERSION 3.18)

set(home "${CMAKE_INSTALL_PREFIX}/${private_folder}")
file(REMOVE_RECURSE "$ENV{DESTDIR}${home}") # or a backend of an earlier engine would still be loaded

set(wanted ".")
if(engine_is_the_systems)
  set(wanted "^lib(llama|ggml|mtmd)")
endif()
# The system's TLS gets security updates. Only an engine with a C library of its own is too new for it.
set(unwanted "^lib(curl|ssl|crypto)\\.")
if(engine_loader)
  set(unwanted "^$")
endif()

# CMake's own search for dependencies would take the system's libraries before the engine's newer ones.
function(bundle_needs_of file)
  execute_process(COMMAND "${objdump}" -p "${file}" OUTPUT_VARIABLE headers RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "objdump could not list the libraries that ${file} needs")
  endif()
  string(REGEX MATCHALL "NEEDED +[^ \n]+| name [^ \n]+\\.dylib" needs "${headers}")
  foreach(need ${needs})
    string(REGEX MATCH "[^ /]+$" name "${need}")
    if(name MATCHES "${wanted}" AND NOT name MATCHES "${unwanted}")
      bundle("${llama_folder}/${name}")
      bundle("${ggml_folder}/${name}")
    endif()
  endforeach()
endfunction()

function(bundle library)
  get_filename_component(name "${library}" NAME)
  if(NOT EXISTS "${library}" OR EXISTS "$ENV{DESTDIR}${home}/${name}")
    return()
  endif()
  get_filename_component(real "${library}" REALPATH)
  get_property(first_name GLOBAL PROPERTY "copy of ${real}")
  if(first_name)
    # Two copies would both be loaded, and an OpenMP runtime must be loaded once.
    file(CREATE_LINK "${first_name}" "$ENV{DESTDIR}${home}/${name}" SYMBOLIC)
    return()
  endif()
  set_property(GLOBAL PROPERTY "copy of ${real}" "${name}")
  file(INSTALL "${real}" DESTINATION "${home}" RENAME "${name}" USE_SOURCE_PERMISSIONS)
  bundle_needs_of("${real}")
endfunction()

bundle_needs_of("${program}")
bundle("${common_library}")

# A backend that has a version is one that libggml links to, and is here already.
file(GLOB backends "${backend_folder}/libggml-*.so")
foreach(backend ${backends})
  if(NOT EXISTS "${backend}.0")
    bundle("${backend}")
  endif()
endforeach()

# conda's BLAS may be MKL, which loads the rest of itself by name.
file(GLOB has_mkl "$ENV{DESTDIR}${home}/libmkl_*")
if(has_mkl)
  file(GLOB parts "${llama_folder}/libmkl_*.so.[0-9]")
  list(FILTER parts EXCLUDE REGEX "blacs|scalapack|cdft|sycl|ilp64|_gf_|tbb") # for clusters, Fortran and other uses
  foreach(part ${parts} "${llama_folder}/libiomp5.so")
    bundle("${part}")
  endforeach()
endif()

if(engine_loader)
  # The system's libraries and GPU drivers ask for these parts of the C library, which must all be of one version.
  foreach(name libanl.so.1 libdl.so.2 libmvec.so.1 libpthread.so.0 libresolv.so.2 librt.so.1 libutil.so.1)
    bundle("${llama_folder}/${name}")
  endforeach()
  bundle("${engine_loader}")
  # A process takes the name of the file that was run.
  get_filename_component(name "${engine_loader}" NAME)
  file(MAKE_DIRECTORY "$ENV{DESTDIR}${home}/loader")
  file(CREATE_LINK "../${name}" "$ENV{DESTDIR}${home}/loader/reprise" SYMBOLIC)
endif()
