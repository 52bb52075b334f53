# bf_folder(NAME USES targets... [BORROWS headers...] [EXCEPT paths...])
#
# Makes the library bf_NAME from all sources under NAME/. The checkout's root is on no include path.
# Each library has a folder of links instead, so an #include across a line fails to compile.
function(bf_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;BORROWS;EXCEPT")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
       ${name}/*.c ${name}/*.cpp)
  foreach(path IN LISTS arg_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "^${path}(/|$)")
  endforeach()

  set(view ${PROJECT_BINARY_DIR}/include/${name})
  foreach(path IN LISTS name arg_BORROWS)
    cmake_path(GET path PARENT_PATH parent)
    file(MAKE_DIRECTORY ${view}/${parent})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${path} ${view}/${path} SYMBOLIC)
  endforeach()

  add_library(bf_${name} STATIC ${sources} ${PROJECT_SOURCE_DIR}/base/version.h)
  set_target_properties(bf_${name} PROPERTIES LINKER_LANGUAGE C)
  target_include_directories(bf_${name} PUBLIC ${view})
  target_link_libraries(bf_${name} PUBLIC ${arg_USES})
  if(arg_BORROWS)
    target_link_libraries(bf_${name} INTERFACE bf_scheduler)
  endif()
endfunction()
