// A call of a user's function, seen as one from a list of tensors to a list of tensors.
#pragma once

#include <tapegrad/autograd/detail/tree.hpp>

#include <optional>
#include <type_traits>

namespace tapegrad::detail {

/// The leaves of all the arguments. Those of argument i end before `ends[i]`.
struct Arguments : Leaves {
  std::vector<std::size_t> ends = {};

  /// The positions of the leaves of the listed arguments.
  std::vector<std::size_t> positions(const std::vector<std::size_t>& chosen) const;
};

/// Arguments that are no trees reach the function as they are.
template <class T>
decltype(auto) rebuild_argument(T& argument, Cursor& cursor) {
  if constexpr (Tree<T>) {
    return rebuild_item(argument, cursor);
  } else {
    return (argument);
  }
}

template <class F, class... Args>
class FlatCall {
  template <class T>
  using Passed = decltype(rebuild_argument(std::declval<T&>(), std::declval<Cursor&>()));

 public:
  using Result = std::remove_cvref_t<std::invoke_result_t<F&, Passed<Args>&...>>;
  static_assert(Tree<Result>, "the function must return a tensor, or a vector, tuple or StateDict of tensors");

  FlatCall(std::string_view who, F& function, Args&... given) : function_(function), given_(given...) {
    arguments_.who = who;
    (add(given), ...);
  }

  const Arguments& arguments() const { return arguments_; }

  FlatFunction function() {
    return [this](const std::vector<Tensor>& leaves) {
      Cursor cursor{leaves};
      const auto rebuild = [&](Args&... given) {
        return std::tuple<Passed<Args>...>{rebuild_argument(given, cursor)...};
      };
      auto passed = std::apply(rebuild, given_);
      return leaves_of(arguments_.who, result_.emplace(std::apply(function_, passed)));
    };
  }

  /// What the function returned, for its structure.
  const Result& result() const { return *result_; }  // NOLINT(bugprone-unchecked-optional-access)

  /// A tree like the chosen argument, or a tuple of them for several.
  template <std::size_t... Chosen>
  auto like_arguments(Cursor& cursor) const {
    static_assert(((Chosen < sizeof...(Args)) && ...), "the function has no argument at this position");
    static_assert((Tree<decltype(std::get<Chosen>(given_))> && ...),
                  "derivatives are taken by tensors, or by vectors, tuples or StateDicts of tensors");
    if constexpr (sizeof...(Chosen) == 1) {
      return rebuild_item(std::get<Chosen>(given_)..., cursor);
    } else {
      return std::tuple<Plain<decltype(std::get<Chosen>(given_))>...>{
          rebuild_item(std::get<Chosen>(given_), cursor)...};
    }
  }

 private:
  template <class T>
  void add(const T& argument) {
    if constexpr (Tree<T>) collect_item(arguments_, argument, argument);
    arguments_.ends.push_back(arguments_.tensors.size());
  }

  F& function_;
  std::tuple<Args&...> given_;
  Arguments arguments_;
  std::optional<Result> result_;
};

/// Calls `function` on `x`, or on the members of `x` if that is a tuple.
template <class F, class X>
auto call_spread(F& function, const X& x) {
  return function(x);
}
template <class F, class... X>
auto call_spread(F& function, const std::tuple<X...>& x) {
  return std::apply(function, x);
}

/// Calls `f(first..., inputs[0], inputs[1], ...)`.
template <std::size_t Count>
auto call_with_each(auto& f, const std::vector<Tensor>& inputs, const auto&... first) {
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    return f(first..., inputs[I]...);
  }(std::make_index_sequence<Count>());
}

}  // namespace tapegrad::detail
