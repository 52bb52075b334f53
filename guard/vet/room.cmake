bf_embed(bf_guard bf_popular_names ${CMAKE_CURRENT_LIST_DIR}/popular pypi.txt npm.txt)
