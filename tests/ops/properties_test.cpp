// Views and reductions against naive loops, over seeded random shapes, strides and axes.
#include <algorithm>
#include <map>
#include <numeric>
#include <random>

#include "tests/ops/naive.hpp"

namespace {

/// A tensor, and what naive loops say that it holds.
struct Twin {
  tg::Tensor tensor;
  Naive naive;

  explicit Twin(const tg::Tensor& x) : tensor(x), naive(x) {}

  /// Becomes `view`, whose element at an index is the present one at `source(index)`.
  void become(tg::Tensor view, const tg::Shape& shape, const auto& source) {
    naive = Naive(shape, [&](const Index& index) { return naive[source(index)]; });
    tensor = std::move(view);
  }
};

class Properties : public testing::Test {
 protected:
  int below(int64_t limit) { return static_cast<int>(random_() % static_cast<std::uint64_t>(limit)); }

  tg::Shape small_shape() {
    tg::Shape shape;
    for (int rank = below(5); rank > 0; --rank) shape.push_back(below(30) == 0 ? 0 : 1 + below(4));
    return shape;
  }

  /// Sizes on both sides of the vector widths.
  tg::Shape shape_across_lanes() {
    tg::Shape shape = small_shape();
    const std::array sizes{7, 8, 9, 15, 16, 17, 33, 67};
    if (!shape.empty() && shape.numel() < 30) shape[below(shape.size())] = sizes.at(below(sizes.size()));
    return shape;
  }

  tg::Shape permutation(int rank) {
    tg::Shape order;
    for (int axis = 0; axis < rank; ++axis) {
      order.push_back(axis);
      std::swap(order[axis], order[below(axis + 1)]);
    }
    return order;
  }

  static void permute(Twin& x, const tg::Shape& order) {
    tg::Shape shape;
    for (const int64_t axis : order) shape.push_back(x.naive.shape[static_cast<int>(axis)]);
    x.become(transpose(x.tensor, tg::Axes(order)), shape, [&](const Index& index) {
      Index source = index;
      for (int axis = 0; axis < order.size(); ++axis) source[static_cast<int>(order[axis])] = index[axis];
      return source;
    });
  }

  void cut(Twin& x, int axis) {
    const int start = below(2);
    const int step = 1 + below(2);
    tg::Shape shape = x.naive.shape;
    if (shape[axis] < 2) return;
    shape[axis] = (shape[axis] - start + step - 1) / step;
    x.become(slice(x.tensor, axis, start, x.tensor.size(axis), step), shape, [&](Index index) {
      index[axis] = start + (index[axis] * step);
      return index;
    });
  }

  static void reverse(Twin& x, int axis) {
    x.become(flip(x.tensor, axis), x.naive.shape, [&](Index index) {
      index[axis] = x.naive.shape[axis] - 1 - index[axis];
      return index;
    });
  }

  void repeat(Twin& x) {
    tg::Shape shape{1 + below(2)};
    for (const int64_t size : x.naive.shape) shape.push_back(size == 1 ? 1 + below(3) : size);
    x.become(broadcast_to(x.tensor, shape), shape, std::identity{});
  }

  /// Up to three random views of `x`, one on another.
  Twin scrambled(const tg::Tensor& x) {
    Twin twin(x);
    for (int steps = below(4); steps > 0; --steps) {
      const int rank = twin.tensor.rank();
      switch (rank == 0 ? 0 : below(6)) {
        case 0: repeat(twin); break;
        case 1: reverse(twin, below(rank)); break;
        case 2: cut(twin, below(rank)); break;
        default: permute(twin, permutation(rank));
      }
    }
    return twin;
  }

  /// A shape of `count` elements, from its prime factors in random groups.
  tg::Shape shape_of(int64_t count) {
    tg::Shape shape;
    for (int rank = 1 + below(4); rank > 0; --rank) shape.push_back(1);
    if (count == 0) shape[0] = 0;
    for (int64_t prime = 2; count > 1; ++prime) {
      for (; count % prime == 0; count /= prime) shape[below(shape.size())] *= prime;
    }
    return shape;
  }

  tg::Tensor numbers(const tg::Shape& shape, tg::DType dtype) {
    // Few distinct values, so that there are ties.
    const tg::Tensor whole = tg::randint(generator_, 1, 17, shape);
    return is_floating(dtype) ? cast(whole, dtype) / 8 : cast(whole, dtype);
  }

