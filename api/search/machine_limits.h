// The limits that follow from the size of the computer, where the user has given none.
#pragma once

#include <optional>

#include "ferry/ir/module.h"
#include "ferry/passes/options.h"
#include "ferry/runtime/program/footprint.h"

namespace ferry {

// False if the module is so much smaller than the host's memory that there is no need to look.
bool MayOutgrowHost(const Module& module, const CompileOptions& options);

// `options` with limits that keep within the host's memory, if a plan of that footprint does not.
std::optional<CompileOptions> LimitedToHost(const Footprint& footprint, CompileOptions options);

// What is left for each of `sharers` devices of one host's memory, its links, its cores and its
// disk.
Hardware ShareOfHost(Hardware hardware, int64_t sharers);

// For a module of several devices, of which as many as fit share a host, and so also its limits.
CompileOptions OptionsForEachDevice(const Module& module, CompileOptions options);

}  // namespace ferry
