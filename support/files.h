// Whole files. Errors name the path and the cause.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace ferry {

// "-" is standard input.
absl::StatusOr<std::string> ReadFile(const std::string& path);

// "-" is standard output. A regular file is replaced in one step, so a reader, a failure or an
// interrupt never leaves it half written. Devices and pipes are written to directly.
absl::Status WriteFile(const std::string& path, std::string_view contents);

// Also expands a leading "~", which a shell leaves as it is in --flag=~/folder.
std::string AbsolutePath(const std::string& path);

}  // namespace ferry
