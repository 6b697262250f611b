// Convolution as matrix products on patches that are unfolded a tile at a time, and used while they are in cache.
// Vectors run along the output positions, so they are full however few channels there are.
#include "core/src/simd/transpose.hpp"
#include "ops/src/linalg/product_kernels.hpp"
#include "ops/src/neural/dots.hpp"
#include "ops/src/neural/patches.hpp"

namespace tapegrad::detail {
namespace TAPEGRAD_ISA {
namespace {

/// A tile of the output, or of its gradient, as a matrix of channels by positions. One sample's is that in place;
/// those of several samples are set side by side in a buffer.
template <class T>
class OutputTile {
 public:
  OutputTile(const Tiling& tiling, const Patches<T>& patches)
      : tiling_(tiling), patches_(patches), buffer_(tiling.band > 1 ? tiling.outputs * tiling.width : 1, sizeof(T)) {}

  int64_t pitch() const { return in_place() ? tiling_.positions : tiling_.width; }

  Strided<T> read(const T* output) const {
    if (in_place()) return {output + patches_.output_start(), pitch()};
    for_pieces([&](int64_t at, T* buffered, auto part) { part.store(buffered, part.load(output + at)); });
    return {buffer_.as<T>(), pitch()};
  }

  /// Where to write the tile, before calling `deliver`.
  T* place(T* output) const { return in_place() ? output + patches_.output_start() : buffer_.as<T>(); }

  void deliver(T* output) const {
    if (in_place()) return;
    for_pieces([&](int64_t at, const T* buffered, auto part) { part.store(output + at, part.load(buffered)); });
  }

 private:
  bool in_place() const { return patches_.samples() == 1; }

  template <class Body>
  void for_pieces(const Body& body) const {
    const int64_t positions = tiling_.positions;
    for (int64_t sample = 0; sample < patches_.samples(); ++sample) {
      for (int64_t channel = 0; channel < tiling_.outputs; ++channel) {
        const int64_t at =
            patches_.output_start() + (((sample * tiling_.groups * tiling_.outputs) + channel) * positions);
        T* buffered = buffer_.as<T>() + (channel * tiling_.width) + (sample * positions);
        for_lanes<T>(positions, [&](int64_t i, auto part) { body(at + i, buffered + i, part); });
      }
    }
  }

