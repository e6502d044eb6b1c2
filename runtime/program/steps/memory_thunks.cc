#include "ferry/runtime/program/steps/memory_thunks.h"

#include <utility>

#include "ferry/runtime/disk/disk_transfer.h"
#include "ferry/runtime/program/run_state.h"
#include "ferry/runtime/program/steps/disk_thunk.h"
#include "ferry/runtime/program/steps/steps.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

Lane LaneOfCopy(MemorySpace from, MemorySpace to) {
  if (from == to) return to == MemorySpace::kDevice ? Lane::kCompute : Lane::kHostCompute;
  return to == MemorySpace::kDevice ? Lane::kHostToDevice : Lane::kDeviceToHost;
}

}  // namespace

CopyThunk::CopyThunk(std::string name, PlacedSlice from, PlacedSlice to)
    : Thunk(std::move(name)), from_(from), to_(to) {}

Lane CopyThunk::lane() const { return LaneOfCopy(from_.space, to_.space); }

absl::Status CopyThunk::Validate(const Program& program) const {
  if (from_.slice.size != to_.slice.size || Conflict(Reads(from_.slice), Writes(to_.slice))) {
    return absl::InvalidArgumentError(Cat("copies ", ToString(from_.slice), " to ",
                                          ToString(to_.slice),
                                          ", expected disjoint slices of one size"));
  }
  FERRY_RETURN_IF_ERROR(CheckSpace(program, from_));
  return CheckSpace(program, to_);
}

absl::Status CopyThunk::Enqueue(const ThunkContext& context) const {
  if (to_.slice.size == 0) return absl::OkStatus();
  context.run.CountCopy(from_.space, to_.space, to_.slice.size);
  return context.stream.Copy(context[from_.slice], context[to_.slice]);
}

bool CopyThunk::ToData(StepData& data) const { return data.Set(CopyStep{from_, to_}); }

SliceCopyThunk::SliceCopyThunk(std::string name, Kind kind, PlacedSlice array, PlacedSlice piece,
                               ArrayBox box)
    : Thunk(std::move(name)),
      kind_(kind),
      array_(array),
      piece_(piece),
      layout_(std::move(box)),
      region_(layout_.region()) {
  if (kind_ == Kind::kInsert) std::swap(region_.source_strides, region_.destination_strides);
}

Lane SliceCopyThunk::lane() const {
  return kind_ == Kind::kExtract ? LaneOfCopy(array_.space, piece_.space)
                                 : LaneOfCopy(piece_.space, array_.space);
}

BufferUses SliceCopyThunk::Uses() const {
  const std::optional<int64_t> offset = layout_.constant_offset();
  const Slice used = offset ? array_.slice.Part(*offset, layout_.span_bytes()) : array_.slice;
  BufferUses uses;
  if (kind_ == Kind::kExtract) {
    uses = {Reads(used), Writes(piece_.slice)};
  } else {
    uses = {Reads(piece_.slice), Writes(used)};
    if (used.size != piece_.slice.size) uses.push_back(Reads(used));
  }
  for (const Slice& load : Loads()) uses.push_back(Reads(load));
  return uses;
}

absl::Status SliceCopyThunk::Validate(const Program& program) const {
  const int64_t array_bytes = layout_.array_bytes();
  const int64_t piece_bytes = layout_.piece_bytes();
  if (array_.slice.size != array_bytes || piece_.slice.size != piece_bytes) {
    return absl::InvalidArgumentError(Cat("has an array of ", array_.slice.size,
                                          " bytes and a piece of ", piece_.slice.size,
                                          ", expected ", array_bytes, " and ", piece_bytes));
  }
  FERRY_RETURN_IF_ERROR(layout_.starts().Validate(program.loop_count));
  const BufferUses uses = Uses();
  if (Conflict(uses[0], uses[1])) {
    return absl::InvalidArgumentError(
        Cat("reads ", ToString(uses[0].slice), " while it writes ", ToString(uses[1].slice)));
  }
  FERRY_RETURN_IF_ERROR(CheckSpace(program, array_));
  return CheckSpace(program, piece_);
}

std::string SliceCopyThunk::Describe() const {
  return kind_ == Kind::kExtract ? Cat("extract ", layout_.Describe("from"))
                                 : Cat("insert ", layout_.Describe("into"));
}

absl::Status SliceCopyThunk::Enqueue(const ThunkContext& context) const {
  if (piece_.slice.size == 0) return absl::OkStatus();
  FERRY_ASSIGN_OR_RETURN(const Dims starts, context.run.Evaluate(layout_.starts()));
  DeviceMemory from = context[array_.slice.Part(layout_.OffsetAt(starts), layout_.span_bytes())];
  DeviceMemory to = context[piece_.slice];
  if (kind_ == Kind::kInsert) std::swap(from, to);
  context.run.CountCopy(from.space, to.space, piece_.slice.size);
  return region_.sizes.size() == 1 ? context.stream.Copy(from, to)
                                   : context.stream.CopyStrided(from, to, region_);
}

bool SliceCopyThunk::ToData(StepData& data) const {
  return data.Set(SliceCopyStep{kind_, array_, piece_, box()});
}

FillThunk::FillThunk(std::string name, PlacedSlice target, uint8_t byte)
    : Thunk(std::move(name)), target_(target), byte_(byte) {}

Lane FillThunk::lane() const {
  if (target_.space == MemorySpace::kDisk) return Lane::kDiskWrite;
  return LaneOfCopy(target_.space, target_.space);
}

absl::Status FillThunk::Validate(const Program& program) const {
  return target_.space == MemorySpace::kDisk ? CheckOnDisk(program, target_.slice)
                                             : CheckSpace(program, target_);
}

std::string FillThunk::Describe() const { return Cat("fill ", int{byte_}); }

absl::Status FillThunk::Enqueue(const ThunkContext& context) const {
  if (target_.slice.size == 0) return absl::OkStatus();
  if (target_.space != MemorySpace::kDisk)
    return context.stream.Fill(context[target_.slice], byte_);
  return context.run.TransferDisk(
      target_.slice.allocation,
      {.region = DiskRegion::Range(target_.slice.offset, target_.slice.size),
       .fill = byte_,
       .writes = true},
      context.stream);
}

bool FillThunk::ToData(StepData& data) const { return data.Set(FillStep{target_, byte_}); }

bool UninitializedThunk::ToData(StepData& data) const {
  return data.Set(UninitializedStep{slice_});
}

std::unique_ptr<Thunk> CopyStep::ToThunk(const StepFrame& frame) const {
  return std::make_unique<CopyThunk>(frame.name, from, to);
}

std::unique_ptr<Thunk> SliceCopyStep::ToThunk(const StepFrame& frame) const {
  return std::make_unique<SliceCopyThunk>(frame.name, kind, array, piece, box);
}

std::unique_ptr<Thunk> FillStep::ToThunk(const StepFrame& frame) const {
  return std::make_unique<FillThunk>(frame.name, target, byte);
}

std::unique_ptr<Thunk> UninitializedStep::ToThunk(const StepFrame& frame) const {
  return std::make_unique<UninitializedThunk>(frame.name, slice);
}

}  // namespace ferry
