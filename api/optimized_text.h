// Optimized HLO as text that can be run as it is.
#pragma once

#include <string>

#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// Prints `module`, which has been through the whole pipeline with `options`, with a seal in its
// header: the target, the libraries and a checksum of the rest.
std::string PrintOptimized(Module& module, const CompileOptions& options);

// Removes the seal, if any. Returns whether the module is unchanged since, and suits `options`.
bool TakeSeal(Module& module, const CompileOptions& options);

}  // namespace ferry
