// The functions that stand for GPU operations in LLVM IR. Each back end replaces their calls.
#pragma once

#include <string_view>

namespace ferry {

inline constexpr std::string_view kBlockIdHook = "ferry.block_id";            // i64 ()
inline constexpr std::string_view kThreadIdHook = "ferry.thread_id";          // i64 ()
inline constexpr std::string_view kBarrierHook = "ferry.barrier";             // void ()
inline constexpr std::string_view kShuffleXorHook = "ferry.shuffle_xor";      // i32 (value, mask)
inline constexpr std::string_view kSharedMemoryHook = "ferry.shared_memory";  // ptr (i64 bytes)

// NVIDIA's approximating instructions on f32, which the simt platform also takes at 32 lanes.
inline constexpr std::string_view kApproximateDivideHook = "ferry.approximate_divide";
inline constexpr std::string_view kApproximateExp2Hook = "ferry.approximate_exp2";
inline constexpr std::string_view kApproximateRsqrtHook = "ferry.approximate_rsqrt";
inline constexpr std::string_view kApproximateTanhHook = "ferry.approximate_tanh";

}  // namespace ferry
