// Data-parallel training on MPI. Link `tapegrad::mpi`, and start the program with `mpirun -n 2 PROGRAM`.
// A call marked "collective" must be made by every rank, in the same order. If they differ, every rank throws.
#pragma once

#include <tapegrad/autograd/backward.hpp>
#include <tapegrad/nn/module.hpp>

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace tapegrad {
namespace detail {
class Ranks;
}  // namespace detail

namespace mpi {

/// The processes of the job. Make one near the top of `main`, and use it from that thread.
class World {
 public:
  /// Collective. It starts MPI unless the program has done so. Without `mpirun` there is one rank.
  World();
  /// Ranks that still wait for this one get an error. It stops MPI if it started it, unless an exception is passing:
  /// then the end of this process ends the job.
  ~World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  /// The number of this process, from 0.
  int rank() const;
  /// The number of processes.
  int size() const;

  /// This rank's share of the rows, as a view. Shares differ by at most one row, and may be empty.
  Tensor shard(const Tensor& batch) const;
  /// Collective. The elementwise sum of every rank's `x`, without a derivative. Integers give int64.
  Tensor sum(const Tensor& x) const;
  /// Collective. Rank 0 calls `action`, such as a save, while the others wait. If it throws, every rank does.
  void on_root(const std::function<void()>& action) const;

  /// The time that this rank has spent in MPI's exchanges, waiting for the others included.
  double communication_seconds() const;

 private:
  friend class DataParallel;
  std::unique_ptr<detail::Ranks> ranks_;
};

/// Options of `DataParallel`.
struct DataParallelOptions {
  std::int64_t bucket_bytes = std::int64_t{4} << 20;  ///< gradients are joined into messages of up to this size
};

/// Keeps the ranks' copies of a model equal, by giving every rank's optimizer the same gradients.
class DataParallel {
 public:
  /// Collective. Gives `model` the parameters and buffers that it has on rank 0. Every rank throws if the models
  /// differ in names, shapes, dtypes, ties or freezing. `world` must outlive this object.
  DataParallel(const World& world, nn::Module& model, const DataParallelOptions& options = {});

  /// Collective. From the gradients of this rank's mean loss over its `samples`, those of the mean over all ranks'.
  /// A rank with no samples counts for nothing. A parameter that no rank reached is left out of the result.
  /// Throws if `gradients` holds one for anything but the model's parameters.
  [[nodiscard]] Gradients average(const Gradients& gradients, std::int64_t samples) const;

 private:
  detail::Ranks* ranks_;
  std::vector<Parameter> parameters_;
  DataParallelOptions options_;
};

}  // namespace mpi
}  // namespace tapegrad
