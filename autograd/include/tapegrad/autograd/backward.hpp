#pragma once

#include <tapegrad/core/parameter.hpp>
#include <tapegrad/core/tensor.hpp>

#include <cstddef>
#include <optional>
#include <vector>

namespace tapegrad {

namespace detail {
struct GradientsBuilder;
}  // namespace detail

/// What `backward` returns: a gradient for each leaf, or for each tensor named in `.wrt`.
class Gradients {
 public:
  /// No gradients: a start for `+=`.
  Gradients() = default;

  /// The gradient for `x`, with its shape and dtype: zeros if the loss did not reach it.
  /// Throws if `x` is untraced, or is not one of the tensors that `backward` answered for.
  Tensor operator[](const Tensor& x) const;
  /// The same for a parameter. A frozen one has zeros.
  Tensor operator[](const Parameter& parameter) const;

  /// Whether the loss reached `x` and its gradient is here.
  bool contains(const Tensor& x) const;
  /// The number of gradients that it contains.
  std::size_t size() const { return entries_.size(); }

  /// Adds or replaces the gradient for the traced tensor or parameter `x`, whose shape and dtype it must have.
  void set(const Tensor& x, const Tensor& gradient);

  /// Adds the other's gradients to these, as when a batch is run in parts. A pass with `.wrt` adds only its own.
  Gradients& operator+=(const Gradients& other);
  /// Scales every gradient.
  Gradients& operator*=(double factor);

 private:
  friend struct detail::Access;
  friend struct detail::GradientsBuilder;
  struct Entry {
    detail::Ref<detail::Node> record;
    Tensor gradient;
  };
  const Entry* find(const detail::Node* record) const;
  Tensor& slot(const detail::Ref<detail::Node>& record);

  std::vector<Entry> entries_;                    // by the record's address
  std::vector<detail::Ref<detail::Node>> named_;  // what `.wrt` named
  bool all_leaves_ = true;
};

/// Options of `backward`.
struct BackwardOptions {
  std::vector<Tensor> wrt = {};          ///< answer for these tensors on the tape alone, instead of the leaves
  std::optional<Tensor> cotangent = {};  ///< the output's own gradient; needed unless it has one element
  bool retain = false;                   ///< keep the saved values, so that the tape can be rewound again
  bool differentiable = false;           ///< record this pass too, for higher derivatives; implies `retain`
};

/// Rewinds the tape that ends in `output`, and returns its gradients. Nothing is written to the leaves.
[[nodiscard]] Gradients backward(const Tensor& output, const BackwardOptions& options = {});

}  // namespace tapegrad
