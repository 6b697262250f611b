#include "examples/support/plot.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string_view>
#include <tuple>

#include "examples/support/program.hpp"

namespace example {
namespace {

using tapegrad::Tensor;

// A chart's size, and the square inside its axes.
constexpr int width = 410;
constexpr int height = 410;
constexpr int side = 320;
constexpr int left = 70;
constexpr int top = 40;

std::string_view colour(std::size_t position) {
  static constexpr std::array palette{"#2b6cb0", "#dd6b20", "#2f855a", "#c53030", "#805ad5",
                                      "#975a16", "#d53f8c", "#4a5568", "#b7a21f", "#00a3c4"};
  return palette.at(position % palette.size());
}

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

/// `words` stay words, whatever they hold. XML has no way to write control characters.
std::string label(double x, double y, std::string_view attributes, std::string_view words) {
  if (words.empty()) return "";
  std::string escaped;
  for (const char c : words) {
    switch (c) {
      case '&': escaped += "&amp;"; break;
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      default: escaped += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
  }
  return text("<text x='", x, "' y='", y, "' ", attributes, '>', escaped, "</text>\n");
}

/// The range of `values` with a margin, and never empty.
std::pair<double, double> range_of(const std::vector<double>& values) {
  if (values.empty()) return {0, 1};
  const auto [low, high] = std::ranges::minmax(values);
  const double margin = std::max(0.04 * (high - low), 1e-4 * std::abs(low));
  return margin > 0 ? std::pair(low - margin, high + margin) : std::pair(-1.0, 1.0);
}

/// Multiples of 1, 2 or 5 times a power of ten.
std::vector<double> even_ticks(double low, double high, double least_step = 0) {
  const double least = std::max((high - low) / 7, least_step);
  double step = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {2.0, 2.5, 2.0}) step *= step < least ? factor : 1;
  std::vector<double> found;
  const double first = std::ceil(low / step);
  for (int i = 0; i < 8 && (first + i) * step <= high; ++i) found.push_back((first + i) * step);
  return found;
}

/// From 10^low to 10^high: powers of ten, with 2 and 5 times those if there is room, or even steps in a short range.
std::vector<double> log_ticks(double low, double high) {
  if (high - low < 1) return even_ticks(std::pow(10, low), std::pow(10, high));
  const std::vector<double> factors = high - low < 3 ? std::vector{1.0, 2.0, 5.0} : std::vector{1.0};
  std::vector<double> found;
  for (const double exponent : even_ticks(std::floor(low), high, 1)) {
    for (const double factor : factors) {
      const double place = exponent + std::log10(factor);
      if (place >= low && place <= high) found.push_back(factor * std::pow(10, exponent));
    }
  }
  return found;
}

std::size_t columns_of(const Tensor& matrix) {
  if (matrix.rank() != 2) throw std::invalid_argument("a plot's grid must be a matrix");
  return static_cast<std::size_t>(matrix.size(1));
}

}  // namespace

/// From the data to the page, along one axis.
class Plot::Scale {
 public:
  Scale(double low, double high, double start, double length)
      : low_(low), high_(high), start_(start), length_(length) {}

  double operator()(double value) const {
    return std::round(10 * (start_ + (length_ * (value - low_) / (high_ - low_)))) / 10;
  }

  /// Round numbers to mark. If the scale is of logarithms, they are round before those are taken.
  std::vector<double> ticks(bool logarithmic = false) const {
    return logarithmic ? log_ticks(low_, high_) : even_ticks(low_, high_);
  }

 private:
  double low_, high_, start_, length_;
};

Plot& Plot::add(Kind kind, const std::vector<double>& x, const std::vector<double>& y, const Series& series) {
  if (x.size() != y.size()) throw std::invalid_argument("a plot needs as many y values as x values");
  Mark mark{.kind = kind, .x = {}, .y = {}, .series = series};
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double shown = options_.log_y ? std::log10(y[i]) : y[i];
    if (!std::isfinite(x[i]) || !std::isfinite(shown)) continue;
    mark.x.push_back(x[i]);
    mark.y.push_back(shown);
  }
  marks_.push_back(std::move(mark));
  return *this;
}

