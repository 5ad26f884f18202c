if(NOT NODEDIFF_TESTS)
  return()
endif()

enable_testing()
find_package(GTest CONFIG REQUIRED)
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS tests/*_test.cpp)
list(FILTER test_sources EXCLUDE REGEX "/tests/executors/(cuda|cudnn)/")
add_executable(nodediff-tests ${test_sources})
target_link_libraries(nodediff-tests PRIVATE nodediff-library nodediff-internal GTest::gtest_main)
target_compile_options(nodediff-tests PRIVATE -O0)
add_dependencies(nodediff-tests nodediff-cuda-host)
add_test(NAME unit COMMAND nodediff-tests --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

# For tests/test_ways_in.py.
add_executable(nodediff-eventful tests/ways_in/eventful.cpp $<TARGET_OBJECTS:nodediff>)
target_link_libraries(nodediff-eventful PRIVATE ${TCMALLOC_LIBRARY} nodediff-library nodediff-internal CLI11::CLI11
                                                Threads::Threads)
add_executable(nodediff-library-check tests/ways_in/library_check.cpp)
target_link_libraries(nodediff-library-check PRIVATE nodediff-library)

add_library(nodediff-offline MODULE tests/executors/python/offline.cpp)
