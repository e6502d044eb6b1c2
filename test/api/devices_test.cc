// What JAX never writes: replicas, the other modes of groups, and any reducer.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

#include "ferry/api/ferry.h"
#include "ferry/api/saving.h"
#include "ferry/ir/parser.h"
#include "ferry/runtime/collectives/job.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

using Rows = std::vector<std::vector<int32_t>>;
constexpr int kRanks = 4;

// Runs `body` on four ranks and gives each one's result. It may use `x`, which is {id, id + 100}
// for id = 10 * replica + partition.
Rows OnEachDevice(std::string_view body) {
  const std::string text = Cat(R"(HloModule m, replica_count=2, num_partitions=2
add { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT c = s32[] add(a, b) }
bits { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT c = s32[] xor(a, b) }
last { a = s32[] parameter(0)  ROOT b = s32[] parameter(1) }
ENTRY main {
  replica = u32[] replica-id()
  partition = u32[] partition-id()
  ten = u32[] constant(10)
  tens = u32[] multiply(replica, ten)
  id = u32[] add(tens, partition)
  signed = s32[] convert(id)
  ids = s32[2] broadcast(signed), dimensions={}
  offsets = s32[2] constant({0, 100})
  x = s32[2] add(ids, offsets)
)",
                               body, "\n}");
  const std::unique_ptr<Module> module = ParseModule({"test", text}).value();
  const std::string saved = SaveProgram(*Compiler({}).Compile(*module).value().program, {}).value();
  std::vector<std::shared_ptr<Executor>> executors;
  std::vector<std::unique_ptr<Executable>> executables;
  while (executors.size() < kRanks) {
    const auto& it = executors.emplace_back(Executor::Open(Platform::kHost).value());
    executables.push_back(
        Executable::Load(it, LoadProgram(saved, it->device()).value().program).value());
  }
  Job job({.process_of_device = std::vector<int>(kRanks)});
  JointRun run(job, std::make_shared<Team>(executables[0]->program(), Dims{3, 1, 0, 2}));
  Rows rows(kRanks);
  std::vector<std::jthread> threads;
  threads.reserve(kRanks);
  for (int rank = 0; rank < kRanks; ++rank) {
    threads.emplace_back([&, rank] {
      const auto run_checked = [&](Peers& peers) -> absl::Status {
        FERRY_ASSIGN_OR_RETURN(
            const std::vector<Buffer> results,
            executables[rank]->Run({}, {.shuffle = rank, .check_uses = true, .peers = &peers}));
        rows[rank].resize(results[0].shape().element_count());
        return results[0].ToBytes(rows[rank].data());
      };
      EXPECT_EQ(run.RunRank(rank, run_checked), absl::OkStatus());
    });
  }
  threads.clear();
  return rows;
}

TEST(DevicesTest, GroupsWithoutAChannelAreOfReplicas) {
  EXPECT_EQ(OnEachDevice("ROOT y = s32[2] all-reduce(x), replica_groups={}, to_apply=add"),
            (Rows{{10, 210}, {12, 212}, {10, 210}, {12, 212}}));
  EXPECT_EQ(OnEachDevice("ROOT y = s32[2] collective-permute(x), source_target_pairs={{1,0}}"),
            (Rows{{10, 110}, {11, 111}, {0, 0}, {0, 0}}));
}

TEST(DevicesTest, AChannelMakesThemPartitionsOrWholeReplicas) {
  EXPECT_EQ(
      OnEachDevice(
          "ROOT y = s32[2] all-to-all(x), channel_id=1, replica_groups={{1,0}}, dimensions={0}"),
      (Rows{{101, 100}, {1, 0}, {111, 110}, {11, 10}}));
  EXPECT_EQ(
      OnEachDevice("ROOT y = s32[2] collective-broadcast(x), channel_id=1, replica_groups={{1}}"),
      (Rows{{0, 0}, {1, 101}, {0, 0}, {11, 111}}));
  EXPECT_EQ(
      OnEachDevice(
          "ROOT y = s32[8] all-gather(x), channel_id=1, replica_groups={{1,0}}, dimensions={0}"),
      Rows(kRanks, {10, 110, 11, 111, 0, 100, 1, 101}));
}

TEST(DevicesTest, TwoModesOfOneSpellingAreNotMerged) {
  EXPECT_EQ(OnEachDevice(R"(a = s32[2] all-reduce(x), replica_groups={{0,1}}, to_apply=add
      b = s32[2] all-reduce(x), channel_id=1, replica_groups={{0,1}}, to_apply=add
      ROOT y = s32[2] subtract(b, a))"),
            (Rows{{12, 212}, {10, 210}, {12, 212}, {10, 210}}));
}

TEST(DevicesTest, AnyReducerIsAppliedInTheGroupsOrder) {
  const std::string_view groups =
      "channel_id=1, use_global_device_ids=true, replica_groups={{3,0},{1,2}}";
  EXPECT_EQ(OnEachDevice(Cat("ROOT y = s32[2] all-reduce(x), to_apply=bits, ", groups)),
            (Rows{{11, 100 ^ 111}, {1 ^ 10, 101 ^ 110}, {1 ^ 10, 101 ^ 110}, {11, 100 ^ 111}}));
  EXPECT_EQ(OnEachDevice(
                Cat("ROOT y = s32[1] reduce-scatter(x), dimensions={0}, to_apply=last, ", groups)),
            (Rows{{100}, {10}, {110}, {0}}));
}

TEST(DevicesTest, SeveralOperandsAndAsynchronousSpellings) {
  EXPECT_EQ(
      OnEachDevice(R"(n = s32[2] negate(x)
      t = (s32[2], s32[2]) all-to-all(x, n), replica_groups={{0,1}}
      a = s32[2] get-tuple-element(t), index=0
      b = s32[2] get-tuple-element(t), index=1
      ROOT y = s32[4] concatenate(a, b), dimensions={0})"),
      (Rows{{0, 100, 10, 110}, {1, 101, 11, 111}, {0, -100, -10, -110}, {-1, -101, -11, -111}}));
  EXPECT_EQ(OnEachDevice(R"(s = s32[2] all-reduce-start(x), replica_groups={}, to_apply=add
      ROOT y = s32[2] all-reduce-done(s))"),
            (Rows{{10, 210}, {12, 212}, {10, 210}, {12, 212}}));
}

}  // namespace
}  // namespace ferry