Plot& Plot::line(const Tensor& x, const Tensor& y, const Series& series) {
  return add(Kind::Line, x.to_vector<double>(), y.to_vector<double>(), series);
}

Plot& Plot::points(const Tensor& x, const Tensor& y, const Series& series) {
  return add(Kind::Points, x.to_vector<double>(), y.to_vector<double>(), series);
}

Plot& Plot::band(const Tensor& x, const Tensor& low, const Tensor& high, const Series& series) {
  const auto there_and_back = [](const Tensor& there, const Tensor& back) {
    std::vector<double> outline = there.to_vector<double>();
    const std::vector<double> rest = back.to_vector<double>();
    outline.insert(outline.end(), rest.rbegin(), rest.rend());
    return outline;
  };
  return add(Kind::Band, there_and_back(x, x), there_and_back(low, high), series);
}

Plot& Plot::regions(const Tensor& colours, const Extent& extent) {
  grid_ = {.fills = {}, .columns = columns_of(colours), .extent = extent};
  for (const std::size_t position : colours.to_vector<std::size_t>()) {
    grid_.fills.push_back("stroke='" + std::string(colour(position)) + "' opacity='.2'");
  }
  return *this;
}

Plot& Plot::image(const Tensor& pixels, const Extent& extent) {
  grid_ = {.fills = {}, .columns = columns_of(pixels), .extent = extent};
  for (const double brightness : pixels.to_vector<double>()) {
    const char digit =
        std::string_view("0123456789abcdef").at(brightness > 0 ? std::lround(15 * std::min(brightness, 1.0)) : 0);
    grid_.fills.push_back("stroke='#" + std::string(3, digit) + "'");
  }
  return *this;
}

Extent Plot::extent() const {
  if (!grid_.fills.empty()) return grid_.extent;
  std::vector<double> all_x;
  std::vector<double> all_y;
  for (const Mark& mark : marks_) {
    all_x.insert(all_x.end(), mark.x.begin(), mark.x.end());
    all_y.insert(all_y.end(), mark.y.begin(), mark.y.end());
  }
  Extent found;
  std::tie(found.left, found.right) = range_of(all_x);
  std::tie(found.bottom, found.top) = range_of(all_y);
  return found;
}

/// Each run of equal cells in a row is one stroke, which keeps the file small.
std::string Plot::grid_svg() const {
  if (grid_.fills.empty()) return "";
  const auto& [fills, columns, extent] = grid_;
  std::map<std::string_view, std::string> strokes;
  for (std::size_t start = 0, end = 1; end <= fills.size(); ++end) {
    if (end % columns != 0 && fills[end] == fills[start]) continue;
    strokes[fills[start]] += text('M', start % columns, ' ', start / columns, 'h', end - start);
    start = end;
  }
  std::string out =
      text("<svg x='", left, "' y='", top, "' width='", side, "' height='", side, "' viewBox='0 -.5 ", columns, ' ',
           fills.size() / columns, "' preserveAspectRatio='none' shape-rendering='crispEdges'>\n");
  for (const auto& [fill, path] : strokes) out += text("<path ", fill, " d='", path, "'/>\n");
  return out + "</svg>\n";
}

std::string Plot::axes_svg(const Scale& across, const Scale& up) const {
  constexpr int bottom = top + side;
  constexpr int middle = left + (side / 2);
  std::string out = label(middle, top - 14, "font-size='14' font-weight='bold'", options_.title) +
                    label(middle, bottom + 37, "", options_.x_label) +
                    label(-(top + bottom) / 2.0, 16, "transform='rotate(-90)'", options_.y_label);
  if (!options_.ticks) return out;
  std::string rules;
  for (const double tick : across.ticks()) {
    rules += text('M', across(tick), ' ', top, 'v', side);
    out += label(across(tick), bottom + 17, "font-size='11'", text(tick));
  }
  for (const double tick : up.ticks(options_.log_y)) {
    const double y = up(options_.log_y ? std::log10(tick) : tick);
    rules += text('M', left, ' ', y, 'h', side);
    out += label(left - 6, y + 4, "font-size='11' text-anchor='end'", text(tick));
  }
  return grid_.fills.empty() ? out + text("<path stroke='#e2e8f0' d='", rules, "'/>\n") : out;
}

