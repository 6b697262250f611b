#include <tapegrad/core/random.hpp>
#include <tapegrad/eigen.hpp>
#include <tapegrad/ops/elementwise.hpp>
#include <tapegrad/ops/linalg.hpp>
#include <tapegrad/ops/products.hpp>

#include "tests/support/expect.hpp"
#include "tests/support/layouts.hpp"

namespace {

using Eigen::MatrixXd;

tg::Tensor two_by_three() { return tg::tensor({{1., 2., 3.}, {4., 5., 6.}}); }

TEST(FromEigen, KeepsRowsAndColumnsInEitherStorageOrder) {
  const MatrixXd columns{{1, 2, 3}, {4, 5, 6}};
  const Eigen::Matrix<double, 2, 3, Eigen::RowMajor> rows = columns;
  EXPECT_TRUE(matches(tg::from_eigen(columns), two_by_three(), 0));
  EXPECT_TRUE(matches(tg::from_eigen(rows), two_by_three(), 0));
}

TEST(FromEigen, EvaluatesExpressions) {
  const MatrixXd a{{1, 2, 3}, {4, 5, 6}};
  EXPECT_TRUE(holds(tg::from_eigen(a * a.transpose()), {14, 32, 32, 77}));
  EXPECT_TRUE(holds(tg::from_eigen(a.rightCols(2).array().square()), {4, 9, 25, 36}));
  EXPECT_TRUE(holds(tg::from_eigen(a.triangularView<Eigen::StrictlyUpper>()), {0, 2, 3, 0, 0, 6}));
  EXPECT_TRUE(holds(tg::from_eigen(a.col(1).asDiagonal()), {2, 0, 0, 5}));
}

TEST(FromEigen, TheTypeSetsTheRankAndTheDtype) {
  EXPECT_EQ(tg::from_eigen(MatrixXd::Zero(3, 1)).shape(), (tg::Shape{3, 1}));
  EXPECT_EQ(tg::from_eigen(MatrixXd(0, 2)).shape(), (tg::Shape{0, 2}));
  EXPECT_EQ(tg::from_eigen(Eigen::RowVector3f(1, 2, 3)).shape(), tg::Shape{3});
  EXPECT_EQ(tg::from_eigen(Eigen::RowVector3f(1, 2, 3)).dtype(), tg::float32);
  const Eigen::Vector2i counts(7, -1);
  EXPECT_EQ(tg::from_eigen(counts).dtype(), tg::int64);
  EXPECT_TRUE(holds(tg::from_eigen(counts), {7, -1}));
  EXPECT_EQ(tg::from_eigen(counts.array() > 0).dtype(), tg::boolean);
  EXPECT_REFUSED(tg::from_eigen(counts.cast<std::uint64_t>()));
}

TEST(EigenView, ReadsEveryLayoutInPlace) {
  const tg::Tensor x = two_by_three();
  EXPECT_EQ(tg::as_matrix<double>(x).data(), x.data<double>().data());
  EXPECT_EQ(tg::as_matrix<double>(swap_axes(x, 0, 1)).data(), x.data<double>().data());
  for (const Layout& layout : layouts) {
    const auto matrix = tg::as_matrix<double>(layout.apply(x));
    const auto vector = tg::as_vector<double>(layout.apply(tg::tensor({1., 10., 100.})));
    EXPECT_EQ(matrix(1, 0), 4) << layout.name;
    EXPECT_TRUE(matches(tg::from_eigen(matrix), x, 0)) << layout.name;
    EXPECT_TRUE(matches(tg::from_eigen(matrix * vector), tg::tensor({321., 654.}), 0)) << layout.name;
  }
  EXPECT_EQ(tg::as_matrix<double>(tg::zeros({0, 3}, tg::float64)).cols(), 3);
}

TEST(EigenView, ABroadcastSurvivesARef) {
  const auto view = tg::as_vector<double>(broadcast_to(slice(tg::tensor({5., 6., 7.}), 0, 0, 1), {3}));
  const Eigen::Ref<const Eigen::VectorXd, 0, Eigen::InnerStride<>> ref(view);
  EXPECT_EQ(ref.sum(), 15);
}

TEST(EigenView, OutlivesItsTensorAndItsChanges) {
  tg::Tensor x = two_by_three();
  const auto view = tg::as_matrix<double>(x);
  tg::modify_matrix<double>(x, [](auto& map) { map.setZero(); });
  x = tg::Tensor();
  const tg::Tensor reuser = tg::full({2, 3}, 9, tg::float64);
  EXPECT_EQ(view.sum(), 21);
  static_assert(std::same_as<decltype(view.data()), const double*>);
}

TEST(EigenView, RefusesAnotherRankOrDtype) {
  tg::Tensor x = two_by_three();
  EXPECT_REFUSED(tg::as_vector<double>(x), "as_vector", "[2, 3]");
  EXPECT_REFUSED(tg::as_matrix<float>(x), "float64", "cast");
  EXPECT_REFUSED(tg::as_matrix<float>(tg::Tensor()), "undefined");
  EXPECT_REFUSED(tg::modify_vector<double>(x, [](auto&) {}), "modify_vector", "[2, 3]");
}

TEST(ModifyMatrix, WritesRowsAndColumnsOfAViewButNotItsSource) {
  const tg::Tensor source = two_by_three();
  tg::Tensor x = swap_axes(source, 0, 1);
  tg::modify_matrix<double>(x, [](auto& map) { map.col(1) *= 10; });
  EXPECT_TRUE(holds(x, {1, 40, 2, 50, 3, 60}));
  EXPECT_TRUE(matches(source, two_by_three(), 0));
  tg::Tensor traced = source.trace();
  EXPECT_REFUSED(tg::modify_matrix<double>(traced, [](auto&) {}), "traced");
}

TEST(ModifyVector, WritesInPlaceWhereNothingSharesTheStorage) {
  tg::Tensor x = tg::zeros({2});
  const float* before = x.data<float>().data();
  tg::modify_vector<float>(x, [](auto& map) { map(1) = 3; });
  EXPECT_TRUE(holds(x, {0, 3}));
  EXPECT_EQ(x.data<float>().data(), before);
}

TEST(BothEigens, AgreeOnAProductAndASolve) {
  tg::Generator generator(1);
  const tg::Tensor a = tg::randn(generator, {70, 70}, tg::float64) + (30 * tg::eye(70));
  const tg::Tensor b = tg::randn(generator, {70, 50}, tg::float64);
  const MatrixXd left = tg::as_matrix<double>(a);
  const MatrixXd right = tg::as_matrix<double>(b);
  const tg::Tensor product = tg::from_eigen(left * right);
  EXPECT_TRUE(matches(matmul(a, b), product, 1e-12));
  EXPECT_TRUE(matches(solve(a, product), b, 1e-12));
}

}  // namespace
