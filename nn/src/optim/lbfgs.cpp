#include <tapegrad/autograd/backward.hpp>
#include <tapegrad/core/factories.hpp>
#include <tapegrad/ops/elementwise.hpp>
#include <tapegrad/ops/layout.hpp>
#include <tapegrad/ops/reductions.hpp>
#include <tapegrad/optim/lbfgs.hpp>

#include <algorithm>
#include <cmath>

#include "nn/src/checks.hpp"
#include "nn/src/optim/line_search.hpp"
#include "nn/src/optim/parameter_group.hpp"
#include "nn/src/state_check.hpp"

namespace tapegrad::optim {

using namespace detail;

namespace {

double dot(const Tensor& a, const Tensor& b) { return sum(a * b).item<double>(); }
double largest(const Tensor& x) { return max(abs(x)).item<double>(); }

/// The trainable parameters, seen as one float64 vector.
class Vector {
 public:
  explicit Vector(std::vector<Parameter> parameters) : parameters_(std::move(parameters)) {
    std::erase_if(parameters_, [](const Parameter& parameter) { return parameter.frozen(); });
    for (const Parameter& parameter : parameters_) size_ += parameter.numel();
  }

  std::int64_t size() const { return size_; }

  Tensor values() const {
    return joined([](const Parameter& parameter) { return parameter.value().detach(); });
  }

  void assign(const Tensor& values) {
    std::int64_t end = 0;
    for (Parameter& parameter : parameters_) {
      const std::int64_t start = std::exchange(end, end + parameter.numel());
      parameter.set_value(cast(reshape(slice(values, 0, start, end), parameter.shape()), parameter.dtype()));
    }
  }

  LinePoint evaluate(const std::function<Tensor()>& loss) const {
    const Tensor value = loss();
    const Gradients gradients = backward(value);
    return {.loss = value.item<double>(),
            .gradient = joined([&](const Parameter& parameter) { return gradients[parameter]; })};
  }

 private:
  Tensor joined(const std::function<Tensor(const Parameter&)>& part) const {
    std::vector<Tensor> parts;
    parts.reserve(parameters_.size());
    for (const Parameter& parameter : parameters_) parts.push_back(flatten(cast(part(parameter), float64)));
    return concat(parts);
  }

  std::vector<Parameter> parameters_;
  std::int64_t size_ = 0;
};

/// Minus the gradient times the inverse Hessian that the history implies, by the two-loop recursion.
Tensor descent(const Tensor& gradient, const std::vector<Tensor>& moves, const std::vector<Tensor>& changes) {
  Tensor direction = -gradient;
  if (moves.empty()) return direction;
  std::vector<double> curvatures(moves.size());
  std::vector<double> shares(moves.size());
  for (std::size_t i = moves.size(); i-- > 0;) {
    curvatures[i] = dot(moves[i], changes[i]);
    shares[i] = dot(moves[i], direction) / curvatures[i];
    direction -= shares[i] * changes[i];
  }
  direction *= curvatures.back() / dot(changes.back(), changes.back());
  for (std::size_t i = 0; i < moves.size(); ++i) {
    direction += (shares[i] - (dot(changes[i], direction) / curvatures[i])) * moves[i];
  }
  return direction;
}

double minimize(Vector& vector, const std::function<Tensor()>& loss, const LBFGSOptions& options,
                std::vector<Tensor>& moves, std::vector<Tensor>& changes) {
  LinePoint here = vector.evaluate(loss);
  if (!std::isfinite(here.loss) || !std::isfinite(largest(here.gradient))) {
    fail("LBFGS", "the loss or its gradient is not finite at the start; the loss is ", here.loss);
  }
  for (std::int64_t i = 0; i < options.max_iter && largest(here.gradient) > options.tolerance_grad; ++i) {
    const Tensor origin = vector.values();
    const Tensor direction = descent(here.gradient, moves, changes);
    const auto along = [&](double length) {
      vector.assign(origin + (length * direction));
      LinePoint point = vector.evaluate(loss);
      point.length = length;
      point.slope = dot(point.gradient, direction);
      return point;
    };
    here.length = 0;
    here.slope = dot(here.gradient, direction);
    // Without a history nothing is known of the scale, so the first try moves by at most `lr`.
    const double first = options.lr * (moves.empty() ? std::min(1.0, 1 / sum(abs(direction)).item<double>()) : 1);
    const LinePoint next = here.slope < 0 ? strong_wolfe(along, here, first) : here;
    if (next.length == 0) {
      vector.assign(origin);
      if (moves.empty()) break;
      moves.clear();  // it misleads, as after a change of the loss: go on from the bare gradient
      changes.clear();
      continue;
    }

    const Tensor move = next.length * direction;
    const Tensor change = next.gradient - here.gradient;
    vector.assign(origin + move);
    if (dot(move, change) > 0) {
      moves.push_back(move);
      changes.push_back(change);
    }
    while (std::ssize(moves) > options.history_size) {
      moves.erase(moves.begin());
      changes.erase(changes.begin());
    }
    const double gain = std::exchange(here, next).loss - next.loss;
    if (gain < options.tolerance_change || largest(move) < options.tolerance_change) break;
  }
  return here.loss;
}

std::vector<Tensor> rows_of(const Tensor& matrix) {
  std::vector<Tensor> rows;
  for (std::int64_t i = 0; i < matrix.size(0); ++i) rows.push_back(select(cast(matrix.detach(), float64), 0, i));
  return rows;
}

}  // namespace

LBFGS::LBFGS(const std::vector<Parameter>& parameters, const LBFGSOptions& options)
    : parameters_(distinct("LBFGS", parameters)), options_(options) {
  positive("LBFGS", "lr", options.lr);
  positive("LBFGS", "max_iter", options.max_iter);
  positive("LBFGS", "history_size", options.history_size);
  not_negative("LBFGS", "tolerance_grad", options.tolerance_grad);
  not_negative("LBFGS", "tolerance_change", options.tolerance_change);
}

double LBFGS::step(const std::function<Tensor()>& loss) {
  if (!loss) fail("LBFGS", "the loss function is empty");
  Vector vector(parameters_);
  if (vector.size() == 0) fail("LBFGS", "there is nothing to train: every parameter is frozen or empty");
  // Freezing changes the vector, and then the history is of no use.
  const bool fits = !moves_.empty() && moves_[0].numel() == vector.size();
  std::vector<Tensor> moves = fits ? moves_ : std::vector<Tensor>();
  std::vector<Tensor> changes = fits ? changes_ : std::vector<Tensor>();
  const Tensor before = vector.values();
  try {
    const double reached = minimize(vector, loss, options_, moves, changes);
    moves_ = std::move(moves);
    changes_ = std::move(changes);
    return reached;
  } catch (...) {
    vector.assign(before);
    throw;
  }
}

StateDict LBFGS::state_dict() const {
  const std::int64_t size = Vector(parameters_).size();
  const auto matrix = [&](const std::vector<Tensor>& rows) {
    return rows.empty() || rows[0].numel() != size ? zeros({0, size}, float64) : stack(rows);
  };
  return {{"moves", matrix(moves_)}, {"changes", matrix(changes_)}};
}

void LBFGS::load_state_dict(const StateDict& state) {
  const Tensor wanted = with_shape({saved_length(state, "moves"), Vector(parameters_).size()});
  Misfits({{"moves", wanted}, {"changes", wanted}}, state).require_none("LBFGS");
  std::vector<Tensor> moves = rows_of(state.at("moves"));
  changes_ = rows_of(state.at("changes"));
  moves_ = std::move(moves);
}

}  // namespace tapegrad::optim