  const Tiling& tiling_;
  const Patches<T>& patches_;
  Scratch buffer_;
};

/// Calls `body(unit, patches, tile)` for each unit of work, with buffers that belong to the thread.
template <class T, class Body>
void for_units(const Tiling& tiling, int64_t units, const Body& body) {
  parallel_for(units, tiling.nanoseconds(), [&](int64_t begin, int64_t end) {
    Patches<T> patches(tiling);
    const OutputTile<T> tile(tiling, patches);
    for (int64_t unit = begin; unit < end; ++unit) body(unit, patches, tile);
  });
}

/// A job that is all one unit leaves the threads to its products.
template <class T>
void multiply(int64_t units, const Product<T>& product) {
  if (units == 1) return ProductKernels<this_isa, T>::parallel(product);
  ProductKernels<this_isa, T>::serial(product);
}

template <class T>
void find_output(const Tiling& t, const T* input, const T* weight, const T* bias, T* output) {
  const int64_t units = t.tiles * t.groups;
  for_units<T>(t, units, [&](int64_t unit, Patches<T>& patches, const OutputTile<T>& tile) {
    const int64_t group = unit % t.groups;
    patches.select_tile(unit / t.groups, group);
    T* sums = tile.place(output);
    Strided<T> start{bias == nullptr ? nullptr : bias + (group * t.outputs), 1, 0};
    for (int64_t chunk = 0; chunk < t.chunks; ++chunk) {
      patches.select_chunk(chunk);
      patches.unfold(input);
      multiply<T>(units, {.rows = t.outputs,
                          .columns = patches.columns(),
                          .depth = patches.rows(),
                          .a = {weight + (group * t.outputs * t.depth) + patches.first_row(), t.depth},
                          .b = {patches.matrix(), patches.pitch()},
                          .c = sums,
                          .c_row = tile.pitch(),
                          .start = start});
      start = {sums, tile.pitch()};
    }
    tile.deliver(output);
  });
}

/// The windows of neighbouring tiles overlap, so a unit has all the tiles of its band.
template <class T>
void find_input_gradient(const Tiling& t, const T* output, const T* weight, T* input) {
  const int64_t units = t.bands * t.groups * t.chunks;
  for_units<T>(t, units, [&](int64_t unit, Patches<T>& patches, const OutputTile<T>& tile) {
    const int64_t group = unit / t.chunks % t.groups;
    const int64_t band = unit / t.chunks / t.groups;
    patches.select_chunk(unit % t.chunks);
    for (int64_t i = 0; i < t.band_tiles; ++i) {
      patches.select_tile((band * t.band_tiles) + i, group);
      if (i == 0) patches.clear(input);
      multiply<T>(units, {.rows = patches.rows(),
                          .columns = patches.columns(),
                          .depth = t.outputs,
                          .a = {weight + (group * t.outputs * t.depth) + patches.first_row(), 1, t.depth},
                          .b = tile.read(output),
                          .c = patches.matrix(),
                          .c_row = patches.pitch()});
      patches.fold(input);
    }
  });
}

/// The tiles go in a fixed number of segments, each with its own sum, which holds the weight transposed.
template <class T>
void find_weight_gradient(const Tiling& t, const T* input, const T* output, T* weight) {
  constexpr int64_t wanted_units = 16;
  const int64_t segments = least(t.tiles, divide_up(wanted_units, t.groups * t.chunks));
  const int64_t units = segments * t.groups * t.chunks;
  const int64_t group_size = t.depth * t.outputs;
  const Scratch all_sums(segments * t.groups * group_size, sizeof(T));

  for_units<T>(t, units, [&](int64_t unit, Patches<T>& patches, const OutputTile<T>& tile) {
    const int64_t group = unit / t.chunks % t.groups;
    const int64_t segment = unit / t.chunks / t.groups;
    patches.select_chunk(unit % t.chunks);
    T* sums = all_sums.as<T>() + (unit / t.chunks * group_size) + (patches.first_row() * t.outputs);
    const auto for_tiles = [&](const auto& add) {
      for (int64_t i = t.tiles * segment / segments; i < t.tiles * (segment + 1) / segments; ++i) {
        patches.select_tile(i, group);
        patches.unfold(input);
        const Strided<T> gradient = tile.read(output);
        add(Strided<T>{patches.matrix(), patches.pitch()}, Strided<T>{gradient.data, 1, gradient.row});
      }
    };
    if (4 * t.outputs <= 3 * Pack<T>::lanes) {
      const DotSums<T> dots(patches.rows(), t.outputs);
      for_tiles([&](Strided<T> a, Strided<T> b) { dots.add(a, b, patches.columns()); });
      return dots.store(sums);
    }
    Strided<T> start;
    for_tiles([&](Strided<T> a, Strided<T> b) {
      multiply<T>(units, {patches.rows(), t.outputs, patches.columns(), a, b, sums, t.outputs, start});
      start = {sums, t.outputs};
    });
  });

  for (int64_t group = 0; group < t.groups; ++group) {
    T* total = all_sums.as<T>() + (group * group_size);
    for (int64_t segment = 1; segment < segments; ++segment) {
      const T* more = total + (segment * t.groups * group_size);
      for_lanes<T>(group_size,
                   [&](int64_t i, auto part) { part.store(total + i, part.load(total + i) + part.load(more + i)); });
    }
    transpose_matrix<T>(total, t.outputs, t.depth, t.outputs, weight + (group * group_size), t.depth);
  }
}

}  // namespace
}  // namespace TAPEGRAD_ISA

template <Isa isa, class T>
void ConvolutionKernels<isa, T>::output(const ConvolutionLayout& layout, const T* input, const T* weight, const T* bias,
                                        T* output) {
  simd::find_output(simd::Tiling(layout), input, weight, bias, output);
}

template <Isa isa, class T>
void ConvolutionKernels<isa, T>::input_gradient(const ConvolutionLayout& layout, const T* output, const T* weight,
                                                T* input) {
  simd::find_input_gradient(simd::Tiling(layout), output, weight, input);
}

template <Isa isa, class T>
void ConvolutionKernels<isa, T>::weight_gradient(const ConvolutionLayout& layout, const T* input, const T* output,
                                                 T* weight) {
  simd::find_weight_gradient(simd::Tiling(layout), input, output, weight);
}

template struct ConvolutionKernels<this_isa, float>;
template struct ConvolutionKernels<this_isa, double>;

}  // namespace tapegrad::detail
