set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Most of the code is not hot, and compiles much sooner at -O1. A file named tuned_*.cpp, or listed here, gets -O3.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")
set(NODEDIFF_HOT "/tuned_[^/]*$|/engine/ir/(elements|small_floats|tensor)\\.cpp$")

# What all of the project's own code is compiled with.
add_library(nodediff-internal INTERFACE)
target_include_directories(nodediff-internal INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(nodediff-internal INTERFACE fmt::fmt)
target_compile_options(nodediff-internal INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare -fno-math-errno
                            -fno-trapping-math -fno-semantic-interposition -fvisibility-inlines-hidden>)

if(NODEDIFF_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-Og -g1")
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=address,undefined;-fno-sanitize-recover=all>")
  add_link_options(-fsanitize=address,undefined)
  # oneTBB's flow graph casts a task down after destroying it.
  set_property(SOURCE engine/evaluate/schedule.cpp PROPERTY COMPILE_OPTIONS -fno-sanitize=vptr)
endif()

# The target nodediff-FOLDER, from every source under FOLDER. Operators register themselves, so a layer is an object
# library: a static one would drop them.
function(nodediff_layer folder)
  cmake_parse_arguments(ARG "" "EXCLUDE" "LINK" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(ARG_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${ARG_EXCLUDE})
  endif()
  add_library(nodediff-${folder} OBJECT ${sources})
  target_link_libraries(nodediff-${folder} PUBLIC nodediff-internal ${ARG_LINK})
  if(NOT NODEDIFF_SANITIZE)
    list(FILTER sources INCLUDE REGEX ${NODEDIFF_HOT})
    set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
  endif()
endfunction()
