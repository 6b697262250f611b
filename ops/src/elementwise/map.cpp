#include "ops/src/elementwise/map.hpp"

#include "core/src/array.hpp"
#include "core/src/copy.hpp"
#include "core/src/loop.hpp"

namespace tapegrad::detail {
namespace {

constexpr int64_t granule = 64;  // threads never share a cache line of the output

const void* element_at(const Tensor& x, int64_t offset) {
  return elements<char>(x) + (offset * static_cast<int64_t>(element_size(x.dtype())));
}

Strides strides_in(const Tensor& out, const Tensor* input) {
  return input == nullptr ? broadcast_strides({}, {}, out.rank())
                          : broadcast_strides(input->shape(), input->strides(), out.rank());
}

/// The kernel reads rows of stride 0 or 1. Any other input is first copied, which transposes it in tiles.
void map_strided(const Tensor& out, MapKernel kernel, MapInputs inputs, double nanoseconds_each) {
  int inner = out.rank() - 1;
  while (inner > 0 && out.shape()[inner] == 1) --inner;
  std::array<Tensor, map_slots> copies;
  std::array<Strides, map_slots + 1> strides;
  for (std::size_t k = 0; k < map_slots; ++k) {
    strides[k] = strides_in(out, inputs[k]);
    if (inner < 0 || strides[k][inner] == 0 || strides[k][inner] == 1) continue;
    inputs[k] = &(copies[k] = dense_copy(*inputs[k]));
    strides[k] = strides_in(out, inputs[k]);
  }
  strides[map_slots] = out.strides();

  const Loop<map_slots + 1> loop(out.shape(), strides);
  const double per_row = 3.0 / static_cast<double>(loop[0].size);
  loop.for_blocks_in_parallel(nanoseconds_each + per_row, granule, [&](const auto& at, int64_t rows, int64_t columns) {
    MapBlock block{const_cast<void*>(element_at(out, at[map_slots])), rows, columns, {}};
    for (std::size_t k = 0; k < map_slots; ++k) {
      if (inputs[k] != nullptr)
        block.in[k] = {element_at(*inputs[k], at[k]), loop[1].strides[k], loop[0].strides[k] == 0};
    }
    kernel(block);
  });
}

}  // namespace

void map_into(const Tensor& out, MapKernel kernel, const MapInputs& inputs, double nanoseconds_each) {
  const int64_t count = out.numel();
  if (count == 0) return;
  MapBlock block;  // NOLINT(cppcoreguidelines-pro-type-member-init): unread slots stay unset on the hot path
  for (std::size_t k = 0; k < map_slots; ++k) {
    if (inputs[k] == nullptr) continue;
    const Array& input = *Access::array(*inputs[k]).get();
    const bool is_flat = input.count == 1 || (input.dense && input.count == count);
    if (!is_flat || cost(count, nanoseconds_each) >= parallel_nanoseconds) {
      return map_strided(out, kernel, inputs, nanoseconds_each);
    }
    block.in[k] = {input.data, 0, input.count == 1};
  }
  block.out = writable(out);
  block.rows = 1;
  block.columns = count;
  kernel(block);
}

}  // namespace tapegrad::detail
