// Modules that hold other modules, under the names "0", "1" and so on.
#pragma once

#include <tapegrad/nn/module.hpp>

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace tapegrad {
namespace detail {

template <class Layer>
concept TensorFunction = std::is_invocable_r_v<Tensor, const Layer&, const Tensor&>;

/// A layer of a Sequential, whatever its type.
class Stage {
 public:
  virtual ~Stage() = default;
  virtual Tensor run(const Tensor& x) const = 0;
  virtual nn::Module& module() = 0;
  virtual std::unique_ptr<Stage> copy() const = 0;
};

template <class Layer>
class StageOf final : public Stage {
 public:
  explicit StageOf(Layer layer) : layer_(std::move(layer)) {}
  Tensor run(const Tensor& x) const override { return layer_(x); }
  nn::Module& module() override { return layer_; }
  std::unique_ptr<Stage> copy() const override { return std::make_unique<StageOf>(layer_); }

 private:
  Layer layer_;
};

template <class Call>
struct Function : nn::Module {
  explicit Function(Call function) : call(std::move(function)) {}
  Tensor operator()(const Tensor& x) const { return call(x); }
  Call call;
};

std::size_t checked_position(std::string_view container, std::size_t position, std::size_t size);
[[noreturn]] void fail_layer_type(std::size_t position, const nn::Module& found);

}  // namespace detail

namespace nn {

/// Layers that run one after another. Each is a module or a plain function, from a tensor to a tensor.
class Sequential : public Module {
 public:
  /// No layers: the identity.
  Sequential() = default;
  /// Holds copies of the layers, which share their parameters with the originals.
  template <detail::TensorFunction... Layers>
  explicit Sequential(Layers... layers) {
    (push_back(std::move(layers)), ...);
  }

  /// \name A copy has layers of its own, which share their parameters
  /// @{
  Sequential(const Sequential& other);
  Sequential(Sequential&&) = default;
  Sequential& operator=(const Sequential& other) { return *this = Sequential(other); }
  Sequential& operator=(Sequential&&) = default;
  ~Sequential() override = default;
  /// @}

  /// Adds a layer at the end.
  template <detail::TensorFunction Layer>
  void push_back(Layer layer) {
    using Held = std::conditional_t<std::derived_from<Layer, Module>, Layer, detail::Function<Layer>>;
    stages_.push_back(std::make_unique<detail::StageOf<Held>>(Held(std::move(layer))));
  }

  /// The number of layers.
  std::size_t size() const { return stages_.size(); }

  /// A layer, as in `net.at<Linear>(0).weight`. Throws if there is none of that type there.
  template <std::derived_from<Module> Layer = Module>
  Layer& at(std::size_t position) {
    return find<Layer>(position);
  }
  /// The same, to read.
  template <std::derived_from<Module> Layer = Module>
  const Layer& at(std::size_t position) const {
    return find<Layer>(position);
  }

  /// Runs the layers.
  Tensor operator()(const Tensor& x) const;
  /// The layers.
  Members members() override;

 private:
  template <class Layer>
  Layer& find(std::size_t position) const {
    Module& found = stages_[detail::checked_position("Sequential", position, size())]->module();
    auto* layer = dynamic_cast<Layer*>(&found);
    if (layer == nullptr) detail::fail_layer_type(position, found);
    return *layer;
  }

  std::vector<std::unique_ptr<detail::Stage>> stages_;
};

/// Modules of one type, which their owner calls as it likes.
template <std::derived_from<Module> M>
class ModuleList : public Module {
 public:
  /// An empty list.
  ModuleList() = default;
  /// From a list of modules.
  ModuleList(std::initializer_list<M> modules) : modules_(modules) {}

  /// Adds a module at the end.
  void push_back(M module) { modules_.push_back(std::move(module)); }
  /// The number of modules.
  std::size_t size() const { return modules_.size(); }

  /// A module. Throws if there is none there.
  M& operator[](std::size_t position) { return modules_[detail::checked_position("ModuleList", position, size())]; }
  /// The same, to read.
  const M& operator[](std::size_t position) const {
    return modules_[detail::checked_position("ModuleList", position, size())];
  }

  /// \name Iteration
  /// @{
  auto begin() const { return modules_.begin(); }
  auto end() const { return modules_.end(); }
  auto begin() { return modules_.begin(); }
  auto end() { return modules_.end(); }
  /// @}

  /// The modules.
  Members members() override {
    Members all;
    for (M& module : modules_) all.emplace_back(std::to_string(all.size()), module);
    return all;
  }

 private:
  std::vector<M> modules_;
};

}  // namespace nn
}  // namespace tapegrad
