# The modules that the driver loads by name. Each builds on the one before, so what `cuda-host` tests is the very code
# that the others run: libnodediff-cuda-host.so <- libnodediff-cuda.so <- libnodediff-cudnn.so.
option(NODEDIFF_CUDA "Build the cuda and cudnn executors where the CUDA toolkit is installed" ON)

# The target nodediff-NAME. Searching with RUNPATH lets LD_LIBRARY_PATH choose another cuBLAS or cuDNN.
function(nodediff_module name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK;SEARCH" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
  add_library(nodediff-${name} SHARED ${sources})
  target_link_libraries(nodediff-${name} PRIVATE nodediff-library nodediff-internal ${ARG_LINK})
  target_link_options(nodediff-${name} PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined
                      LINKER:--enable-new-dtags)
  set_target_properties(nodediff-${name} PROPERTIES LINKER_LANGUAGE CXX BUILD_WITH_INSTALL_RPATH ON
                        INSTALL_RPATH "$ORIGIN/../lib;${ARG_SEARCH};${NODEDIFF_DEPENDENCY_FOLDER}")
  add_dependencies(program nodediff-${name})
endfunction()

nodediff_module(cuda-host SOURCES executors/cuda/*.cpp executors/cuda/ops/*.cpp executors/cuda/host/*.cpp)
if(NOT NODEDIFF_SANITIZE)
  set_property(SOURCE executors/cuda/host/backend.cpp APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
  set_property(SOURCE executors/cuda/host/tuned_blas.cpp APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
endif()

# CUDA does not start under AddressSanitizer.
if(NODEDIFF_CUDA AND NOT NODEDIFF_SANITIZE)
  # Older toolkits turn down GCC 14.
  find_package(CUDAToolkit 12.8 QUIET)
endif()
if(NODEDIFF_CUDA AND CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE AND TARGET CUDA::cublas)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
  # Machine code for Ampere and Ada. The driver compiles the PTX for any other GPU from Turing on.
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 75-virtual 80-real)
  endif()
  enable_language(CUDA)
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_FLAGS_RELEASE "-O1 -DNDEBUG")

  nodediff_module(cuda SOURCES executors/cuda/gpu/*.cpp executors/cuda/gpu/*.cu
                  LINK nodediff-cuda-host CUDA::cudart_static CUDA::cublas SEARCH ${CUDAToolkit_LIBRARY_DIR})

  # pip installs cuDNN apart from the toolkit, and without an unversioned name.
  find_path(CUDNN_INCLUDE cudnn_graph.h HINTS ${CUDNN_ROOT} ENV CUDNN_ROOT ${CUDAToolkit_INCLUDE_DIRS}
            PATH_SUFFIXES include)
  find_library(CUDNN_LIBRARY NAMES libcudnn.so.9 HINTS ${CUDNN_ROOT} ENV CUDNN_ROOT ${CUDAToolkit_LIBRARY_DIR}
               PATH_SUFFIXES lib)
  if(CUDNN_INCLUDE AND CUDNN_LIBRARY)
    add_library(nodediff-cudnn-library INTERFACE)
    target_include_directories(nodediff-cudnn-library SYSTEM INTERFACE ${CUDNN_INCLUDE} ${CUDAToolkit_INCLUDE_DIRS})
    target_link_libraries(nodediff-cudnn-library INTERFACE ${CUDNN_LIBRARY})
    get_filename_component(cudnn_folder ${CUDNN_LIBRARY} DIRECTORY)
    nodediff_module(cudnn SOURCES executors/cudnn/*.cpp LINK nodediff-cuda-host nodediff-cuda nodediff-cudnn-library
                    SEARCH ${cudnn_folder})
  else()
    message(STATUS "cuDNN 9 was not found, so the cudnn executor is left out; CUDNN_ROOT names its folder")
  endif()
else()
  message(STATUS "The cuda and cudnn executors are left out; they need the CUDA toolkit, 12.8 or later")
endif()

if(NOT NODEDIFF_TESTS)
  return()
endif()

# These load `cuda` as the program does, so they start on any machine. scripts/gpu-bundle packs them.
enable_testing()
find_package(GTest CONFIG REQUIRED)
add_executable(nodediff-gpu-tests tests/executors/cuda/device_test.cpp)
add_executable(nodediff-gpu-bandwidth tests/executors/cuda/bandwidth.cpp)
target_link_libraries(nodediff-gpu-tests PRIVATE GTest::gtest_main)
target_compile_options(nodediff-gpu-tests PRIVATE -O0)
foreach(target nodediff-gpu-tests nodediff-gpu-bandwidth)
  target_link_libraries(${target} PRIVATE nodediff-cuda-host nodediff-library nodediff-internal)
  add_dependencies(${target} program)
endforeach()
add_test(NAME device COMMAND nodediff-gpu-tests --gtest_brief=1)

if(TARGET nodediff-cudnn)
  add_library(cudnn-stand-in MODULE tests/executors/cudnn/stand_in.cpp tests/executors/cudnn/stand_in_layers.cpp)
  target_link_libraries(cudnn-stand-in PRIVATE nodediff-cudnn nodediff-cuda-host nodediff-library nodediff-internal
                        nodediff-cudnn-library ${CMAKE_DL_LIBS})
endif()
