// The execution graph, the planned waits and their verifier, with nothing run.
#include <map>

#include "ferry/runtime/checks/execution_graph.h"
#include "ferry/runtime/checks/printer.h"
#include "ferry/runtime/checks/verifier.h"
#include "ferry/runtime/ordering/schedule.h"
#include "ferry/support/strings.h"
#include "test/runtime/execution/test_programs.h"

namespace ferry {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

Slice Bytes(int64_t begin, int64_t end, int32_t allocation = 0) {
  return {allocation, begin, end - begin};
}

ThunkPtr Using(BufferUses uses, const std::vector<ResourceUse>& resources = {}) {
  ThunkPtr thunk = Custom("step", Lane::kCompute, std::move(uses));
  for (const ResourceUse& use : resources) thunk->AddResourceUse(use);
  return thunk;
}

// "0>1" for an execution edge, "0~1" for a scheduling edge.
std::vector<std::string> EdgesOf(const ThunkSequence& thunks) {
  const ExecutionGraph graph(thunks);
  std::vector<std::string> edges;
  for (size_t i = 0; i < graph.nodes().size(); ++i) {
    for (const auto [to, kind] : graph.nodes()[i].out) {
      edges.push_back(Cat(i, kind == EdgeKind::kExecution ? ">" : "~", to));
    }
  }
  return edges;
}

TEST(ExecutionGraph, OnlyOverlappingUsesWithAWriteConflict) {
  EXPECT_THAT(EdgesOf(Steps(Using({Writes(Bytes(0, 8))}), Using({Writes(Bytes(8, 16))}),
                            Using({Writes(Bytes(0, 8, 1))}), Using({Writes(Bytes(4, 4))}))),
              IsEmpty());
  EXPECT_THAT(EdgesOf(Steps(Using({Reads(Bytes(0, 8))}), Using({Reads(Bytes(0, 8))}),
                            Using({Scratch(Bytes(7, 9))}), Using({Consumes(Bytes(8, 9))}))),
              ElementsAre("0>2", "1>2", "2>3"));
}

TEST(ExecutionGraph, ADiamondHasNoShortcut) {
  const ThunkSequence thunks =
      Steps(Using({Writes(Bytes(0, 1))}), Using({Reads(Bytes(0, 1)), Writes(Bytes(1, 2))}),
            Using({Reads(Bytes(0, 1)), Writes(Bytes(2, 3))}), Using({Reads(Bytes(0, 3))}));
  EXPECT_THAT(EdgesOf(thunks), ElementsAre("0>1", "0>2", "1>3", "2>3"));
  const ExecutionGraph graph(thunks);
  EXPECT_THAT(graph.Sources(), ElementsAre(0));
  EXPECT_THAT(graph.Sinks(), ElementsAre(3));
  EXPECT_EQ(graph.nodes()[0].priority, 3);
  EXPECT_EQ(graph.nodes()[2].priority, 1);
  EXPECT_FALSE(graph.IsSequential());
  EXPECT_TRUE(ExecutionGraph({}).IsSequential());
}

TEST(ExecutionGraph, APathWithASchedulingEdgeReplacesOnlySchedulingEdges) {
  const ResourceUse loose{std::make_shared<Resource>(Resource{EdgeKind::kScheduling}), true};
  const auto token = std::make_shared<Resource>();
  EXPECT_THAT(
      EdgesOf(Steps(Using({}, {loose, {token, true}}), Using({Writes(Bytes(0, 1))}, {loose}),
                    Using({Reads(Bytes(0, 1))}, {{token, false}}))),
      ElementsAre("0~1", "0>2", "1>2"));
  EXPECT_THAT(EdgesOf(Steps(Using({}, {loose, {token, true}}), Using({}, {{token, true}}),
                            Using({}, {loose, {token, false}}))),
              ElementsAre("0>1", "1>2"));
}

TEST(ExecutionGraph, ALoopHasTheUsesOfItsBodyWithTheirWholeRings) {
  const Slice ring{0, 0, 8, {.loop = 0, .count = 2, .stride = 16}};
  EXPECT_THAT(EdgesOf(Steps(Repeat(0, 5, Steps(Using({Writes(ring)}))),
                            Using({Reads(Bytes(8, 16))}), Using({Reads(Bytes(16, 24))}))),
              ElementsAre("0>2"));
}

TEST(ExecutionGraph, ReducesEdgesOfAnyLength) {
  constexpr int64_t kCount = 5000;
  ThunkSequence thunks = Steps(Using({Writes(Bytes(0, 2))}));
  for (int64_t i = 1; i < kCount; ++i) {
    thunks.push_back(Using({Reads(Bytes(0, 1)), Writes(Bytes(1, 2))}));
  }
  const ExecutionGraph graph(thunks);
  EXPECT_TRUE(graph.IsSequential());
  EXPECT_EQ(graph.nodes()[0].out.size(), 1);
  EXPECT_EQ(graph.nodes()[0].priority, kCount - 1);
}

void ForEachStep(std::vector<Step>& steps, const std::function<void(Step&)>& visit) {
  for (Step& step : steps) {
    visit(step);
    for (std::vector<Step>& body : step.bodies) ForEachStep(body, visit);
  }
}

// "use < load" if `use` waits for `load`, and "load < use%2" if it does so through a ring of two.
// Also checks that the verifier accepts the waits, and none of them can be dropped.
std::vector<std::string> WaitsOf(const Program& program) {
  EXPECT_THAT(VerifyProgram(program), Succeeds());
  Schedule schedule = PlanWaits(StepsOf(program.thunks));
  std::map<int32_t, std::string> sources;
  ForEachStep(schedule.steps, [&](Step& step) {
    for (const int32_t event : step.records) {
      const int32_t count = schedule.events[event].count;
      sources[event] = Cat(step.thunk->name(), count > 1 ? Cat("%", count) : "");
    }
  });
  std::vector<std::string> waits;
  ForEachStep(schedule.steps, [&](Step& step) {
    for (EventList* list : {&step.load_waits, &step.waits}) {
      const EventList all = *list;
      for (size_t i = 0; i < all.size(); ++i) {
        waits.push_back(Cat(step.thunk->name(), " < ", sources[all[i]]));
        list->erase(list->begin() + i);
        EXPECT_THAT(VerifySchedule(program, schedule), FailsWith("is not ordered after"))
            << "without " << waits.back();
        *list = all;
      }
    }
  });
  return waits;
}

class Waits : public testing::Test {
 protected:
  std::vector<std::string> Of(ThunkSequence thunks) {
    return WaitsOf(*b_.Build(std::move(thunks)));
  }

