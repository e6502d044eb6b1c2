#include "ferry/runtime/platforms/cuda/cudnn_band.h"

#include <algorithm>

#include "ferry/ir/attention.h"

namespace ferry {

absl::StatusOr<CudnnBand> CudnnBandOf(const AttentionDescriptor& attention) {
  if (attention.MayHideWholeRows() || std::max(attention.queries, attention.keys) > kFarthestBand) {
    return absl::UnimplementedError(
        "cuDNN takes no mask, no offsets and no band that hides a whole row");
  }
  // Bounds that hide nothing would only narrow the choice of kernels.
  auto [lowest, highest] = attention.band;
  const int64_t corner = attention.keys - attention.queries;
  if (lowest && *lowest <= 1 - attention.queries) lowest.reset();
  CudnnBand band = {.from_bottom_right = corner > 0 && lowest.value_or(0) > 0};
  if (highest && *highest >= attention.keys - 1) highest.reset();
  band.from_bottom_right |= corner > 0 && highest == corner;

  const int64_t diagonal = band.from_bottom_right ? corner : 0;
  if (lowest) band.left = 1 - (*lowest - diagonal);
  // The frontend honours that alignment only beside a right bound.
  if (highest || band.from_bottom_right)
    band.right = highest.value_or(attention.keys - 1) - diagonal;
  if (band.left.value_or(1) < 1 || band.right.value_or(0) < 0) {
    return absl::UnimplementedError("cuDNN takes only a band that holds a diagonal from a corner");
  }
  return band;
}

}  // namespace ferry
