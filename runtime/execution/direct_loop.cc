#include "ferry/runtime/execution/direct_loop.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include "ferry/runtime/platforms/host/host_device.h"
#include "ferry/runtime/platforms/host/host_stream.h"
#include "ferry/runtime/program/errors.h"
#include "ferry/runtime/program/steps/control_flow.h"
#include "ferry/runtime/program/steps/kernel_thunk.h"
#include "ferry/runtime/program/steps/memory_thunks.h"
#include "ferry/runtime/program/uses.h"
#include "ferry/support/math.h"
#include "ferry/support/thread_pool.h"

namespace ferry {
namespace {

// A larger copy is left to its thunk, which shares it among the cores.
constexpr int64_t kMaxPlainCopy = 64 * kKiB;
// Of a loop's kernel. The run can be cancelled between two calls.
constexpr int64_t kIterationsInCall = 1024;
// Bounds the walk over an offset's expression, whose operands may be shared.
constexpr int kMaxLinearDepth = 8;

template <typename Kind>
const Kind* As(const Thunk* thunk) {
  return dynamic_cast<const Kind*>(thunk);
}

// Returns whether all of `step` can run in the task. `loops` are the task's loops around it.
bool CollectOrder(const Step& step, const Schedule& schedule, Dims loops, DirectLoopOrder& order) {
  const StepTraits traits = step.thunk->traits();
  // An embedder's handler is promised a real stream, and only the launcher knows the rank.
  if ((step.lane != Lane::kCompute && step.lane != Lane::kLauncher) || traits.calls_embedder ||
      traits.collective != nullptr) {
    return false;
  }
  for (const BufferUse& use : step.thunk->Uses()) {
    if (use.slice.rotation.count > 1 && Contains(loops, use.slice.rotation.loop)) return false;
  }
  for (const EventList* waits : {&step.load_waits, &step.waits}) {
    for (const int32_t event : *waits) {
      if (schedule.events[event].lane != Lane::kCompute) order.waits.push_back(event);
    }
  }
  order.has_loads |= step.has_loads;
  if (traits.loop) loops.push_back(traits.loop->number);
  for (const std::vector<Step>& body : step.bodies) {
    for (const Step& inner : body) {
      if (!CollectOrder(inner, schedule, loops, order)) return false;
      order.records.insert(order.records.end(), inner.records.begin(), inner.records.end());
    }
  }
  return true;
}

// `first + step * iteration`, modulo the range of its type.
struct Linear {
  uint64_t first = 0;
  uint64_t step = 0;
  int64_t loop = -1;
};

std::optional<Linear> AsLinear(const ScalarExpr& expr, ElementType type, int depth = 0) {
  using Kind = ScalarExpr::Kind;
  if (expr.type != type || depth > kMaxLinearDepth) return std::nullopt;
  if (expr.kind == Kind::kConstant) return Linear{.first = static_cast<uint64_t>(expr.value)};
  if (expr.kind == Kind::kIteration) return Linear{.step = 1, .loop = expr.value};
  if (expr.operands.size() != 2) return std::nullopt;
  const std::optional<Linear> a = AsLinear(*expr.operands[0], type, depth + 1);
  const std::optional<Linear> b = AsLinear(*expr.operands[1], type, depth + 1);
  if (!a || !b || (a->loop >= 0 && b->loop >= 0 && a->loop != b->loop)) return std::nullopt;
  const int64_t loop = std::max(a->loop, b->loop);
  if (expr.opcode == Opcode::kAdd) return Linear{a->first + b->first, a->step + b->step, loop};
  if (expr.opcode == Opcode::kSubtract) return Linear{a->first - b->first, a->step - b->step, loop};
  if (expr.opcode != Opcode::kMultiply || (a->step != 0 && b->step != 0)) return std::nullopt;
  return Linear{a->first * b->first, a->first * b->step + a->step * b->first, loop};
}

// One signed start of a slice, as a number of bytes into its array.
struct Offset {
  int64_t bytes() const {
    const uint64_t raw = start.first + start.step * static_cast<uint64_t>(*iteration);
    const int64_t wrapped = static_cast<int64_t>(raw << unused_bits) >> unused_bits;
    return std::clamp<int64_t>(wrapped, 0, highest) * stride;
  }

