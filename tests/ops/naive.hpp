// Plain loops over row-major numbers, for comparing ops with.
#pragma once

#include <tapegrad/tapegrad.hpp>

#include <cstdint>
#include <limits>
#include <vector>

#include "tests/support/expect.hpp"
#include "tests/support/threads.hpp"

using Index = tg::Shape;
using Tensors = std::vector<tg::Tensor>;
using std::int64_t;

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Calls `visit(index)` for each element of `shape`, in row-major order.
void for_each_index(const tg::Shape& shape, const auto& visit) {
  Index index = shape;
  for (int64_t& position : index) position = 0;
  for (int64_t left = shape.numel(); left > 0; --left) {
    visit(std::as_const(index));
    for (int axis = shape.size() - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) index[axis] = 0;
  }
}

/// The row-major position of `index`, with broadcasting.
inline int64_t position_in(const tg::Shape& shape, const Index& index) {
  const int64_t* along = index.end() - shape.size();
  int64_t position = 0;
  for (const int64_t size : shape) position = (position * size) + (*along++ % size);
  return position;
}

struct Naive {
  tg::Shape shape;
  std::vector<double> values;

  explicit Naive(const tg::Tensor& x) : shape(x.shape()), values(x.to_vector<double>()) {}
  /// With `element(index)` at each index.
  Naive(const tg::Shape& sizes, const auto& element) : shape(sizes) {
    for_each_index(shape, [&](const Index& index) { values.push_back(static_cast<double>(element(index))); });
  }

  double operator[](const Index& index) const { return values[static_cast<std::size_t>(position_in(shape, index))]; }
  tg::Tensor tensor() const { return tg::tensor(values, shape); }
};

/// `f(inputs)`, then its gradient for each float input under a fixed cotangent.
Tensors value_and_gradients(const auto& f, Tensors inputs) {
  for (tg::Tensor& input : inputs) input = is_floating(input.dtype()) ? input.trace() : input;
  const tg::Tensor output = f(inputs);
  Tensors results{output.detach()};
  if (!output.tape()) return results;
  tg::Generator generator(7);
  const tg::Tensor cotangent = cast(tg::randn(generator, output.shape()), output.dtype());
  const tg::Gradients gradients = backward(output, {.cotangent = cotangent});
  for (const tg::Tensor& input : inputs) {
    if (is_floating(input.dtype())) results.push_back(gradients[input]);
  }
  return results;
}

inline testing::AssertionResult all_match(const Tensors& got, const Tensors& wanted, double tolerance) {
  if (got.size() != wanted.size())
    return testing::AssertionFailure() << got.size() << " results, not " << wanted.size();
  for (std::size_t i = 0; i < got.size(); ++i) {
    // Comparing large tensors one element at a time is slow in an unoptimised test, so that is kept for the message.
    const tg::AllCloseOptions options{.rtol = tolerance, .atol = tolerance, .equal_nan = true};
    if (got[i].shape() == wanted[i].shape() && allclose(got[i], wanted[i], options)) continue;
    return testing::AssertionFailure() << "result " << i << ": " << matches(got[i], wanted[i], tolerance).message();
  }
  return testing::AssertionSuccess();
}

/// The float tensors converted to `dtype`, and the others as they are.
inline Tensors floats_as(Tensors tensors, tg::DType dtype) {
  for (tg::Tensor& x : tensors) x = is_floating(x.dtype()) ? cast(x, dtype) : x;
  return tensors;
}
