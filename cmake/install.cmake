include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/tapegrad")
install(TARGETS tapegrad EXPORT tapegrad-targets FILE_SET HEADERS)
install(EXPORT tapegrad-targets NAMESPACE tapegrad:: DESTINATION "${package_dir}")
configure_package_config_file(cmake/tapegrad-config.cmake.in tapegrad-config.cmake INSTALL_DESTINATION "${package_dir}")
write_basic_package_version_file(tapegrad-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/tapegrad-config.cmake" "${PROJECT_BINARY_DIR}/tapegrad-config-version.cmake"
              cmake/tapegrad-libzip.cmake DESTINATION "${package_dir}")
