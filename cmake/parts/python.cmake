# The adapters of the runtimes, compiled into the library.
file(GLOB python_files CONFIGURE_DEPENDS python/nodediff/runtimes/*.py python/nodediff/via/*.py
     python/nodediff/adapter.py
     python/nodediff/pipes.py python/nodediff/tensor_files.py)
set(source ${PROJECT_BINARY_DIR}/generated/python_files.cpp)
add_custom_command(OUTPUT ${source}
  COMMAND ${CMAKE_COMMAND} -DNAME=python_files "-DFILES=${python_files}" -DNAMES_FROM=${PROJECT_SOURCE_DIR}
          -DOUTPUT=${source} -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${python_files} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  VERBATIM)
target_sources(nodediff-driver PRIVATE ${source})
