# Optimised, since Eigen's vector code is what must get along with the library's own.
function(tapegrad_add_eigen_tests name)
  tapegrad_add_program(${name}_tests eigen_test.cpp)
  target_link_libraries(${name}_tests PRIVATE GTest::gtest_main Eigen3::Eigen)
  target_compile_options(${name}_tests PRIVATE -O1 -UNDEBUG ${ARGN})
  add_test(NAME ${name} COMMAND ${name}_tests --gtest_brief=1)
endfunction()

tapegrad_add_eigen_tests(eigen)
if(NOT CMAKE_CROSSCOMPILING AND NOT TAPEGRAD_SANITIZE)
  # The host's Eigen at its widest, beside the library's at its narrowest.
  tapegrad_add_eigen_tests(eigen_native -march=native -Wno-uninitialized)  # g++ 12 warns inside its AVX-512 header
  set_tests_properties(eigen_native PROPERTIES ENVIRONMENT TAPEGRAD_ISA=baseline)
endif()
