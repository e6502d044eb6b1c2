#include "ferry/support/shared_library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <vector>

#include "ferry/support/strings.h"

namespace ferry {
namespace {

// The empty prefix leaves the search to the system's loader.
std::vector<std::string> SearchPrefixes() {
  std::vector<std::string> prefixes = {""};
  auto add_installation = [&](const char* root) {
    if (root == nullptr || *root == '\0') return;
    prefixes.push_back(Cat(root, "/lib64/"));
    prefixes.push_back(Cat(root, "/lib/"));
  };
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "ROCM_PATH"}) {
    add_installation(std::getenv(variable));
  }
  for (const char* root : {"/usr/local/cuda", "/opt/rocm"}) add_installation(root);
  return prefixes;
}

}  // namespace

absl::StatusOr<SharedLibrary> SharedLibrary::Open(std::string_view title,
                                                  absl::Span<const std::string_view> files) {
  const std::vector<std::string> prefixes = SearchPrefixes();
  std::string tried;
  std::string obstacle;
  for (std::string_view file : files) {
    Append(tried, tried.empty() ? "" : ", ", file);
    for (const std::string& prefix : prefixes) {
      const std::string path = Cat(prefix, file);
      if (void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
        return SharedLibrary(handle, Cat(title, " (", path, ")"));
      }
      // A file that is there but does not load, say for want of another, is worth a mention.
      const std::string_view reason = dlerror();
      const bool absent = reason.starts_with(Cat(path, ": cannot open"));
      if (!absent && obstacle.empty()) obstacle = Cat(" (", reason, ")");
    }
  }
  return absl::NotFoundError(Cat("cannot load ", title, ": looked for ", tried,
                                 " on the library path and in the CUDA and ROCm folders",
                                 obstacle));
}

absl::Status SharedLibrary::status() const {
  if (missing_.empty()) return absl::OkStatus();
  return absl::NotFoundError(Cat(label_, " lacks ", missing_, "; it may be too old"));
}

void* SharedLibrary::Address(const char* symbol) const { return dlsym(handle_, symbol); }

void SharedLibrary::NoteMissing(const char* symbol) {
  Append(missing_, missing_.empty() ? "" : ", ", symbol);
}

}  // namespace ferry
