cmake_minimum_required(VERSION 3.26)
project(nodediff VERSION 0.2.0 LANGUAGES CXX)

option(NODEDIFF_TESTS "Build the tests and benchmarks" OFF)
option(NODEDIFF_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

include(cmake/settings.cmake)
include(cmake/dependencies.cmake)

# Includes point one way: cli -> driver -> executors -> importers -> engine.
nodediff_layer(engine LINK TBB::tbb nlohmann_json::nlohmann_json)
nodediff_layer(importers LINK nodediff-engine ONNX::onnx protobuf::libprotobuf libzip::zip)
nodediff_layer(executors EXCLUDE "/executors/(cuda|cudnn)/" LINK nodediff-importers hwy::hwy)
nodediff_layer(driver LINK nodediff-executors tomlplusplus::tomlplusplus)
target_include_directories(nodediff-executors SYSTEM PRIVATE ${ORT_INCLUDE})
set_property(SOURCE executors/ort/library.cpp PROPERTY COMPILE_DEFINITIONS NODEDIFF_ORT_LIBRARY="${ORT_LIBRARY}")
set_property(SOURCE executors/ort/options.cpp PROPERTY COMPILE_DEFINITIONS
             NODEDIFF_ORT_SESSION_KEYS="${ORT_SESSION_KEYS}")
set_property(SOURCE driver/show/version.cpp PROPERTY COMPILE_DEFINITIONS NODEDIFF_VERSION="${PROJECT_VERSION}")

# One shared library, so that the program, the CUDA modules and users' programs see the same registries.
add_library(nodediff-library SHARED)
target_link_libraries(nodediff-library PRIVATE nodediff-engine nodediff-importers nodediff-executors nodediff-driver
                      ${CMAKE_DL_LIBS})
target_include_directories(nodediff-library PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:include>)
target_compile_features(nodediff-library PUBLIC cxx_std_20)
target_link_options(nodediff-library PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined)
# SOVERSION rises with each release in which a type of include/nodediff changes its layout.
set_target_properties(nodediff-library PROPERTIES OUTPUT_NAME nodediff EXPORT_NAME nodediff SOVERSION 1)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(nodediff ${cli_sources})
target_link_libraries(nodediff PRIVATE nodediff-allocator nodediff-library nodediff-internal CLI11::CLI11
                                       Threads::Threads)
add_custom_target(program DEPENDS nodediff)

file(GLOB parts CONFIGURE_DEPENDS cmake/parts/*.cmake)
foreach(part IN LISTS parts)
  include(${part})
endforeach()
