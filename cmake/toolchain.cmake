# The toolchain of the presets and of pip: the active conda environment if it was made from environment.yml, and
# otherwise the one that scripts/setup keeps.
get_filename_component(checkout "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)
set(compiler bin/x86_64-conda-linux-gnu-g++)
set(prefix "$ENV{CONDA_PREFIX}")
if(NOT prefix OR NOT EXISTS "${prefix}/${compiler}" OR NOT EXISTS "${prefix}/lib/libonnxruntime.so.1")
  execute_process(COMMAND "${checkout}/scripts/setup" env OUTPUT_VARIABLE prefix OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
endif()

set(CMAKE_C_COMPILER "${prefix}/bin/x86_64-conda-linux-gnu-gcc")
set(CMAKE_CXX_COMPILER "${prefix}/${compiler}" CACHE FILEPATH "The C++ compiler")
list(PREPEND CMAKE_PREFIX_PATH "${prefix}")
# One ccache serves every checkout: its keys hold relative paths, and none of the flags that activating conda adds.
set(CMAKE_CXX_FLAGS "" CACHE STRING "")
if(EXISTS "${prefix}/bin/ccache")
  set(CMAKE_CXX_COMPILER_LAUNCHER env "CCACHE_BASEDIR=${checkout}" CCACHE_NOHASHDIR=1 "${prefix}/bin/ccache")
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()
