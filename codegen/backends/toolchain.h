// The files that the GPUs' back ends take from their vendors. An error says what to install.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace ferry {

absl::StatusOr<std::string> FindLibdevice();
absl::StatusOr<std::string> FindRocmBitcodeFolder();
absl::StatusOr<std::string> FindAmdLinker();

}  // namespace ferry
