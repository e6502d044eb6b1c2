#include "ferry/codegen/emitters/cpu_reduction.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <optional>
#include <ranges>

#include "ferry/codegen/emitters/cpu_sweep.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

constexpr int64_t kTasksPerCore = 4;
constexpr int64_t kMinPieceLength = 64;
constexpr int64_t kRowCacheBytes = 128 * kKiB;
constexpr int64_t kColumnTileBytes = 16 * kKiB;  // Of accumulators, which stay in the first cache.
constexpr int64_t kRowsPerAccumulation = 4;
constexpr int64_t kMaxUnblockedSteps = 256;

// The rounding error of a running sum of floats grows with its length, to a percent at a million
// terms. So a long one is a sum of the sums of blocks, of which there are as many as they are long.
struct Blocks {
  // Unset if the pieces of a sweep of `steps` need none.
  static std::optional<Blocks> Of(const ReductionPass& pass, int64_t steps) {
    const int64_t piece_steps = CeilDiv(steps, pass.swept_pieces());
    const auto is_rounded = [](ElementType type) { return IsFloat(RealTypeOf(type)); };
    if (piece_steps <= kMaxUnblockedSteps ||
        std::ranges::none_of(AccumulatorTypes(*pass.step), is_rounded)) {
      return std::nullopt;
    }
    const auto length = static_cast<int64_t>(std::sqrt(piece_steps));
    const int64_t count = CeilDiv(steps, length);
    return Blocks{length, count, CeilDiv(count, pass.swept_pieces())};
  }

  int64_t length;
  int64_t count;
  int64_t per_piece;
};

// Keeps the expensive values of a row that more than one sweep needs.
class RowCache {
 public:
  // Sweep `final_sweep` writes the outputs, and those before it are the stages.
  RowCache(StepKernel& kernel, int final_sweep) : evaluator_(kernel.evaluator()) {
    const AnalyzedStep& step = kernel.step();
    absl::flat_hash_map<const Instruction*, uint64_t> sweeps;  // That need a value, as bits.
    for (const Instruction* output : step.body.outputs) sweeps[output] = uint64_t{1} << final_sweep;
    int64_t budget = step.analysis.revisits_rows ? kRowCacheBytes : 0;
    for (const Instruction* value : std::views::reverse(step.body.members)) {
      const Instruction& member = *value;
      const KernelAnalysis::Use use = step.analysis.UseOf(member);
      uint64_t needed = use.access == kAtElement ? sweeps[&member] : 0;
      if (ParallelReduction(member)) needed = uint64_t{1} << (use.stage - 1);
      const ElementType type = ArrayShape(member).type();
      const int64_t bytes = step.analysis.rows.row_length() * ByteWidth(type);
      if (member.Has(kExpensive) && std::popcount(needed) > 1 && bytes <= budget) {
        budget -= bytes;
        const Value memory = evaluator_.builder().StackMemory(bytes);
        entries_.push_back({&member, needed, ArrayView(kernel.space(), type, memory)});
        needed &= -needed;
      }
      for (const Instruction* operand : member.operands()) sweeps[operand] |= needed;
    }
    std::ranges::reverse(entries_);
  }

  // To be called first at each position of each sweep.
  void Visit(int sweep, const Index& column, const Index& position) {
    for (const Entry& entry : entries_) {
      if (std::countr_zero(entry.sweeps) == sweep) {
        entry.array.Store(evaluator_.At(*entry.value, position), column);
      } else if ((entry.sweeps >> sweep & 1) != 0) {
        evaluator_.Bind(*entry.value, {entry.array.Load(column)});
      }
    }
  }

 private:
  struct Entry {
    const Instruction* value;
    uint64_t sweeps;
    ArrayView array;
  };

  Evaluator& evaluator_;
  std::vector<Entry> entries_;  // Operands before their users.
};

