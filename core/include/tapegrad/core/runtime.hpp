#pragma once

#include <cstdint>
#include <string_view>

namespace tapegrad {

/// Limits the threads that tapegrad's kernels use, to between 1 and 1,024. The host program's own TBB is not limited.
/// Results have the same bits at any count.
void set_num_threads(int count);
/// That limit. It starts as the number of cores that the process may use.
int num_threads();

/// The instruction set that the kernels run on: "baseline" (SSE4.2, or NEON on Arm), "avx2" or "avx512".
/// It is the best that the processor has, unless the environment variable `TAPEGRAD_ISA` names a lower one.
std::string_view instruction_set();

/// The memory that tensors and tapes take. Other threads' latest 64 KB may be missing from it.
struct MemoryStats {
  std::int64_t live_bytes = 0;    ///< in use now
  std::int64_t peak_bytes = 0;    ///< the most in use since the start or `reset_peak_memory`
  std::int64_t cached_bytes = 0;  ///< in large free blocks that are kept for reuse
};

/// The figures for the whole process.
MemoryStats memory_stats();
/// Starts `peak_bytes` again from what is live.
void reset_peak_memory();
/// Limits `cached_bytes`, and gives back at once what is over. The default is 256 MiB.
void set_memory_cache_limit(std::int64_t bytes);

}  // namespace tapegrad
