// Between the numbers in a file and those in a tensor.
#pragma once

#include <tapegrad/core/tensor.hpp>

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "io/src/source.hpp"

namespace tapegrad::detail {

/// How a file stores one element. The kinds are NumPy's letters.
struct Encoding {
  enum class Kind : char { boolean = 'b', natural = 'u', integer = 'i', real = 'f', brain_float = 'B' };

  Kind kind = Kind::natural;
  std::size_t bytes = 1;
  bool big_endian = false;

  bool operator==(const Encoding&) const = default;
};

/// How tensors of this dtype are held in memory, and so how they are saved.
Encoding encoding_of(DType dtype);

/// The bytes that `shape` takes in a file. Throws if the shape is past the limits.
std::uint64_t stored_bytes(const Shape& shape, Encoding encoding);

/// Reads row-major elements into the narrowest dtype that holds them all.
Tensor read_tensor(Source& source, const Shape& shape, Encoding encoding);

/// The logical values of `x` in row-major order, without a tape.
Tensor values_to_save(const Tensor& x);
/// The memory of such values.
std::string_view bytes_of(const Tensor& values);

}  // namespace tapegrad::detail
