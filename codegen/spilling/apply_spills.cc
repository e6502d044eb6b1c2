#include "ferry/codegen/spilling/apply_spills.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "ferry/codegen/lowering/buffer_assignment.h"
#include "ferry/codegen/spilling/host_ranges.h"
#include "ferry/codegen/spilling/prefetching_sequence.h"
#include "ferry/codegen/spilling/relocation.h"
#include "ferry/codegen/spilling/staging_ring.h"
#include "ferry/support/math.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

using Kind = DiskThunk::Kind;

// A loop's slots are the same in every iteration, so it takes two for the disk to stay busy.
constexpr int64_t kLeastHalvedBytes = 2 * kMiB;

bool IsOnDisk(const PlacedSlice& it) { return it.space == MemorySpace::kDisk; }
PlacedSlice PartOf(const PlacedSlice& it, int64_t start, int64_t bytes) {
  return {it.slice.Part(start, bytes), it.space};
}

// Rewrites one sequence.
class Stager {
 public:
  Stager(Relocation& relocation, StagingRing& ring, bool is_in_loop)
      : relocation_(relocation), ring_(ring), is_in_loop_(is_in_loop) {}

  PrefetchingSequence Run(std::vector<StepData> steps) && {
    for (StepData& step : steps) {
      step_ = &step;
      std::visit(*this, step.kind);
    }
    return std::move(sequence_);
  }

  void operator()(CopyStep& it) {
    int64_t at = 0;
    for (const PlacedSlice& from : relocation_.PartsOf(it.from.slice)) {
      CopyOut(from, it.to.slice.Part(at, from.slice.size));
      at += from.slice.size;
    }
  }

  void operator()(SliceCopyStep& it) {
    if (std::optional<CopyStep> plain = AsPlainCopy(it)) return (*this)(*plain);
    for (ScalarExprPtr& start : it.box.starts) start = relocation_(start);
    it.array = relocation_(it.array.slice);
    const bool extracts = it.kind == SliceCopyThunk::Kind::kExtract;
    if (!IsOnDisk(it.array)) {
      Staged staged;
      Stage(it.piece.slice, extracts ? UseKind::kWrite : UseKind::kRead, staged);
      Keep(staged.slots);
      return Unstage(staged);
    }
    int64_t at = 0;
    for (const PlacedSlice& part : relocation_.PartsOf(it.piece.slice)) {
      MoveBox(extracts ? Kind::kRead : Kind::kWrite, it.array.slice, it.box, at, part);
      at += part.slice.size;
    }
  }

  void operator()(FillStep& it) {
    for (const PlacedSlice& part : relocation_.PartsOf(it.target.slice)) {
      sequence_.Add(Derived(FillStep{part, it.byte}), {part.slice});
    }
  }

  void operator()(UninitializedStep& it) {
    for (const PlacedSlice& part : relocation_.PartsOf(it.slice)) {
      sequence_.Add(Derived(UninitializedStep{part.slice}), {part.slice});
    }
  }

  void operator()(CustomCallStep& it) {
    Staged staged;
    for (auto& operand : it.call.operands) Stage(operand.slice, UseKind::kRead, staged);
    for (auto& result : it.call.results) Stage(result.slice, UseKind::kWrite, staged);
    Keep(staged.slots);
    Unstage(staged);
  }

  void operator()(HostStartStep& it) {
    const auto call = std::make_shared<HostCall>(*it.call);
    auto& [moved, staged] = calls_[it.call];
    for (auto* operands : {&call->arguments, &call->results}) {
      for (HostOperand& operand : *operands) {
        Stage(operand.slice, operands == &call->results ? UseKind::kWrite : UseKind::kRead, staged);
        if (operand.staging) Stage(*operand.staging, UseKind::kScratch, staged);
      }
    }
    it.call = moved = call;
    Keep(staged.slots);
  }

  void operator()(HostDoneStep& it) {
    const auto [moved, staged] = std::move(calls_.extract(it.call).mapped());
    it.call = moved;
    Keep(staged.slots);
    Unstage(staged);
  }

  void operator()(WhileStep& it) {
    it.predicate = relocation_(it.predicate);
    if (it.kernel) {
      for (Slice& region : it.kernel->regions) region = relocation_(region).slice;
    }
    KeepWithBodies(/*is_in_loop=*/true);
  }

