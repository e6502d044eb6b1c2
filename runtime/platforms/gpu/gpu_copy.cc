#include "ferry/runtime/platforms/gpu/gpu_copy.h"

#include <optional>

namespace ferry::gpu {
namespace {

// A box's rows cannot overlap, and its planes are a whole number of rows apart.
std::optional<BoxCopy::Side> AsSide(DeviceMemory memory, const Dims& strides, const BoxCopy& box) {
  const int64_t pitch = strides.back();
  if (pitch < box.width) return std::nullopt;
  if (box.depth == 1) return BoxCopy::Side{memory, pitch, box.height};
  const int64_t plane = strides[strides.size() - 2];
  if (plane % pitch != 0 || plane / pitch < box.height) return std::nullopt;
  return BoxCopy::Side{memory, pitch, plane / pitch};
}

// The region's last `rank` dimensions.
std::optional<BoxCopy> AsBox(DeviceMemory from, DeviceMemory to, const StridedRegion& region,
                             size_t rank) {
  if (rank > 3) return std::nullopt;
  const auto inner = region.sizes.rbegin();
  BoxCopy box = {.width = inner[0], .height = inner[1], .depth = rank == 3 ? inner[2] : 1};
  const std::optional<BoxCopy::Side> source = AsSide(from, region.source_strides, box);
  const std::optional<BoxCopy::Side> destination = AsSide(to, region.destination_strides, box);
  if (!source || !destination) return std::nullopt;
  box.from = *source;
  box.to = *destination;
  return box;
}

absl::Status CopyRow(const Driver& driver, DeviceMemory from, DeviceMemory to, int64_t bytes,
                     void* stream) {
  const DriverApi& api = driver.api();
  const auto& copy = from.space == MemorySpace::kHost ? api.copy_to_device
                     : to.space == MemorySpace::kHost ? api.copy_to_host
                                                      : api.copy_on_device;
  return driver.Call(copy, to.data, from.data, bytes, stream);
}

DeviceMemory Skip(DeviceMemory memory, int64_t bytes) {
  return memory.Part(bytes, memory.size - bytes);
}

absl::Status CopyDimensions(const Driver& driver, DeviceMemory from, DeviceMemory to,
                            const StridedRegion& region, size_t rank, void* stream) {
  if (rank == 1) return CopyRow(driver, from, to, region.sizes.back(), stream);
  if (const std::optional<BoxCopy> box = AsBox(from, to, region, rank)) {
    FERRY_ASSIGN_OR_RETURN(const bool enqueued, driver.CopyBox(*box, stream));
    if (enqueued) return absl::OkStatus();
  }
  const size_t outer = region.sizes.size() - rank;
  for (int64_t i = 0; i < region.sizes[outer]; ++i) {
    FERRY_RETURN_IF_ERROR(CopyDimensions(driver, Skip(from, i * region.source_strides[outer]),
                                         Skip(to, i * region.destination_strides[outer]), region,
                                         rank - 1, stream));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status EnqueueCopy(const Driver& driver, const RegionCopy& copy, void* stream) {
  return CopyDimensions(driver, copy.from, copy.to, copy.region, copy.region.sizes.size(), stream);
}

}  // namespace ferry::gpu