  Linear start;
  const int64_t* iteration = nullptr;
  int unused_bits = 0;
  int64_t highest = 0;
  int64_t stride = 0;
};

// A step, or one launch of it, with all that can be known before the loop starts.
struct Action {
  enum class Kind : uint8_t { kCall, kExtract, kInsert, kParallelCall, kLoop, kLoopKernel, kThunk };

  Kind kind = Kind::kThunk;
  const Thunk* thunk = nullptr;

  CpuKernelFunction function = nullptr;
  int64_t blocks = 0;
  std::vector<void*> addresses;
  std::vector<void*> arguments;  // Each points into `addresses`.

  std::byte* from = nullptr;  // A copy's source, or a loop's predicate if it has one.
  std::byte* to = nullptr;
  int64_t size = 0;
  absl::InlinedVector<Offset, 1> offsets;

  std::vector<std::vector<Action>> bodies;
};

class DirectRun final : public RunState {
 public:
  DirectRun(const LoadedProgram& loaded, absl::Span<const DeviceMemory> memories,
            absl::Span<const LoopState> loops, const std::atomic<bool>* cancel)
      : loaded_(loaded),
        stream_(MakeImmediateStream(loaded.device())),
        memories_(memories.begin(), memories.end()),
        loops_(loops.begin(), loops.end()),
        cancel_(cancel) {}

  absl::Status Run(const Step& loop) {
    std::vector<Action> actions;
    Translate(loop, actions);
    Perform(actions);
    return status_;
  }

  DeviceMemory Resolve(const Slice& slice) override {
    const int64_t offset = slice.rotation.count > 1
                               ? SlotAt(slice, loops_[slice.rotation.loop].run_iteration).offset
                               : slice.offset;
    return slice.size > 0 ? memories_[slice.allocation].Part(offset, slice.size) : DeviceMemory();
  }

  const Kernel& kernel(std::string_view name) const override { return loaded_.kernel(name); }
  LoopState& loop(int32_t number) override { return loops_[number]; }

  absl::StatusOr<Dims> Evaluate(const ScalarFormula& formula) override {
    return formula.Evaluate([this](const ScalarExpr& leaf) -> absl::StatusOr<int64_t> {
      if (leaf.kind == ScalarExpr::Kind::kIteration) return loops_[leaf.value].iteration;
      int64_t value = 0;
      std::memcpy(&value, Resolve(leaf.slice).data, leaf.slice.size);
      return value;
    });
  }

  absl::Status Load(const Slice& slice, void* destination) override {
    if (slice.size > 0) std::memcpy(destination, Resolve(slice).data, slice.size);
    return absl::OkStatus();
  }

  // No copy on the compute lane crosses the link.
  void CountCopy(MemorySpace /*from*/, MemorySpace /*to*/, int64_t /*bytes*/) override {}

  absl::Status EnqueueBody(int64_t index) override {
    // Also here, for a loop with nothing in it.
    if (IsCancelled()) return CancelledRun();
    Perform(current_->bodies[index]);
    return status_;
  }

  absl::Status StartHostCall(const HostCall& /*call*/, Stream& /*stream*/) override {
    return absl::InternalError("a host call is on the compute lane");
  }
  absl::Status FinishHostCall(const HostCall& call, Stream& stream) override {
    return StartHostCall(call, stream);
  }

 private:
  std::byte* Address(const Slice& slice) { return static_cast<std::byte*>(Resolve(slice).data); }

  void Translate(const Step& step, std::vector<Action>& actions) {
    if (const auto* launcher = As<KernelThunk>(step.thunk)) {
      for (const KernelLaunch& launch : launcher->launches()) {
        actions.push_back(CallOf(*launcher, launch));
      }
      return;
    }
    Action& action = actions.emplace_back(Action{.thunk = step.thunk});
    if (const auto* copy = As<CopyThunk>(step.thunk)) {
      const BufferUses uses = copy->Uses();
      SetCopy(action, Action::Kind::kExtract, uses[0].slice, uses[1].slice);
    } else if (const auto* slice = As<SliceCopyThunk>(step.thunk)) {
      SetSliceCopy(action, *slice);
    }
    for (const std::vector<Step>& body : step.bodies) {
      std::vector<Action>& translated = action.bodies.emplace_back();
      for (const Step& inner : body) Translate(inner, translated);
    }
    if (const auto* repeated = As<WhileThunk>(step.thunk)) SetLoop(action, *repeated);
  }

