// Recurrent layers. Inputs are [steps, batch, in], or [steps, in] for one sequence. States are
// [layers * directions, batch, size], without the batch axis if the input has none, and start at zero unless given.
#pragma once

#include <tapegrad/autograd/detail/tree.hpp>
#include <tapegrad/nn/module.hpp>

#include <cstdint>
#include <string_view>
#include <vector>

namespace tapegrad::nn {

/// Options of `LSTM` and `GRU`.
struct RecurrentOptions {
  std::int64_t num_layers = 1;  ///< each reads the outputs of the one before
  bool bias = true;             ///< whether the layers have biases
  bool batch_first = false;     ///< inputs and outputs are [batch, steps, ...]; states stay as they are
  double dropout = 0;           ///< between layers, in training
  bool bidirectional = false;   ///< each layer also runs backwards, which doubles the width of its output
};

/// What `LSTM` and `GRU` share.
class Recurrent : public Module {
 public:
  /// The parameters of one layer in one direction, with the gates stacked along the first axis.
  struct Weights {
    Parameter weight_ih;  ///< [gates * size, in]
    Parameter weight_hh;  ///< [gates * size, size]
    Parameter bias_ih;    ///< [gates * size], or undefined
    Parameter bias_hh;    ///< [gates * size], or undefined
  };

  /// "weight_ih_l0", "weight_hh_l0" and so on, with "_reverse" for the backward direction.
  Members members() override;

  std::vector<Weights> weights;  ///< layer by layer, the forward direction first

 private:
  friend struct LSTM;
  friend struct GRU;
  /// Runs one layer in one direction from `states`, leaves the last states there, and returns every step's output.
  using Scan = Tensor (*)(const Weights& layer, const Tensor& x, std::vector<Tensor>& states);

  Recurrent(std::string_view name, std::int64_t gates, std::int64_t in, std::int64_t size, RecurrentOptions options);
  Tensor run(Scan scan, const Tensor& x, std::vector<Tensor>& states, bool given) const;
  std::int64_t directions() const { return options_.bidirectional ? 2 : 1; }

  std::string_view name_;
  std::int64_t in_;
  std::int64_t size_;
  RecurrentOptions options_;
};

/// What an `LSTM` returns.
struct LSTMResult {
  Tensor output;  ///< the last layer's hidden state at every step
  Tensor hidden;  ///< each layer's last hidden state
  Tensor cell;    ///< each layer's last cell state
};

/// Long short-term memory. The gates are input, forget, cell and output.
struct LSTM : Recurrent {
  /// From `in` features to states of `size`.
  LSTM(std::int64_t in, std::int64_t size, RecurrentOptions options = {}) : Recurrent("LSTM", 4, in, size, options) {}
  /// Runs from zero states.
  LSTMResult operator()(const Tensor& x) const;
  /// Runs from the given states.
  LSTMResult operator()(const Tensor& x, const Tensor& hidden, const Tensor& cell) const;
};

/// What a `GRU` returns.
struct GRUResult {
  Tensor output;  ///< the last layer's state at every step
  Tensor hidden;  ///< each layer's last state
};

/// Gated recurrent units. The gates are reset, update and new.
struct GRU : Recurrent {
  /// From `in` features to states of `size`.
  GRU(std::int64_t in, std::int64_t size, RecurrentOptions options = {}) : Recurrent("GRU", 3, in, size, options) {}
  /// Runs from a zero state.
  GRUResult operator()(const Tensor& x) const;
  /// Runs from the given state.
  GRUResult operator()(const Tensor& x, const Tensor& hidden) const;
};

}  // namespace tapegrad::nn

// So that the transforms and gradcheck take these layers as they are.
namespace tapegrad::detail {
template <>
struct TreeOf<nn::LSTMResult>
    : StructTree<nn::LSTMResult, &nn::LSTMResult::output, &nn::LSTMResult::hidden, &nn::LSTMResult::cell> {};
template <>
struct TreeOf<nn::GRUResult> : StructTree<nn::GRUResult, &nn::GRUResult::output, &nn::GRUResult::hidden> {};
}  // namespace tapegrad::detail
