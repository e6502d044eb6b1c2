#include "ferry/runtime/program.h"

#include "ferry/support/strings.h"

namespace ferry {

absl::Status CheckSpace(const Program& program, const PlacedSlice& placed) {
  const MemorySpace found = Place(program, placed.slice).space;
  if (found == placed.space || placed.slice.size == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(Cat(ToString(placed.slice), " is in ", SpaceName(found),
                                        " memory, expected ", SpaceName(placed.space), " memory"));
}

}  // namespace ferry