  // A counted loop, or one that a byte in memory ends.
  void SetLoop(Action& action, const WhileThunk& thunk) {
    if (const std::optional<LoopKernel>& whole = thunk.kernel()) {
      action.kind = Action::Kind::kLoopKernel;
      for (const Slice& region : whole->regions) action.addresses.push_back(Address(region));
      for (const int32_t outer : whole->outer_loops) {
        action.addresses.push_back(&loops_[outer].iteration);
      }
      action.addresses.push_back(&loops_[thunk.number()].continues);
      SetFunction(action, whole->name);
      return;
    }
    if (const ScalarExprPtr& predicate = thunk.predicate()) {
      if (predicate->kind != ScalarExpr::Kind::kLoad || predicate->slice.size != 1) return;
      action.from = Address(predicate->slice);
      action.bodies[WhileThunk::kCondition].pop_back();
    }
    action.kind = Action::Kind::kLoop;
  }

  Action CallOf(const KernelThunk& thunk, const KernelLaunch& launch) {
    Action call{
        .kind = launch.dimensions.blocks == 1 ? Action::Kind::kCall : Action::Kind::kParallelCall,
        .thunk = &thunk,
        .blocks = launch.dimensions.blocks};
    for (const BufferUse& use : thunk.Uses()) call.addresses.push_back(Address(use.slice));
    SetFunction(call, launch.kernel);
    return call;
  }

  void SetFunction(Action& call, std::string_view name) const {
    call.function = static_cast<const HostKernel&>(kernel(name)).function;
    for (void*& address : call.addresses) call.arguments.push_back(static_cast<void*>(&address));
  }

  void SetCopy(Action& action, Action::Kind kind, const Slice& from, const Slice& to) {
    action.size = std::min(from.size, to.size);
    if (action.size == 0 || action.size > kMaxPlainCopy) return;
    action.kind = kind;
    action.from = Address(from);
    action.to = Address(to);
  }

  void SetSliceCopy(Action& action, const SliceCopyThunk& thunk) {
    if (!thunk.is_contiguous()) return;
    const ArrayBox& box = thunk.box();
    const Dims strides = RowMajorStrides(box.array_dims);
    static constexpr int64_t kNoIteration = 0;
    for (size_t dim = 0; dim < strides.size(); ++dim) {
      const int64_t highest = box.array_dims[dim] - (box.sizes[dim] - 1) * box.strides[dim] - 1;
      if (highest == 0) continue;
      const ElementType type = box.starts[dim]->type;
      const std::optional<Linear> start = AsLinear(*box.starts[dim], type);
      if (!start || !IsSigned(type)) return;
      action.offsets.push_back(
          {*start, start->loop < 0 ? &kNoIteration : &loops_[start->loop].iteration,
           64 - 8 * ByteWidth(type), highest, strides[dim] * box.element_bytes});
    }
    if (thunk.kind() == SliceCopyThunk::Kind::kExtract) {
      SetCopy(action, Action::Kind::kExtract, thunk.array(), thunk.piece());
    } else {
      SetCopy(action, Action::Kind::kInsert, thunk.piece(), thunk.array());
    }
  }

  static int64_t OffsetOf(const Action& action) {
    int64_t bytes = 0;
    for (const Offset& offset : action.offsets) bytes += offset.bytes();
    return bytes;
  }

  // A call to memcpy would take longer than the kernel that a scalar is for.
  static void Copy(std::byte* to, const std::byte* from, int64_t size) {
    if (size == sizeof(float)) {
      std::memcpy(to, from, sizeof(float));
    } else {
      std::memcpy(to, from, size);
    }
  }

