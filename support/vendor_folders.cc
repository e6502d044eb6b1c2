#include "ferry/support/vendor_folders.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_split.h"
#include "ferry/support/environment.h"

namespace ferry {
namespace {

using std::filesystem::path;

// Later versions first: cu13 before cu12, and both before cuda_nvcc.
std::vector<path> FoldersIn(const path& parent) {
  std::error_code absent;
  std::vector<path> folders(std::filesystem::directory_iterator(parent, absent), {});
  std::ranges::sort(folders, {}, [](const path& it) {
    const std::string name = it.filename();
    return std::pair(name.starts_with("cu1") ? -std::strtol(&name[2], nullptr, 10) : 0, name);
  });
  return folders;
}

std::vector<path> SitePackages() {
  const std::vector<std::string> given =
      absl::StrSplit(EnvironmentVariable("FERRY_SITE_PACKAGES"), ':', absl::SkipEmpty());
  std::vector<path> sites(given.begin(), given.end());
  sites.push_back(path(LibraryFolder()) / "../..");  // From ferry/lib.
  for (const std::string& environment :
       {EnvironmentVariable("VIRTUAL_ENV"), EnvironmentVariable("CONDA_PREFIX")}) {
    if (environment.empty()) continue;
    for (const path& python : FoldersIn(path(environment) / "lib")) {
      if (python.filename().string().starts_with("python3"))
        sites.push_back(python / "site-packages");
    }
  }
  return sites;
}

}  // namespace

std::string LibraryFolder() {
  static const std::string& folder = *new std::string([] {
    Dl_info self = {};
    link_map* object = nullptr;
    dladdr1(reinterpret_cast<void*>(SitePackages), &self, reinterpret_cast<void**>(&object),
            RTLD_DL_LINKMAP);
    // Unlike the file's name, this does not depend on the working directory.
    std::array<char, PATH_MAX> origin = {};
    if (object != nullptr && *object->l_name != 0 &&
        dlinfo(object, RTLD_DI_ORIGIN, origin.data()) == 0) {
      return path(origin.data());
    }
    std::error_code unknown;
    return std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path() / "../lib";
  }());
  return folder;
}

std::vector<std::string> WheelFolders() {
  std::vector<std::string> folders;
  for (const path& site : SitePackages()) {
    for (const path& wheel : FoldersIn(site / "nvidia"))
      folders.push_back(wheel.lexically_normal());
  }
  return folders;
}

std::vector<std::string> VendorFolders() {
  std::vector<std::string> folders = WheelFolders();
  folders.insert(folders.begin(),
                 {EnvironmentVariable("CUDA_HOME"), EnvironmentVariable("CUDA_PATH"),
                  EnvironmentVariable("ROCM_PATH")});
  folders.insert(folders.end(),
                 {EnvironmentVariable("CONDA_PREFIX"), "/usr/local/cuda", "/opt/rocm"});
  std::erase(folders, "");
  return folders;
}

}  // namespace ferry
