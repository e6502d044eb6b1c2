// Errors and warnings that say where: file:line:column, the line, and a caret under the culprit.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "ferry/ir/module.h"
#include "ferry/ir/source.h"

namespace ferry {

// `severity` is "error" or "warning". Without a file or a range there is only the message.
std::string FormatDiagnostic(const SourceFile* file, SourceRange range, std::string_view severity,
                             std::string_view message);

// The status's message is the whole formatted diagnostic.
absl::Status ErrorAt(const Instruction& instruction, std::string_view message,
                     absl::StatusCode code = absl::StatusCode::kInvalidArgument);

// For a fault of the module as a whole. Points at the word HloModule.
absl::Status ErrorAtHeader(const Module& module, std::string_view message);

// Adds to the warnings of the instruction's module.
void WarnAt(const Instruction& instruction, std::string message);
// A diagnostic for each of them, in one pass over the text.
std::vector<std::string> FormatWarnings(const Module& module);

// The line of the user's program that `instruction` came from, such as "model.py:12", or "".
std::string UserSourceLine(const Instruction& instruction);

}  // namespace ferry
