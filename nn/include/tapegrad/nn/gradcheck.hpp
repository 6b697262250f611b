#pragma once

#include <tapegrad/autograd/gradcheck.hpp>
#include <tapegrad/nn/module.hpp>

#include <concepts>
#include <cstddef>
#include <type_traits>
#include <vector>

namespace tapegrad {

namespace detail {
template <class M>
concept AnyModule = std::derived_from<std::remove_cvref_t<M>, nn::Module>;

GradCheckReport module_gradcheck(const nn::Module& module, const FlatFunction& call, const std::vector<Tensor>& inputs,
                                 const GradCheckOptions& options);
}  // namespace detail

/// `gradcheck` for a module: by its inputs, and by every parameter that is not frozen. The module does not change.
template <detail::AnyModule M, std::size_t Count>
[[nodiscard]] GradCheckReport gradcheck(M&& module, const Tensor (&inputs)[Count],  // NOLINT(*-avoid-c-arrays)
                                        const GradCheckOptions& options = {}) {
  return detail::module_gradcheck(module, detail::of_listed<Count>(module), {inputs, inputs + Count}, options);
}

/// The same for one tensor, or a vector or a tuple of them.
template <detail::AnyModule M, detail::Tree X>
[[nodiscard]] GradCheckReport gradcheck(M&& module, const X& inputs, const GradCheckOptions& options = {}) {
  return detail::module_gradcheck(module, detail::of_tree(module, inputs), detail::leaves_of("gradcheck", inputs),
                                  options);
}

}  // namespace tapegrad
