# bf_embed(TARGET SYMBOL FOLDER [files...])
#
# Defines `const struct bf_embedded SYMBOL[]` (base/embedded.h) in TARGET, from the named files in
# FOLDER, which may be made by the build, or else from all files under it.
function(bf_embed target symbol folder)
  set(names ${ARGN})
  if(NOT names)
    file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*)
    list(FILTER names EXCLUDE REGEX "__pycache__")
  endif()

  set(assembly "")
  set(paths "")
  set(table "")
  set(index 0)
  foreach(name IN LISTS names)
    set(label "${symbol}_${index}")
    string(APPEND assembly
      "__asm__(\".pushsection .rodata\\n${label}: .incbin \\\"${folder}/${name}\\\"\\n\"\n"
      "        \"${label}_end: .byte 0\\n${label}_name: .asciz \\\"${name}\\\"\\n.popsection\");\n")
    string(APPEND table "        \".quad ${label}_name, ${label}, ${label}_end - ${label}\\n\"\n")
    list(APPEND paths ${folder}/${name})
    math(EXPR index "${index} + 1")
  endforeach()

  set(source ${PROJECT_BINARY_DIR}/generated/${symbol}.c)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT "@assembly@
_Static_assert(sizeof(void *) == 8, \"the table below has 64-bit fields\");
__asm__(\".pushsection .data.rel.ro,\\\"aw\\\"\\n.balign 8\\n.globl @symbol@\\n@symbol@:\\n\"
@table@        \".quad 0, 0, 0\\n.popsection\");
")
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS "${paths}")
  target_sources(${target} PRIVATE ${source})
endfunction()
