// Comparing what an op and its derivatives give with what a case recorded.
#include <tapegrad/tapegrad.hpp>

#include <cmath>
#include <sstream>

#include "tests/oracle/case.hpp"
#include "tests/support/layouts.hpp"

namespace oracle {
namespace {

/// One case, in one float type and one layout.
class Trial {
 public:
  Trial(const Case& recorded, tg::DType dtype, Layout layout)
      : case_(recorded), dtype_(dtype), layout_(layout), tensors_(prepared(recorded.tensors)) {
    for (const tg::Tensor& tensor : tensors_) {
      if (is_floating(tensor.dtype())) floats_.push_back(tensor);
    }
  }

  void run() const {
    if (case_.error) return expect_error();
    compare("outputs", outputs_at(floats_), case_.outputs, Kind::Value);
    if (case_.cotangent.empty()) return;
    // A pass that is recorded runs other code than a plain one, so the gradients are checked both ways.
    compare("grads", gradients_at(traced_floats(), false), case_.grads, Kind::Derivative);
    const Tensors leaves = traced_floats();
    const Tensors grads = gradients_at(leaves, true);
    compare("recorded grads", grads, case_.grads, Kind::Derivative);
    if (case_.tangents.empty()) return;

    const Tensors tangents = prepared(case_.tangents);
    tg::Tensor along = tg::zeros({}, dtype_);
    for (std::size_t i = 0; i < grads.size(); ++i) along += sum(grads[i] * tangents.at(i));
    compare("hvps", pull(along, leaves, {}), case_.hvps, Kind::Derivative);
    const auto first_output = [&](const Tensors& floats) { return outputs_at(floats).at(0); };
    compare("jvp", {tg::jvp(first_output, floats_, tangents).second}, case_.jvp, Kind::Derivative);
  }

 private:
  enum class Kind : std::uint8_t { Value, Derivative };

  tg::Tensor narrowed(const tg::Tensor& x) const { return x.dtype() == tg::float64 ? cast(x, dtype_) : x; }

  Tensors prepared(Tensors tensors) const {
    for (tg::Tensor& tensor : tensors) tensor = layout_.apply(narrowed(tensor));
    return tensors;
  }

  Tensors traced_floats() const {
    Tensors leaves = floats_;
    for (tg::Tensor& leaf : leaves) leaf = leaf.trace();
    return leaves;
  }

  Tensors outputs_at(const Tensors& floats) const {
    Tensors tensors = tensors_;
    auto next = floats.begin();
    for (tg::Tensor& tensor : tensors) {
      if (is_floating(tensor.dtype())) tensor = *next++;
    }
    return call(case_, tensors);
  }

  /// An output without a tape is a constant, such as the gradient of a linear op.
  static Tensors pull(const tg::Tensor& output, Tensors leaves, const tg::BackwardOptions& options) {
    const bool constant = !output.tape().has_value();
    const tg::Gradients gradients = constant ? tg::Gradients() : backward(output, options);
    for (tg::Tensor& leaf : leaves) leaf = constant ? zeros_like(leaf) : gradients[leaf];
    return leaves;
  }

  Tensors gradients_at(const Tensors& leaves, bool differentiable) const {
    const Tensors outputs = outputs_at(leaves);
    compare("traced outputs", outputs, case_.outputs, Kind::Value);
    return pull(outputs.at(0), leaves, {.cotangent = prepared(case_.cotangent)[0], .differentiable = differentiable});
  }

  void expect_error() const {
    try {
      outputs_at(floats_);
    } catch (const tg::Error&) {
      return;
    }
    throw Failure("no error was thrown");
  }

  void compare(const std::string& what, const Tensors& got, const Tensors& wanted, Kind kind) const {
    if (got.size() != wanted.size()) differ("the number of " + what, got.size(), wanted.size());
    for (std::size_t i = 0; i < got.size(); ++i) {
      compare_one(what + "[" + std::to_string(i) + "]", got[i].detach(), narrowed(wanted[i]), kind);
    }
  }

  static void compare_one(const std::string& what, const tg::Tensor& got, const tg::Tensor& wanted, Kind kind) {
    if (got.shape() != wanted.shape()) differ("the shape of " + what, got.shape(), wanted.shape());
    if (got.dtype() != wanted.dtype()) differ("the dtype of " + what, got.dtype(), wanted.dtype());
    if (!is_floating(got.dtype())) return compare_elements<std::int64_t>(what, got, wanted, 0);
    const double tolerance = (got.dtype() == tg::float64 ? 1e-9 : 1e-4) * (kind == Kind::Value ? 1 : 10);
    compare_elements<double>(what, got, wanted, tolerance);
  }

  template <class T>
  static void compare_elements(const std::string& what, const tg::Tensor& got, const tg::Tensor& wanted,
                               double tolerance) {
    const std::vector<T> ours = got.to_vector<T>();
    const std::vector<T> theirs = wanted.to_vector<T>();
    for (std::size_t i = 0; i < ours.size(); ++i) {
      bool fine = ours[i] == theirs[i];
      if constexpr (std::floating_point<T>) {
        fine |= std::isnan(ours[i]) && std::isnan(theirs[i]);
        fine |= std::isfinite(theirs[i]) && std::abs(ours[i] - theirs[i]) <= tolerance * (1 + std::abs(theirs[i]));
      }
      if (!fine) differ("element " + std::to_string(i) + " of " + what, ours[i], theirs[i]);
    }
  }

  [[noreturn]] static void differ(const std::string& what, const auto& got, const auto& wanted) {
    std::ostringstream message;
    message.precision(13);
    message << what << " is " << got << ", not " << wanted;
    throw Failure(message.str());
  }

  const Case& case_;
  tg::DType dtype_;
  Layout layout_;
  Tensors tensors_;
  Tensors floats_;
};

}  // namespace

void replay(const Case& recorded) {
  for (const tg::DType dtype : {tg::float64, tg::float32}) {
    for (const Layout& layout : layouts) {
      try {
        Trial(recorded, dtype, layout).run();
      } catch (const std::exception& error) {
        throw Failure(std::string(to_string(dtype)) + ", " + layout.name + ": " + error.what());
      }
    }
  }
}

}  // namespace oracle
