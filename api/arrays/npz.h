// Arguments and results as NumPy's .npz archives: arr_0, arr_1, ... are the array leaves in order.
// For other keys and formats, see array_files.h. Tokens have no entry. Arrays hold logical
// values, whatever layout a module gives them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ferry/ir/literal.h"
#include "ferry/ir/module.h"

namespace ferry {

struct ArraySource;

// The leaves of each parameter of `module` in turn, from an archive's bytes. An error names the
// array and its parameter.
absl::StatusOr<std::vector<Literal>> ParseArguments(std::string_view npz, const Module& module);
absl::StatusOr<std::vector<Literal>> ReadArguments(const std::string& path, const Module& module);

// Likewise the leaves of the result, as saved from another run.
absl::StatusOr<std::vector<Literal>> ReadResults(const std::string& path, const Module& module);

absl::StatusOr<std::string> SerializeNpz(absl::Span<const Literal> leaves);
// A failure leaves an existing file as it was.
absl::Status WriteNpz(const std::string& path, absl::Span<const Literal> leaves);
// Likewise, with only a part of one array in memory at a time.
absl::Status StreamNpz(const std::string& path, absl::Span<const ArraySource> leaves);

}  // namespace ferry
