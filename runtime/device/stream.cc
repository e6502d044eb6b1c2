#include "ferry/runtime/device/stream.h"

#include <utility>

#include "ferry/support/status.h"

namespace ferry {

absl::Status Stream::Copy(DeviceMemory from, DeviceMemory to) {
  FERRY_ASSIGN_OR_RETURN(RegionCopy copy, RegionCopy::Whole(from, to));
  return CopyRegion(std::move(copy));
}

absl::Status Stream::CopyStrided(DeviceMemory from, DeviceMemory to, const StridedRegion& region) {
  FERRY_ASSIGN_OR_RETURN(RegionCopy copy, RegionCopy::Strided(from, to, region));
  return CopyRegion(std::move(copy));
}

}  // namespace ferry
