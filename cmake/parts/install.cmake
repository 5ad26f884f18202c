# Components: `runtime` is the program and its library, and `development` what find_package(nodediff) needs. `bundle`,
# which must be asked for and come last, adds the libraries of the environment so that the folder can move.
include(CMakePackageConfigHelpers)

# The build has the layout of an installation, so one search path serves both.
set_target_properties(nodediff nodediff-library PROPERTIES
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../lib;${NODEDIFF_DEPENDENCY_FOLDER}")

install(TARGETS nodediff RUNTIME DESTINATION bin COMPONENT runtime)
install(TARGETS nodediff-library EXPORT nodediff LIBRARY DESTINATION lib COMPONENT runtime
        NAMELINK_COMPONENT development)
install(DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/ DESTINATION lib COMPONENT runtime USE_SOURCE_PERMISSIONS
        FILES_MATCHING REGEX "/libnodediff-(cuda|cuda-host|cudnn)\\.so$")
install(FILES LICENSE DESTINATION share/licenses/nodediff COMPONENT runtime)

install(DIRECTORY include/nodediff DESTINATION include COMPONENT development)
install(CODE "set(source [[${PROJECT_SOURCE_DIR}]])
              set(binary [[${PROJECT_BINARY_DIR}]])
              include([[${PROJECT_SOURCE_DIR}/cmake/install-operators.cmake]])" COMPONENT development)
install(EXPORT nodediff NAMESPACE nodediff:: FILE nodediff-targets.cmake DESTINATION lib/cmake/nodediff
        COMPONENT development)
configure_file(cmake/nodediff-config.cmake.in nodediff-config.cmake @ONLY)
# Every release builds the programs that were written for an earlier one.
write_basic_package_version_file(nodediff-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/nodediff-config.cmake ${PROJECT_BINARY_DIR}/nodediff-config-version.cmake
        DESTINATION lib/cmake/nodediff COMPONENT development)

get_filename_component(environment ${NODEDIFF_DEPENDENCY_FOLDER} DIRECTORY)
install(CODE "set(FOLDER \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\")
              set(ENVIRONMENT [[${environment}]])
              include([[${PROJECT_SOURCE_DIR}/cmake/relocate.cmake]])" COMPONENT bundle EXCLUDE_FROM_ALL)
