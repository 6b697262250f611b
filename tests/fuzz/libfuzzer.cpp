// The entry points of libFuzzer, for the target that FUZZ_TARGET names.
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>

#include "tests/fuzz/targets.hpp"

/// If the last argument is a folder, it is the corpus and gets the seeds.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  const std::filesystem::path corpus = (*arguments)[*count - 1];
  if (!is_directory(corpus)) return 0;
  int number = 0;
  for (const std::string& seed : fuzz::FUZZ_TARGET().seeds) {
    std::ofstream(corpus / ("seed-" + std::to_string(number++)), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto run = fuzz::FUZZ_TARGET().run;
  run({reinterpret_cast<const char*>(data), size});
  return 0;
}