  void operator()(ConditionalStep& it) {
    it.index = relocation_(it.index);
    KeepWithBodies(is_in_loop_);
  }

  // The others reach only the device.
  void operator()(auto& /*step*/) { Keep(); }

 private:
  // The slots that stand in for the arrays which a step needs whole.
  struct Staged {
    std::vector<Slice> originals;
    std::vector<Slice> slots;
    std::vector<size_t> written;
  };

  // A step that does some of the current one's work.
  StepData Derived(StepData::Kind kind) const {
    StepData step = {step_->name, step_->resources, std::move(kind)};
    // The first resource of a host call only ties its start to its done.
    if (std::holds_alternative<HostStartStep>(step_->kind) ||
        std::holds_alternative<HostDoneStep>(step_->kind)) {
      step.resources.erase(step.resources.begin());
    }
    return step;
  }

  void Keep(const std::vector<Slice>& touched = {}) { sequence_.Add(*step_, touched); }

  void KeepWithBodies(bool is_in_loop) {
    std::vector<Slice> touched;
    bool has_reads = false;
    for (std::vector<StepData>& body : step_->bodies) {
      PrefetchingSequence inner = Stager(relocation_, ring_, is_in_loop).Run(std::move(body));
      touched.insert(touched.end(), inner.touched().begin(), inner.touched().end());
      has_reads |= inner.has_reads();
      body = std::move(inner).Finish();
    }
    has_reads ? sequence_.AddFixedRead(std::move(*step_), touched)
              : sequence_.Add(std::move(*step_), touched);
  }

  // Replaces `slice` by one in memory.
  void Stage(Slice& slice, UseKind use, Staged& staged) {
    const auto parts = relocation_.PartsOf(slice);
    if (parts.size() == 1 && !IsOnDisk(parts[0])) {
      slice = parts[0].slice;
      return;
    }
    const size_t index = std::ranges::find(staged.originals, slice) - staged.originals.begin();
    if (index == staged.originals.size()) {
      const Slice slot = ring_.Take(slice.size, parts[0].slice.offset);
      ring_.Hold(slot);
      staged.originals.push_back(slice);
      staged.slots.push_back(slot);
      int64_t at = 0;
      for (const PlacedSlice& part : parts) {
        if (use == UseKind::kRead) Copy(part, {slot.Part(at, part.slice.size), MemorySpace::kHost});
        at += part.slice.size;
      }
    }
    if (use == UseKind::kWrite) staged.written.push_back(index);
    slice = staged.slots[index];
  }

  void Unstage(const Staged& staged) {
    for (const size_t i : staged.written) {
      CopyOut({staged.slots[i], MemorySpace::kHost}, staged.originals[i]);
    }
    for (const Slice& slot : staged.slots) ring_.Release(slot);
  }

  // To wherever the parts of `original` now are.
  void CopyOut(const PlacedSlice& from, const Slice& original) {
    int64_t at = 0;
    for (const PlacedSlice& to : relocation_.PartsOf(original)) {
      Copy(PartOf(from, at, to.slice.size), to);
      at += to.slice.size;
    }
  }

  void Copy(const PlacedSlice& from, const PlacedSlice& to) {
    if (IsOnDisk(from)) return MoveBox(Kind::kRead, from.slice, WholeBox(from.slice.size), 0, to);
    if (IsOnDisk(to)) return MoveBox(Kind::kWrite, to.slice, WholeBox(to.slice.size), 0, from);
    if (from.slice.size == 0) return;
    std::vector<Slice> slots = {from.slice, to.slice};
    std::erase_if(slots, [&](const Slice& it) { return it.allocation != ring_.allocation(); });
    sequence_.Add(Derived(CopyStep{from, to}), slots);
  }

