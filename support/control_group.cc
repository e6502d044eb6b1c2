#include "ferry/support/control_group.h"

#include <algorithm>
#include <fstream>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "ferry/support/math.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

void Tighten(std::optional<int64_t>& bound, int64_t value) {
  bound = std::min(bound.value_or(value), value);
}

void AddMemory(const std::string& group, bool is_unified, ControlGroupLimits& limits) {
  const auto read = [&](const char* file, const std::string& key = "") {
    return ReadSystemNumber(Cat(group, "/memory.", file), key);
  };
  // Above "high" a group is not killed, but swaps and is held up.
  for (const char* file : {"max", "high", "limit_in_bytes"}) {
    const std::optional<int64_t> limit = read(file);
    if (!limit || *limit >= int64_t{1} << 62) continue;
    int64_t used = read(is_unified ? "current" : "usage_in_bytes").value_or(0);
    for (const char* cached : {"active_file", "inactive_file"}) {
      used -= read("stat", Cat(is_unified ? "" : "total_", cached)).value_or(0);
    }
    Tighten(limits.memory_bytes, *limit);
    Tighten(limits.memory_left, std::clamp<int64_t>(*limit - used, 0, *limit));
  }
}

void AddCores(const std::string& group, ControlGroupLimits& limits) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group + "/cpu.max") >> quota >> period)) {
    quota = ReadSystemNumber(group + "/cpu.cfs_quota_us").value_or(0);
    period = ReadSystemNumber(group + "/cpu.cfs_period_us").value_or(0);
  }
  if (quota > 0 && period > 0) Tighten(limits.cores, CeilDiv(quota, period));
}

}  // namespace

std::optional<int64_t> ReadSystemNumber(const std::string& path, const std::string& key) {
  std::ifstream file(path);
  for (std::string word; !key.empty() && file >> word && word != key;) {
  }
  int64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

ControlGroupLimits ReadControlGroupLimits(const std::string& root) {
  ControlGroupLimits limits;
  std::ifstream memberships(root + "/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::string& controllers = fields[1];
    const auto controls = [&](const char* name) {
      return controllers.empty() || absl::StrContains(Cat(",", controllers, ","), name);
    };
    // Each group above sets limits too. In a container, the deeper folders may not exist.
    for (std::string path = fields[2] + "/"; path.find('/') != std::string::npos;) {
      path.resize(path.rfind('/'));
      const std::string group = Cat(root, "/sys/fs/cgroup/", controllers, path);
      if (controls(",memory,")) AddMemory(group, controllers.empty(), limits);
      if (controls(",cpu,")) AddCores(group, limits);
    }
  }
  return limits;
}

}  // namespace ferry
