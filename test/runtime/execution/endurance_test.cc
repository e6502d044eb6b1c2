// One program with a loop, transfers, kernels and host calls, under faults and under load.
#include <malloc.h>

#include <thread>

#include "test/runtime/execution/faulty_device.h"
#include "test/runtime/execution/test_programs.h"

namespace ferry {
namespace {

using testing::AnyOf;

constexpr int64_t kLayers = 3;

uint64_t Expected(uint64_t state, const Words& weights) {
  for (const uint64_t weight : weights) state = Mixed(Mixed(state, weight), weight);
  return Mixed(Mixed(state, weights[0]), 7);
}

auto NamesItsPlace() {
  return AnyOf(FailsWith("step '"), FailsWith("allocating "), FailsWith("starting the run"));
}

class Endurance : public ExecutionTest {
 protected:
  Endurance() { Reopen(); }

  void Reopen() {
    device_ = std::make_shared<FaultyDevice>();
    executor_ = ValueOf(Executor::Create(device_));
  }

  std::shared_ptr<const Program> MakeProgram() {
    ProgramBuilder b;
    const PlacedSlice state = b.Donated(1);
    const PlacedSlice weights = b.Argument(kLayers, kHost);
    const PlacedSlice out = b.Result(1, kHost);
    const PlacedSlice index = b.Temporary(1);
    const PlacedSlice word = b.Temporary(1);
    const int32_t loop = b.NewLoop();
    const PlacedSlice ring = Ring(b.Temporary(2), loop);
    const auto callee =
        HostMixProgram(1, [this] { return device_->MaybeFail("host computation"); });
    const auto mix_on_host = [&](PlacedSlice from) {
      return std::make_shared<HostCall>(
          HostCall{callee, {b.Operand(state), b.Operand(from)}, {b.Operand(state)}});
    };
    const auto overlapped = mix_on_host(ring);
    const auto awaited = mix_on_host(word);
    const PlacedSlice seven = b.Constant({7});
    return b.Build(Steps(Repeat(loop, kLayers,
                                Steps(LoadWord("load", weights, IterationExpr(loop), ring),
                                      Mix("layer", ring, state), Start("start", overlapped),
                                      Zero("index", index), Done("done", overlapped))),
                         LoadWord("pick", weights, LoadExpr(index.slice, ElementType::kS64), word),
                         Start("start", awaited), Done("done", awaited), Mix("last", seven, state),
                         Copy("save", state, out)));
  }

  // Checks the results of a run that succeeds.
  absl::Status Step(const Executable& executable, uint64_t state) {
    const Words weights = {state + 1, 5, 9};
    std::vector<Buffer> buffers = {Upload({state}), Upload(weights, kHost)};
    FERRY_ASSIGN_OR_RETURN(buffers, executable.Run(std::move(buffers)));
    EXPECT_EQ(Download(buffers[1]), Words{Expected(state, weights)});
    return absl::OkStatus();
  }

  PoolCounters Pool(MemorySpace space) { return ValueOf(device_->default_pool(space).Counters()); }

  // Returns the run's status, or nothing if it has no more than `count` operations.
  std::optional<absl::Status> FailOperation(int64_t count, bool late) {
    Reopen();
    const auto executable = Load(MakeProgram());
    std::vector<Buffer> arguments = {Upload({1}), Upload({2, 3, 4}, kHost)};
    device_->FailAfter(count, late);
    absl::Status status = executable->Run(std::move(arguments)).status();
    if (!device_->Disarm()) return std::nullopt;
    EXPECT_THAT(status, FailsWith("injected fault"));
    EXPECT_EQ(device_->unfinished_work(), 0);
    EXPECT_EQ(device_->frees_during_work(), 0);
    EXPECT_EQ(Pool(kDevice).used + Pool(kHost).used, 0);
    EXPECT_THAT(Step(*executable, 1), Succeeds()) << "after " << status;
    return status;
  }

  std::shared_ptr<FaultyDevice> device_;
};

TEST_F(Endurance, EachOperationCanFailToBeEnqueued) {
  int64_t count = 0;
  for (; const std::optional<absl::Status> status = FailOperation(count, /*late=*/false); ++count) {
    EXPECT_THAT(*status, NamesItsPlace());
  }
  EXPECT_GT(count, 50);
}

TEST_F(Endurance, EachOperationCanFailOnItsStream) {
  int64_t count = 0;
  for (; const std::optional<absl::Status> status = FailOperation(count, /*late=*/true); ++count) {
    EXPECT_THAT(*status, NamesItsPlace());
  }
  EXPECT_GT(count, 50);
}

TEST_F(Endurance, ALateFailureNamesItsOwnStepAndNotTheOneThatWaits) {
  ProgramBuilder b;
  const PlacedSlice index = b.Donated(1);
  const PlacedSlice table = b.Argument(2, kHost);
  const auto fail = [](uint64_t*) { return absl::DataLossError("dropped it"); };
  const auto executable = Load(
      b.Build(Steps(Custom("culprit", Lane::kCompute, {Writes(index.slice)}, index.slice, fail),
                    LoadWord("witness", table, LoadExpr(index.slice, ElementType::kS64), index))));
  EXPECT_EQ(TryRun(*executable, {{0}, {1, 2}}).status(),
            absl::DataLossError("step 'culprit': dropped it"));
}

TEST_F(Endurance, EachOperationOfLoadingCanFail) {
  for (int64_t count = 0;; ++count) {
    device_->FailAfter(count, /*late=*/false);
    const absl::Status status = Executable::Load(executor_, MakeProgram()).status();
    if (!device_->Disarm()) {
      EXPECT_THAT(status, Succeeds());
      EXPECT_GE(count, 4);
      return;
    }
    EXPECT_THAT(status, AnyOf(FailsWith("loading kernels: injected"),
                              FailsWith("uploading constants: injected")));
  }
}

TEST_F(Endurance, EightThreadsShareAnExecutable) {
  const auto executable = Load(MakeProgram());
  std::vector<std::jthread> threads(8);
  for (uint64_t t = 0; t < threads.size(); ++t) {
    threads[t] = std::jthread([&, t] {
      for (uint64_t i = 0; i < 50; ++i) EXPECT_THAT(Step(*executable, (t * 100) + i), Succeeds());
    });
  }
}

TEST_F(Endurance, MemoryStaysFlatOverTenThousandSteps) {
  const auto executable = Load(MakeProgram());
  const auto run = [&](uint64_t steps) {
    for (uint64_t i = 0; i < steps; ++i) ASSERT_THAT(Step(*executable, i), Succeeds());
  };
  const auto held = [&] {
    return std::tuple(device_->objects_created(), Pool(kDevice).reserved, Pool(kHost).reserved);
  };
  run(1);
  const auto before = held();
  const size_t heap_before = mallinfo2().uordblks;
  constexpr uint64_t kSteps = 10000;
  run(kSteps);
  EXPECT_EQ(held(), before);
  // The smallest block that a step could leak is larger than this.
  EXPECT_LT(mallinfo2().uordblks, heap_before + (16 * kSteps));
}

}  // namespace
}  // namespace ferry