  // Between `other` and the bytes from `first` on of a box on the disk.
  void MoveBox(Kind kind, const Slice& array, const ArrayBox& box, int64_t first,
               const PlacedSlice& other) {
    const int64_t bytes = other.slice.size;
    if (bytes == 0) return;
    if (other.space == MemorySpace::kHost)
      return AddDiskStep({kind, array, box, first, other.slice});
    const int64_t piece =
        ring_.PieceBytes(bytes, is_in_loop_ && bytes >= kLeastHalvedBytes ? 2 : 1);
    for (int64_t at = 0; at < bytes; at += piece) {
      const PlacedSlice part = PartOf(other, at, std::min(piece, bytes - at));
      const Slice slot = ring_.Take(part.slice.size, array.offset + first + at);
      if (kind == Kind::kWrite) Copy(part, {slot, MemorySpace::kHost});
      AddDiskStep({kind, array, box, first + at, slot});
      if (kind == Kind::kRead) Copy({slot, MemorySpace::kHost}, part);
    }
  }

  void AddDiskStep(const DiskStep& it) {
    const DiskThunk thunk("", it.kind, it.array, it.box, it.first_byte, it.memory);
    const BufferUses uses = thunk.Uses();
    if (it.kind == Kind::kWrite) return sequence_.Add(Derived(it), {uses[0].slice, uses[1].slice});
    StepData step = Derived(it);
    if (it.memory.allocation == ring_.allocation() && step.resources.empty() &&
        thunk.Loads().empty()) {
      sequence_.AddPrefetch(std::move(step), uses[0].slice, it.memory);
    } else {
      sequence_.AddFixedRead(std::move(step), {it.memory});
    }
  }

  Relocation& relocation_;
  StagingRing& ring_;
  const bool is_in_loop_;
  PrefetchingSequence sequence_;
  StepData* step_ = nullptr;
  // The host calls in flight: for each original, its rewritten form and its slots.
  absl::flat_hash_map<std::shared_ptr<const HostCall>,
                      std::pair<std::shared_ptr<const HostCall>, Staged>>
      calls_;
};

// A plan may come from a file.
absl::StatusOr<std::vector<Slice>> CheckedSpills(const std::vector<HostRange>& ranges,
                                                 const Plan::Disk& disk) {
  if (disk.staging_bytes < 1) return absl::InvalidArgumentError("the plan has no staging memory");
  std::vector<Slice> spills;
  for (const Plan::Spill& spill : disk.spills) {
    const Slice slice = {spill.allocation, spill.offset, spill.bytes};
    const auto range = std::ranges::upper_bound(
        ranges, BeginOf(slice), {}, [](const HostRange& it) { return EndOf(it.bytes); });
    const auto is_tail_of = [&](const Slice& whole) {
      return BeginOf(whole) <= BeginOf(slice) && slice.offset % kBufferAlignment == 0 &&
             slice.size == whole.offset + whole.size - slice.offset;
    };
    if (range == ranges.end() ||
        (slice != range->bytes && !(range->is_divisible && is_tail_of(range->bytes))) ||
        (!spills.empty() && BeginOf(slice) < EndOf(spills.back()))) {
      return absl::InvalidArgumentError(Cat("the plan does not match the module: ", spill.bytes,
                                            " bytes at ", spill.offset, " of allocation ",
                                            spill.allocation, " cannot go to the disk"));
    }
    spills.push_back(slice);
  }
  return spills;
}

}  // namespace

absl::StatusOr<Program> ApplySpills(const Program& program, const Plan::Disk& disk) {
  FERRY_ASSIGN_OR_RETURN(std::vector<StepData> steps, ToData(program.thunks));
  FERRY_ASSIGN_OR_RETURN(const std::vector<Slice> spills,
                         CheckedSpills(FindHostRanges(program, steps), disk));
  // A copy of all but the thunks. The binding stops compiling when Program gains a field.
  const auto& [name, target, arguments, results, allocations, kernels, thunks, loop_count,
               device_note, host_note, rehomed_arguments, rehomed_results, directory] = program;
  Program spilled = {
      name,       target,      arguments, results,           allocations,     kernels,  {},
      loop_count, device_note, host_note, rehomed_arguments, rehomed_results, directory};
  Relocation relocation(spilled, spills);
  StagingRing ring(static_cast<int32_t>(spilled.allocations.size()), disk.staging_bytes);
  steps = Stager(relocation, ring, /*is_in_loop=*/false).Run(std::move(steps)).Finish();
  spilled.allocations.push_back({MemorySpace::kHost, ring.used_bytes()});
  FERRY_ASSIGN_OR_RETURN(spilled.thunks, ToThunks(std::move(steps)));
  return spilled;
}

}  // namespace ferry
