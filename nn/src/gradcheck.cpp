#include <tapegrad/nn/gradcheck.hpp>

namespace tapegrad {

GradCheckReport detail::module_gradcheck(const nn::Module& module, const FlatFunction& call,
                                         const std::vector<Tensor>& inputs, const GradCheckOptions& options) {
  const StateDict state = module.state_dict();
  StateDict wide;
  for (const std::string& name : leaf_names(state)) {
    if (is_floating(state.at(name).dtype())) wide.set(name, cast(state.at(name), float64));
  }

  std::vector<std::string> names;
  std::vector<Tensor> variables = inputs;
  for (std::size_t i = 0; i < inputs.size(); ++i) names.push_back("input " + std::to_string(i));
  for (const auto& [name, parameter] : module.named_parameters()) {
    if (parameter.frozen()) continue;
    names.push_back(name);
    variables.push_back(wide.at(name));
  }

  const auto with_weights = [&](std::vector<Tensor> given) {
    StateDict weights = wide;
    for (std::size_t i = inputs.size(); i < given.size(); ++i) weights.at(names[i]) = given[i];
    given.resize(inputs.size());
    const BorrowedWeights borrowed(module, weights);
    return call(given);
  };
  return flat_gradcheck(with_weights, variables, names, options);
}

}  // namespace tapegrad
