// What ordering, the checks and the launcher may ask of a step, so that none of them lists kinds.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/types/span.h"
#include "ferry/runtime/device/kernel.h"

namespace ferry {

struct CollectiveDescriptor;
struct HostCall;

// A step that has these must have both bodies, and its Validate must check `number`.
struct LoopTraits {
  // Indices into the loop's Bodies().
  static constexpr int kCondition = 0;
  static constexpr int kBody = 1;

  int32_t number = 0;                 // Below Program::loop_count, and no other loop's.
  std::optional<int64_t> trip_count;  // Unset if a predicate ends it.
};

// The pointers and the span are good for as long as the thunk lives.
struct StepTraits {
  std::optional<LoopTraits> loop;      // Any other step with bodies runs one of them.
  const HostCall* starts = nullptr;    // The host call that the step starts.
  const HostCall* finishes = nullptr;  // The host call that it waits for.
  const CollectiveDescriptor* collective = nullptr;
  absl::Span<const KernelLaunch> launches;  // Of the program's kernels.
  bool calls_embedder = false;              // Runs an embedder's handler, which may take any time.
  bool has_side_effect = false;             // Seen outside the run, so it must not act on garbage.
};

}  // namespace ferry
