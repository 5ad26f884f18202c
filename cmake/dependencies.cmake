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
