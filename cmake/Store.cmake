# What the shared tier needs.
pkg_check_modules(HIREDIS REQUIRED IMPORTED_TARGET hiredis)
target_link_libraries(store PUBLIC PkgConfig::HIREDIS)
