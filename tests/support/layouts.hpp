// The same values behind different strides.
#pragma once

#include <tapegrad/core/factories.hpp>
#include <tapegrad/ops/layout.hpp>

#include <array>
#include <limits>

struct Layout {
  const char* name;
  tapegrad::Tensor (*apply)(const tapegrad::Tensor&);
};

/// The first axis varies fastest.
inline tapegrad::Tensor column_major(const tapegrad::Tensor& x) {
  tapegrad::Shape reversed;
  for (int axis = x.rank(); axis-- > 0;) reversed.push_back(axis);
  const tapegrad::Axes axes(reversed);
  return transpose(contiguous(transpose(x, axes)), axes);
}

/// Every second element of the storage, with the first axis backwards. The gaps spoil any result that reads them.
inline tapegrad::Tensor spaced_out(const tapegrad::Tensor& x) {
  const tapegrad::Axes first = x.rank() == 0 ? tapegrad::no_axes : tapegrad::Axes(0);
  const tapegrad::Tensor flat = reshape(flip(x, first), {x.numel()});
  const tapegrad::Tensor gaps = full_like(flat, is_floating(x.dtype()) ? std::numeric_limits<double>::quiet_NaN() : 99);
  return flip(reshape(select(tapegrad::stack({gaps, flat}, 1), 1, 1), x.shape()), first);
}

inline constexpr std::array<Layout, 3> layouts{
    {{"contiguous", tapegrad::contiguous}, {"column-major", column_major}, {"spaced out", spaced_out}}};
