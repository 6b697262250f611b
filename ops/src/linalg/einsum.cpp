// einsum is made of views, sums and matrix products, so it needs no rules of its own.
#include <tapegrad/ops/products.hpp>

#include <limits>
#include <utility>

#include "ops/src/families.hpp"
#include "ops/src/linalg/einsum_equation.hpp"

namespace tapegrad {
namespace detail {
namespace {

/// A tensor with a label for each axis.
struct Factor {
  Tensor tensor;
  Labels labels;
};

Labels common_to(const Labels& labels, const Labels& others) {
  Labels kept = labels;
  std::erase_if(kept, [&](char label) { return !has_label(others, label); });
  return kept;
}

Labels without(const Labels& labels, const Labels& others) {
  Labels kept = labels;
  std::erase_if(kept, [&](char label) { return has_label(others, label); });
  return kept;
}

/// The axes that `wanted` names. A label that is given again names its next axis.
Axes axes_of(Labels labels, const Labels& wanted) {
  Shape axes;
  for (const char label : wanted) {
    const std::size_t axis = labels.find(label);
    axes.push_back(static_cast<int64_t>(axis));
    labels[axis] = ' ';
  }
  return Axes(axes);
}

Tensor arranged(const Factor& factor, const Labels& order) {
  return order == factor.labels ? factor.tensor : transpose(factor.tensor, axes_of(factor.labels, order));
}

/// Drops the axes of size 1, which is all that broadcasting them takes, and takes the diagonal of repeated labels.
Factor simplified(const Tensor& tensor, const Labels& labels, const Equation& equation) {
  Factor factor;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape()[axis] != 1) factor.labels += labels[static_cast<std::size_t>(axis)];
  }
  factor.tensor = reshape(tensor, equation.shape(factor.labels));
  for (const char label : labels) {
    if (factor.labels.find(label) == factor.labels.rfind(label)) continue;
    Labels others = factor.labels;
    others.erase(others.rfind(label), 1);
    others.erase(others.rfind(label), 1);
    factor = {diagonal(arranged(factor, others + label + label)), others + label};
  }
  return factor;
}

/// The labels that the output and all factors but the two given still need.
Labels needed_beyond(const std::vector<Factor>& factors, std::size_t first, std::size_t second, Labels needed) {
  for (std::size_t i = 0; i < factors.size(); ++i) {
    if (i != first && i != second) needed += without(factors[i].labels, needed);
  }
  return needed;
}

Factor summed_down_to(const Factor& factor, const Labels& needed) {
  const Labels spare = without(factor.labels, needed);
  if (spare.empty()) return factor;
  return {sum(factor.tensor, axes_of(factor.labels, spare)), common_to(factor.labels, needed)};
}

/// The product of two factors as one batched matrix product, summed over the shared labels that are not `needed`.
Factor contracted(const Factor& a, const Factor& b, const Labels& needed, const Equation& equation) {
  const Labels shared = common_to(a.labels, b.labels);
  const Labels batch = common_to(shared, needed);
  const Labels inner = without(shared, needed);
  const Labels rows = without(a.labels, shared);
  const Labels columns = without(b.labels, shared);
  const Labels labels = batch + rows + columns;
  const Shape shape = equation.shape(labels);

  const auto count = [&](const Labels& group) { return equation.shape(group).numel(); };
  const Tensor left = reshape(arranged(a, batch + rows + inner), {count(batch), count(rows), count(inner)});
  const Tensor right = reshape(arranged(b, batch + inner + columns), {count(batch), count(inner), count(columns)});
  return {reshape(inner.empty() ? left * right : matmul(left, right), shape), labels};
}

/// The two factors with the smallest product, so that "ij,jk,k" never multiplies the matrices.
std::pair<std::size_t, std::size_t> cheapest_pair(const std::vector<Factor>& factors, const Equation& equation) {
  std::pair<std::size_t, std::size_t> best{0, 1};
  double smallest = std::numeric_limits<double>::infinity();
  for (std::size_t i = 0; i < factors.size(); ++i) {
    for (std::size_t j = i + 1; j < factors.size(); ++j) {
      const Labels both = factors[i].labels + without(factors[j].labels, factors[i].labels);
      double size = 1;
      for (const char label : common_to(both, needed_beyond(factors, i, j, equation.output))) {
        size *= static_cast<double>(equation.size(label));
      }
      if (size < smallest) {
        smallest = size;
        best = {i, j};
      }
    }
  }
  return best;
}

Tensor evaluate(const Equation& equation, const std::vector<Tensor>& tensors) {
  const Shape shape = equation.shape(equation.output);
  DType dtype = boolean;
  for (const Tensor& tensor : tensors) dtype = promote(dtype, tensor.dtype());

  std::vector<Factor> factors;
  factors.reserve(tensors.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    factors.push_back(simplified(cast(tensors[i], dtype), equation.inputs[i], equation));
  }
  for (std::size_t i = 0; i < factors.size(); ++i) {
    factors[i] = summed_down_to(factors[i], needed_beyond(factors, i, i, equation.output));
  }
  while (factors.size() > 1) {
    const auto [i, j] = cheapest_pair(factors, equation);
    factors[i] = contracted(factors[i], factors[j], needed_beyond(factors, i, j, equation.output), equation);
    factors.erase(factors.begin() + static_cast<std::ptrdiff_t>(j));
  }
  return reshape(arranged(factors[0], common_to(equation.output, factors[0].labels)), shape);
}

}  // namespace
}  // namespace detail

Tensor einsum(std::string_view equation, const std::vector<Tensor>& tensors) {
  return detail::evaluate(detail::parse_equation(equation, tensors), tensors);
}

}  // namespace tapegrad
