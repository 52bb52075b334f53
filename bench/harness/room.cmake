bf_embed(bf_bench bf_builtin_harnesses ${CMAKE_CURRENT_LIST_DIR}/builtin)
