#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ferry/runtime/program/program.h"
#include "ferry/runtime/program/steps/box_layout.h"

namespace ferry {

struct DiskRegion;

// Reads a part of a box of `array`, which is on the disk, into host `memory`, or writes it from
// there. With the box's elements side by side, the part is the bytes from `first_byte` on. So a box
// of any size can pass through a small buffer.
//
// It uses the array as a SliceCopyThunk does.
class DiskThunk final : public Thunk {
 public:
  enum class Kind : uint8_t { kRead, kWrite };

  DiskThunk(std::string name, Kind kind, Slice array, ArrayBox box, int64_t first_byte,
            Slice memory);

  Lane lane() const override { return kind_ == Kind::kRead ? Lane::kDiskRead : Lane::kDiskWrite; }
  BufferUses Uses() const override;
  std::vector<Slice> Loads() const override { return layout_.starts().Loads(); }
  absl::Status Validate(const Program& program) const override;
  std::string Describe() const override;
  absl::Status Enqueue(const ThunkContext& context) const override;
  bool ToData(StepData& data) const override;

  // What the drive moves, which for short rows is more than the step does.
  int64_t drive_bytes() const;

 private:
  bool IsWithinBox() const;
  // If the box begins at that offset of the array.
  DiskRegion RegionAt(int64_t offset) const;

  Kind kind_;
  Slice array_;
  BoxLayout layout_;
  int64_t first_byte_;
  Slice memory_;
};

// Fails unless the slice is on the disk, and does not rotate.
absl::Status CheckOnDisk(const Program& program, const Slice& slice);

struct DiskStep {
  DiskThunk::Kind kind = {};
  Slice array;
  ArrayBox box;
  int64_t first_byte = 0;
  Slice memory;

  std::unique_ptr<Thunk> ToThunk(const StepFrame& frame) const;
};

}  // namespace ferry
