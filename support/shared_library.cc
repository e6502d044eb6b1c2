#include "ferry/support/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include <vector>

#include "absl/strings/str_split.h"
#include "ferry/support/environment.h"
#include "ferry/support/strings.h"
#include "ferry/support/vendor_folders.h"

namespace ferry {
namespace {

// The empty prefix leaves the search to the system's loader. Wheels come before that, because JAX
// and PyTorch expect the wheels' libraries, and a process keeps whichever copy it loads first.
std::vector<std::string> SearchPrefixes() {
  std::vector<std::string> prefixes;
  const std::string given = EnvironmentVariable("LD_LIBRARY_PATH");
  for (const absl::string_view folder : absl::StrSplit(given, ':', absl::SkipEmpty())) {
    prefixes.push_back(Cat(folder, "/"));
  }
  for (const std::string& folder : WheelFolders()) prefixes.push_back(folder + "/lib/");
  prefixes.emplace_back();
  for (const std::string& folder : VendorFolders()) {
    prefixes.insert(prefixes.end(), {folder + "/lib64/", folder + "/lib/"});
  }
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
    if (void* loaded = dlopen(Cat(file).c_str(), RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD)) {
      return SharedLibrary(loaded, Cat(title, " (", file, ")"));
    }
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
  return absl::NotFoundError(
      Cat("cannot load ", title, ": looked for ", tried,
          " on the library path, in the CUDA and ROCm folders and in NVIDIA's wheels", obstacle,
          "; see 'ferry-run --doctor'"));
}

absl::Status SharedLibrary::status() const {
  if (missing_.empty()) return absl::OkStatus();
  return absl::NotFoundError(Cat(label_, " lacks ", missing_, "; it may be too old"));
}

std::string SharedLibrary::path() const {
  link_map* loaded = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) == 0 ? loaded->l_name
                                                                            : label_;
}

void* SharedLibrary::Address(const char* symbol) const { return dlsym(handle_, symbol); }

void SharedLibrary::NoteMissing(const char* symbol) {
  Append(missing_, missing_.empty() ? "" : ", ", symbol);
}

}  // namespace ferry