// Lanes lie along the row.
void EmitRow(StepKernel& kernel, const ReductionPass& pass, const CpuSweep& sweep, const Index& row,
             const Index& piece) {
  Evaluator& evaluator = kernel.evaluator();
  RowProgram program(kernel, pass);
  RowCache cache(kernel, program.stage_count());
  const std::optional<Blocks> blocks = Blocks::Of(pass, pass.rows.row_length() / sweep.lanes());
  for (int stage = 0; stage < program.stage_count(); ++stage) {
    const auto step = [&](const Index& column, ElementSpan so_far) {
      Elements partial;
      evaluator.InScope([&] {
        const Index position = pass.Position(row, column);
        cache.Visit(stage, column, position);
        partial = program.Combine(stage, so_far, program.Read(stage, position));
        if (program.writes_elements() && !program.needs_final_sweep()) {
          kernel.WriteOutputs(kAtElement, position);
        }
      });
      return partial;
    };
    const Elements identity = program.Identity(stage, sweep.lanes());
    const auto add_block = [&](const Index& block, ElementSpan total) {
      return program.Combine(stage, total,
                             sweep.FoldRun(evaluator, blocks->length, block, identity, step));
    };
    const Elements vectors =
        blocks ? evaluator.FoldPart(blocks->count, blocks->per_piece, piece, identity, add_block)
               : sweep.FoldVectors(evaluator, piece, identity, step);
    program.Finish(
        stage, sweep.FoldLeftover(evaluator, piece, program.CombineLanes(stage, vectors), step));
  }
  if (program.needs_final_sweep()) {
    sweep.ForEach(evaluator, piece, [&](const Index& column) {
      const Index position = pass.Position(row, column);
      cache.Visit(program.stage_count(), column, position);
      kernel.WriteOutputs(kAtElement, position);
    });
  }
  program.WriteRow(row, piece);
}

KernelLaunch EmitRows(KernelBuilder& b, const ReductionPass& pass,
                      absl::Span<const SharedBuffer> shared) {
  const int64_t length = pass.rows.row_length();
  const int64_t pieces = pass.swept_pieces();
  const CpuSweep sweep(length, pass.step->FullLanes(b.target(), b.vector_bytes()),
                       CeilDiv(length, pieces));
  const int64_t units = pass.rows.row_count() * pieces;
  const int64_t units_per_task = CeilDiv(ElementsPerTask(*pass.step), sweep.piece_length());
  const auto task = [&](StepKernel& kernel) {
    kernel.evaluator().ForPart(units, units_per_task, kernel.block(), [&](const Index& unit) {
      EmitRow(kernel, pass, sweep, unit / pieces, unit % pieces);
    });
  };
  return StepKernel::Build(b, *pass.step, shared, pass.ScratchBytes() > 0, "rows",
                           {CeilDiv(units, units_per_task)}, task);
}

int64_t ColumnTileWidth(const AnalyzedStep& step) {
  return CeilDiv(kColumnTileBytes, AccumulatorBytes(step));
}

// The partial results of a tile of neighbouring rows, on the stack.
class TileAccumulators {
 public:
  TileAccumulators(StepKernel& kernel, const CpuSweep& sweep, const Index& tile)
      : origin_(tile * sweep.piece_length()) {
    for (const ElementType type : AccumulatorTypes(kernel.step())) {
      const int64_t bytes = (sweep.piece_length() + sweep.lanes()) * ByteWidth(type);
      arrays_.emplace_back(kernel.space(), type, kernel.evaluator().builder().StackMemory(bytes));
    }
  }

  Elements Load(const Index& row) const {
    Elements partial;
    for (const ArrayView& array : arrays_) partial.push_back(array.Load(row - origin_));
    return partial;
  }

  void Store(const Index& row, const Elements& partial) const {
    for (size_t i = 0; i < arrays_.size(); ++i) arrays_[i].Store(partial[i], row - origin_);
  }

 private:
  Index origin_;
  std::vector<ArrayView> arrays_;
};

