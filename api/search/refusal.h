// The error for a program that no plan fits into its limits.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "ferry/ir/module.h"

namespace ferry {

// A size that the user can give as a limit: the count of bytes, and then a rounded form.
std::string ExactSize(int64_t bytes);

// Resource exhausted. `space` is "device" or "host", and `least` the smallest limit that fits.
absl::Status DoesNotFit(const Module& module, std::string_view space, int64_t limit, int64_t least,
                        std::string_view notes);

}  // namespace ferry
