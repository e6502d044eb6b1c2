#pragma once

#include "ferry/passes/analysis/buffers/aliasing.h"

namespace ferry {

// Where an update cannot be made in place only because small views of the old array are read by it
// or after it, copies those views first. Returns whether it did, which outdates both analyses.
bool CopyLateViews(const Dataflow& flow, const Aliasing& aliasing);

}  // namespace ferry
