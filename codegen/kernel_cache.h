// Compiled kernels on disk. Any number of processes may share a folder.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "ferry/runtime/device/kernel.h"

namespace ferry {

class KernelCacheEntry {
 public:
  // `key` holds all that the code depends on, other than the build of Ferry and of LLVM.
  KernelCacheEntry(const std::string& folder, std::string_view key);

  // The names and code of the images, unless the entry is missing, damaged or another key's.
  std::optional<std::vector<KernelImage>> Read() const;
  // Replaces the entry in one step, and makes the folder if need be.
  absl::Status Write(const std::vector<KernelImage>& images) const;

 private:
  std::string folder_;
  std::string key_digest_;
  std::string path_;
};

}  // namespace ferry