/// The top left of a box of this size, in the corner where it hides the fewest points.
std::pair<double, double> Plot::emptiest_corner(const Scale& across, const Scale& up, double wide, double tall) const {
  const auto hidden = [&](const std::pair<double, double>& corner) {
    std::size_t count = 0;
    for (const Mark& mark : marks_) {
      for (std::size_t i = 0; i < mark.x.size(); ++i) {
        const double x = across(mark.x[i]) - corner.first;
        const double y = up(mark.y[i]) - corner.second;
        if (x >= 0 && x <= wide && y >= 0 && y <= tall) ++count;
      }
    }
    return count;
  };
  constexpr double gap = 4;
  const double right = left + side - gap - wide;
  const double low = top + side - gap - tall;
  const std::array<std::pair<double, double>, 4> corners{
      {{right, top + gap}, {left + gap, top + gap}, {right, low}, {left + gap, low}}};
  return std::ranges::min(corners, {}, hidden);
}

std::string Plot::legend_svg(const Scale& across, const Scale& up) const {
  std::string entries;
  int y = 0;
  std::size_t longest = 0;
  for (const Mark& mark : marks_) {
    if (mark.series.label.empty()) continue;
    y += 15;
    longest = std::max(longest, mark.series.label.size());
    entries += text("<circle cx='10' cy='", y - 4, "' r='4' fill='", colour(mark.series.colour),
                    mark.kind == Kind::Band ? "' opacity='.25'/>\n" : "'/>\n");
    entries += label(19, y, "font-size='11' text-anchor='start'", mark.series.label);
  }
  if (entries.empty()) return "";
  const double wide = 24 + (6.5 * static_cast<double>(longest));
  const auto [corner_x, corner_y] = emptiest_corner(across, up, wide, y + 7);
  return text("<g transform='translate(", corner_x, ' ', corner_y, ")'>\n<rect width='", wide, "' height='", y + 7,
              "' rx='3' fill='#fff' opacity='.85'/>\n", entries, "</g>\n");
}

std::string Plot::svg() const {
  const Extent shown = extent();
  const Scale across(shown.left, shown.right, left, side);
  const Scale up(shown.bottom, shown.top, top + side, -side);
  std::string out = axes_svg(across, up) + grid_svg();
  for (const auto& [kind, x, y, series] : marks_) {
    std::string path;
    for (std::size_t i = 0; i < x.size(); ++i) {
      const bool dot = kind == Kind::Points;
      path += text(dot || i == 0 ? 'M' : 'L', across(x[i]), ' ', up(y[i]), dot ? "h.1" : "");
    }
    const std::string_view style = kind == Kind::Band     ? "opacity='.25' fill='"
                                   : kind == Kind::Points ? "stroke-width='5' opacity='.85' stroke='"
                                                          : "fill='none' stroke-width='2' stroke='";
    out += text("<path stroke-linecap='round' stroke-linejoin='round' ", style, colour(series.colour), "' d='", path,
                "'/>\n");
  }
  return text(out, "<rect x='", left, "' y='", top, "' width='", side, "' height='", side,
              "' fill='none' stroke='#a0aec0'/>\n", legend_svg(across, up));
}

void save_svg(const std::filesystem::path& path, const std::vector<Plot>& plots) {
  const std::size_t total = width * plots.size();
  std::string out =
      text("<svg xmlns='http://www.w3.org/2000/svg' width='", total, "' height='", height, "' viewBox='0 0 ", total,
           ' ', height, "' font-family='sans-serif' font-size='12' text-anchor='middle' ",
           "fill='#2d3748'>\n<rect width='100%' height='100%' fill='#fff'/>\n");
  for (std::size_t i = 0; i < plots.size(); ++i) {
    out += text("<g transform='translate(", width * i, ")'>\n", plots[i].svg(), "</g>\n");
  }
  write_file(path, out + "</svg>\n");
}

}  // namespace example
