// Shape arithmetic at compile time, for shaped.hpp. A negative size is one that is known only at run time.
#pragma once

#include <tapegrad/core/shape.hpp>

#include <array>
#include <cstdint>
#include <initializer_list>

namespace tapegrad::detail {

/// A shape, or the mark that an op has no result.
struct StaticSizes {
  std::array<std::int64_t, max_rank> sizes{};
  int rank = 0;
  bool valid = true;

  constexpr StaticSizes() = default;
  constexpr StaticSizes(std::initializer_list<std::int64_t> list) {
    for (const std::int64_t size : list) append(size);
  }

  constexpr std::int64_t operator[](int axis) const { return sizes.at(static_cast<std::size_t>(axis)); }
  /// Counted from the last axis, with ones in front of the first, as broadcasting sees it.
  constexpr std::int64_t from_end(int back) const { return back < rank ? (*this)[rank - 1 - back] : 1; }
  constexpr void require(bool condition) { valid = valid && condition; }
  constexpr void append(std::int64_t size) {
    require(rank < max_rank);
    if (rank < max_rank) sizes.at(static_cast<std::size_t>(rank++)) = size;
  }

  constexpr int unknown_count() const {
    int count = 0;
    for (int axis = 0; axis < rank; ++axis) count += (*this)[axis] < 0 ? 1 : 0;
    return count;
  }
  constexpr std::int64_t known_product() const {
    std::int64_t product = 1;
    for (int axis = 0; axis < rank; ++axis) product *= (*this)[axis] < 0 ? 1 : (*this)[axis];
    return product;
  }
};

constexpr bool may_be_equal(std::int64_t a, std::int64_t b) { return a == b || a < 0 || b < 0; }

/// Whether some tensor has both shapes.
constexpr bool may_be_equal(const StaticSizes& a, const StaticSizes& b) {
  bool equal = a.rank == b.rank;
  for (int axis = 0; equal && axis < a.rank; ++axis) equal = may_be_equal(a[axis], b[axis]);
  return equal;
}

/// Whether every tensor of shape `a` has shape `b`.
constexpr bool implies(const StaticSizes& a, const StaticSizes& b) {
  bool holds = a.rank == b.rank;
  for (int axis = 0; holds && axis < a.rank; ++axis) holds = b[axis] < 0 || a[axis] == b[axis];
  return holds;
}

/// `axis` in [0, rank), or -1 if it is out of range.
constexpr int static_axis(int axis, int rank) { return axis < -rank || axis >= rank ? -1 : (axis + rank) % rank; }

constexpr StaticSizes reduced_sizes(const StaticSizes& from, std::initializer_list<int> axes) {
  StaticSizes result;
  unsigned dropped = 0;
  for (const int given : axes) {
    const int axis = static_axis(given, from.rank == 0 ? 1 : from.rank);  // a scalar accepts 0 and -1
    const unsigned bit = axis < 0 ? 0 : 1U << axis;
    result.require(axis >= 0 && (dropped & bit) == 0);
    dropped |= bit;
  }
  for (int axis = 0; axis < from.rank; ++axis) {
    if (((dropped >> axis) & 1U) == 0) result.append(from[axis]);
  }
  return result;
}

constexpr StaticSizes inserted_sizes(const StaticSizes& from, int given, std::int64_t size) {
  const int place = static_axis(given, from.rank + 1);
  StaticSizes result;
  result.require(place >= 0);
  for (int axis = 0; axis <= from.rank; ++axis) {
    if (axis == place) result.append(size);
    if (axis < from.rank) result.append(from[axis]);
  }
  return result;
}

constexpr StaticSizes transposed_sizes(const StaticSizes& from, std::initializer_list<int> axes) {
  StaticSizes result;
  result.require(static_cast<int>(axes.size()) == from.rank && reduced_sizes(from, axes).valid);
  for (const int axis : axes) {
    if (result.valid) result.append(from[static_axis(axis, from.rank)]);
  }
  return result;
}

constexpr StaticSizes reshaped_sizes(const StaticSizes& from, StaticSizes to) {
  const std::int64_t have = from.known_product();
  const std::int64_t want = to.known_product();
  if (to.unknown_count() > 0) {
    to.require(to.unknown_count() == 1 && want != 0 && (from.unknown_count() > 0 || have % want == 0));
  } else {
    to.require(have == want || (from.unknown_count() > 0 && have != 0 && want % have == 0));
  }
  return to;
}

/// The broadcast of all but the last `skipped` axes.
constexpr StaticSizes broadcast_sizes(const StaticSizes& a, const StaticSizes& b, int skipped = 0) {
  StaticSizes result;
  result.require(a.valid && b.valid);
  for (int back = (a.rank > b.rank ? a.rank : b.rank) - 1; back >= skipped; --back) {
    const std::int64_t first = a.from_end(back);
    const std::int64_t second = b.from_end(back);
    result.require(first == 1 || second == 1 || may_be_equal(first, second));
    result.append(first == 1 || (first < 0 && second != 1) ? second : first);
  }
  return result;
}

constexpr StaticSizes product_sizes(const StaticSizes& a, const StaticSizes& b) {
  StaticSizes result = broadcast_sizes(a, b, 2);
  result.require(a.rank > 0 && b.rank > 0 && may_be_equal(a.from_end(0), b.from_end(b.rank == 1 ? 0 : 1)));
  if (a.rank > 1) result.append(a.from_end(1));
  if (b.rank > 1) result.append(b.from_end(0));
  return result;
}

}  // namespace tapegrad::detail
