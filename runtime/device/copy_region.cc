#include "ferry/runtime/device/copy_region.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <optional>

#include "ferry/support/math.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"
#include "ferry/support/thread_pool.h"

namespace ferry {
namespace {

// Less than this is done sooner than another thread can start on it.
constexpr int64_t kBytesPerTask = 256 * kKiB;

// From the first byte of a region that is not empty to just past its last. Unset on overflow.
std::optional<int64_t> Extent(const Dims& sizes, const Dims& strides) {
  int64_t extent = sizes.back();
  for (size_t d = 0; d < strides.size(); ++d) {
    int64_t span = 0;
    if (__builtin_mul_overflow(sizes[d] - 1, strides[d], &span) ||
        __builtin_add_overflow(extent, span, &extent)) {
      return std::nullopt;
    }
  }
  return extent;
}

absl::StatusOr<DeviceMemory> CutToRegion(DeviceMemory memory, const Dims& sizes,
                                         const Dims& strides, std::string_view role) {
  const std::optional<int64_t> extent = Extent(sizes, strides);
  if (extent && *extent <= memory.size) return memory.Part(0, *extent);
  return absl::InvalidArgumentError(
      Cat("a strided copy reaches past the ", memory.size, " bytes of its ", role));
}

absl::Status CheckForm(const StridedRegion& region) {
  const size_t strides = region.source_strides.size();
  if (region.sizes.size() != strides + 1 || region.destination_strides.size() != strides) {
    return absl::InvalidArgumentError(
        Cat("a strided copy has ", region.sizes.size(), " sizes with ", strides, " and ",
            region.destination_strides.size(), " strides, expected one stride fewer than sizes"));
  }
  for (const Dims* values : {&region.sizes, &region.source_strides, &region.destination_strides}) {
    if (std::ranges::any_of(*values, [](int64_t value) { return value < 0; })) {
      return absl::InvalidArgumentError("a strided copy has a negative size or stride");
    }
  }
  return absl::OkStatus();
}

// Copies the region's bytes [begin, end), counted in row-major order.
void CopyRange(const RegionCopy& copy, int64_t begin, int64_t end) {
  const auto& [sizes, source_strides, destination_strides] = copy.region;
  const int64_t width = sizes.back();
  Dims index(source_strides.size());
  int64_t source = 0;
  int64_t destination = 0;
  auto step = [&](size_t d, int64_t by) {
    index[d] += by;
    source += by * source_strides[d];
    destination += by * destination_strides[d];
  };
  int64_t row = begin / width;
  for (size_t d = index.size(); d-- > 0; row /= sizes[d]) step(d, row % sizes[d]);

  for (int64_t column = begin % width; begin < end; column = 0) {
    const int64_t bytes = std::min(width - column, end - begin);
    std::memcpy(copy.to.Part(destination + column, bytes).data,
                copy.from.Part(source + column, bytes).data, bytes);
    begin += bytes;
    for (size_t d = index.size(); d-- > 0;) {
      step(d, 1);
      if (index[d] < sizes[d]) break;
      step(d, -sizes[d]);
    }
  }
}

}  // namespace

StridedRegion MergeDimensions(const StridedRegion& region) {
  // Built from the inside out, with a stride of one for the contiguous dimension.
  Dims sizes = {region.sizes.back()};
  Dims source = {1};
  Dims destination = {1};
  for (size_t d = region.source_strides.size(); d-- > 0;) {
    if (region.sizes[d] == 1) continue;
    if (region.source_strides[d] == sizes.back() * source.back() &&
        region.destination_strides[d] == sizes.back() * destination.back()) {
      sizes.back() *= region.sizes[d];
      continue;
    }
    sizes.push_back(region.sizes[d]);
    source.push_back(region.source_strides[d]);
    destination.push_back(region.destination_strides[d]);
  }
  return {Dims(sizes.rbegin(), sizes.rend()), Dims(source.rbegin(), source.rend() - 1),
          Dims(destination.rbegin(), destination.rend() - 1)};
}

absl::StatusOr<RegionCopy> RegionCopy::Whole(DeviceMemory from, DeviceMemory to) {
  if (from.size != to.size || from.size < 0) {
    return absl::InvalidArgumentError(Cat("a copy of ", from.size, " bytes has a destination of ",
                                          to.size, ", expected the same size"));
  }
  return RegionCopy{from, to, {.sizes = {from.size}}};
}

absl::StatusOr<RegionCopy> RegionCopy::Strided(DeviceMemory from, DeviceMemory to,
                                               const StridedRegion& region) {
  FERRY_RETURN_IF_ERROR(CheckForm(region));
  if (std::ranges::count(region.sizes, 0) > 0) return Whole(from.Part(0, 0), to.Part(0, 0));
  FERRY_ASSIGN_OR_RETURN(from, CutToRegion(from, region.sizes, region.source_strides, "source"));
  FERRY_ASSIGN_OR_RETURN(to,
                         CutToRegion(to, region.sizes, region.destination_strides, "destination"));
  return RegionCopy{from, to, MergeDimensions(region)};
}

int64_t RegionCopy::bytes() const {
  return std::accumulate(region.sizes.begin(), region.sizes.end(), int64_t{1}, std::multiplies());
}

void RegionCopy::RunOnThisThread() const {
  if (bytes() > 0) CopyRange(*this, 0, bytes());
}

void RegionCopy::RunOnThreadPool() const {
  ParallelFor(
      bytes(), [this](int64_t begin, int64_t end) { CopyRange(*this, begin, end); }, kBytesPerTask);
}

void FillOnThreadPool(DeviceMemory memory, uint8_t byte) {
  auto fill = [&](int64_t begin, int64_t end) {
    std::memset(memory.Part(begin, end - begin).data, byte, end - begin);
  };
  ParallelFor(memory.size, fill, kBytesPerTask);
}

}  // namespace ferry
