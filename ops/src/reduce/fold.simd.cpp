// SIMD folds of the built-in reducers. Each is one or two passes over a piece that fits the cache: the second pass
// sums a term that depends on the first one's answer, the `centre`. The same passes run along rows and down columns.
#include "core/src/simd/exponential.hpp"
#include "ops/src/reduce/fold_kernels.hpp"

namespace tapegrad::detail {
namespace TAPEGRAD_ISA {
namespace {

struct Pair {
  double first;
  double second = 0;
};

/// Adds `term` to `sum`, and what that rounds away to `residual`.
template <class V>
TAPEGRAD_INLINE void add_exactly(V& sum, V& residual, V term) {
  const V next = sum + term;
  const V taken = next - sum;
  residual += (sum - (next - taken)) + (term - taken);
  sum = next;
}

/// An accumulator takes in vectors, absorbs another, and gives its totals `joined` or lane by lane.
template <class T, bool is_product>
struct Wide {
  static constexpr T identity = is_product ? 1 : 0;
  Widened<T> total{Pack<T>(identity)};

  void add(Widened<T> x) {
#pragma GCC unroll 2
    for (int k = 0; k < Widened<T>::parts; ++k) {
      total.part[k] = is_product ? total.part[k] * x.part[k] : total.part[k] + x.part[k];
    }
  }
  void add(Pack<T> x) { add(Widened<T>(x)); }
  void absorb(const Wide& other) { add(other.total); }
  void store(double* first, double* /*second*/) const {
    for (int k = 0; k < Widened<T>::parts; ++k) total.part[k].store(first + (k * Pack<double>::lanes));
  }
  Pair joined() const {
    Pack<double> both = total.part[0];
    if constexpr (Widened<T>::parts == 2) both = is_product ? both * total.part[1] : both + total.part[1];
    if constexpr (!is_product) return {sum_of_lanes(both)};
    double lanes[Pack<double>::lanes];
    both.store(lanes);
    double product = 1;
#pragma GCC unroll 8
    for (const double lane : lanes) product *= lane;
    return {product};
  }
};

template <class T>
struct Squares : Wide<T, false> {
  void add(Pack<T> x) {
    Widened<T> wide(x);
#pragma GCC unroll 2
    for (Pack<double>& part : wide.part) part *= part;
    Wide<T, false>::add(wide);
  }
};

struct Compensated {
  static constexpr double identity = 0;
  Pack<double> sum = 0;
  Pack<double> residual = 0;

  void add(Pack<double> x) { add_exactly(sum, residual, x); }
  void absorb(const Compensated& other) {
    add(other.sum);
    residual += other.residual;
  }
  void store(double* first, double* second) const {
    sum.store(first);
    residual.store(second);
  }
  Pair joined() const {
    double lanes[Pack<double>::lanes];
    sum.store(lanes);
    Pair total{0, sum_of_lanes(residual)};
    for (const double lane : lanes) add_exactly(total.first, total.second, lane);
    return total;
  }
};

template <class T>
using Total = std::conditional_t<sizeof(T) == 4, Wide<T, false>, Compensated>;

/// The processor's max and min drop NaN, so it is watched for apart.
template <class T, bool is_max>
struct Extreme {
  static constexpr T identity = is_max ? -infinity<T> : infinity<T>;
  Pack<T> best = identity;
  Mask<T> clean = Mask<T>::first(Pack<T>::lanes);

  void add(Pack<T> x) { absorb({x, x == x}); }  // NOLINT(misc-redundant-expression)
  void absorb(const Extreme& other) {
    best = is_max ? larger(best, other.best) : smaller(best, other.best);
    clean = logical_and(clean, other.clean);
  }
  void store(double* first, double* second) const {
    Wide<T, false>{Widened<T>(where(clean, best, not_a_number<T>))}.store(first, second);
  }
  Pair joined() const { return {!clean.all() ? not_a_number<T> : is_max ? largest_lane(best) : smallest_lane(best)}; }
};

/// Passes along one row.
template <class T>
struct Across {
  const T* row;
  int64_t length;
  double* first;
  double* second;

  template <class Accumulator, class Term>
  void pass(double* out, double* spare, const Term& term) const {
    constexpr int64_t lanes = Pack<T>::lanes;
    const Pack<T> middle = centre;
    Accumulator sums[4];
    int64_t i = 0;
    for (; i + (4 * lanes) <= length; i += 4 * lanes) {
      const Pack<T> position = Pack<T>::iota() + i;
#pragma GCC unroll 4
      for (int k = 0; k < 4; ++k) sums[k].add(term(Pack<T>::load(row + i + (k * lanes)), middle, position + k * lanes));
    }
    for_lanes<T>(length - i, [&](int64_t k, auto part) {
      sums[0].add(part.padded(term(part.load(row + i + k), middle, Pack<T>::iota() + (i + k)), Accumulator::identity));
    });
    sums[0].absorb(sums[1]);
    sums[2].absorb(sums[3]);
    sums[0].absorb(sums[2]);
    const Pair total = sums[0].joined();
    *out = total.first;
    if (spare != nullptr) *spare = total.second;
  }

  template <class Visit>
  void each(const Visit& visit) {
    visit(*first, *second, centre);
  }

  T centre = 0;
};

/// Passes down columns. It takes four rows at a time and goes along them, so that memory is read in order.
template <class T>
struct Down {
  static constexpr int64_t widest = 1024;
  const T* data;
  int64_t length;
  int64_t stride;
  int64_t columns;
  double* first;
  double* second;
  T* centres;

