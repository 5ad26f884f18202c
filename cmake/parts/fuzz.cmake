# scripts/fuzz links these with libFuzzer. Here they are only compiled, so that they keep up with the readers.
if(NODEDIFF_TESTS)
  add_library(nodediff-fuzz-targets OBJECT tests/fuzz/targets.cpp)
  target_link_libraries(nodediff-fuzz-targets PRIVATE nodediff-internal)
  target_compile_options(nodediff-fuzz-targets PRIVATE -O0)
endif()
