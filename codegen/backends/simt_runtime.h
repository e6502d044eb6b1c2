// Runs the threads of a GPU kernel's blocks on one CPU thread. The simt back end's code calls this.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/types/span.h"

namespace ferry {

// The functions that generated code may call; their signatures are in simt_runtime.cc.
inline constexpr std::string_view kSimtRun = "ferry_simt_run";
inline constexpr std::string_view kSimtAllocateFrame = "ferry_simt_allocate_frame";
inline constexpr std::string_view kSimtReachBarrier = "ferry_simt_reach_barrier";
inline constexpr std::string_view kSimtReachShuffle = "ferry_simt_reach_shuffle";
inline constexpr std::string_view kSimtShuffleResult = "ferry_simt_shuffle_result";
inline constexpr std::string_view kSimtCheckAlignment = "ferry_simt_check_alignment";

struct RuntimeSymbol {
  std::string_view name;
  const void* address;
};

absl::Span<const RuntimeSymbol> SimtRuntimeSymbols();

}  // namespace ferry
