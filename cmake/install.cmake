# The install, with its CMake and pkg-config files, and the .deb. All paths in them are relative, so it can be moved.
include(CMakePackageConfigHelpers)

get_target_property(library_type tapegrad TYPE)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/tapegrad")
install(TARGETS tapegrad EXPORT tapegrad-targets FILE_SET HEADERS)
install(EXPORT tapegrad-targets NAMESPACE tapegrad:: DESTINATION "${package_dir}")
configure_package_config_file(cmake/tapegrad-config.cmake.in tapegrad-config.cmake INSTALL_DESTINATION "${package_dir}")
write_basic_package_version_file(tapegrad-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/tapegrad-config.cmake" "${PROJECT_BINARY_DIR}/tapegrad-config-version.cmake"
              cmake/tapegrad-libzip.cmake DESTINATION "${package_dir}")
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/tapegrad")

# A program that links the static library links its dependencies too.
set(pkg_config_requires "")
set(debian_depends "")
if(library_type STREQUAL STATIC_LIBRARY)
  set(pkg_config_requires "tbb spdlog zlib")
  set(debian_depends "libtbb-dev, libspdlog-dev, zlib1g-dev")
  if(TAPEGRAD_WITH_LIBZIP)
    string(APPEND pkg_config_requires " libzip")
    string(APPEND debian_depends ", libzip-dev")
  endif()
endif()

file(RELATIVE_PATH include_dir "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/tapegrad.pc.in tapegrad.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/tapegrad.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_NAME libtapegrad-dev)
  set(CPACK_PACKAGE_CONTACT "The tapegrad project" CACHE STRING "The maintainer that the .deb names")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The headers and the library, with files for CMake and pkg-config.")
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "${debian_depends}")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libeigen3-dev, libgtest-dev, libopenmpi-dev")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  include(CPack)
endif()
