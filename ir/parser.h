#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "ferry/ir/module.h"
#include "ferry/ir/source.h"

namespace ferry {

// Reads HLO text in any form that XLA prints. Does not verify. An error's message is a whole
// diagnostic, as FormatDiagnostic gives it.
absl::StatusOr<std::unique_ptr<Module>> ParseModule(SourceFile source);

}  // namespace ferry
