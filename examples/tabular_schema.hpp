// How the columns of a table become numbers, for tabular.cpp. It is saved with the model, so that new files are read
// the same way.
#pragma once

#include <tapegrad/tapegrad.hpp>

#include <algorithm>
#include <iostream>
#include <limits>
#include <stdexcept>
#include <string>
#include <vector>

namespace tabular {

namespace tg = tapegrad;

struct Column {
  std::string name;
  std::vector<std::string> categories = {};  ///< none for a column of numbers

  std::int64_t width() const { return std::max<std::int64_t>(std::ssize(categories), 1); }

  /// [rows, width()]: the number, or a 1 for the category. A missing or unknown cell gives NaN.
  tg::Tensor read(const tg::Table& table) const {
    constexpr double nan = std::numeric_limits<double>::quiet_NaN();
    if (categories.empty()) {
      tg::Tensor numbers = table.numbers({name}, {.dtype = tg::float64, .fill = nan});
      if (!tg::any(tg::isinf(numbers)).item<bool>()) return numbers;
      const auto row = tg::argmax(tg::cast(tg::isinf(numbers), tg::int64)).item<std::int64_t>();
      throw std::runtime_error(name + " is infinite in row " + std::to_string(row + 1) + " of the data");
    }
    const tg::Tensor codes = tg::unsqueeze(table.codes(name, categories, {.other = -1}), 1);
    return tg::where(codes < 0, nan, tg::cast(codes == tg::arange(width()), tg::float64));
  }
};

struct Schema {
  Column target;
  std::vector<Column> features = {};

  bool classifies() const { return !target.categories.empty(); }

  std::int64_t width() const {
    std::int64_t total = 0;
    for (const Column& column : features) total += column.width();
    return total;
  }

  /// [rows, width()].
  tg::Tensor read_features(const tg::Table& table) const {
    std::vector<tg::Tensor> parts;
    for (const Column& column : features) {
      parts.push_back(column.read(table));
      if (const auto gaps = tg::sum(tg::any(tg::isnan(parts.back()), 1)).item<std::int64_t>(); gaps > 0) {
        std::cerr << column.name << ": the mean stands in for " << gaps << " missing or unknown cells\n";
      }
    }
    return tg::concat(parts, 1);
  }
};

/// "Ford", "FORD" and "Ford." are three categories, and a stray spelling is mostly a rare one.
inline void report_lone_categories(const tg::Table& table, const Column& column) {
  if (column.categories.empty()) return;
  const auto counts = tg::nansum(column.read(table), 0).to_vector<double>();
  const auto lone = std::ranges::find(counts, 1);
  if (lone == counts.end()) return;
  std::cerr << column.name << ": " << std::ranges::count(counts, 1) << " of its " << counts.size()
            << " categories came only once; is \"" << column.categories.at(lone - counts.begin()) << "\" misspelt?\n";
}

/// Every column with a name is a feature, but for the target and the ignored ones.
inline Schema schema_for(const tg::Table& table, const std::string& target, const std::vector<std::string>& ignored,
                         bool classify) {
  constexpr std::size_t most_categories = 200;
  const auto name_of = [&](const tg::Table::Column& column) { return table.names().at(table.index(column)); };
  Schema schema{.target = {.name = target.empty() ? name_of(-1) : name_of(target)}};
  std::vector<std::string> values = table.categories(schema.target.name);
  if (values.size() < 2) {
    throw std::runtime_error("the target " + schema.target.name +
                             " needs two or more values; choose one with --target");
  }
  if (classify || values.size() == 2 || table.is_text(schema.target.name)) schema.target.categories = std::move(values);
  if (schema.target.categories.size() > most_categories) {
    throw std::runtime_error("the target " + schema.target.name + " has over 200 classes; choose one with --target");
  }

  report_lone_categories(table, schema.target);

  std::vector<std::string> left_out{schema.target.name, ""};  // pandas and R write row numbers under no name
  for (const std::string& name : ignored) left_out.push_back(name_of(name));
  for (const std::string& name : table.names()) {
    if (std::ranges::find(left_out, name) != left_out.end()) continue;
    Column column{.name = name};
    if (table.is_text(name)) column.categories = table.categories(name);
    if (column.categories.size() > most_categories || 2 * column.width() > table.rows()) {
      std::cerr << name << ": left out, since its " << column.width()
                << " different texts are too many to learn from\n";
    } else {
      report_lone_categories(table, column);
      schema.features.push_back(std::move(column));
    }
  }
  if (schema.features.empty()) throw std::runtime_error("no column is left to predict from");
  return schema;
}

/// Under the keys "target", "feature.0" and so on, with their categories under "target.0" and "feature.0.0".
inline tg::Metadata to_metadata(const Schema& schema) {
  tg::Metadata metadata;
  const auto add = [&](const std::string& key, const Column& column) {
    metadata[key] = column.name;
    for (std::size_t i = 0; i < column.categories.size(); ++i)
      metadata[key + '.' + std::to_string(i)] = column.categories[i];
  };
  add("target", schema.target);
  for (std::size_t i = 0; i < schema.features.size(); ++i) add("feature." + std::to_string(i), schema.features[i]);
  return metadata;
}

inline Schema from_metadata(const tg::Metadata& metadata) {
  if (!metadata.contains("target")) throw std::runtime_error("the model file was not saved by this program");
  const auto list = [&](const std::string& key) {
    std::vector<std::string> items;
    const auto next = [&] { return key + '.' + std::to_string(items.size()); };
    while (metadata.contains(next())) items.push_back(metadata.at(next()));
    return items;
  };
  Schema schema{.target = {.name = metadata.at("target"), .categories = list("target")}};
  for (const std::string& name : list("feature")) {
    schema.features.push_back({.name = name, .categories = list("feature." + std::to_string(schema.features.size()))});
  }
  return schema;
}

}  // namespace tabular
