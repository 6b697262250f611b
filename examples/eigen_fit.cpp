// Fits a rigid motion to two clouds of points that live in Eigen matrices. A tenth of the matches are wrong, so least
// squares would miss; a robust loss has no closed form, but its gradient is one call away.
#include <tapegrad/eigen.hpp>
#include <tapegrad/tapegrad.hpp>

#include <Eigen/Geometry>

#include <iostream>
#include <stdexcept>

#include "examples/support/program.hpp"

namespace tg = tapegrad;

namespace {

/// The rotation of the Cayley vector `v`: (I - S)^-1 (I + S), where S is the matrix of the cross product with v.
tg::Tensor rotation_of(const tg::Tensor& v) {
  const tg::Tensor crossing = tg::tensor({{{0., 0., 0.}, {0., 0., -1.}, {0., 1., 0.}},
                                          {{0., 0., 1.}, {0., 0., 0.}, {-1., 0., 0.}},
                                          {{0., -1., 0.}, {1., 0., 0.}, {0., 0., 0.}}});
  const tg::Tensor skew = tg::einsum("k,kij->ij", {v, crossing});
  return solve(tg::eye(3) - skew, tg::eye(3) + skew);
}

Eigen::Isometry3d fit(const Eigen::Matrix3Xd& from, const Eigen::Matrix3Xd& to) {
  const tg::Tensor source = tg::from_eigen(from);
  const tg::Tensor target = tg::from_eigen(to);
  const tg::Parameter turn(tg::zeros({3}, tg::float64));
  const tg::Parameter shift(tg::zeros({3}, tg::float64));
  tg::optim::Adam adam({turn, shift}, {.lr = 0.02});
  for (int step = 0; step < 500; ++step) {
    const tg::Tensor moved = matmul(rotation_of(turn), source) + tg::unsqueeze(shift, 1);
    const tg::Tensor squared_misses = sum(square(moved - target), 0);
    adam.step(backward(mean(log1p(squared_misses / 0.01))));
  }
  Eigen::Isometry3d motion = Eigen::Isometry3d::Identity();
  motion.linear() = tg::as_matrix<double>(rotation_of(turn));
  motion.translation() = tg::as_vector<double>(shift);
  return motion;
}

void fit_made_up_points() {
  const Eigen::Isometry3d truth =
      Eigen::Translation3d(0.5, -0.25, 1) * Eigen::AngleAxisd(0.7, Eigen::Vector3d(1, 2, 2).normalized());
  const Eigen::Matrix3Xd from = Eigen::Matrix3Xd::Random(3, 200);
  Eigen::Matrix3Xd to = (truth * from) + (0.01 * Eigen::Matrix3Xd::Random(3, 200));
  to.leftCols(20) = 3 * Eigen::Matrix3Xd::Random(3, 20);

  const Eigen::Isometry3d found = fit(from, to);
  const double error = (found.matrix() - truth.matrix()).cwiseAbs().maxCoeff();
  std::cout << found.affine() << "\nlargest error " << error << '\n';
  if (!(error < 0.01)) throw std::runtime_error("the fit missed the true motion");
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "Fits a rigid motion to points in Eigen matrices.", {}, fit_made_up_points);
}
