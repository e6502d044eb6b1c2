#include "ferry/passes/fusion/fuse.h"
#include "ferry/passes/pass.h"

namespace ferry {

std::vector<Pass> FusionPasses() {
  return {{"fuse", "Groups instructions into loop, row, column and transpose kernels", Fuse}};
}

}  // namespace ferry