  template <class Accumulator, class Term>
  void pass(double* out, double* spare, const Term& term) const {
    constexpr int64_t lanes = Pack<T>::lanes;
    alignas(Accumulator) char memory[widest / lanes * sizeof(Accumulator)];  // only what is used gets initialised
    auto* sums = reinterpret_cast<Accumulator*>(memory);
    for (int64_t i = 0; i < columns; i += lanes) sums[i / lanes] = Accumulator{};
    int64_t row = 0;
    for (; row + 4 <= length; row += 4) add_rows<4>(sums, row, term);
    for (; row < length; ++row) add_rows<1>(sums, row, term);
    for (int64_t i = 0; i < columns; i += lanes) sums[i / lanes].store(out + i, spare != nullptr ? spare + i : nullptr);
  }

  template <int count, class Accumulator, class Term>
  void add_rows(Accumulator* sums, int64_t row, const Term& term) const {
    const T* const from = data + (row * stride);
    const T* const middles = centres;
    const int64_t step = stride;
    const Pack<T> position = row;
    for_lanes<T>(columns, [&](int64_t i, auto part) {
      Accumulator& slot = sums[static_cast<std::uint64_t>(i) / Pack<T>::lanes];
      Accumulator sum = slot;
      const Pack<T> middle = part.load(middles + i);
#pragma GCC unroll 4
      for (int k = 0; k < count; ++k) sum.add(term(part.load(from + i + (k * step)), middle, position + k));
      slot = sum;
    });
  }

  template <class Visit>
  void each(const Visit& visit) {
    for (int64_t i = 0; i < columns; ++i) visit(first[i], second[i], centres[i]);
  }
};

constexpr auto itself = [](auto x, auto /*centre*/, auto /*position*/) { return x; };

template <class T, bool is_max, class Passes>
void locate(Passes& passes) {
  passes.template pass<Extreme<T, is_max>>(passes.first, nullptr, itself);
  passes.each([](double best, double /*position*/, T& centre) { centre = static_cast<T>(best); });
  passes.template pass<Extreme<T, false>>(passes.second, nullptr, [](auto x, auto best, auto position) {
    return where(x == x, where(x == best, position, infinity<T>), position);  // NOLINT(misc-redundant-expression)
  });
}

template <class T, class Passes>
void exponentials(Passes& passes) {
  passes.template pass<Extreme<T, true>>(passes.first, nullptr, itself);
  passes.each(
      [](double top, double /*sum*/, T& centre) { centre = __builtin_isfinite(top) ? static_cast<T>(top) : 0; });
  passes.template pass<Wide<T, false>>(passes.second, nullptr,
                                       [](auto x, auto top, auto) { return exp_of_nonpositive(x - top); });
}

template <class T, class Passes>
void moments(Passes& passes) {
  const auto count = static_cast<double>(passes.length);
  passes.template pass<Total<T>>(passes.first, passes.second, itself);
  passes.each([&](double& sum, double residual, T& centre) {
    sum = (sizeof(T) == 8 ? sum + residual : sum) / count;
    centre = static_cast<T>(sum);
  });
  passes.template pass<Squares<T>>(passes.second, nullptr, [](auto x, auto centre, auto) { return x - centre; });
  passes.each([&](double mean, double& squares, T centre) {  // the centre was the mean only as rounded to T
    squares -= count * (mean - centre) * (mean - centre);
    if (squares < 0) squares = 0;
  });
}

template <class T, class Passes>
void squares(Passes& passes) {
  if constexpr (sizeof(T) == 4) {  // whose squares always fit a double
    passes.template pass<Squares<T>>(passes.second, nullptr, itself);
    passes.each([](double& scale, double /*sum*/, T /*centre*/) { scale = 1; });
  } else {
    passes.template pass<Extreme<T, true>>(passes.first, nullptr, [](auto x, auto, auto) { return abs(x); });
    passes.each([](double& scale, double /*sum*/, T& factor) {
      scale = scale > 0x1p400 ? 0x1p600 : scale < 0x1p-400 ? 0x1p-600 : 1;
      factor = 1 / scale;
    });
    passes.template pass<Squares<T>>(passes.second, nullptr, [](auto x, auto factor, auto) { return x * factor; });
  }
}

template <class T, class Passes>
[[gnu::flatten]] void run(Fold fold, Passes& passes) {
  switch (fold) {
    case Fold::sum: return passes.template pass<Total<T>>(passes.first, passes.second, itself);
    case Fold::prod: return passes.template pass<Wide<T, true>>(passes.first, nullptr, itself);
    case Fold::max: return passes.template pass<Extreme<T, true>>(passes.first, nullptr, itself);
    case Fold::min: return passes.template pass<Extreme<T, false>>(passes.first, nullptr, itself);
    case Fold::argmax: return locate<T, true>(passes);
    case Fold::argmin: return locate<T, false>(passes);
    case Fold::logsumexp: return exponentials<T>(passes);
    case Fold::moments: return moments<T>(passes);
    case Fold::squares: return squares<T>(passes);
  }
}

}  // namespace
}  // namespace TAPEGRAD_ISA

template <Isa isa, class T>
void FoldKernels<isa, T>::across(Fold fold, const T* data, int64_t rows, int64_t stride, int64_t columns,
                                 Totals totals) {
  for (int64_t row = 0; row < rows; ++row) {
    simd::Across<T> passes{data + (row * stride), columns, totals.first + row, totals.second + row};
    simd::run<T>(fold, passes);
  }
}

template <Isa isa, class T>
void FoldKernels<isa, T>::down(Fold fold, const T* data, int64_t rows, int64_t stride, int64_t columns, Totals totals) {
  T centres[simd::Down<T>::widest];
  simd::Down<T> passes{data, rows, stride, columns, totals.first, totals.second, centres};
  simd::run<T>(fold, passes);
}

template struct FoldKernels<this_isa, float>;
template struct FoldKernels<this_isa, double>;

}  // namespace tapegrad::detail
