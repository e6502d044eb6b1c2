// What Ferry reads of the system, from files as Linux lays them out.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "ferry/runtime/platforms/gpu/cards_on_bus.h"
#include "ferry/support/control_group.h"

namespace ferry {
namespace {

class SystemTest : public testing::Test {
 protected:
  ~SystemTest() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& name, const std::string& contents) {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << contents << '\n';
  }

  const std::filesystem::path root_ =
      testing::TempDir() + "/ferry_system_" + std::to_string(getpid());
};

TEST_F(SystemTest, TheTightestGroupAboveCounts) {
  Write("proc/self/cgroup", "0::/job/step");
  Write("sys/fs/cgroup/job/step/memory.max", "max");
  Write("sys/fs/cgroup/job/step/cpu.max", "max 100000");
  Write("sys/fs/cgroup/job/memory.max", "9000");
  Write("sys/fs/cgroup/job/memory.high", "8000");
  Write("sys/fs/cgroup/job/memory.current", "5000");
  Write("sys/fs/cgroup/job/memory.stat", "anon 4000\ninactive_file 700\nactive_file 300");
  Write("sys/fs/cgroup/cpu.max", "250000 100000");
  const ControlGroupLimits limits = ReadControlGroupLimits(root_);
  EXPECT_EQ(limits.memory_bytes, 8000);
  EXPECT_EQ(limits.memory_left, 4000);
  EXPECT_EQ(limits.cores, 3);
}

TEST_F(SystemTest, AContainerOfTheFirstVersionSeesOnlyItsOwnGroup) {
  Write("proc/self/cgroup", "5:cpuset:/docker/a\n4:memory:/docker/a\n2:cpu,cpuacct:/docker/a");
  Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1");
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000");
  EXPECT_EQ(ReadControlGroupLimits(root_).memory_bytes, std::nullopt);
  EXPECT_EQ(ReadControlGroupLimits(root_).cores, std::nullopt);

  Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000");
  Write("sys/fs/cgroup/memory/memory.usage_in_bytes", "5000");
  Write("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 700");
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000");
  const ControlGroupLimits limits = ReadControlGroupLimits(root_);
  EXPECT_EQ(limits.memory_bytes, 9000);
  EXPECT_EQ(limits.memory_left, 4700);
  EXPECT_EQ(limits.cores, 2);
}

TEST_F(SystemTest, ACardIsSeenWithNoDriver) {
  const auto add = [&](const std::string& address, const char* vendor, const char* kind) {
    Write(address + "/vendor", vendor);
    Write(address + "/class", kind);
  };
  add("sound", "0x10de", "0x040300");
  add("part of a CPU", "0x1002", "0x030000");
  EXPECT_EQ(gpu::CardOnBus(Platform::kCuda, root_), "");
  EXPECT_EQ(gpu::CardOnBus(Platform::kRocm, root_), "");
  add("0000:01:00.0", "0x10de", "0x030200");
  add("0000:02:00.0", "0x1002", "0x120000");
  EXPECT_EQ(gpu::CardOnBus(Platform::kCuda, root_), "0000:01:00.0");
  EXPECT_EQ(gpu::CardOnBus(Platform::kRocm, root_), "0000:02:00.0");
}

}  // namespace
}  // namespace ferry
