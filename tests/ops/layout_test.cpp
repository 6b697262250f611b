#include "tests/ops/naive.hpp"

namespace {

constexpr int64_t most = std::numeric_limits<int64_t>::max();
constexpr int64_t least = std::numeric_limits<int64_t>::min();

tg::Tensor counting(const tg::Shape& shape) { return reshape(tg::arange(shape.numel(), tg::float64), shape); }

TEST(Layout, AViewThatChangesNothingHasAGradientOfItsOwn) {
  const tg::Tensor x = counting({2, 3}).trace();
  for (const tg::Tensor& same : {reshape(x, {2, -1}), transpose(x, {0, 1}), broadcast_to(x, {-1, 3}), slice(x, 0, 0, 9),
                                 flip(x, tg::no_axes), tile(x, {1}), pad(x, {{0, 0}})}) {
    EXPECT_TRUE(matches(backward(sum(same + (10 * x)), {.wrt = {same}})[same], ones_like(x), 0));
    EXPECT_TRUE(same.shares_storage_with(x));
  }
}

TEST(Layout, ACopyThatIsNotNeededLeavesNoRecord) {
  const tg::Tensor x = counting({2, 3}).trace();
  for (const tg::Tensor& same : {contiguous(x), cast(x, x.dtype())}) {
    EXPECT_EQ(same.tape()->size(), x.tape()->size());
    EXPECT_TRUE(same.shares_storage_with(x));
  }
}

TEST(Layout, ExtremeBoundsAreClipped) {
  const tg::Tensor x = counting({2, 3});
  EXPECT_TRUE(holds(slice(x, 1, least, most, most), {0, 3}));
  EXPECT_TRUE(holds(slice(flip(x, 0), 0, 1, most, most), {0, 1, 2}));
  EXPECT_EQ(slice(x, 1, most, least).shape(), (tg::Shape{2, 0}));
  for (const int64_t offset : {least, most}) EXPECT_EQ(diagonal(x, offset).shape(), tg::Shape{0});
  EXPECT_TRUE(matches(tril(x, most), x, 0));
  EXPECT_TRUE(matches(triu(x, most), zeros_like(x), 0));
  EXPECT_TRUE(matches(tril(x, least), zeros_like(x), 0));
  EXPECT_EQ(split(x, 1, most).size(), 1);
}

TEST(Layout, SizesThatOverflowAreRefused) {
  const tg::Tensor x = counting({2, 3});
  const tg::Tensor vast = broadcast_to(tg::zeros({}), {int64_t{1} << 59});
  EXPECT_REFUSED(broadcast_to(x, {most, 2, 3}), "broadcast_to", "too many");
  EXPECT_REFUSED(reshape(x, {int64_t{1} << 32, int64_t{1} << 32, -1}), "reshape", "too many");
  EXPECT_REFUSED(tile(x, {most, 1}), "tile", "limit");
  EXPECT_REFUSED(pad(x, {{most, most}}), "pad", "too large");
  EXPECT_REFUSED(pad(x, {{least, least}}), "pad", "cut more");
  EXPECT_REFUSED(tg::concat({vast, vast}), "concat", "too many");
  EXPECT_REFUSED(tg::stack({vast, vast}), "stack", "too many");
  EXPECT_REFUSED(split(x, 1, {most, most}), "split", "more than");
  EXPECT_REFUSED(unsqueeze(tg::zeros({1, 1, 1, 1, 1, 1, 1, 1}), 0), "at most 8");
}

TEST(Layout, ErrorsNameTheOpAndTheValues) {
  const tg::Tensor x = counting({2, 3});
  EXPECT_REFUSED(transpose(x, {0}), "transpose", "[0]", "[2, 3]");
  EXPECT_REFUSED(transpose(x, {1, -1}), "transpose", "twice");
  EXPECT_REFUSED(reshape(x, {4, -1}), "reshape", "6 elements", "[4, -1]");
  EXPECT_REFUSED(reshape(tg::zeros({0, 3}), {0, -1}), "reshape", "-1");
  EXPECT_REFUSED(flatten(x, 1, 0), "flatten", "comes after");
  EXPECT_REFUSED(squeeze(x, 0), "squeeze", "size 1");
  EXPECT_REFUSED(broadcast_to(x, {3}), "broadcast_to", "[2, 3]", "[3]");
  EXPECT_REFUSED(slice(x, 0, 1, 0, -1), "slice", "flip");
  EXPECT_REFUSED(select(x, 1, -4), "select", "-4", "[2, 3]");
  EXPECT_REFUSED(split(x, 1, 0), "split", "positive");
  EXPECT_REFUSED(split(x, 1, {1, 1}), "split", "less than");
  EXPECT_REFUSED(tg::concat({}), "concat", "at least one");
  EXPECT_REFUSED(tg::concat({x, counting({3, 2})}), "concat", "[3, 2]", "tensor 1");
  EXPECT_REFUSED(tg::stack({x, x, counting({2})}), "stack", "tensor 2");
  EXPECT_REFUSED(tile(x, {-1}), "tile", "negative");
  EXPECT_REFUSED(tril(counting({3})), "tril", "[3]");
}

TEST(Layout, SplitGivesEveryPiece) {
  const Tensors pieces = split(counting({5}), 0, 2);
  ASSERT_EQ(pieces.size(), 3);
  EXPECT_TRUE(holds(pieces[1], {2, 3}));
  EXPECT_TRUE(holds(pieces[2], {4}));
  EXPECT_EQ(split(counting({0}), 0, 2).size(), 1);
  EXPECT_TRUE(holds(split(counting({5}), 0, {5})[0], {0, 1, 2, 3, 4}));
}

TEST(Layout, TileWorksAtTheHighestRank) {
  const tg::Tensor tiled = tile(counting({1, 1, 1, 1, 1, 1, 1, 2}), {2, 2, 2, 2, 2, 2, 2, 2});
  EXPECT_EQ(tiled.shape(), (tg::Shape{2, 2, 2, 2, 2, 2, 2, 4}));
  EXPECT_TRUE(matches(flatten(tiled), tile(counting({2}), {256}), 0));
}

TEST(Layout, ATriangleErasesNaN) { EXPECT_TRUE(holds(tril(tg::tensor({{1., not_a_number}, {2., 3.}})), {1, 0, 2, 3})); }

TEST(Layout, HundredsOfJoinedTensorsEachGetTheirGradient) {
  Tensors parts;
  for (int i = 0; i < 200; ++i) parts.push_back(i % 3 == 0 ? tg::ones({1}) : tg::ones({1}, tg::float64).trace());
  const tg::Gradients gradients = backward(sum((concat(parts) + flatten(stack(parts))) * counting({200})));
  for (int i = 1; i < 200; i += 3) EXPECT_TRUE(holds(gradients[parts[i]], {2.0 * i}));
}

TEST(Layout, OverlappingPartsAddUpWithoutTouchingTheCotangent) {
  const tg::Tensor x = counting({3}).trace();
  const tg::Tensor cotangent = tg::tensor({1., 2., 4.});
  const tg::Tensor y = (select(x, 0, 0) + pad(slice(x, 0, 1, 3), {{0, 1}})) + x;
  EXPECT_TRUE(holds(backward(y, {.cotangent = cotangent})[x], {8, 3, 6}));
  EXPECT_TRUE(holds(cotangent, {1, 2, 4}));
}

TEST(Indexing, IndicesAreCheckedBeforeAnyIsUsed) {
  const tg::Tensor x = counting({2, 3});
  for (const int64_t bad : {int64_t{-1}, int64_t{3}, least, most}) {
    const tg::Tensor indices = tg::tensor({int64_t{0}, bad});
    const std::string value = std::to_string(bad);
    EXPECT_REFUSED(take(x, 1, indices), "take", value);
    EXPECT_REFUSED(gather(x, 1, unsqueeze(indices, 0)), "gather", value);
    EXPECT_REFUSED(scatter_add(x, 1, unsqueeze(indices, 0), x), "scatter_add", value);
    EXPECT_REFUSED(index_add(x, 1, indices, counting({2, 2})), "index_add", value);
    EXPECT_REFUSED(embedding(indices, counting({3, 0})), "embedding", value);
    EXPECT_REFUSED(one_hot(indices, 3), "one_hot", value);
  }
  EXPECT_REFUSED(take(x, 0, tg::tensor({0.f})), "take", "float32");
  EXPECT_REFUSED(take(x, 0, tg::tensor({true})), "take", "bool");
  EXPECT_REFUSED(gather(x, 1, tg::zeros({3, 1}, tg::int64)), "gather", "longer on axis 0");
  EXPECT_REFUSED(masked_select(x, x), "masked_select", "bool");
}

TEST(Indexing, IndexAddSumsWholeSlices) {
  const tg::Tensor messages = tg::tensor({{1.f, 2.f}, {3.f, 4.f}, {5.f, 6.f}});
  const tg::Tensor to = tg::tensor({2, 0, 2});
  EXPECT_TRUE(
      matches(index_add(tg::ones({3, 2}, tg::int64), 0, to, messages), tg::tensor({{4, 5}, {1, 1}, {7, 9}}), 0));
  EXPECT_TRUE(matches(index_add(tg::zeros({3, 1}), -1, tg::tensor({0, 0}), messages), tg::tensor({{3}, {7}, {11}}), 0));
  EXPECT_TRUE(matches(index_add(messages, 0, tg::zeros({0}, tg::int64), tg::zeros({0, 2})), messages, 0));
  EXPECT_TRUE(matches(index_add(tg::tensor(1), 0, tg::tensor(0), tg::tensor(2)), tg::tensor(3), 0));
  EXPECT_REFUSED(index_add(tg::ones({3, 4}), 0, to, messages), "index_add", "[3, 4]", "[3, 2]");
  EXPECT_REFUSED(index_add(messages, 0, unsqueeze(to, 1), messages), "one axis");
  EXPECT_REFUSED(scatter_add(messages, 0, to, messages), "index_add");
}

TEST(Indexing, OneHotTakesBytesAndGivesAnyDtype) {
  const tg::Tensor coded = one_hot(cast(tg::tensor({2, 0}), tg::uint8), 3, tg::float32);
  EXPECT_EQ(coded.dtype(), tg::float32);
  EXPECT_TRUE(matches(coded, tg::tensor({{0, 0, 1}, {1, 0, 0}}), 0));
  EXPECT_EQ(one_hot(tg::zeros({0}, tg::int64), 0).shape(), (tg::Shape{0, 0}));
}

TEST(Indexing, LargeTakesMatchLoopsAndHaveTheSameBitsOnAnyThreads) {
  tg::Generator generator(1);
  const tg::Tensor x = tg::randn(generator, {7, 20, 131});
  for (int axis = 0; axis < 3; ++axis) {
    const tg::Tensor indices = tg::randint(generator, 0, x.size(axis), {150});
    const auto results = [&](int threads) {
      const ThreadCount limit(threads);
      return value_and_gradients([&](const Tensors& in) { return take(in[0], axis, indices); }, {x});
    };
    const auto by_product = [&](const Tensors& in) {
      const tg::Tensor picks = swap_axes(one_hot(indices, x.size(axis), tg::float32), 0, 1);
      return swap_axes(matmul(swap_axes(in[0], axis, 2), picks), axis, 2);
    };
    EXPECT_TRUE(all_match(results(1), value_and_gradients(by_product, {x}), 1e-5)) << axis;
    EXPECT_TRUE(all_match(results(1), results(4), 0)) << axis;
  }
}

}  // namespace
