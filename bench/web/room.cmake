bf_embed(bf_bench bf_web_assets ${CMAKE_CURRENT_LIST_DIR}/assets)
