// What ferry-opt does for lit tests: several modules in a file, and expected diagnostics.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "ferry/ir/source.h"

namespace ferry {

inline constexpr std::string_view kSplitMarker = "// -----";

// The parts between lines that begin with the marker. Each keeps its line numbers.
std::vector<SourceFile> SplitFile(const SourceFile& file);

// Compares formatted diagnostics with the comments `expected-error@+1 {{part of the message}}` and
// `expected-warning`. The line is the comment's own, or `@+N`, `@-N`, `@above` or `@below` it.
absl::Status VerifyDiagnostics(const SourceFile& file, std::vector<std::string> diagnostics);

}  // namespace ferry
