#include "ferry/codegen/backends/toolchain.h"

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "ferry/support/strings.h"
#include "ferry/support/vendor_folders.h"
#include "llvm/Support/Program.h"

namespace ferry {
namespace {

// Tries `first`, then `relative` in each of the vendors' folders, then `last`.
absl::StatusOr<std::string> Find(const char* first, const char* relative, const std::string& last,
                                 const char* failure) {
  std::vector<std::string> paths = {first != nullptr ? first : ""};
  for (const std::string& folder : VendorFolders()) paths.push_back(Cat(folder, "/", relative));
  paths.push_back(last);
  for (const std::string& path : paths) {
    if (std::error_code unreadable; std::filesystem::exists(path, unreadable)) return path;
  }
  return absl::NotFoundError(failure);
}

}  // namespace

absl::StatusOr<std::string> FindLibdevice() {
  return Find(std::getenv("FERRY_LIBDEVICE"), "nvvm/libdevice/libdevice.10.bc",
              "/usr/lib/nvidia-cuda-toolkit/libdevice/libdevice.10.bc",
              "the CUDA toolkit's libdevice.10.bc was not found; install ferry[cuda13] or "
              "ferry[cuda12], or set CUDA_HOME to the toolkit, or FERRY_LIBDEVICE to the file");
}

absl::StatusOr<std::string> FindRocmBitcodeFolder() {
  return Find(nullptr, "amdgcn/bitcode", "/usr/lib/x86_64-linux-gnu/amdgcn/bitcode",
              "ROCm's device libraries were not found; install rocm-device-libs, or set ROCM_PATH");
}

absl::StatusOr<std::string> FindAmdLinker() {
  const auto on_path = llvm::sys::findProgramByName("ld.lld");
  return Find(FERRY_LLVM_TOOLS_DIR "/ld.lld", "llvm/bin/ld.lld", on_path ? *on_path : "",
              "AMD code objects are linked with ld.lld, which was not found; install lld");
}

}  // namespace ferry
