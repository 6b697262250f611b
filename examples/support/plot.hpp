// Small SVG charts for the examples.
#pragma once

#include <tapegrad/core/tensor.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

namespace example {

struct PlotOptions {
  std::string title = {};
  std::string x_label = {};
  std::string y_label = {};
  bool log_y = false;
  bool ticks = true;
};

struct Series {
  std::string label = {};  ///< for the legend; empty for no entry
  std::size_t colour = 0;  ///< a position in the palette
};

/// The rectangle that a grid covers.
struct Extent {
  double left = 0, right = 1, bottom = 0, top = 1;
};

/// One chart, whose axes fit what is drawn. Tensors may have any dtype. Points that are not finite are left out.
class Plot {
 public:
  explicit Plot(PlotOptions options = {}) : options_(std::move(options)) {}

  Plot& line(const tapegrad::Tensor& x, const tapegrad::Tensor& y, const Series& series = {});
  Plot& points(const tapegrad::Tensor& x, const tapegrad::Tensor& y, const Series& series = {});
  /// Shades the area between two curves.
  Plot& band(const tapegrad::Tensor& x, const tapegrad::Tensor& low, const tapegrad::Tensor& high,
             const Series& series = {});
  /// Tints the background by a matrix of palette positions, whose first row is the top. The axes then show `extent`.
  Plot& regions(const tapegrad::Tensor& colours, const Extent& extent);
  /// The same for a matrix of brightnesses from 0 to 1.
  Plot& image(const tapegrad::Tensor& pixels, const Extent& extent = {});

  /// The chart's SVG elements.
  std::string svg() const;

 private:
  enum class Kind : std::uint8_t { Line, Points, Band };
  struct Mark {
    Kind kind;
    std::vector<double> x, y;
    Series series;
  };
  struct Grid {
    std::vector<std::string> fills;  // row by row
    std::size_t columns = 0;
    Extent extent;
  };
  class Scale;

  Plot& add(Kind kind, const std::vector<double>& x, const std::vector<double>& y, const Series& series);
  Extent extent() const;
  std::string grid_svg() const;
  std::string axes_svg(const Scale& across, const Scale& up) const;
  std::pair<double, double> emptiest_corner(const Scale& across, const Scale& up, double wide, double tall) const;
  std::string legend_svg(const Scale& across, const Scale& up) const;

  PlotOptions options_;
  std::vector<Mark> marks_;
  Grid grid_;
};

/// Writes the charts side by side.
void save_svg(const std::filesystem::path& path, const std::vector<Plot>& plots);

}  // namespace example
