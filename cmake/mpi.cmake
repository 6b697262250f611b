# The optional component tapegrad::mpi. It is exported apart, so that only programs that ask for it need MPI.
option(TAPEGRAD_USE_MPI "Build data-parallel training, if MPI is found" ON)
if(NOT TAPEGRAD_USE_MPI)
  return()
endif()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  message(STATUS "tapegrad: building without data-parallel training. For it, install libopenmpi-dev and openmpi-bin")
  return()
endif()

# Static in every build, so that a package of the shared library does not depend on MPI.
add_library(tapegrad_mpi STATIC mpi/src/data_parallel.cpp mpi/src/ranks.cpp mpi/src/world.cpp)
add_library(tapegrad::mpi ALIAS tapegrad_mpi)
tapegrad_own_code(tapegrad_mpi)
target_sources(tapegrad_mpi PUBLIC FILE_SET HEADERS BASE_DIRS mpi/include FILES mpi/include/tapegrad/mpi.hpp)
target_link_libraries(tapegrad_mpi PUBLIC tapegrad PRIVATE MPI::MPI_CXX)
set_target_properties(tapegrad_mpi PROPERTIES EXPORT_NAME mpi POSITION_INDEPENDENT_CODE ON)

if(TAPEGRAD_INSTALL)
  install(TARGETS tapegrad_mpi EXPORT tapegrad-mpi-targets FILE_SET HEADERS)
  install(EXPORT tapegrad-mpi-targets NAMESPACE tapegrad:: DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/tapegrad")
endif()