  // Returns whether the run goes on. If not, `status_` says why.
  [[gnu::always_inline]] bool Perform(const std::vector<Action>& actions) {
    for (const Action& action : actions) {
      if (action.kind == Action::Kind::kCall) {
        action.function(action.arguments.data(), 0, 1);
      } else if (action.kind == Action::Kind::kExtract) {
        Copy(action.to, action.from + OffsetOf(action), action.size);
      } else if (action.kind == Action::Kind::kInsert) {
        Copy(action.to + OffsetOf(action), action.from, action.size);
      } else if (!PerformLong(action)) {
        return false;
      }
    }
    return true;
  }

  [[gnu::noinline]] bool PerformLong(const Action& action) {
    if (IsCancelled()) {
      status_ = CancelledRun();
    } else if (action.kind == Action::Kind::kLoop) {
      Repeat(action);
    } else if (action.kind == Action::Kind::kLoopKernel) {
      RepeatInKernel(action);
    } else if (action.kind == Action::Kind::kParallelCall) {
      ParallelFor(action.blocks, [&](int64_t begin, int64_t end) {
        action.function(action.arguments.data(), begin, end);
      });
    } else {
      const Action* outer = std::exchange(current_, &action);
      status_ = action.thunk->Enqueue({*stream_, *this});
      current_ = outer;
    }
    if (status_.ok()) return true;
    status_ = Blame(action.thunk->name(), std::move(status_));
    return false;
  }

  void Repeat(const Action& action) {
    const auto& thunk = static_cast<const WhileThunk&>(*action.thunk);
    const int64_t trip_count = thunk.trip_count().value_or(std::numeric_limits<int64_t>::max());
    const std::vector<Action>& condition = action.bodies[WhileThunk::kCondition];
    const std::vector<Action>& body = action.bodies[WhileThunk::kBody];
    for (int64_t& i = loops_[thunk.number()].iteration = 0; i < trip_count; ++i) {
      if (IsCancelled()) {
        status_ = CancelledRun();
        return;
      }
      if (action.from != nullptr && (!Perform(condition) || *action.from == std::byte{0})) return;
      if (!Perform(body)) return;
    }
  }

  void RepeatInKernel(const Action& action) {
    const auto& thunk = static_cast<const WhileThunk&>(*action.thunk);
    const int64_t trip_count = thunk.trip_count().value_or(std::numeric_limits<int64_t>::max());
    bool& continues = loops_[thunk.number()].continues = true;
    for (int64_t first = 0; continues && first < trip_count; first += kIterationsInCall) {
      if (IsCancelled()) {
        status_ = CancelledRun();
        return;
      }
      action.function(action.arguments.data(), first,
                      std::min(first + kIterationsInCall, trip_count));
    }
  }

  bool IsCancelled() const { return cancel_ != nullptr && cancel_->load(); }

  const LoadedProgram& loaded_;
  const std::unique_ptr<Stream> stream_;
  const std::vector<DeviceMemory> memories_;
  std::vector<LoopState> loops_;
  const std::atomic<bool>* const cancel_;
  const Action* current_ = nullptr;
  absl::Status status_;
};

}  // namespace

std::optional<DirectLoopOrder> AsDirectLoop(const LoadedProgram& loaded, const Step& step) {
  // The simt platform stands in for a GPU, and so launches as one does.
  const Device& device = loaded.device();
  DirectLoopOrder order;
  if (As<WhileThunk>(step.thunk) == nullptr || device.description().platform != Platform::kHost ||
      dynamic_cast<const HostDevice*>(&device) == nullptr ||
      !CollectOrder(step, loaded.schedule(), {}, order)) {
    return std::nullopt;
  }
  return order;
}

absl::Status EnqueueDirectLoop(const LoadedProgram& loaded, const Step& loop,
                               absl::Span<const DeviceMemory> memories,
                               absl::Span<const LoopState> loops, const std::atomic<bool>* cancel,
                               Stream& stream) {
  return stream.RunOnCpu([run = std::make_shared<DirectRun>(loaded, memories, loops, cancel),
                          &loop] { return run->Run(loop); });
}

}  // namespace ferry
