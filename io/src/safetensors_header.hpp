// The JSON at the start of a safetensors file.
#pragma once

#include <tapegrad/io/safetensors.hpp>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "io/src/elements.hpp"

namespace tapegrad::detail {

struct SafetensorsHeader {
  struct Entry {
    std::string name;
    Encoding encoding;
    Shape shape;
    std::uint64_t begin = 0;  ///< counted from the end of the header
    std::uint64_t end = 0;
  };

  std::vector<Entry> entries;
  Metadata metadata;
};

/// Checks each entry by itself, but not how they lie in the file.
SafetensorsHeader parse_safetensors_header(std::string_view json);
std::string to_json(const SafetensorsHeader& header);

}  // namespace tapegrad::detail
