// Emits a WholeLoop as one function in LLVM IR.
#pragma once

#include "ferry/codegen/whole_loop.h"

namespace llvm {
class Module;
}  // namespace llvm

namespace ferry {

// `module` has the lowered functions of the loop's callees. Adds the loop's kernel, which takes
// them in, and keeps small arrays on its stack, from where LLVM moves them to registers.
void AddLoopKernel(llvm::Module& module, const WholeLoop& loop);

}  // namespace ferry
