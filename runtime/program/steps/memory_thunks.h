// Steps that move or set bytes. Their lanes follow from the spaces that they touch.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ferry/runtime/device/stream.h"
#include "ferry/runtime/program/program.h"
#include "ferry/runtime/program/scalar_expr.h"
#include "ferry/runtime/program/steps/box_layout.h"
#include "ferry/runtime/program/thunk.h"

namespace ferry {

// Copies between two slices of one size that do not overlap, on the device or the host.
class CopyThunk final : public Thunk {
 public:
  CopyThunk(std::string name, PlacedSlice from, PlacedSlice to);

  Lane lane() const override;
  BufferUses Uses() const override { return {Reads(from_.slice), Writes(to_.slice)}; }
  absl::Status Validate(const Program& program) const override;
  std::string Describe() const override { return "copy"; }
  absl::Status Enqueue(const ThunkContext& context) const override;
  bool ToData(StepData& data) const override;

 private:
  PlacedSlice from_;
  PlacedSlice to_;
};

// Copies a box of `array` to the dense `piece`, or back, on the device or the host.
//
// With constant starts it uses the array from the box's first byte to its last, else all of it.
// An insertion that leaves some of those bytes as they were reads them as well as writing them.
class SliceCopyThunk final : public Thunk {
 public:
  enum class Kind : uint8_t { kExtract, kInsert };

  SliceCopyThunk(std::string name, Kind kind, PlacedSlice array, PlacedSlice piece, ArrayBox box);

  Lane lane() const override;
  BufferUses Uses() const override;
  std::vector<Slice> Loads() const override { return layout_.starts().Loads(); }
  absl::Status Validate(const Program& program) const override;
  std::string Describe() const override;
  absl::Status Enqueue(const ThunkContext& context) const override;
  bool ToData(StepData& data) const override;

  Kind kind() const { return kind_; }
  const Slice& array() const { return array_.slice; }
  const Slice& piece() const { return piece_.slice; }
  const ArrayBox& box() const { return layout_.box(); }  // With its strides spelled out.
  bool is_contiguous() const { return layout_.is_contiguous(); }

 private:
  Kind kind_;
  PlacedSlice array_;
  PlacedSlice piece_;
  BoxLayout layout_;
  StridedRegion region_;
};

// Sets every byte of a slice, in any space.
class FillThunk final : public Thunk {
 public:
  FillThunk(std::string name, PlacedSlice target, uint8_t byte);

  Lane lane() const override;
  BufferUses Uses() const override { return {Writes(target_.slice)}; }
  absl::Status Validate(const Program& program) const override;
  std::string Describe() const override;
  absl::Status Enqueue(const ThunkContext& context) const override;
  bool ToData(StepData& data) const override;

 private:
  PlacedSlice target_;
  uint8_t byte_;
};

// Declares that from here on a slice may be read although nothing wrote it, as AllocateBuffer's
// result may. It does nothing at run time, and nothing waits for it.
class UninitializedThunk final : public Thunk {
 public:
  UninitializedThunk(std::string name, Slice slice) : Thunk(std::move(name)), slice_(slice) {}

  Lane lane() const override { return Lane::kLauncher; }
  BufferUses Uses() const override { return {Writes(slice_)}; }
  absl::Status Validate(const Program& /*program*/) const override { return absl::OkStatus(); }
  std::string Describe() const override { return "uninitialized"; }
  absl::Status Enqueue(const ThunkContext& /*context*/) const override { return absl::OkStatus(); }
  bool ToData(StepData& data) const override;

 private:
  Slice slice_;
};

struct CopyStep {
  PlacedSlice from, to;

  std::unique_ptr<Thunk> ToThunk(const StepFrame& frame) const;
};

struct SliceCopyStep {
  SliceCopyThunk::Kind kind = {};
  PlacedSlice array, piece;
  ArrayBox box;

  std::unique_ptr<Thunk> ToThunk(const StepFrame& frame) const;
};

struct FillStep {
  PlacedSlice target;
  uint8_t byte = 0;

  std::unique_ptr<Thunk> ToThunk(const StepFrame& frame) const;
};

struct UninitializedStep {
  Slice slice;

  std::unique_ptr<Thunk> ToThunk(const StepFrame& frame) const;
};

}  // namespace ferry
