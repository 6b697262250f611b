#pragma once

#include <mpi.h>
#include <tapegrad/core/tensor.hpp>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tapegrad::detail {

/// The exchanges between ranks. MPI hangs, or mixes up buffers, when ranks make different calls. So each exchange
/// starts with a header that says what it is, and a rank that leaves sends one too. All ranks see all the headers,
/// and throw together if those differ.
class Ranks {
 public:
  Ranks();
  ~Ranks();
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;

  int rank() const { return rank_; }
  int size() const { return size_; }
  double seconds() const { return seconds_; }

  /// Every rank's `number`.
  std::vector<std::int64_t> gather(std::string_view who, std::int64_t number);
  /// Replaces the plain int64 or float tensor `x` by the sum over the ranks.
  void add_up(std::string_view who, Tensor& x);
  /// Replaces the plain tensor `x` by that of rank 0.
  void broadcast(std::string_view who, Tensor& x);
  /// The text of the lowest rank whose own is not empty.
  std::string first_text(std::string_view who, const std::string& own);

 private:
  std::vector<std::int64_t> agree(std::string_view who, const std::string& call, std::int64_t number = 0);
  template <class Exchange>
  void in_pieces(void* data, std::int64_t count, std::size_t element_bytes, const Exchange& exchange);

  MPI_Comm ranks_ = MPI_COMM_NULL;  // a duplicate, so that the program's own messages stay apart
  int rank_ = 0;
  int size_ = 1;
  bool started_mpi_ = false;
  bool out_of_step_ = false;
  int exceptions_at_start_;
  double seconds_ = 0;
};

}  // namespace tapegrad::detail
