#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "ferry/ir/attention_descriptor.h"

namespace ferry {

// A band in cuDNN's terms. Query q sees key k if q - left < k - diagonal <= q + right, where the
// diagonal is 0, or keys - queries from the bottom right.
struct CudnnBand {
  bool from_bottom_right = false;
  std::optional<int> left;   // At least 1.
  std::optional<int> right;  // At least 0.
};

// Fails if cuDNN has no such band.
absl::StatusOr<CudnnBand> CudnnBandOf(const AttentionDescriptor& attention);

}  // namespace ferry
