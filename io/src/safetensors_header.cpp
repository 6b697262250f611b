#include "io/src/safetensors_header.hpp"

#include <nlohmann/json.hpp>

#include <array>
#include <optional>
#include <set>

#include "io/src/file_errors.hpp"

namespace tapegrad::detail {
namespace {

using Json = nlohmann::json;
using Kind = Encoding::Kind;

constexpr std::string_view metadata_key = "__metadata__";

constexpr auto types = std::to_array<std::pair<std::string_view, Encoding>>({
    {"BOOL", {Kind::boolean, 1}},
    {"U8", {Kind::natural, 1}},
    {"U16", {Kind::natural, 2}},
    {"U32", {Kind::natural, 4}},
    {"U64", {Kind::natural, 8}},
    {"I8", {Kind::integer, 1}},
    {"I16", {Kind::integer, 2}},
    {"I32", {Kind::integer, 4}},
    {"I64", {Kind::integer, 8}},
    {"BF16", {Kind::brain_float, 2}},
    {"F16", {Kind::real, 2}},
    {"F32", {Kind::real, 4}},
    {"F64", {Kind::real, 8}},
});

/// Takes the parser's events as they come. A tree would lose the order of the names, hide repeated ones, and take
/// gigabytes for a header that is all brackets.
class HeaderReader final : public nlohmann::json_sax<Json> {
 public:
  SafetensorsHeader header;

  bool start_object(std::size_t /*size*/) override {
    if (depth_ >= in_entry) return unexpected("an object");
    ++depth_;
    fields_ = {};
    return true;
  }

  bool key(std::string& key) override {
    const bool is_name = depth_ == in_header;
    if (!(is_name ? names_ : fields_.keys).insert(key).second) refuse("its header has ", excerpt(key), " twice");
    (is_name ? name_ : fields_.key) = key;
    return true;
  }

  bool end_object() override {
    if (--depth_ == in_header && name_ != metadata_key) add_entry();
    return true;
  }

  bool start_array(std::size_t /*size*/) override {
    if (depth_ != in_entry || name_ == metadata_key || fields_.key == "dtype") return unexpected("a list");
    ++depth_;
    return true;
  }

  bool end_array() override {
    --depth_;
    return true;
  }

  bool string(std::string& value) override {
    if (depth_ == in_entry && name_ == metadata_key) return header.metadata.emplace(fields_.key, value).second;
    if (depth_ != in_entry || fields_.key != "dtype") return other("a text");
    const auto* type = std::ranges::find_if(types, [&](const auto& known) { return known.first == value; });
    if (type == types.end()) {
      refuse(excerpt(name_), " has the unsupported element type ", excerpt(value), "; convert it to float32");
    }
    fields_.encoding = type->second;
    return true;
  }

  bool number_unsigned(std::uint64_t value) override {
    const bool is_size = fields_.key == "shape";
    if (depth_ != in_list || (!is_size && fields_.key != "data_offsets")) return other("a number");
    if (value >> 63U != 0) return unexpected("an absurd number");
    if (!is_size && fields_.offsets.size() == 2) return unexpected("a third offset");
    blaming(excerpt(name_), [&] { (is_size ? fields_.shape : fields_.offsets).push_back(Whole(value)); });
    return true;
  }

  bool null() override { return (depth_ == in_header && name_ == metadata_key) || other("null"); }
  bool boolean(bool /*value*/) override { return other("true or false"); }
  bool number_integer(std::int64_t /*value*/) override { return other("a negative number"); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return other("an inexact number"); }
  bool binary(binary_t& /*value*/) override { return other("binary data"); }

  bool parse_error(std::size_t position, const std::string& /*token*/, const Json::exception& /*error*/) override {
    refuse("its header is not valid JSON at byte ", position);
  }

 private:
  static constexpr int in_header = 1;
  static constexpr int in_entry = 2;
  static constexpr int in_list = 3;

  struct Fields {
    std::set<std::string> keys;
    std::string key;
    std::optional<Encoding> encoding;
    Shape shape;
    Shape offsets;
  };

  [[noreturn]] bool unexpected(std::string_view what) const {
    refuse("its header has ", what, " where none belongs", depth_ >= in_header ? ", in " + excerpt(name_) : "");
  }

  /// A value is passed over only in a field that some other writer added.
  bool other(std::string_view what) const {
    const bool known = fields_.key == "dtype" || fields_.key == "shape" || fields_.key == "data_offsets";
    return (depth_ >= in_entry && name_ != metadata_key && !known) || unexpected(what);
  }

  void add_entry() {
    if (!fields_.encoding || !fields_.keys.contains("shape") || fields_.offsets.size() != 2) {
      refuse(excerpt(name_), " lacks its dtype, its shape or its two data_offsets");
    }
    const std::uint64_t begin = fields_.offsets[0];
    const std::uint64_t end = fields_.offsets[1];
    const std::uint64_t bytes = blaming(excerpt(name_), [&] { return stored_bytes(fields_.shape, *fields_.encoding); });
    if (begin + bytes != end) {
      refuse(excerpt(name_), " of shape ", fields_.shape, " takes ", bytes, " bytes, but its offsets are ", begin,
             " and ", end);
    }
    header.entries.push_back({name_, *fields_.encoding, fields_.shape, begin, end});
  }

  int depth_ = 0;
  std::set<std::string> names_;
  std::string name_;
  Fields fields_;
};

std::string json_string(const std::string& value) {
  try {
    return Json(value).dump();
  } catch (const Json::type_error&) {
    refuse("names and metadata must be UTF-8, and ", Json(value).dump(-1, ' ', true, Json::error_handler_t::replace),
           " is not");
  }
}

}  // namespace

SafetensorsHeader parse_safetensors_header(std::string_view json) {
  HeaderReader reader;
  Json::sax_parse(json, &reader);
  return std::move(reader.header);
}

std::string to_json(const SafetensorsHeader& header) {
  std::string members;
  for (const auto& [key, value] : header.metadata) {
    members += text(members.empty() ? "" : ",", json_string(key), ':', json_string(value));
  }
  if (!members.empty()) members = text('"', metadata_key, "\":{", members, '}');
  for (const SafetensorsHeader::Entry& entry : header.entries) {
    if (entry.name == metadata_key) refuse("the format reserves the name ", metadata_key);
    const auto* type = std::ranges::find_if(types, [&](const auto& known) { return known.second == entry.encoding; });
    members += text(members.empty() ? "" : ",", json_string(entry.name), R"(:{"dtype":")", type->first, R"(","shape":)",
                    entry.shape, R"(,"data_offsets":[)", entry.begin, ',', entry.end, "]}");
  }
  return '{' + members + '}';
}

}  // namespace tapegrad::detail
