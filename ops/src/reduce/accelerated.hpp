#pragma once

#include <tapegrad/ops/detail/any_reducer.hpp>

#include "ops/src/reduce/driver.hpp"
#include "ops/src/reduce/fold_kernels.hpp"

namespace tapegrad::detail {

/// Runs a SIMD fold on a piece of float32 or float64, first rearranging it if no kernel can read it in place.
void fold_piece(Fold fold, const Piece& piece, Totals totals);

/// Whether a piece runs down many rows that have no gaps between them and are too short to keep vectors busy.
bool has_narrow_rows(const Piece& piece);
/// Such a piece with several rows taken as one, and the rows that are left over.
std::array<Piece, 2> with_rows_joined(const Piece& piece);

/// A reducer whose pieces are folded by a SIMD kernel. `to_state(first, second, length)` reads the kernel's totals.
template <class R, Fold kind, auto to_state>
class Accelerated final : public ReducerOf<R> {
 public:
  explicit Accelerated(R reducer = R()) : ReducerOf<R>(reducer) {
    this->keeps_order = kind == Fold::argmax || kind == Fold::argmin;
    this->nanoseconds = kind == Fold::logsumexp ? 0.4 : 0.1;
  }

  void fold(void* states, const Piece& piece) const override {
    auto* const first = static_cast<typename R::State*>(states);
    // Each merge of moments rounds their mean, which a large mean cannot afford many times.
    const bool may_interleave = !this->keeps_order && kind != Fold::moments;
    if (!may_interleave || !has_narrow_rows(piece)) return fold_into(first, piece.results, piece);
    for (const Piece& part : with_rows_joined(piece)) {
      if (part.length != 0) fold_into(first, piece.results, part);
    }
  }

 private:
  /// The piece's results go to the `count` states in turn.
  void fold_into(typename R::State* states, int64_t count, const Piece& piece) const {
    std::array<double, most_piece_results> first;
    std::array<double, most_piece_results> second;
    fold_piece(kind, piece, {first.data(), second.data()});
    const auto length = static_cast<double>(piece.length);
    for (int64_t start = 0; start < piece.results; start += count) {
      for (int64_t k = 0; k < count; ++k) {
        const auto at = static_cast<std::size_t>(start + k);
        this->reducer().merge(states[k], to_state(first[at], second[at], length));
      }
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
