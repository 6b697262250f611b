#include "core/src/level.hpp"

#include <new>

#include "core/src/array.hpp"
#include "core/src/fail.hpp"
#include "core/src/pool.hpp"

namespace tapegrad::detail {
namespace {

std::atomic<std::uint64_t> level_ids{1};

}  // namespace

std::uint64_t next_level_id() { return level_ids.load(std::memory_order_relaxed); }

Level::Level() : id_(level_ids.fetch_add(1, std::memory_order_relaxed)) {}

Tensor Level::wrap_as(Ref<Array> array, Tensor inner, Tensor tangent, Ref<Node> record, std::size_t slot) {
  auto* layer = new (allocate(sizeof(Layer)))
      Layer{{{}, true}, shared_from_this(), std::move(inner), std::move(tangent), std::move(record), slot};
  return Access::tensor(std::move(array), Ref<Node>(layer));
}

Tensor Level::wrap(Tensor inner, Tensor tangent, Ref<Node> record, std::size_t slot) {
  Ref<Array> array = Access::array(inner);
  return wrap_as(std::move(array), std::move(inner), std::move(tangent), std::move(record), slot);
}

Tensor Level::wrap_samples(Tensor samples) {
  Ref<Array> array = placeholder(without_axis(samples.shape(), 0), samples.dtype());
  return wrap_as(std::move(array), std::move(samples), {}, {}, 0);
}

std::vector<Tensor> Level::unwrap_all(Inputs inputs) const {
  std::vector<Tensor> inner;
  inner.reserve(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) inner.push_back(unwrap(inputs[i]));
  return inner;
}

const Tensor& without_closed_layers(std::string_view op, const Tensor& x) {
  const Layer* layer = layer_of(x);
  if (layer == nullptr || layer->level->is_open()) return x;
  layer->level->check_escape(op, *layer);
  return without_closed_layers(op, layer->inner);
}

Tensor innermost_values(const Tensor& x) {
  const Layer* layer = layer_of(x);
  return layer != nullptr ? innermost_values(layer->inner) : values_of(x);
}

Tensor settled(std::string_view op, const Tensor& x) {
  if (!x.defined()) fail(op, "the tensor is undefined: it was never assigned, or was moved from");
  if (elements(x) != nullptr) return values_of(x);
  if (is_plain(x)) fail(op, "the tensor is being modified; use the span that modify gave");
  without_closed_layers(op, x);
  fail(op, "inside vmap a tensor stands for all the samples at once, so it has no single values to read or keep, ",
       "and no shape or branch can depend on them; use ops such as where, or return the tensor");
}

}  // namespace tapegrad::detail
