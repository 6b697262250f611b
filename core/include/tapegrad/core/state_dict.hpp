#pragma once

#include <tapegrad/core/tensor.hpp>

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tapegrad {

/// Tensors by name, in the order in which they were added: a model's weights, or a file's contents.
class StateDict {
 public:
  /// A name and its tensor.
  using Entry = std::pair<const std::string, Tensor>;

  /// An empty dictionary.
  StateDict() = default;
  /// From a list such as `{{"weight", w}, {"bias", b}}`. A repeated name throws.
  StateDict(std::initializer_list<Entry> entries);

  /// \name Copies share the tensors' storage, as all copies of tensors do
  /// @{
  StateDict(const StateDict&) = default;
  StateDict(StateDict&&) noexcept = default;
  StateDict& operator=(const StateDict& other) { return *this = StateDict(other); }
  StateDict& operator=(StateDict&&) noexcept = default;
  ~StateDict() = default;
  /// @}

  /// The tensor called `name`. Throws if there is none.
  const Tensor& at(std::string_view name) const { return entries_[position(name)].second; }
  /// The same, to assign to.
  Tensor& at(std::string_view name) { return entries_[position(name)].second; }
  /// Whether there is a tensor called `name`.
  bool contains(std::string_view name) const { return places_.contains(name); }

  /// Adds an entry, or replaces its tensor.
  void set(std::string_view name, Tensor value);
  /// Removes an entry. Throws if there is none.
  void erase(std::string_view name);

  /// Adds `name` as another name of the parameter that `existing` names. Transforms treat the two as one variable.
  void tie(std::string_view name, std::string_view existing);
  /// The earliest name that `name` is tied to: itself, if it is not tied.
  const std::string& first_name(std::string_view name) const;

  /// The number of entries.
  std::size_t size() const { return entries_.size(); }
  /// Whether there are no entries.
  bool empty() const { return entries_.empty(); }

  /// \name Iteration, as in `for (auto& [name, tensor] : weights)`
  /// @{
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  auto begin() { return entries_.begin(); }
  auto end() { return entries_.end(); }
  /// @}

 private:
  struct Place {
    std::size_t own;
    std::size_t first;
  };
  std::size_t position(std::string_view name) const;
  void add(std::string_view name, Tensor value, std::size_t first);

  std::vector<Entry> entries_;
  std::map<std::string, Place, std::less<>> places_;
};

}  // namespace tapegrad
