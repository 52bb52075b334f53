file(GLOB_RECURSE examples CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_LIST_DIR}
     ${CMAKE_CURRENT_LIST_DIR}/*)
list(REMOVE_ITEM examples room.cmake)
bf_embed(bf_cli bf_examples ${CMAKE_CURRENT_LIST_DIR} ${examples})
