// Files that people take for HLO text, and what to tell them.
#pragma once

#include <optional>
#include <string>

#include "ferry/ir/source.h"

namespace ferry {

// For a file that did not parse: what it is instead, and how to get HLO text, if that is known.
std::optional<std::string> ExplainForeignFormat(const SourceFile& file);

std::string ElidedConstantMessage();

}  // namespace ferry
