tapegrad_add_program(tapegrad_bench training.cpp kernels.cpp main.cpp)
target_link_libraries(tapegrad_bench PRIVATE CLI11::CLI11)
# Parsing flags takes no time, and compiling CLI11 with optimisation takes much.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
