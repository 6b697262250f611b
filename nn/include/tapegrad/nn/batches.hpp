#pragma once

#include <tapegrad/core/state_dict.hpp>
#include <tapegrad/core/tensor.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tapegrad {
namespace nn {

/// Options of `Batches`.
struct BatchesOptions {
  std::int64_t size = 32;  ///< the rows in a batch
  bool shuffle = true;     ///< a new order for each epoch
  bool drop_last = false;  ///< leave out an epoch's last batch if it is short
  std::uint64_t seed = 0;  ///< with the epoch's number, it fixes the order
};

}  // namespace nn

namespace detail {

/// The part of Batches that does not depend on the number of tensors.
class BatchCursor {
 public:
  /// The number of batches in an epoch.
  std::int64_t per_epoch() const;
  /// The number of epochs that have ended. One ends when the batch after its last is asked for.
  std::int64_t epoch() const { return epoch_; }
  /// The number of batches that this epoch has still to give.
  std::int64_t remaining() const;

  /// The seed and the position in the data.
  StateDict state_dict() const;
  /// Replaces those. If they are of data with another number of rows, it changes nothing and throws.
  void load_state_dict(const StateDict& state);

 protected:
  BatchCursor(std::span<const Tensor> tensors, const nn::BatchesOptions& options);
  /// Fills `batch`, or else ends the epoch and returns false.
  bool advance(std::span<Tensor> batch);

 private:
  std::int64_t batches_in(std::int64_t rows) const;

  std::vector<Tensor> tensors_;
  nn::BatchesOptions options_;
  std::int64_t rows_;
  std::int64_t epoch_ = 0;
  std::int64_t given_ = 0;  // rows of this epoch
  Tensor order_;            // of this epoch, once it is needed
};

}  // namespace detail

namespace nn {

/// The same rows of several tensors, a batch at a time: `for (const auto& [x, y] : batches)` runs to the end of
/// the epoch. A batch counts as used once it is given out, so a run saved inside the loop resumes with the next.
template <std::size_t Count>
class Batches : public detail::BatchCursor {
 public:
  /// One batch of each tensor.
  using Batch = std::array<Tensor, Count>;

  /// From tensors with one size along axis 0, as in `Batches batches({x, y}, {.size = 64})`.
  explicit Batches(const Tensor (&tensors)[Count], const BatchesOptions& options = {})
      : BatchCursor(tensors, options) {}

  /// The next batch, from the next epoch if this one is used up.
  Batch next() {
    Batch batch;
    if (!advance(batch)) advance(batch);
    return batch;
  }

  /// What a range-based `for` needs.
  class Iterator {
   public:
    /// The current batch.
    const Batch& operator*() const { return batch_; }
    /// Takes the next.
    Iterator& operator++() {
      if (!owner_->advance(batch_)) owner_ = nullptr;
      return *this;
    }
    /// Whether both are at the end, or both are not.
    bool operator==(const Iterator& other) const { return owner_ == other.owner_; }

   private:
    friend class Batches;
    explicit Iterator(Batches* owner) : owner_(owner) {}
    Batches* owner_;
    Batch batch_;
  };

  /// Takes the first of the remaining batches.
  Iterator begin() { return ++Iterator(this); }
  /// The end of the epoch.
  Iterator end() { return Iterator(nullptr); }
};

}  // namespace nn
}  // namespace tapegrad
