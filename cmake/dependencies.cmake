find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_package(TBB CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(libzip CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)

# For programs, and not for the library, since it serves the whole process. Loading a model makes small allocations by
# the million, for which threads would queue in glibc's allocator. AddressSanitizer brings its own.
add_library(nodediff-allocator INTERFACE)
if(NOT NODEDIFF_SANITIZE)
  find_library(TCMALLOC_LIBRARY tcmalloc_minimal REQUIRED)
  target_link_libraries(nodediff-allocator INTERFACE ${TCMALLOC_LIBRARY})
  target_sources(nodediff-allocator INTERFACE ${PROJECT_SOURCE_DIR}/cli/allocator.cpp)
endif()

# ONNX Runtime is loaded at run time, never linked. The library found here is the default one.
find_path(ORT_INCLUDE onnxruntime_c_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_library(ORT_LIBRARY onnxruntime REQUIRED)
file(READ ${ORT_INCLUDE}/onnxruntime_session_options_config_keys.h ORT_SESSION_KEYS)
string(REGEX MATCHALL "=[ \n]*\"[a-z_]+\\.[a-z0-9_.]+\"" ORT_SESSION_KEYS "${ORT_SESSION_KEYS}")
string(REGEX REPLACE "[= \n\"]" "" ORT_SESSION_KEYS "${ORT_SESSION_KEYS}")
list(JOIN ORT_SESSION_KEYS "," ORT_SESSION_KEYS)

# The conda linker looks for the libraries of a library under its sysroot only.
get_filename_component(NODEDIFF_DEPENDENCY_FOLDER ${ORT_LIBRARY} DIRECTORY)
add_link_options(LINKER:--as-needed LINKER:-rpath-link,${NODEDIFF_DEPENDENCY_FOLDER})
