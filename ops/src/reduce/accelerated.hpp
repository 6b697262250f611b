#pragma once

#include <tapegrad/ops/detail/any_reducer.hpp>

#include "ops/src/reduce/driver.hpp"
#include "ops/src/reduce/fold_kernels.hpp"

namespace tapegrad::detail {

/// Runs a SIMD fold on a piece of float32 or float64, first rearranging it if no kernel can read it in place.
void fold_piece(Fold fold, const Piece& piece, Totals totals);

/// A reducer whose pieces are folded by a SIMD kernel. `to_state(first, second, length)` reads the kernel's totals.
template <class R, Fold kind, auto to_state>
class Accelerated final : public ReducerOf<R> {
 public:
  explicit Accelerated(R reducer = R()) : ReducerOf<R>(reducer) {
    this->keeps_order = kind == Fold::argmax || kind == Fold::argmin;
    this->nanoseconds = kind == Fold::logsumexp ? 0.4 : 0.1;
  }

  void fold(void* states, const Piece& piece) const override {
    std::array<double, most_piece_results> first;
    std::array<double, most_piece_results> second;
    fold_piece(kind, piece, {first.data(), second.data()});
    const auto length = static_cast<double>(piece.length);
    for (std::size_t k = 0; k < static_cast<std::size_t>(piece.results); ++k) {
      this->reducer().merge(static_cast<typename R::State*>(states)[k], to_state(first[k], second[k], length));
    }
  }
};

inline double first_total(double first, double /*second*/, double /*length*/) { return first; }

/// The one instance of a reducer without attributes. The pointer counts no owners, so copying it is free.
template <class Erased>
std::shared_ptr<const AnyReducer> shared_reducer() {
  static const auto* const instance = new Erased();  // never destroyed: a tape may outlive main
  return {std::shared_ptr<void>(), instance};
}

}  // namespace tapegrad::detail
