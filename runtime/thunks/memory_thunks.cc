#include "ferry/runtime/thunks/memory_thunks.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "ferry/ir/integer_ops.h"
#include "ferry/runtime/program/steps.h"
#include "ferry/runtime/thunks/run_state.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

Lane LaneOfCopy(MemorySpace from, MemorySpace to) {
  if (from == to) return to == MemorySpace::kDevice ? Lane::kCompute : Lane::kHostCompute;
  return to == MemorySpace::kDevice ? Lane::kHostToDevice : Lane::kDeviceToHost;
}

// The box, with the array as the source.
StridedRegion RegionOf(const ArrayBox& box, DimSpan array_strides) {
  StridedRegion region{.sizes = box.sizes};
  region.sizes.push_back(box.element_bytes);
  for (size_t d = 0; d < box.sizes.size(); ++d) {
    // The stride of a lone element may be anything, and overflow.
    region.source_strides.push_back(box.sizes[d] > 1 ? array_strides[d] * box.strides[d] : 0);
  }
  region.destination_strides = RowMajorStrides(region.sizes);
  region.destination_strides.pop_back();
  return MergeDimensions(region);
}

// From the box's first element to its last in one dimension, both included.
int64_t Extent(const ArrayBox& box, int64_t d) {
  return box.sizes[d] == 0 ? 0 : ((box.sizes[d] - 1) * box.strides[d]) + 1;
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
      box_(std::move(box)),
      starts_(box_.starts),
      array_strides_(RowMajorStrides(box_.array_dims)) {
  if (box_.strides.empty()) box_.strides.assign(box_.sizes.size(), 1);
  FERRY_CHECK(IsWellFormed());
  for (int64_t& stride : array_strides_) stride *= box_.element_bytes;
  region_ = RegionOf(box_, array_strides_);
  if (kind_ == Kind::kInsert) std::swap(region_.source_strides, region_.destination_strides);
}

bool SliceCopyThunk::IsWellFormed() const {
  const size_t rank = box_.array_dims.size();
  if (box_.sizes.size() != rank || box_.strides.size() != rank || box_.starts.size() != rank) {
    return false;
  }
  return std::ranges::all_of(Sequence(std::ssize(box_.sizes)), [&](int64_t d) {
    return box_.sizes[d] >= 0 && box_.strides[d] > 0 && Extent(box_, d) <= box_.array_dims[d];
  });
}

Slice SliceCopyThunk::SpanAt(DimSpan starts) const {
  if (piece_.slice.size == 0) return array_.slice.Part(0, 0);
  int64_t offset = 0;
  int64_t size = box_.element_bytes;
  for (int64_t d = 0; d < std::ssize(starts); ++d) {
    const int64_t extent = Extent(box_, d);
    const int64_t start = ClampStart(box_.starts[d]->type, starts[d], box_.array_dims[d] - extent);
    offset += start * array_strides_[d];
    size += (extent - 1) * array_strides_[d];
  }
  return array_.slice.Part(offset, size);
}

Lane SliceCopyThunk::lane() const {
  return kind_ == Kind::kExtract ? LaneOfCopy(array_.space, piece_.space)
                                 : LaneOfCopy(piece_.space, array_.space);
}

BufferUses SliceCopyThunk::Uses() const {
  Slice used = array_.slice;
  if (starts_.is_constant()) {
    used = SpanAt(*starts_.Evaluate([](const ScalarExpr&) { return absl::StatusOr<int64_t>(0); }));
  }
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
  const int64_t array_bytes = Product(box_.array_dims) * box_.element_bytes;
  const int64_t piece_bytes = Product(box_.sizes) * box_.element_bytes;
  if (array_.slice.size != array_bytes || piece_.slice.size != piece_bytes) {
    return absl::InvalidArgumentError(Cat("has an array of ", array_.slice.size,
                                          " bytes and a piece of ", piece_.slice.size,
                                          ", expected ", array_bytes, " and ", piece_bytes));
  }
  FERRY_RETURN_IF_ERROR(starts_.Validate(program.loop_count));
  const BufferUses uses = Uses();
  if (Conflict(uses[0], uses[1])) {
    return absl::InvalidArgumentError(
        Cat("reads ", ToString(uses[0].slice), " while it writes ", ToString(uses[1].slice)));
  }
  FERRY_RETURN_IF_ERROR(CheckSpace(program, array_));
  return CheckSpace(program, piece_);
}

std::string SliceCopyThunk::Describe() const {
  const bool extracts = kind_ == Kind::kExtract;
  std::string text = Cat(extracts ? "extract [" : "insert [", absl::StrJoin(box_.sizes, ","),
                         extracts ? "] from [" : "] into [", absl::StrJoin(box_.array_dims, ","),
                         "] at (", starts_.ToString(), ")");
  if (Product(box_.strides) != 1) Append(text, " by [", absl::StrJoin(box_.strides, ","), "]");
  return text;
}

absl::Status SliceCopyThunk::Enqueue(const ThunkContext& context) const {
  if (piece_.slice.size == 0) return absl::OkStatus();
  FERRY_ASSIGN_OR_RETURN(const Dims starts, context.run.Evaluate(starts_));
  DeviceMemory from = context[SpanAt(starts)];
  DeviceMemory to = context[piece_.slice];
  if (kind_ == Kind::kInsert) std::swap(from, to);
  context.run.CountCopy(from.space, to.space, piece_.slice.size);
  return region_.sizes.size() == 1 ? context.stream.Copy(from, to)
                                   : context.stream.CopyStrided(from, to, region_);
}

bool SliceCopyThunk::ToData(StepData& data) const {
  return data.Set(SliceCopyStep{kind_, array_, piece_, box_});
}

FillThunk::FillThunk(std::string name, PlacedSlice target, uint8_t byte)
    : Thunk(std::move(name)), target_(target), byte_(byte) {}

Lane FillThunk::lane() const { return LaneOfCopy(target_.space, target_.space); }

absl::Status FillThunk::Validate(const Program& program) const {
  return CheckSpace(program, target_);
}

std::string FillThunk::Describe() const { return Cat("fill ", int{byte_}); }

absl::Status FillThunk::Enqueue(const ThunkContext& context) const {
  if (target_.slice.size == 0) return absl::OkStatus();
  return context.stream.Fill(context[target_.slice], byte_);
}

bool FillThunk::ToData(StepData& data) const { return data.Set(FillStep{target_, byte_}); }

bool UninitializedThunk::ToData(StepData& data) const {
  return data.Set(UninitializedStep{slice_});
}

}  // namespace ferry
