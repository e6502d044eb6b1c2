// --calibrate: measures this computer and writes its machine description.
#pragma once

#include <string>

#include "ferry/tools/ferry-run/compiled_run.h"

namespace ferry {

// With no `path`, writes to where later runs look, and prints the description too.
absl::Status CalibrateAndSave(const RunSettings& settings, const std::string& path);

}  // namespace ferry
