// What ordering, the checks and the launcher may ask of a step, so that none of them lists kinds.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/types/span.h"
#include "ferry/runtime/device/kernel.h"

namespace ferry {

struct CollectiveDescriptor;
struct HostCall;

struct LoopTraits {
  // Its bodies.
  static constexpr int kCondition = 0;
  static constexpr int kBody = 1;

  int32_t number = 0;
  std::optional<int64_t> trip_count;  // Unset if a predicate ends it.
};

// All of it points into the step.
struct StepTraits {
  std::optional<LoopTraits> loop;  // Any other step with bodies runs one of them.
  const HostCall* starts = nullptr;
  const HostCall* finishes = nullptr;
  const CollectiveDescriptor* collective = nullptr;
  absl::Span<const KernelLaunch> launches;  // Of the program's kernels.
  bool calls_embedder = false;              // So it may take any time.
  bool has_side_effect = false;
};

}  // namespace ferry
