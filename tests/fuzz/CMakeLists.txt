# A project of its own, because libFuzzer needs Clang. scripts/fuzz builds and runs it.
cmake_minimum_required(VERSION 3.25)
project(nodediff-fuzz LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
get_filename_component(root ../.. ABSOLUTE)
include(${root}/cmake/dependencies.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS
     ${root}/engine/support/*.cpp ${root}/engine/platform/*.cpp ${root}/engine/ir/*.cpp
     ${root}/importers/onnx/*.cpp ${root}/importers/tensors/*.cpp)
add_executable(nodediff-fuzz targets.cpp ${sources})
target_include_directories(nodediff-fuzz PRIVATE ${root} ${root}/include)
target_link_libraries(nodediff-fuzz PRIVATE fmt::fmt TBB::tbb ONNX::onnx protobuf::libprotobuf libzip::zip
                      nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# The libraries were built by GCC, which names templates as Clang 17 did.
target_compile_options(nodediff-fuzz PRIVATE -O1 -gline-tables-only -DNDEBUG -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer,address
                       -fclang-abi-compat=17)
target_link_options(nodediff-fuzz PRIVATE -fsanitize=fuzzer,address)
set_target_properties(nodediff-fuzz PROPERTIES BUILD_RPATH ${NODEDIFF_DEPENDENCY_FOLDER})