  ProgramBuilder b_;
  const PlacedSlice weights_ = b_.Argument(8, kHost);
  const PlacedSlice sum_ = b_.Donated(1);
  const PlacedSlice out_ = b_.Donated(1, kHost);
  const PlacedSlice x_ = b_.Temporary(1);
  const PlacedSlice y_ = b_.Temporary(1);
  const int32_t loop_ = b_.NewLoop();
};

TEST_F(Waits, ThoseThatOthersImplyAreLeftOut) {
  // `save` follows `load` through `use`, and `again` through its lane.
  EXPECT_THAT(Of(Steps(Copy("load", WordsAt(weights_, 0), x_), Mix("use", x_, x_),
                       Mix("again", x_, sum_), Copy("save", x_, out_))),
              UnorderedElementsAre("use < load", "save < use"));
}

TEST_F(Waits, ALoadInALoopWaitsOnlyForTheLastReaderOfItsDestination) {
  EXPECT_THAT(Of(Steps(Repeat(
                  loop_, 8,
                  Steps(LoadWord("load", weights_, IterationExpr(loop_), x_),
                        Mix("first", x_, sum_), Mix("last", x_, sum_), Mix("other", sum_, sum_))))),
              UnorderedElementsAre("first < load", "load < last"));
}

TEST_F(Waits, RotatingSlicesOrderIterationsAWholeTurnApart) {
  const PlacedSlice ring = Ring(b_.Temporary(3), loop_);
  const int32_t outer = b_.NewLoop();
  ThunkPtr inner =
      Repeat(loop_, 8,
             Steps(LoadWord("load", weights_, IterationExpr(loop_), ring), Mix("use", ring, sum_)));
  EXPECT_THAT(Of(Steps(Repeat(outer, 2, Steps(std::move(inner))))),
              UnorderedElementsAre("use < load", "load < use%3"));
}

TEST_F(Waits, ARingThatAFixedSliceOverlapsCountsAsAWhole) {
  const PlacedSlice slots = b_.Temporary(2);
  const PlacedSlice ring = Ring(slots, loop_);
  EXPECT_THAT(Of(Steps(Repeat(loop_, 8,
                              Steps(LoadWord("load", weights_, IterationExpr(loop_), ring),
                                    Mix("use", ring, sum_), Zero("clear", WordsAt(slots, 1)))))),
              UnorderedElementsAre("use < load", "load < clear"));
}

TEST_F(Waits, ReachIntoAndOutOfACountedLoop) {
  EXPECT_THAT(
      Of(Steps(Copy("load", WordsAt(weights_, 0), x_),
               Repeat(loop_, 8,
                      Steps(Mix("other", sum_, sum_), Mix("use", x_, sum_), Zero("unrelated", y_))),
               Copy("save", sum_, out_))),
      UnorderedElementsAre("use < load", "save < use"));
}

TEST_F(Waits, ALoopOfNoIterationsHidesNothing) {
  EXPECT_THAT(Of(Steps(Mix("before", sum_, sum_), Repeat(loop_, 0, Steps(Zero("never", sum_))),
                       Copy("save", sum_, out_))),
              UnorderedElementsAre("save < before"));
}

TEST_F(Waits, AWaitInOneBranchDoesNotServeTheStepsAfterIt) {
  std::vector<ThunkSequence> branches(2);
  branches[0] = Steps(Mix("maybe", x_, sum_));
  EXPECT_THAT(
      Of(Steps(Zero("index", y_), Copy("load", WordsAt(weights_, 0), x_),
               std::make_unique<ConditionalThunk>("choose", LoadExpr(y_.slice, ElementType::kS64),
                                                  std::move(branches)),
               Copy("save", sum_, out_), Zero("reuse", x_))),
      UnorderedElementsAre("choose < index", "maybe < load", "save < choose", "reuse < load"));
}

TEST_F(Waits, ResourcesOrderStepsThatShareNoBytes) {
  const auto token = std::make_shared<Resource>();
  ThunkSequence thunks = Steps(Zero("first", x_), Copy("second", WordsAt(weights_, 0), y_));
  thunks[0]->AddResourceUse({token, /*writes=*/true});
  thunks[1]->AddResourceUse({token, /*writes=*/false});
  EXPECT_THAT(Of(std::move(thunks)), UnorderedElementsAre("second < first"));
}

TEST_F(Waits, ArePrinted) {
  const PlacedSlice ring = Ring(b_.Temporary(2), loop_);
  const ScalarExprPtr next =
      OperationExpr(Opcode::kAdd, ElementType::kS64, {IterationExpr(loop_), ConstantExpr(1)});
  const ScalarExprPtr square = OperationExpr(Opcode::kMultiply, ElementType::kS64, {next, next});
  const std::string text = Print(*b_.Build(Steps(
      Repeat(loop_, 8, Steps(LoadWord("load", weights_, square, ring), Mix("use", ring, sum_))))));
  EXPECT_THAT(text, HasSubstr("  a2: 8 bytes host argument 2 result 1\n"));
  EXPECT_THAT(text, HasSubstr("[h2d] load: extract [1] from [8] at "
                              "(multiply($2=add(iteration(loop0), 1), $2)) reads={a0[0:64]} "
                              "writes={a5[0:8]+(loop0%2)*8} waits={compute.e1[loop0%2]} "
                              "records={h2d.e0}\n"));
}

TEST(Planning, CopesWithLongSequencesAndDeepNests) {
  ProgramBuilder b;
  constexpr int64_t kPieces = 10000;
  const PlacedSlice host = b.Donated(kPieces, kHost);
  const PlacedSlice device = b.Temporary(kPieces);
  ThunkSequence thunks;
  for (int64_t i = 0; i < kPieces; ++i) {
    thunks.push_back(Copy("load", WordsAt(host, i), WordsAt(device, i)));
    thunks.push_back(Mix("use", WordsAt(device, i), WordsAt(device, i)));
  }
  ThunkSequence nest = Steps(Copy("save", device, host), Mix("again", device, device));
  for (int depth = 0; depth < 64; ++depth) nest = Steps(Repeat(b.NewLoop(), 2, std::move(nest)));
  thunks.push_back(std::move(nest[0]));
  EXPECT_THAT(VerifyProgram(*b.Build(std::move(thunks))), Succeeds());
}

class Verifier : public Waits {
 protected:
  absl::Status On(ThunkSequence thunks) { return VerifyProgram(*b_.Build(std::move(thunks))); }

