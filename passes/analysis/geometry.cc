#include "ferry/passes/analysis/geometry.h"

#include <algorithm>

#include "ferry/passes/analysis/slices.h"

namespace ferry {
namespace {

constexpr int64_t kMinParallelRowLength = 8;
constexpr int64_t kMinParallelColumnLength = 16;
constexpr int64_t kMinTiledExtent = 8;
// A shorter row is done sooner than a second launch would start.
constexpr int64_t kMinSplitRowLength = 32 * 1024;

TransposeGeometry Collapse(DimSpan dims, DimSpan permutation) {
  struct Run {
    int64_t first, last, size;
  };
  const auto follows = [&](int64_t last, int64_t next) {
    return next > last && Product(dims.subspan(last + 1, next - last - 1)) == 1;
  };
  absl::InlinedVector<Run, 6> runs;
  for (const int64_t dim : permutation) {
    if (dims[dim] == 1) continue;
    if (runs.empty() || !follows(runs.back().last, dim)) runs.push_back({dim, dim, 1});
    runs.back().last = dim;
    runs.back().size *= dims[dim];
  }
  TransposeGeometry geometry = {.operand_dims = Dims(runs.size())};
  for (const Run& run : runs) {
    const int64_t rank =
        std::ranges::count_if(runs, [&](const Run& other) { return other.first < run.first; });
    geometry.permutation.push_back(rank);
    geometry.operand_dims[rank] = run.size;
  }
  return geometry;
}

// Whether the dimensions of a broadcast's operand that are not units keep their order.
bool KeepsOrder(const Instruction& broadcast) {
  Dims targets;
  for (const int64_t dim : broadcast.dimensions()) {
    if (broadcast.shape().dim(dim) != 1) targets.push_back(dim);
  }
  return std::ranges::is_sorted(targets);
}

int64_t ProductOfGroups(const RowGeometry& rows, bool along) {
  int64_t product = 1;
  for (int64_t i = 0; i < rows.groups.size(); ++i) {
    if (rows.runs_along(i) == along) product *= rows.groups[i];
  }
  return product;
}

}  // namespace

const Shape& ArrayShape(const Instruction& instruction) {
  return instruction.shape().is_tuple() ? instruction.shape().element(0) : instruction.shape();
}

bool PreservesPositions(const Instruction& instruction, int64_t operand) {
  const Instruction& source = *instruction.operand(operand);
  if (ElementCount(source) != ElementCount(instruction)) return false;
  switch (instruction.opcode()) {
    case Opcode::kBitcastConvert:
    case Opcode::kCopy:
    case Opcode::kGetTupleElement:
    case Opcode::kReshape:
    case Opcode::kSlice:
      return true;
    case Opcode::kBroadcast:
      return KeepsOrder(instruction);
    case Opcode::kTranspose:
      return Collapse(source.shape().dims(), instruction.dimensions()).permutation.size() <= 1;
    case Opcode::kReduce:
      return operand < instruction.operand_count() / 2;
    default:
      return instruction.Has(kElementwise);
  }
}

bool IsContiguousView(const Instruction& instruction) {
  if (instruction.Is(Opcode::kReshape)) return true;
  if (!instruction.Is(Opcode::kSlice)) return false;
  const Shape& slice = instruction.shape();
  for (int64_t i = 0; i < slice.rank(); ++i) {
    if (slice.dim(i) > 1 && instruction.attrs<SliceAttrs>().strides[i] != 1) return false;
  }
  return IsContiguousBox(instruction.operand(0)->shape().dims(), slice.dims());
}

RowGeometry RowGeometry::Of(DimSpan dims, DimSpan along) {
  RowGeometry rows;
  for (int64_t i = 0; i < dims.size(); ++i) {
    if (dims[i] == 1) continue;
    if (rows.groups.empty() || rows.minor_is_along != Contains(along, i)) rows.groups.push_back(1);
    rows.groups.back() *= dims[i];
    rows.minor_is_along = Contains(along, i);
  }
  return rows;
}

int64_t RowGeometry::row_count() const { return ProductOfGroups(*this, /*along=*/false); }
int64_t RowGeometry::row_length() const { return ProductOfGroups(*this, /*along=*/true); }

std::optional<RowGeometry> ParallelReduction(const Instruction& instruction) {
  if (!instruction.Is(Opcode::kReduce) || ElementCount(instruction) == 0) return std::nullopt;
  RowGeometry rows =
      RowGeometry::Of(instruction.operand(0)->shape().dims(), instruction.dimensions());
  const int64_t least = rows.minor_is_along ? kMinParallelRowLength : kMinParallelColumnLength;
  if (rows.row_length() < least) return std::nullopt;
  return rows;
}

bool KeepsRowsWhole(const RowGeometry& rows, const Target& target) {
  return rows.minor_is_along &&
         (rows.row_length() <= kMinSplitRowLength || rows.row_count() >= 2 * target.core_count);
}

std::optional<TransposeGeometry> TiledTranspose(const Instruction& instruction) {
  if (!instruction.Is(Opcode::kTranspose) || ElementCount(instruction) == 0) return std::nullopt;
  TransposeGeometry geometry =
      Collapse(instruction.operand(0)->shape().dims(), instruction.dimensions());
  const Dims& dims = geometry.operand_dims;
  if (dims.size() < 2 || geometry.permutation.back() == std::ssize(dims) - 1 ||
      std::min(dims.back(), dims[geometry.permutation.back()]) < kMinTiledExtent) {
    return std::nullopt;
  }
  return geometry;
}

}  // namespace ferry
