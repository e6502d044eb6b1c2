#include "ferry/runtime/program/program.h"

#include "ferry/support/strings.h"

namespace ferry {

absl::Status CheckSpace(const Program& program, const PlacedSlice& placed) {
  const MemorySpace found = Place(program, placed.slice).space;
  if (placed.slice.size == 0) return absl::OkStatus();
  if (found == MemorySpace::kDisk) {
    return absl::InvalidArgumentError(
        Cat(ToString(placed.slice), " is on the disk, which this step cannot reach"));
  }
  if (found == placed.space) return absl::OkStatus();
  return absl::InvalidArgumentError(Cat(ToString(placed.slice), " is in ", SpaceName(found),
                                        " memory, expected ", SpaceName(placed.space), " memory"));
}

}  // namespace ferry
