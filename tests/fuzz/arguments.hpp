// Turns a fuzzer's bytes into the arguments of ops: mostly sensible ones, and some that are absurd.
#pragma once

#include <tapegrad/tapegrad.hpp>

#include <array>
#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

namespace fuzz {

namespace tg = tapegrad;

class Bytes {
 public:
  explicit Bytes(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }

  /// A number below `count`, or 0 once the bytes have run out.
  std::size_t below(std::size_t count) {
    if (rest_.empty()) return 0;
    const auto byte = static_cast<unsigned char>(rest_.front());
    rest_.remove_prefix(1);
    return byte % count;
  }

  /// A size, an axis or an index. None is of middling size, which would be granted and take long.
  std::int64_t integer() {
    using Limits = std::numeric_limits<std::int64_t>;
    constexpr std::array<std::int64_t, 16> usual{0, 1, 2, 3, -1, 0, 1, 2, 3, -1, 0, 1, 2, 1, -2, 4};
    constexpr std::array<std::int64_t, 8> rare{-3,           -9, 9, 1LL << 48, 1LL << 62, -(1LL << 48), Limits::max(),
                                               Limits::min()};
    const std::size_t pick = below(256);
    return pick < 240 ? usual.at(pick % usual.size()) : rare.at(pick % rare.size());
  }

  /// Mostly up to three integers. A longer list goes on with ones, up to the highest rank.
  std::vector<std::int64_t> list() {
    const std::size_t pick = below(256);
    std::vector<std::int64_t> values(pick < 224 ? pick % 4 : 4 + (pick % 5), 1);
    for (std::size_t at = 0; at < values.size() && at < 4; ++at) values[at] = integer();
    return values;
  }

  double real() {
    using Limits = std::numeric_limits<double>;
    constexpr std::array<double, 8> values{0, 1, 0.5, -1.5, 2, 1e300, Limits::infinity(), Limits::quiet_NaN()};
    return values.at(below(values.size()));
  }

  tg::DType dtype() {
    constexpr std::array dtypes{tg::float32, tg::float64, tg::int64, tg::uint8, tg::dtype_of<bool>};
    return dtypes.at(below(dtypes.size()));
  }

 private:
  std::string_view rest_;
};

/// All that any op may want. They are drawn beforehand, since compilers differ in the order of a call's arguments.
struct Arguments {
  Arguments(Bytes& bytes, const std::vector<tg::Tensor>& pool)
      : x(pool[pool.size() - 1 - bytes.below(pool.size())]),
        y(pool[bytes.below(pool.size())]),
        z(pool[bytes.below(pool.size())]),
        i(bytes.integer()),
        j(bytes.integer()),
        k(bytes.integer()),
        l(bytes.integer()),
        list(bytes.list()),
        real(bytes.real()),
        dtype(bytes.dtype()),
        flag(bytes.below(2) == 1) {}

  std::optional<tg::Tensor> maybe_z() const { return flag ? std::optional(z) : std::nullopt; }

  tg::Tensor x, y, z;
  std::int64_t i, j, k, l;
  std::vector<std::int64_t> list;
  double real;
  tg::DType dtype;
  bool flag;
};

}  // namespace fuzz
