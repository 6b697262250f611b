# One program for each folder. Folders with kernels behind them run once on each instruction set.
set(on_each_isa core ops nn)

foreach(folder IN ITEMS core ops autograd nn io fuzz)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*_test.cpp")
  if(NOT sources)
    continue()
  endif()
  set(target ${folder}_tests)
  tapegrad_add_program(${target} ${sources})
  target_link_libraries(${target} PRIVATE GTest::gtest_main)
  # Tests spend their time in the library, and compile three times faster unoptimised.
  target_compile_options(${target} PRIVATE -O0)
  if(folder IN_LIST on_each_isa)
    foreach(isa IN LISTS TAPEGRAD_ISAS)
      add_test(NAME ${folder}.${isa} COMMAND ${target} --gtest_brief=1 WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
      set_tests_properties(${folder}.${isa} PROPERTIES ENVIRONMENT TAPEGRAD_ISA=${isa}
                                                       SKIP_REGULAR_EXPRESSION "this processor lacks")
    endforeach()
  else()
    add_test(NAME ${folder} COMMAND ${target} --gtest_brief=1 WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  endif()
endforeach()

add_test(NAME ops.must_not_compile COMMAND "${CMAKE_COMMAND}" "-DCOMPILER=${CMAKE_CXX_COMPILER}" "-DROOT=${PROJECT_SOURCE_DIR}"
                                           -P "${CMAKE_CURRENT_SOURCE_DIR}/ops/must_not_compile.cmake")
target_link_libraries(io_tests PRIVATE ZLIB::ZLIB)
if(TAPEGRAD_WITH_LIBZIP)
  target_compile_definitions(io_tests PRIVATE TAPEGRAD_WITH_LIBZIP)
  target_compile_definitions(fuzz_tests PRIVATE TAPEGRAD_WITH_LIBZIP)
endif()
add_subdirectory(fuzz)
add_subdirectory(api)
