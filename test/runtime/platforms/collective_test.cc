// Gloo and the stand-in for NCCL with three ranks, and a real NCCL or RCCL with one.

#include <functional>
#include <numeric>
#include <thread>

#include "ferry/runtime/collectives/job.h"
#include "ferry/runtime/execution/executable.h"
#include "ferry/runtime/program/steps/collective_thunk.h"
#include "test/runtime/platforms/fake_nccl.h"
#include "test/runtime/platforms/platform_test.h"

namespace ferry {
namespace {

using Kind = CollectiveDescriptor::Kind;
using Numbers = std::vector<int32_t>;
using Outcomes = std::vector<absl::StatusOr<Numbers>>;

// The elements of rank r are 10 r + 1, 10 r + 2 and so on.
int32_t Element(int64_t rank, int64_t i) { return static_cast<int32_t>(10 * rank + i + 1); }

class CollectiveTest : public PlatformTest {
 protected:
  void SetUp() override {
    PlatformTest::SetUp();
    if (device_ == nullptr) return;
    const bool is_real_gpu = GetParam() == "cuda" || GetParam() == "rocm";
    if (is_real_gpu && !OpenNccl(device_->description().platform).ok()) GTEST_SKIP() << "no NCCL";
    ranks_ = is_real_gpu ? 1 : 3;
    for (int i = 0; i < ranks_; ++i)
      executors_.push_back(Executor::Create(OpenAnother().value()).value());
    Start(std::chrono::minutes(1));
  }

  void Start(std::chrono::milliseconds timeout) {
    JobSettings settings = {.process_of_device = std::vector<int>(ranks_), .timeout = timeout};
    if (GetParam() == "fake_cuda") settings.connect = std::bind_front(ConnectWithNccl, FakeNccl());
    job_ = std::make_unique<Job>(std::move(settings));
  }

  // In reverse, so that a member's place is not its rank.
  CollectiveDescriptor OverAll(Kind kind, Opcode reduction = Opcode::kAdd) const {
    Dims group = Sequence(ranks_);
    std::ranges::reverse(group);
    return {kind, ElementType::kS32, reduction, ranks_, {group}};
  }

  static std::shared_ptr<Program> Repeating(const CollectiveDescriptor& collective, int64_t inputs,
                                            int64_t outputs, int times = 1) {
    auto program = std::make_shared<Program>();
    program->name = "joint";
    program->argument_shapes = {Shape(ElementType::kS32, {inputs})};
    program->result_shapes = {Shape(ElementType::kS32, {outputs})};
    program->allocations = {{.size = 4 * inputs, .argument = 0},
                            {.size = 4 * outputs, .result = 0}};
    while (times-- > 0) {
      program->thunks.push_back(std::make_unique<CollectiveThunk>(
          "step", collective, Slice{0, 0, 4 * inputs}, Slice{1, 0, 4 * outputs}));
    }
    return program;
  }

  absl::StatusOr<Numbers> RunOn(Peers& peers, const std::shared_ptr<Program>& program) {
    const std::shared_ptr<Executor>& executor = executors_[peers.rank()];
    Numbers numbers(program->argument_shapes[0].element_count());
    std::iota(numbers.begin(), numbers.end(), Element(peers.rank(), 0));
    FERRY_ASSIGN_OR_RETURN(const auto executable, Executable::Load(executor, program));
    FERRY_ASSIGN_OR_RETURN(
        Buffer input, Buffer::FromBytes(executor, program->argument_shapes[0], numbers.data()));
    FERRY_ASSIGN_OR_RETURN(const std::vector<Buffer> results,
                           executable->Run({input}, {.peers = &peers}));
    numbers.resize(program->result_shapes[0].element_count());
    FERRY_RETURN_IF_ERROR(results[0].ToBytes(numbers.data()));
    return numbers;
  }

  // The last rank runs `last` instead, if there is one.
  Outcomes Run(const std::shared_ptr<Program>& program,
               const std::function<absl::Status(Peers&)>& last = nullptr) {
    JointRun run(*job_, std::make_shared<Team>(*program, Sequence(ranks_)));
    Outcomes outcomes(ranks_);
    std::vector<std::jthread> threads;
    threads.reserve(ranks_);
    for (int rank = 0; rank < ranks_; ++rank) {
      threads.emplace_back([&, rank] {
        const absl::Status status = run.RunRank(rank, [&](Peers& peers) {
          if (last && rank == ranks_ - 1) return last(peers);
          outcomes[rank] = RunOn(peers, program);
          return outcomes[rank].status();
        });
        if (!status.ok()) outcomes[rank] = status;
      });
    }
    threads.clear();
    return outcomes;
  }

  void Expect(const std::shared_ptr<Program>& program,
              const std::function<int32_t(int64_t rank, int64_t i)>& expected) {
    const Outcomes outcomes = Run(program);
    for (int rank = 0; rank < ranks_; ++rank) {
      ASSERT_OK(outcomes[rank]);
      for (int64_t i = 0; i < program->result_shapes[0].element_count(); ++i) {
        ASSERT_EQ(outcomes[rank]->at(i), expected(rank, i)) << "rank " << rank << " at " << i;
      }
    }
  }

  int64_t Mirror(int64_t rank) const { return ranks_ - 1 - rank; }
  int32_t Sum(int64_t i) const { return ranks_ * (Element(0, i) + Element(ranks_ - 1, i)) / 2; }

