# Defines tapegrad::libzip if libzip is there. Debian's own CMake package for it fails unless its programs are installed.
find_library(TAPEGRAD_LIBZIP_LIBRARY zip)
get_filename_component(TAPEGRAD_LIBZIP_LIBRARY_DIR "${TAPEGRAD_LIBZIP_LIBRARY}" DIRECTORY)
find_path(TAPEGRAD_LIBZIP_INCLUDE_DIR zip.h HINTS "${TAPEGRAD_LIBZIP_LIBRARY_DIR}/../include")
mark_as_advanced(TAPEGRAD_LIBZIP_INCLUDE_DIR TAPEGRAD_LIBZIP_LIBRARY)
if(TAPEGRAD_LIBZIP_INCLUDE_DIR AND TAPEGRAD_LIBZIP_LIBRARY AND NOT TARGET tapegrad::libzip)
  add_library(tapegrad::libzip UNKNOWN IMPORTED)
  set_target_properties(tapegrad::libzip PROPERTIES IMPORTED_LOCATION "${TAPEGRAD_LIBZIP_LIBRARY}"
                                                    INTERFACE_INCLUDE_DIRECTORIES "${TAPEGRAD_LIBZIP_INCLUDE_DIR}")
endif()