// Lanes lie across rows. A tile of neighbouring rows, from `first_row` on, advances together, so
// that memory is read in order.
void EmitColumnTile(StepKernel& kernel, const ReductionPass& pass, const CpuSweep& sweep,
                    const Index& first_row, const Index& tile, const Index& piece) {
  Evaluator& evaluator = kernel.evaluator();
  RowProgram program(kernel, pass);
  const auto each_row = [&](const auto& visit) { sweep.ForEach(evaluator, tile, visit); };
  const auto clear = [&](const TileAccumulators& sums) {
    each_row([&](const Index& row) { sums.Store(row, program.Identity(0, 1)); });
  };
  const int64_t batch = std::gcd(kRowsPerAccumulation, pass.rows.row_length());
  const int64_t batches = pass.rows.row_length() / batch;
  const auto accumulate = [&](const TileAccumulators& sums, int64_t length, const Index& run) {
    clear(sums);
    evaluator.ForPart(batches, length, run, [&](const Index& i) {
      each_row([&](const Index& row) {
        Elements partial = sums.Load(row);
        for (int64_t j = 0; j < batch; ++j) {
          const Index position = pass.Position(first_row + row, i * batch + j);
          partial = program.Combine(0, partial, program.Read(0, position));
          if (program.writes_elements()) kernel.WriteOutputs(kAtElement, position);
        }
        sums.Store(row, partial);
      });
    });
  };

  const TileAccumulators totals(kernel, sweep, tile);
  if (const std::optional<Blocks> blocks = Blocks::Of(pass, batches)) {
    const TileAccumulators sums(kernel, sweep, tile);
    clear(totals);
    evaluator.ForPart(blocks->count, blocks->per_piece, piece, [&](const Index& block) {
      accumulate(sums, blocks->length, block);
      each_row([&](const Index& row) {
        totals.Store(row, program.Combine(0, totals.Load(row), sums.Load(row)));
      });
    });
  } else {
    accumulate(totals, CeilDiv(batches, pass.swept_pieces()), piece);
  }
  each_row([&](const Index& row) {
    program.Finish(0, totals.Load(row));
    program.WriteRow(first_row + row, piece);
  });
}

KernelLaunch EmitColumns(KernelBuilder& b, const ReductionPass& pass,
                         absl::Span<const SharedBuffer> shared) {
  const int64_t width = pass.rows.groups.back();
  const CpuSweep sweep(width, pass.step->FullLanes(b.target(), b.vector_bytes()),
                       ColumnTileWidth(*pass.step));
  const Dims grid = {pass.rows.row_count() / width, pass.swept_pieces(), sweep.pieces()};
  const int64_t unit_size = sweep.piece_length() * CeilDiv(pass.rows.row_length(), grid[1]);
  const int64_t units_per_task = CeilDiv(ElementsPerTask(*pass.step), unit_size);
  const auto task = [&](StepKernel& kernel) {
    kernel.evaluator().ForPart(Product(grid), units_per_task, kernel.block(),
                               [&](const Index& unit) {
                                 const Coordinates at = Delinearize(unit, grid);
                                 EmitColumnTile(kernel, pass, sweep, at[0] * width, at[2], at[1]);
                               });
  };
  return StepKernel::Build(b, *pass.step, shared, pass.ScratchBytes() > 0, "columns",
                           {CeilDiv(Product(grid), units_per_task)}, task);
}

}  // namespace

int64_t CpuRowPieces(const AnalyzedStep& step, const Target& target) {
  const RowGeometry& rows = step.analysis.rows;
  if (step.analysis.revisits_rows || KeepsRowsWhole(rows, target)) return 1;
  const int64_t width = rows.minor_is_along ? 1 : rows.groups.back();
  const int64_t units = rows.row_count() / width * CeilDiv(width, ColumnTileWidth(step));
  const int64_t tasks = std::min(target.core_count * kTasksPerCore,
                                 step.analysis.element_count / ElementsPerTask(step));
  return std::max<int64_t>(1, std::min(tasks / units, rows.row_length() / kMinPieceLength));
}

KernelLaunch EmitCpuReduction(KernelBuilder& b, const ReductionPass& pass,
                              absl::Span<const SharedBuffer> shared) {
  return pass.rows.minor_is_along ? EmitRows(b, pass, shared) : EmitColumns(b, pass, shared);
}

}  // namespace ferry
