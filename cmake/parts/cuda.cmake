# The modules that the driver loads by name. Each builds on the one before, so what `cuda-host` tests is the very code
# that the others run: libnodediff-cuda-host.so <- libnodediff-cuda.so <- libnodediff-cudnn.so.
option(NODEDIFF_CUDA "Build the cuda and cudnn executors where the CUDA toolkit is installed" ON)
option(NODEDIFF_EVERY_GPU "Give the cuda executor machine code for every family of GPUs, as the packages do" OFF)

# The target nodediff-NAME. Searching with RUNPATH lets LD_LIBRARY_PATH choose another cuBLAS or cuDNN.
# One that is IN_PLACE_OF another module gets that one's file name, in the folder NAME of the build.
function(nodediff_module name)
  cmake_parse_arguments(ARG "" "IN_PLACE_OF" "SOURCES;LINK;SEARCH" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
  add_library(nodediff-${name} SHARED ${sources})
  target_link_libraries(nodediff-${name} PRIVATE nodediff-library nodediff-internal ${ARG_LINK})
  target_link_options(nodediff-${name} PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined
                      LINKER:--enable-new-dtags)
  set_target_properties(nodediff-${name} PROPERTIES LINKER_LANGUAGE CXX BUILD_WITH_INSTALL_RPATH ON
                        INSTALL_RPATH "$ORIGIN/../lib;${ARG_SEARCH};${NODEDIFF_DEPENDENCY_FOLDER}")
  if(ARG_IN_PLACE_OF)
    set_target_properties(nodediff-${name} PROPERTIES OUTPUT_NAME nodediff-${ARG_IN_PLACE_OF}
                          LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${name})
  else()
    add_dependencies(program nodediff-${name})
  endif()
endfunction()

# One PTX for Turing, which the driver can compile for any later GPU, and machine code made from it for these.
function(nodediff_machine_code target)
  list(TRANSFORM ARGN PREPEND sm_ OUTPUT_VARIABLE codes)
  list(JOIN codes "$<COMMA>" codes)
  set_target_properties(${target} PROPERTIES CUDA_ARCHITECTURES OFF)
  target_compile_options(${target} PRIVATE
                         "$<$<COMPILE_LANGUAGE:CUDA>:--gpu-architecture=compute_75;--gpu-code=compute_75$<COMMA>${codes}>")
endfunction()

nodediff_module(cuda-host SOURCES executors/cuda/*.cpp executors/cuda/ops/*.cpp executors/cuda/host/*.cpp
                executors/cuda/reference/*.cpp)
if(NOT NODEDIFF_SANITIZE)
  set_property(SOURCE executors/cuda/host/backend.cpp APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
  set_property(SOURCE executors/cuda/host/tuned_blas.cpp executors/cuda/host/tuned_tensor_cores.cpp
               APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
endif()

# CUDA does not start under AddressSanitizer.
if(NODEDIFF_CUDA AND NOT NODEDIFF_SANITIZE)
  # Older toolkits turn down GCC 14.
  find_package(CUDAToolkit 12.8 QUIET)
endif()
if(NODEDIFF_CUDA AND CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE AND TARGET CUDA::cublas)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES OFF)
  endif()
  enable_language(CUDA)
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_FLAGS_RELEASE "-O1 -DNDEBUG")

  add_library(nodediff-cuda-backend OBJECT executors/cuda/gpu/backend.cpp)
  target_link_libraries(nodediff-cuda-backend PUBLIC nodediff-internal)
  target_include_directories(nodediff-cuda-backend SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  nodediff_module(cuda SOURCES executors/cuda/gpu/*.cu SEARCH ${CUDAToolkit_LIBRARY_DIR}
                  LINK nodediff-cuda-backend nodediff-cuda-host CUDA::cudart_static CUDA::cublas)
  # Each family adds to the time of the build.
  if(NODEDIFF_EVERY_GPU)
    nodediff_machine_code(nodediff-cuda 75 80 90 100 120)
  elseif(NOT CMAKE_CUDA_ARCHITECTURES)
    nodediff_machine_code(nodediff-cuda 80)
  endif()

  # The CUDA runtime is linked in, so its licence goes with the module. NVIDIA's installer, its Debian packages and its
  # wheels each keep that in another place.
  file(REAL_PATH ${CUDAToolkit_BIN_DIR}/.. toolkit)
  file(GLOB wheel_licences ${toolkit}/dist-info/nvidia_cuda_runtime*/licenses)
  find_file(CUDA_LICENCE NAMES EULA.txt License.txt copyright NO_DEFAULT_PATH PATHS ${toolkit} ${wheel_licences}
            /usr/share/doc/cuda-cudart-${CUDAToolkit_VERSION_MAJOR}-${CUDAToolkit_VERSION_MINOR})
  if(CUDA_LICENCE)
    install(FILES ${CUDA_LICENCE} DESTINATION share/licenses/cuda-runtime COMPONENT runtime)
  endif()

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
add_executable(nodediff-gpu-tests tests/executors/cuda/device_test.cpp tests/executors/cuda/multiplier_test.cpp)
add_executable(nodediff-gpu-tool tests/executors/cuda/tool.cpp)
target_link_libraries(nodediff-gpu-tests PRIVATE GTest::gtest_main)
target_compile_options(nodediff-gpu-tests PRIVATE -O0)
foreach(target nodediff-gpu-tests nodediff-gpu-tool)
  target_link_libraries(${target} PRIVATE nodediff-cuda-host nodediff-library nodediff-internal)
  add_dependencies(${target} program)
endforeach()
add_test(NAME device COMMAND nodediff-gpu-tests --gtest_brief=1)

if(TARGET nodediff-cuda)
  nodediff_module(cuda-stand-in IN_PLACE_OF cuda SOURCES tests/executors/cuda/stand_in.cpp
                  LINK nodediff-cuda-backend nodediff-cuda-host)
  target_compile_options(nodediff-cuda-stand-in PRIVATE -O0)

  # The same under ThreadSanitizer, on request. What threads share is instrumented; the kernels are not.
  nodediff_module(cuda-tsan IN_PLACE_OF cuda
                  SOURCES tests/executors/cuda/stand_in.cpp executors/cuda/gpu/*.cpp executors/cuda/*.cpp
                  executors/cuda/reference/*.cpp)
  target_sources(nodediff-cuda-tsan PRIVATE "$<FILTER:$<TARGET_OBJECTS:nodediff-cuda-host>,INCLUDE,/cuda/(ops|host)/>")
  target_include_directories(nodediff-cuda-tsan SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_options(nodediff-cuda-tsan PRIVATE -fsanitize=thread -g1)
  target_link_options(nodediff-cuda-tsan PRIVATE -fsanitize=thread)
  set_target_properties(nodediff-cuda-tsan PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

if(TARGET nodediff-cudnn)
  add_library(cudnn-stand-in MODULE tests/executors/cudnn/stand_in.cpp tests/executors/cudnn/stand_in_graph.cpp
              tests/executors/cudnn/stand_in_layers.cpp)
  target_link_libraries(cudnn-stand-in PRIVATE nodediff-cudnn nodediff-cuda-host nodediff-library nodediff-internal
                        nodediff-cudnn-library ${CMAKE_DL_LIBS})
  add_library(driver-stand-in MODULE tests/executors/cudnn/stand_in_driver.cpp)
  target_link_options(driver-stand-in PRIVATE LINKER:-soname,libcuda.so.1)
endif()
