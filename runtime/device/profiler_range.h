#pragma once

#include <string>

namespace ferry {

// Names this thread's work, for as long as the object lives, in an NVTX profiler such as Nsight
// Systems. Does nothing without a profiler, or in a build that did not find the NVTX headers.
class ProfilerRange {
 public:
  explicit ProfilerRange(const std::string& name);
  ~ProfilerRange();

  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
};

}  // namespace ferry
