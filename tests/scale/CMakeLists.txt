# The two programs that tests/perf/scale.py drives.
add_executable(scale_workers workers.c)
target_link_libraries(scale_workers PRIVATE bf_proto)
add_executable(scale_bare_sqlite bare_sqlite.c)
target_link_libraries(scale_bare_sqlite PRIVATE bf_base)
