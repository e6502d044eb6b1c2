#include "ferry/runtime/program/steps/disk_thunk.h"

#include <utility>

#include "ferry/runtime/disk/disk_transfer.h"
#include "ferry/runtime/program/run_state.h"
#include "ferry/runtime/program/steps/steps.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {

DiskThunk::DiskThunk(std::string name, Kind kind, Slice array, ArrayBox box, int64_t first_byte,
                     Slice memory)
    : Thunk(std::move(name)),
      kind_(kind),
      array_(array),
      layout_(std::move(box)),
      first_byte_(first_byte),
      memory_(memory) {}

bool DiskThunk::IsWithinBox() const {
  return first_byte_ >= 0 && memory_.size > 0 &&
         memory_.size <= layout_.piece_bytes() - first_byte_;
}

DiskRegion DiskThunk::RegionAt(int64_t offset) const {
  const StridedRegion& region = layout_.region();
  return {array_.offset + offset, region.sizes, region.source_strides, first_byte_, memory_.size};
}

int64_t DiskThunk::drive_bytes() const { return RegionAt(0).DriveBytes(); }

BufferUses DiskThunk::Uses() const {
  Slice used = array_;
  if (const std::optional<int64_t> offset = layout_.constant_offset(); offset && IsWithinBox()) {
    const DiskRegion region = RegionAt(*offset);
    used = {array_.allocation, region.begin(), region.end() - region.begin()};
  }
  BufferUses uses = {Reads(used), Writes(memory_)};
  if (kind_ == Kind::kWrite) {
    uses = {Reads(memory_), Writes(used)};
    if (used.size != memory_.size) uses.push_back(Reads(used));
  }
  for (const Slice& load : Loads()) uses.push_back(Reads(load));
  return uses;
}

absl::Status DiskThunk::Validate(const Program& program) const {
  if (array_.size != layout_.array_bytes()) {
    return absl::InvalidArgumentError(
        Cat("has an array of ", array_.size, " bytes, expected ", layout_.array_bytes()));
  }
  if (!IsWithinBox()) {
    return absl::InvalidArgumentError(Cat("has ", memory_.size, " bytes from byte ", first_byte_,
                                          " of a box of ", layout_.piece_bytes()));
  }
  FERRY_RETURN_IF_ERROR(layout_.starts().Validate(program.loop_count));
  FERRY_RETURN_IF_ERROR(CheckOnDisk(program, array_));
  return CheckSpace(program, {memory_, MemorySpace::kHost});
}

std::string DiskThunk::Describe() const {
  const bool reads = kind_ == Kind::kRead;
  std::string text = reads ? "disk-read" : "disk-write";
  if (layout_.piece_bytes() == layout_.array_bytes()) return text;
  Append(text, " ", layout_.Describe(reads ? "from" : "into"));
  if (memory_.size == layout_.piece_bytes()) return text;
  return Cat(text, " bytes ", first_byte_, ":", first_byte_ + memory_.size);
}

absl::Status DiskThunk::Enqueue(const ThunkContext& context) const {
  FERRY_ASSIGN_OR_RETURN(const Dims starts, context.run.Evaluate(layout_.starts()));
  const bool writes = kind_ == Kind::kWrite;
  context.run.CountCopy(writes ? MemorySpace::kHost : MemorySpace::kDisk,
                        writes ? MemorySpace::kDisk : MemorySpace::kHost, drive_bytes());
  return context.run.TransferDisk(array_.allocation,
                                  {.region = RegionAt(layout_.OffsetAt(starts)),
                                   .memory = static_cast<std::byte*>(context[memory_].data),
                                   .writes = writes},
                                  context.stream);
}

bool DiskThunk::ToData(StepData& data) const {
  return data.Set(DiskStep{kind_, array_, layout_.box(), first_byte_, memory_});
}

absl::Status CheckOnDisk(const Program& program, const Slice& slice) {
  if (Place(program, slice).space == MemorySpace::kDisk && slice.rotation.count == 1) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(Cat(ToString(slice), " is no fixed place on the disk"));
}

std::unique_ptr<Thunk> DiskStep::ToThunk(const StepFrame& frame) const {
  return std::make_unique<DiskThunk>(frame.name, kind, array, box, first_byte, memory);
}

}  // namespace ferry