  // Goes through the run's first collective, does `then`, and waits until the run has failed.
  absl::Status Stall(Peers& peers, void (*then)()) {
    FERRY_RETURN_IF_ERROR(RunOn(peers, Repeating(OverAll(Kind::kAllReduce), 2, 2)).status());
    then();
    while (peers.status().ok()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return absl::OkStatus();
  }

  int ranks_ = 0;
  std::vector<std::shared_ptr<Executor>> executors_;
  std::unique_ptr<Job> job_;
};

TEST_P(CollectiveTest, Reduces) {
  // More often than may be in flight.
  Expect(Repeating(OverAll(Kind::kAllReduce), 5, 5, 150),
         [&](int64_t, int64_t i) { return Sum(i); });
  Expect(Repeating(OverAll(Kind::kAllReduce, Opcode::kMaximum), 2, 2),
         [&](int64_t, int64_t i) { return Element(ranks_ - 1, i); });
  Expect(Repeating(OverAll(Kind::kAllReduce, Opcode::kMultiply), 1, 1),
         [&](int64_t, int64_t) { return ranks_ == 1 ? 1 : 1 * 11 * 21; });
  Expect(Repeating(OverAll(Kind::kReduceScatter), 2L * ranks_, 2),
         [&](int64_t rank, int64_t i) { return Sum(2 * Mirror(rank) + i); });
}

TEST_P(CollectiveTest, Moves) {
  Expect(Repeating(OverAll(Kind::kAllGather), 2, 2L * ranks_),
         [&](int64_t, int64_t i) { return Element(Mirror(i / 2), i % 2); });
  Expect(Repeating(OverAll(Kind::kAllToAll), 2L * ranks_, 2L * ranks_),
         [&](int64_t rank, int64_t i) { return Element(Mirror(i / 2), 2 * Mirror(rank) + i % 2); });
  Expect(Repeating(OverAll(Kind::kBroadcast), 3, 3),
         [&](int64_t, int64_t i) { return Element(ranks_ - 1, i); });
  Expect(Repeating({Kind::kPermute, {}, {}, ranks_, {{0, ranks_ - 1}}}, 3, 3),
         [&](int64_t rank, int64_t i) { return rank == ranks_ - 1 ? Element(0, i) : 0; });
  Expect(Repeating({.rank_count = ranks_}, 1, 1), [](int64_t rank, int64_t) { return rank; });
}

TEST_P(CollectiveTest, OneFailureEndsAllAndTheNextRunSucceeds) {
  const auto program = Repeating(OverAll(Kind::kAllReduce), 2, 2, 200);
  const auto fail_at_once = [](Peers&) { return absl::InternalError("no luck"); };
  const auto fail_later = [&](Peers& peers) {
    FERRY_RETURN_IF_ERROR(RunOn(peers, Repeating(OverAll(Kind::kAllReduce), 2, 2)).status());
    return fail_at_once(peers);
  };
  for (const Outcomes& outcomes : {Run(program, fail_at_once), Run(program, fail_later)}) {
    EXPECT_THAT(outcomes.back(), FailsWith(Code::kInternal, "no luck"));
    for (int rank = 0; rank + 1 < ranks_; ++rank) {
      EXPECT_THAT(outcomes[rank], FailsWith(Code::kInternal, "device 2 failed: no luck"));
    }
  }
  Expect(program, [&](int64_t, int64_t i) { return Sum(i); });
}

TEST_P(CollectiveTest, AStallIsNamedAfterTheTimeout) {
  if (ranks_ == 1) GTEST_SKIP() << "needs peers";
  Start(std::chrono::seconds(2));
  EXPECT_THAT(Run(Repeating(OverAll(Kind::kAllReduce), 2, 2, 200),
                  [&](Peers& it) { return Stall(it, [] {}); }),
              testing::Each(FailsWith(Code::kDeadlineExceeded, "device 2 did not come")));
}

TEST_P(CollectiveTest, TheLibrarysOwnErrorIsPassedOn) {
  if (GetParam() != "fake_cuda") GTEST_SKIP() << "needs a network that can be broken";
  const auto break_later = [&](Peers& peers) { return Stall(peers, BreakFakeNetwork); };
  EXPECT_THAT(Run(Repeating(OverAll(Kind::kAllReduce), 2, 2, 2), break_later),
              testing::Each(FailsWith(Code::kUnavailable, "NCCL failed: remote error")));
}

TEST_P(CollectiveTest, NeedsPeersAndSoundSteps) {
  const auto program = Repeating({.rank_count = 2}, 1, 1);
  const Buffer input = Buffer::Allocate(executors_[0], program->argument_shapes[0]).value();
  EXPECT_THAT(Executable::Load(executors_[0], program).value()->Run({input}),
              FailsWith(Code::kFailedPrecondition, "is for 2 devices, but runs on 1"));
  for (const auto& unsound : {Repeating(OverAll(Kind::kAllGather), 2, 7),
                              Repeating(OverAll(Kind::kAllReduce, Opcode::kXor), 2, 2),
                              Repeating({Kind::kAllGather, {}, {}, 2, {{0}}}, 2, 2),
                              Repeating({Kind::kPermute, {}, {}, 2, {{0, 2}}}, 2, 2)}) {
    EXPECT_THAT(Executable::Load(executors_[0], unsound).status().message(),
                testing::HasSubstr("do not suit"));
  }
}

INSTANTIATE_FOR_ALL_PLATFORMS(CollectiveTest);

}  // namespace
}  // namespace ferry
