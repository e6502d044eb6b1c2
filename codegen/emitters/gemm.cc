#include "ferry/codegen/emitters/gemm.h"

#include <vector>

#include "ferry/codegen/emitters/inner_loops.h"
#include "ferry/codegen/scalar/convert.h"
#include "ferry/codegen/scalar/element.h"
#include "ferry/passes/analysis/kernels/gemm_mapping.h"
#include "ferry/passes/analysis/kernels/library_types.h"
#include "ferry/support/math.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

constexpr int64_t kThreadsPerSide = 16;
constexpr int64_t kThreads = kThreadsPerSide * kThreadsPerSide;
constexpr int64_t kSquare = 4;  // The side of one thread's part of C.
constexpr int64_t kTile = kThreadsPerSide * kSquare;
constexpr int64_t kDepth = 16;
constexpr int64_t kPanelPitch = kTile + 1;  // Odd, so that a transposing store spreads over banks.

// A or B, indexed by a position along C's side and one along the sum.
struct Factor {
  Value pointer;
  Value start;  // Of this block's product, in elements.
  Value first;  // This block's first position along the side.
  int64_t side_size = 0;
  int64_t side_stride = 0;
  int64_t depth_stride = 0;
  Value panel;  // In shared memory, as [kDepth, kPanelPitch].
};

class GemmEmitter {
 public:
  GemmEmitter(KernelBuilder& b, const GemmCall& call, ValueSpan pointers)
      : b_(b),
        gemm_(call.descriptor),
        sum_type_(WidenedType(gemm_.input_type)),
        thread_(b.ThreadId(Scalar::kI64)),
        result_(pointers.back()) {
    const int64_t down = CeilDiv(gemm_.m, kTile);
    const int64_t across = CeilDiv(gemm_.n, kTile);
    const Value block = b.BlockId(Scalar::kI64);
    product_ = block / (down * across);
    const auto factor = [&](const GemmCall::Factor& source, const GemmMatrix& matrix, Value tile,
                            int64_t side_size, int64_t side_stride, int64_t depth_stride) {
      return Factor{pointers[source.operand],
                    StartOf(matrix) + source.offset_bytes / ByteWidth(gemm_.input_type),
                    tile * kTile,
                    side_size,
                    side_stride,
                    depth_stride,
                    b.SharedMemory(kDepth * kPanelPitch * ByteWidth(sum_type_))};
    };
    rows_ =
        factor(call.a, gemm_.a, block % down, gemm_.m, gemm_.a.Offset(1, 0), gemm_.a.Offset(0, 1));
    columns_ = factor(call.b, gemm_.b, block / down % across, gemm_.n, gemm_.b.Offset(0, 1),
                      gemm_.b.Offset(1, 0));
  }

  void Emit() {
    const Elements zeros(kSquare * kSquare, ZeroElement(b_, sum_type_));
    const auto add_panels = [&](Value done, ValueSpan sums) {
      Stage(rows_, done);
      Stage(columns_, done);
      b_.Barrier();
      const Values more =
          b_.For(0, b_.Int(Scalar::kI64, kDepth), 1, sums, [&](Value depth, ValueSpan so_far) {
            return Flatten(AddOuterProduct(depth, Unflatten(so_far, zeros)));
          });
      b_.Barrier();
      return more;
    };
    Store(Unflatten(b_.For(0, b_.Int(Scalar::kI64, gemm_.k), kDepth, Flatten(zeros), add_panels),
                    zeros));
  }

 private:
  Value StartOf(const GemmMatrix& matrix) const {
    return product_ / gemm_.batch * matrix.outer_stride +
           product_ % gemm_.batch * matrix.batch_stride;
  }

  // Within the tile. Neighbouring threads own neighbouring rows, so their stores coalesce.
  Value Row(int64_t i) const { return thread_ % kThreadsPerSide + i * kThreadsPerSide; }
  Value Column(int64_t j) const { return thread_ / kThreadsPerSide + j * kThreadsPerSide; }

  // Neighbouring threads load neighbouring elements. What lies outside the matrix is zero.
  void Stage(const Factor& factor, Value done) {
    const bool side_is_minor = factor.side_stride == 1;
    for (int64_t first = 0; first < kTile * kDepth; first += kThreads) {
      const Value i = thread_ + first;
      const Value side = side_is_minor ? i % kTile : i / kDepth;
      const Value depth = side_is_minor ? i / kTile : i % kDepth;
      const Value exists = (factor.first + side < factor.side_size) & (done + depth < gemm_.k);
      const Value offset =
          (factor.first + side) * factor.side_stride + (done + depth) * factor.depth_stride;
      const Element loaded = LoadElement(gemm_.input_type, 1, factor.pointer,
                                         factor.start + Select(exists, offset, 0));
      StoreElement(Select(exists, Convert(loaded, sum_type_), ZeroElement(b_, sum_type_)),
                   factor.panel, depth * kPanelPitch + side);
    }
  }

  Elements AddOuterProduct(Value depth, Elements sums) const {
    Elements left;
    for (int64_t i = 0; i < kSquare; ++i) {
      left.push_back(LoadElement(sum_type_, 1, rows_.panel, depth * kPanelPitch + Row(i)));
    }
    for (int64_t j = 0; j < kSquare; ++j) {
      const Element right =
          LoadElement(sum_type_, 1, columns_.panel, depth * kPanelPitch + Column(j));
      for (int64_t i = 0; i < kSquare; ++i) {
        sums[j * kSquare + i] = MultiplyAdd(left[i], right, sums[j * kSquare + i]);
      }
    }
    return sums;
  }

  void Store(const Elements& sums) {
    for (int64_t i = 0; i < sums.size(); ++i) {
      const Value row = rows_.first + Row(i % kSquare);
      const Value column = columns_.first + Column(i / kSquare);
      b_.If((row < gemm_.m) & (column < gemm_.n), [&] {
        StoreElement(Convert(sums[i], gemm_.output_type), result_,
                     StartOf(gemm_.c) + column * gemm_.c.leading + row);
      });
    }
  }

  KernelBuilder& b_;
  const GemmDescriptor& gemm_;
  ElementType sum_type_;
  Value thread_;
  Value result_;
  Value product_;
  Factor rows_;
  Factor columns_;
};

}  // namespace

absl::StatusOr<KernelPlan> EmitGemm(KernelBuilder& b, const Instruction& step) {
  FERRY_ASSIGN_OR_RETURN(const GemmCall call, GemmCallOf(step));
  const GemmDescriptor& gemm = call.descriptor;
  std::vector<KernelArgument> arguments(step.operand_count(),
                                        {.read_only = true, .no_alias = true});
  arguments.push_back({.no_alias = true});
  const int64_t blocks = CeilDiv(gemm.m, kTile) * CeilDiv(gemm.n, kTile) * gemm.batch * gemm.outer;
  const KernelLaunch launch =
      b.Kernel("gemm", arguments, {blocks, kThreads},
               [&](ValueSpan pointers) { GemmEmitter(b, call, pointers).Emit(); });
  FERRY_RETURN_IF_ERROR(b.status());
  return KernelPlan{{launch}};
}

}  // namespace ferry