  std::shared_ptr<HostCall> MixOnHost() {
    return std::make_shared<HostCall>(
        HostCall{HostMixProgram(1), {b_.Operand(out_), b_.Operand(sum_)}, {b_.Operand(out_)}});
  }
};

TEST_F(Verifier, FindsAReadBeforeAnyWrite) {
  EXPECT_THAT(On(Steps(Mix("use", x_, sum_))),
              FailsWith("step 'use': needs a3[0:8], which nothing has written"));
}

TEST_F(Verifier, AllowsReadsOfBytesDeclaredUninitialized) {
  EXPECT_THAT(
      On(Steps(std::make_unique<UninitializedThunk>("empty", x_.slice), Mix("use", x_, sum_))),
      Succeeds());
}

TEST_F(Verifier, FindsAValueThatScratchOverlaps) {
  EXPECT_THAT(
      On(Steps(Zero("set", x_), Custom("sort", Lane::kCompute, {Scratch(x_.slice.Part(4, 4))}),
               Mix("use", x_, sum_))),
      FailsWith("needs a3[4:8], which 'sort' may leave undefined"));
}

TEST_F(Verifier, FindsBuffersThatCameToOverlapAfterPlanning) {
  const ThunkPtr overlapping = Zero("clear", x_);
  const auto program = b_.Build(Steps(Copy("load", WordsAt(weights_, 0), x_), Zero("clear", y_)));
  Schedule schedule = PlanWaits(StepsOf(program->thunks));
  EXPECT_THAT(VerifySchedule(*program, schedule), Succeeds());
  schedule.steps[1].thunk = overlapping.get();
  EXPECT_THAT(
      VerifySchedule(*program, schedule),
      FailsWith("its write of a3[0:8] is not ordered after the write by 'load' on lane h2d"));
}

TEST_F(Verifier, FindsAResultThatALoopOfNoIterationsLeavesUnwritten) {
  const PlacedSlice result = b_.Result(1);
  EXPECT_THAT(On(Steps(std::make_unique<WhileThunk>("loop", loop_, ThunkSequence(),
                                                    LoadExpr(sum_.slice, ElementType::kS64),
                                                    Steps(Zero("set", result))))),
              FailsWith("result 2 needs a5[0:8]"));
}

// `steps` if the loaded index is `taken`, and else nothing.
ThunkPtr When(int taken, PlacedSlice index, ThunkSequence steps) {
  std::vector<ThunkSequence> branches(2);
  branches[taken] = std::move(steps);
  return std::make_unique<ConditionalThunk>("choose", LoadExpr(index.slice, ElementType::kS64),
                                            std::move(branches));
}

TEST_F(Verifier, FindsTheOnePathOfMillionsThatLeavesAValueUnwritten) {
  ThunkSequence thunks;
  for (int i = 0; i < 24; ++i) thunks.push_back(When(i % 3 % 2, out_, Steps(Zero("set", x_))));
  thunks.push_back(Mix("use", x_, sum_));
  EXPECT_THAT(On(std::move(thunks)), FailsWith("step 'use': needs a3[0:8]"));
}

TEST_F(Waits, AreNeededEvenIfOnePathOfMillionsNeedsThem) {
  ThunkSequence thunks = Steps(Copy("load", WordsAt(weights_, 0), x_));
  for (int i = 0; i < 24; ++i) thunks.push_back(When(i % 3 % 2, out_, Steps(Mix("maybe", x_, x_))));
  thunks.push_back(Mix("use", x_, sum_));
  const std::vector<std::string> waits = Of(std::move(thunks));
  EXPECT_THAT(waits, testing::Contains("maybe < load").Times(24));
  EXPECT_THAT(waits, testing::Contains("use < load"));
}

TEST_F(Verifier, FindsAKernelOnHostMemory) {
  EXPECT_THAT(On(Steps(Mix("use", out_, sum_))), FailsWith("is in host memory, expected device"));
}

TEST_F(Verifier, FindsARingThatLeavesItsAllocation) {
  PlacedSlice ring = x_;
  ring.slice.rotation = {loop_, 2, kWord};
  EXPECT_THAT(On(Steps(Repeat(loop_, 1, Steps(Zero("set", ring))))),
              FailsWith("is outside its allocation of 8 bytes"));
}

TEST_F(Verifier, FindsARingOutsideItsLoop) {
  EXPECT_THAT(On(Steps(Zero("set", Ring(b_.Temporary(2), loop_)))),
              FailsWith("is outside the body of its loop"));
}

TEST_F(Verifier, FindsAWriteToAnArgument) {
  EXPECT_THAT(On(Steps(Zero("set", weights_))), FailsWith("an argument that is not donated"));
}

TEST_F(Verifier, FindsAStepThatDisturbsAHostCall) {
  const auto call = MixOnHost();
  EXPECT_THAT(
      On(Steps(Start("start", call), Zero("clear", sum_), Done("done", call))),
      FailsWith("step 'done': its read of a1[0:8] is in flight during the write by 'clear'"));
}

TEST_F(Verifier, FindsASecondStart) {
  const auto call = MixOnHost();
  EXPECT_EQ(On(Steps(Start("start", call), Start("again", call), Done("done", call))),
            absl::FailedPreconditionError("step 'again': the host call is already in flight"));
}

TEST_F(Verifier, FindsADoneWithoutAStart) {
  EXPECT_EQ(On(Steps(Done("done", MixOnHost()))),
            absl::FailedPreconditionError("step 'done': the host call has not been started"));
}

TEST_F(Verifier, FindsAStartWithoutADone) {
  EXPECT_THAT(On(Steps(Start("start", MixOnHost()))), FailsWith("has no done"));
}

TEST_F(Verifier, FindsAHostCallWithAWrongShape) {
  const auto call = MixOnHost();
  call->arguments[1] = b_.Operand(weights_);
  EXPECT_EQ(On(Steps(Start("start", call), Done("done", call))),
            absl::InvalidArgumentError("step 'start': argument 1 is u64[8], expected u64[1]"));
}

TEST_F(Verifier, FindsAHostResultOnAnArgumentThatIsNotDonated) {
  const auto call = MixOnHost();
  std::swap(call->arguments[0], call->arguments[1]);
  EXPECT_THAT(On(Steps(Start("start", call), Done("done", call))),
              FailsWith("result 0 overlaps argument 1"));
}

TEST_F(Verifier, HoldsThePeakToTheLimits) {
  const auto program = b_.Build({});
  EXPECT_THAT(VerifyProgram(*program, {.device_bytes = 24, .host_bytes = 72}), Succeeds());
  EXPECT_THAT(VerifyProgram(*program, {.device_bytes = 23}), FailsWith("out of device memory"));
  EXPECT_THAT(VerifyProgram(*program, {.host_bytes = 71}), FailsWith("out of host memory"));
}

}  // namespace
}  // namespace ferry
