# Runs at install time. An Executor reads the operators' structs, which users include as nodediff/ops/FAMILY.h.
file(GLOB headers "${source}/engine/ir/ops/*.h" "${source}/engine/ir/shapes.h")
foreach(header IN LISTS headers)
  get_filename_component(name "${header}" NAME)
  file(READ "${header}" text)
  string(REGEX REPLACE "#include \"engine/ir/(ops/)?" "#include \"nodediff/ops/" text "${text}")
  file(WRITE "${binary}/installed-ops/${name}" "${text}")
  file(INSTALL "${binary}/installed-ops/${name}" DESTINATION "${CMAKE_INSTALL_PREFIX}/include/nodediff/ops")
endforeach()