 private:
  std::mt19937_64 random_{1};
  tg::Generator generator_{1};
};

tg::Tensor positions(const tg::Shape& shape) { return reshape(tg::arange(shape.numel()), shape); }

TEST_F(Properties, ViewsAndTheirCopiesHoldWhatLoopsSay) {
  for (int trial = 0; trial < 300; ++trial) {
    const tg::DType dtype = std::array{tg::uint8, tg::int64, tg::float32, tg::float64}.at(trial % 4);
    const tg::Tensor base = cast(positions(shape_across_lanes()), dtype);
    const Twin x = scrambled(base);
    ASSERT_TRUE(matches(contiguous(x.tensor), x.naive.tensor(), 0)) << "trial " << trial;
    ASSERT_TRUE(base.numel() == 0 || x.tensor.shares_storage_with(base));
  }
}

TEST_F(Properties, LargeTransposesCrossTilesAndThreads) {
  for (const tg::DType dtype : {tg::float32, tg::float64}) {
    for (const tg::Shape& order : {tg::Shape{0, 2, 1}, tg::Shape{2, 0, 1}}) {
      for (const tg::Shape& shape : {tg::Shape{3, 131, 101}, tg::Shape{2, 256, 70}}) {
        Twin x(cast(positions(shape), dtype));
        permute(x, order);
        EXPECT_EQ(contiguous(x.tensor).to_vector<double>(), x.naive.values);
      }
    }
  }
}

TEST_F(Properties, TheGradientOfAViewSumsWhereEachElementWent) {
  for (int trial = 0; trial < 150; ++trial) {
    const tg::Tensor base = cast(positions(small_shape()), tg::float64).trace();
    const Twin x = scrambled(base);
    const Naive cotangent(numbers(x.naive.shape, tg::float64));
    std::vector<double> wanted(static_cast<std::size_t>(base.numel()));
    for_each_index(x.naive.shape,
                   [&](const Index& at) { wanted[static_cast<std::size_t>(x.naive[at])] += cotangent[at]; });
    ASSERT_TRUE(holds(backward(x.tensor, {.cotangent = cotangent.tensor()})[base], wanted, 0)) << "trial " << trial;
  }
}

TEST_F(Properties, TransposeIndicesFindsEachElementInTheTranspose) {
  for (int trial = 0; trial < 50; ++trial) {
    const tg::Tensor x = positions(small_shape());
    const tg::Axes order(permutation(x.rank()));
    const tg::Tensor moved = transpose_indices(flatten(x), x.shape(), order);
    ASSERT_TRUE(matches(take(flatten(transpose(x, order)), 0, moved), flatten(x), 0)) << "trial " << trial;
  }
}

TEST_F(Properties, OperandsBroadcastAsLoopsSay) {
  for (int trial = 0; trial < 200; ++trial) {
    const tg::DType dtype = std::array{tg::int64, tg::float32, tg::float64}.at(trial % 3);
    const Twin a = scrambled(numbers(shape_across_lanes(), dtype));
    tg::Shape shape;
    for (int axis = below(a.tensor.rank() + 1); axis < a.tensor.rank(); ++axis) {
      shape.push_back(below(3) == 0 ? 1 : a.naive.shape[axis]);
    }
    const Twin b(numbers(shape, dtype));
    const Naive wanted(a.naive.shape, [&](const Index& index) { return a.naive[index] - b.naive[index]; });
    ASSERT_TRUE(matches(a.tensor - b.tensor, wanted.tensor(), 0)) << "trial " << trial;
    ASSERT_TRUE(matches(b.tensor - a.tensor, -wanted.tensor(), 0)) << "trial " << trial;
  }
}

/// Whether any strides give these storage positions the shape. If some do, the steps from the first element are they.
bool is_strided(const std::vector<double>& places, const tg::Shape& shape) {
  bool strided = true;
  for_each_index(shape, [&](const Index& index) {
    double place = places[0];
    int64_t step = 1;
    for (int axis = shape.size() - 1; axis >= 0; step *= shape[axis--]) {
      if (index[axis] > 0)
        place += static_cast<double>(index[axis]) * (places[static_cast<std::size_t>(step)] - places[0]);
    }
    strided &= place == places[static_cast<std::size_t>(position_in(shape, index))];
  });
  return strided;
}

tg::ReshapeAnalysis analysis_by_brute_force(const Naive& places, const tg::Shape& shape) {
  using enum tg::ReshapeAnalysis;
  if (shape == places.shape) return NoChange;
  const auto is_gap = [](double place, double next) { return next != place + 1; };
  if (std::ranges::adjacent_find(places.values, is_gap) == places.values.end()) return IsContiguous;
  const int added = shape.size() - places.shape.size();
  if (added > 0 && std::equal(shape.begin() + added, shape.end(), places.shape.begin())) return Broadcasted;
  if (is_strided(places.values, shape)) return Regrouped;
  return added < 0 ? SmallerRank : HighlyPermutated;
}

TEST_F(Properties, ReshapeCopiesOnlyWhereNoViewExists) {
  std::map<tg::ReshapeAnalysis, int> seen;
  for (int trial = 0; trial < 1500; ++trial) {
    const tg::Tensor base = positions(small_shape());
    const Twin x = scrambled(base);
    const tg::Shape shape = shape_of(x.tensor.numel());
    const tg::ReshapeAnalysis wanted = analysis_by_brute_force(x.naive, shape);
    const tg::Tensor reshaped = reshape(x.tensor, shape);
    ASSERT_EQ(analyze_reshape(x.tensor, shape), wanted) << x.naive.shape << x.tensor.strides() << " to " << shape;
    ASSERT_EQ(reshaped.to_vector<double>(), x.naive.values);
    ASSERT_TRUE(base.numel() == 0 || reshaped.shares_storage_with(base) == (wanted < tg::ReshapeAnalysis::SmallerRank));
    ++seen[wanted];
  }
  EXPECT_EQ(seen.size(), 6);
}

using Row = std::vector<double>;

double total(const Row& row) { return std::accumulate(row.begin(), row.end(), 0.0); }
double average(const Row& row) { return total(row) / static_cast<double>(row.size()); }
double total_of(const Row& row, const auto& term) {
  return std::accumulate(row.begin(), row.end(), 0.0, [&](double sum, double x) { return sum + term(x); });
}

struct Reduction {
  const char* name;
  tg::Tensor (*op)(const tg::Tensor& x, const tg::Axes& axes);
  double (*loop)(const Row& row);
};

#define REDUCTION(call, formula)                                           \
  Reduction {                                                              \
    #call, [](const tg::Tensor& x, const tg::Axes& axes) { return call; }, \
        [](const Row& row) { return static_cast<double>(formula); }        \
  }

double lower_median(Row row) {
  std::sort(row.begin(), row.end());
  return row[(row.size() - 1) / 2];
}

const std::array reductions{
    REDUCTION(sum(x, axes), total(row)),
    REDUCTION(nansum(where(x == 1, not_a_number, x), axes), total_of(row, [](double x) { return x == 1 ? 0 : x; })),
    REDUCTION(mean(x, axes), average(row)),
    REDUCTION(prod(1 + (x - 1) / 1024, axes),
              std::exp(total_of(row, [](double x) { return std::log1p((x - 1) / 1024); }))),
    REDUCTION(max(x, axes), *std::max_element(row.begin(), row.end())),
    REDUCTION(min(x, axes), *std::min_element(row.begin(), row.end())),
    REDUCTION(argmax(x, axes), std::max_element(row.begin(), row.end()) - row.begin()),
    REDUCTION(argmin(x, axes), std::min_element(row.begin(), row.end()) - row.begin()),
    REDUCTION(median(x, axes), lower_median(row)),
    REDUCTION(logsumexp(x, axes), std::log(total_of(row, [](double x) { return std::exp(x); }))),
    REDUCTION(var(x, axes, {.correction = 0}),
              total_of(row, [mean = average(row)](double x) { return (x - mean) * (x - mean); }) /
                  static_cast<double>(row.size())),
    REDUCTION(norm(x, axes, {}), std::sqrt(total_of(row, [](double x) { return x * x; }))),
    REDUCTION(any(x == 2, axes), std::count(row.begin(), row.end(), 2) > 0),
    REDUCTION(all(x != 2, axes), std::count(row.begin(), row.end(), 2) == 0),
};

void expect_reductions_match_loops(const Twin& x, const tg::Shape& axes) {
  tg::Shape kept = x.naive.shape;
  for (const int64_t axis : axes) kept[static_cast<int>(axis < 0 ? axis + kept.size() : axis)] = 1;
  std::vector<Row> rows(static_cast<std::size_t>(kept.numel()));
  auto next = x.naive.values.begin();
  for_each_index(x.naive.shape,
                 [&](const Index& at) { rows[static_cast<std::size_t>(position_in(kept, at))].push_back(*next++); });
  for (const Reduction& reduction : reductions) {
    Row wanted;
    for (const Row& row : rows) wanted.push_back(reduction.loop(row));
    EXPECT_TRUE(holds(reduction.op(x.tensor, tg::Axes(axes)), wanted, x.tensor.dtype() == tg::float32 ? 1e-6 : 1e-10))
        << reduction.name << " of " << x.naive.shape << " with strides " << x.tensor.strides() << " over " << axes;
  }
}

TEST_F(Properties, ReductionsMatchLoops) {
  for (int trial = 0; trial < 200 && !HasFailure(); ++trial) {
    const Twin x = scrambled(numbers(shape_across_lanes(), trial % 2 == 0 ? tg::float32 : tg::float64));
    tg::Shape axes;
    for (const int64_t axis : permutation(x.tensor.rank())) {
      if (below(2) == 0) axes.push_back(axis - (below(2) * int64_t{x.tensor.rank()}));
    }
    if (x.tensor.numel() > 0) expect_reductions_match_loops(x, axes);
  }
}

TEST_F(Properties, ReductionsMatchLoopsAcrossThreadBlocks) {
  const Twin tall(numbers({17'001, 3}, tg::float64));
  expect_reductions_match_loops(tall, {0});
  expect_reductions_match_loops(tall, {0, 1});
  Twin block(numbers({41, 37, 35}, tg::float32));
  expect_reductions_match_loops(block, {1});
  permute(block, {2, 0, 1});
  expect_reductions_match_loops(block, {0, 1});
}

}  // namespace
