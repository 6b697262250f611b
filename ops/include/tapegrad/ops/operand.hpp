#pragma once

#include <tapegrad/core/parameter.hpp>
#include <tapegrad/core/tensor.hpp>

namespace tapegrad {

/// An argument of an elementwise op: a tensor, a parameter, a buffer or a C++ number.
/// A number takes on the other operand's dtype where that is of its kind, so it never widens a float tensor.
/// It refers to its tensor, so use it only as a parameter type.
class Operand {
 public:
  /// A tensor.
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  /// A parameter or a buffer.
  Operand(const detail::CellHandle& cell) : tensor_(&held_), held_(cell.value()) {}
  /// A number.
  template <Number T>
  Operand(T number) : number_(number) {}
  /// A number.
  Operand(Scalar number) : number_(number) {}

  Operand(const Operand&) = delete;
  Operand& operator=(const Operand&) = delete;
  ~Operand() = default;

  /// The tensor, or null for a number.
  const Tensor* tensor() const { return tensor_; }
  /// The number, if there is no tensor.
  Scalar number() const { return number_; }

 private:
  const Tensor* tensor_ = nullptr;
  Tensor held_;
  Scalar number_ = 0;
};

}  // namespace tapegrad
