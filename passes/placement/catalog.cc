#include "ferry/passes/pass.h"
#include "ferry/passes/placement/convert_placement.h"
#include "ferry/passes/placement/host_offloader.h"
#include "ferry/passes/placement/legalize_host_copies.h"
#include "ferry/passes/placement/normalize_layouts.h"
#include "ferry/passes/placement/outline_host_compute.h"

namespace ferry {

std::vector<Pass> PlacementPasses() {
  return {
      {"convert-placement", "Give placement annotations their internal form", ConvertPlacement},
      {"legalize-host-copies", "Move layout changes off host paths", LegalizeHostCopies},
      {"host-offloader", "Place every value, make transfers and mark host compute", OffloadToHost},
      {"outline-host-compute", "Turn regions of host compute into calls", OutlineHostCompute},
      {"normalize-layouts", "Make every array dense and row-major", NormalizeLayouts},
  };
}

}  // namespace ferry
