#pragma once

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"

namespace ferry {

// A plan parks whole arrays. Once their loops are unrolled, single layers can do better, so this
// undoes the plan's transfers where they only take a value out and back, or load the same part of
// an argument twice. evict-values then brings back those that the limit calls for.
absl::StatusOr<bool> KeepOnDevice(Module& module, const CompileOptions& options);

}  // namespace ferry
