#include "ferry/codegen/emitters/transpose.h"

#include <algorithm>
#include <numeric>

#include "ferry/codegen/emitters/cpu_sweep.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

constexpr int64_t kMaxTileSide = 64;
constexpr int64_t kMaxTileBytes = 32 * kKiB;  // Of all transposes together.
constexpr int64_t kBlockThreads = 256;
constexpr int64_t kCpuSquareSide = 8;  // What a CPU transposes in registers.

// Tiles span the two dimensions that are minor: x in the operand, and y in the result.
class Tiling {
 public:
  explicit Tiling(const TransposeGeometry& geometry)
      : geometry_(geometry),
        x_(std::ssize(geometry.operand_dims) - 1),
        y_(geometry.permutation.back()) {}

  int64_t width() const { return geometry_.operand_dims[x_]; }
  int64_t height() const { return geometry_.operand_dims[y_]; }

  // The operand's dimensions, with these counts of tiles for x and y.
  Dims Grid(int64_t x_tiles, int64_t y_tiles) const {
    Dims grid = geometry_.operand_dims;
    grid[x_] = x_tiles;
    grid[y_] = y_tiles;
    return grid;
  }
  const Index& x(const Coordinates& tile) const { return tile[x_]; }
  const Index& y(const Coordinates& tile) const { return tile[y_]; }

  // Positions of the element (x, y) in the plane of `tile`.
  Index InOperand(Coordinates tile, const Index& x, const Index& y) const {
    tile[x_] = x;
    tile[y_] = y;
    return Linearize(tile, geometry_.operand_dims);
  }
  Index InResult(const Coordinates& tile, const Index& x, const Index& y) const {
    Coordinates at;
    for (const int64_t dim : geometry_.permutation) {
      at.push_back(dim == x_ ? x : dim == y_ ? y : tile[dim]);
    }
    return Linearize(at, Permute(geometry_.operand_dims, geometry_.permutation));
  }

 private:
  const TransposeGeometry& geometry_;
  int64_t x_;
  int64_t y_;
};

int64_t TileSide(const AnalyzedStep& step) {
  int64_t bytes = 0;
  for (const Instruction* hero : step.analysis.heroes) bytes += ByteWidth(hero->shape().type());
  int64_t side = kMaxTileSide;
  while (side > kCpuSquareSide && side * side * bytes > kMaxTileBytes) side /= 2;
  return side;
}

// One side of a tile on a GPU.
struct GpuSide {
  GpuSide(int64_t size, int64_t side, int64_t full_lanes)
      : size(size),
        extent(std::min(side, CeilPowerOfTwo(size))),
        lanes(std::gcd(std::min(full_lanes, extent), size)) {}

  int64_t vectors() const { return extent / lanes; }

  int64_t size;    // Of the array.
  int64_t extent;  // Of a tile.
  int64_t lanes;
};

class GpuTile {
 public:
  GpuTile(StepKernel& kernel, const Tiling& tiling, GpuSide x, GpuSide y, const Dims& grid,
          int64_t threads)
      : kernel_(kernel),
        space_(kernel.space()),
        tiling_(tiling),
        x_(x),
        y_(y),
        threads_(threads),
        tile_(Delinearize(kernel.block(), grid)) {
    for (const Instruction* hero : kernel.step().analysis.heroes) {
      const ElementType type = hero->shape().type();
      arrays_.emplace_back(space_, type,
                           space_.builder().SharedMemory(x.extent * y.extent * ByteWidth(type)));
    }
  }

  void Fill() {
    ForEachVector(x_, y_, [&](const Index& x, const Index& y) {
      const Index position =
          tiling_.InOperand(tile_, Confine(ArrayX(x), x_.size), Confine(ArrayY(y), y_.size));
      for (size_t i = 0; i < arrays_.size(); ++i) {
        arrays_[i].Store(kernel_.evaluator().OperandAt(Hero(i), 0, position), Slot(x, y));
      }
    });
  }

  void Drain() {
    Evaluator& evaluator = kernel_.evaluator();
    ForEachVector(y_, x_, [&](const Index& y, const Index& x) {
      evaluator.If(space_.InRange(ArrayX(x), x_.size) & space_.InRange(ArrayY(y), y_.size), [&] {
        for (size_t i = 0; i < arrays_.size(); ++i) {
          evaluator.Bind(Hero(i), {arrays_[i].Load(Slot(x, y))});
        }
        kernel_.WriteOutputs(kAtElement, tiling_.InResult(tile_, Confine(ArrayX(x), x_.size),
                                                          Confine(ArrayY(y), y_.size)));
      });
    });
  }

 private:
  const Instruction& Hero(size_t i) const { return *kernel_.step().analysis.heroes[i]; }
  Index ArrayX(const Index& x) const { return tiling_.x(tile_) * x_.extent + x; }
  Index ArrayY(const Index& y) const { return tiling_.y(tile_) * y_.extent + y; }

  // Each vector of rows is rotated one further, so that a column is spread over the banks.
  Index Slot(const Index& x, const Index& y) const {
    return y * x_.extent + (x / x_.lanes + y / y_.lanes) % x_.vectors() * x_.lanes + x % x_.lanes;
  }

  // Shares out the tile in vectors that lie along `minor`.
  void ForEachVector(const GpuSide& minor, const GpuSide& major,
                     absl::FunctionRef<void(const Index& minor, const Index& major)> visit) {
    constexpr int64_t kUnroll = 4;
    const int64_t rounds = minor.vectors() * major.extent / threads_;
    const int64_t unroll = std::min(kUnroll, rounds);
    kernel_.evaluator().For(rounds / unroll, [&](const Index& iteration) {
      for (int64_t i = 0; i < unroll; ++i) {
        const Index vector = (iteration * unroll + i) * threads_ + kernel_.thread();
        kernel_.evaluator().InScope([&] {
          visit(vector % minor.vectors() * minor.lanes + space_.Lanes(minor.lanes),
                vector / minor.vectors());
        });
      }
    });
  }

  StepKernel& kernel_;
  IndexSpace& space_;
  const Tiling& tiling_;
  GpuSide x_;
  GpuSide y_;
  int64_t threads_;
  Coordinates tile_;
  std::vector<ArrayView> arrays_;
};

KernelLaunch EmitGpuTranspose(KernelBuilder& b, const AnalyzedStep& step,
                              absl::Span<const SharedBuffer> shared) {
  const Tiling tiling(step.analysis.transpose);
  const int64_t lanes = step.FullLanes(b.target(), b.vector_bytes());
  const GpuSide x(tiling.width(), TileSide(step), lanes);
  const GpuSide y(tiling.height(), TileSide(step), lanes);
  const Dims grid = tiling.Grid(CeilDiv(x.size, x.extent), CeilDiv(y.size, y.extent));
  const int64_t threads = std::min(kBlockThreads, x.extent * y.extent / std::max(x.lanes, y.lanes));
  const auto body = [&](StepKernel& kernel) {
    GpuTile tile(kernel, tiling, x, y, grid, threads);
    tile.Fill();
    b.Barrier();
    tile.Drain();
  };
  return StepKernel::Build(b, step, shared, false, "transpose", {Product(grid), threads}, body);
}

// Transposes a square of vectors by swapping, for each bit of the lane number, the blocks that lie
// off the diagonal.
void TransposeSquare(Elements& rows) {
  const int64_t side = std::ssize(rows);
  for (int64_t bit = 1; bit < side; bit *= 2) {
    Dims low;
    Dims high;
    for (int64_t lane = 0; lane < side; ++lane) {
      low.push_back((lane & bit) != 0 ? side + lane - bit : lane);
      high.push_back(low.back() + bit);
    }
    for (int64_t i = 0; i < side; ++i) {
      if ((i & bit) != 0) continue;
      const auto pick = [&](const Dims& lanes) {
        return MapParts(rows[i], rows[i + bit],
                        [&](Value a, Value b) { return Shuffle(a, b, lanes); });
      };
      std::tie(rows[i], rows[i + bit]) = std::pair(pick(low), pick(high));
    }
  }
}

// One side of a tile on the CPU. The last tile is filled from further back, so that it is whole.
struct CpuSide {
  CpuSide(int64_t size, int64_t side)
      : size(size), extent(std::min(side, size / kCpuSquareSide * kCpuSquareSide)) {}

  Index Origin(IndexSpace& space, const Index& tile) const {
    Index origin = tile * extent;
    if (origin.max() + extent <= size) return origin;
    return space.Variable(Min(space.Emit(origin), size - extent), size - extent + 1);
  }

  int64_t size;
  int64_t extent;
};

// Returns a tile of `hero`, with y minor. `position` gives the tile's elements in the operand.
ArrayView FillCpuTile(Evaluator& evaluator, const Instruction& hero, const CpuSide& x,
                      const CpuSide& y,
                      absl::FunctionRef<Index(const Index& x, const Index& y)> position) {
  constexpr int64_t kSide = kCpuSquareSide;
  const ElementType type = hero.shape().type();
  const auto allocate = [&](int64_t count) {
    return ArrayView(evaluator.space(), type,
                     evaluator.builder().StackMemory(count * ByteWidth(type)));
  };
  const ArrayView strip = allocate(kSide * x.extent);
  const ArrayView tile = allocate(x.extent * y.extent);
  const Index lanes = evaluator.space().Lanes(kSide);
  evaluator.For(y.extent / kSide, [&](const Index& strip_number) {
    evaluator.For(kSide, [&](const Index& row) {
      evaluator.For(x.extent / kSide, [&](const Index& square) {
        const Index column = square * kSide + lanes;
        strip.Store(evaluator.OperandAt(hero, 0, position(column, strip_number * kSide + row)),
                    row * x.extent + column);
      });
    });
    evaluator.For(x.extent / kSide, [&](const Index& square) {
      Elements rows;
      for (int64_t i = 0; i < kSide; ++i) {
        rows.push_back(strip.Load(square * kSide + lanes + i * x.extent));
      }
      TransposeSquare(rows);
      for (int64_t i = 0; i < kSide; ++i) {
        tile.Store(rows[i], (square * kSide + i) * y.extent + strip_number * kSide + lanes);
      }
    });
  });
  return tile;
}

void EmitCpuTile(StepKernel& kernel, const Tiling& tiling, const CpuSide& x, const CpuSide& y,
                 const Coordinates& tile) {
  Evaluator& evaluator = kernel.evaluator();
  const std::vector<const Instruction*>& heroes = kernel.step().analysis.heroes;
  const Index x0 = x.Origin(kernel.space(), tiling.x(tile));
  const Index y0 = y.Origin(kernel.space(), tiling.y(tile));
  std::vector<ArrayView> arrays;
  arrays.reserve(heroes.size());
  for (const Instruction* hero : heroes) {
    arrays.push_back(FillCpuTile(evaluator, *hero, x, y, [&](const Index& i, const Index& j) {
      return tiling.InOperand(tile, x0 + i, y0 + j);
    }));
  }
  const auto write = [&](const Index& row, const Index& column) {
    evaluator.InScope([&] {
      for (size_t i = 0; i < arrays.size(); ++i) {
        evaluator.Bind(*heroes[i], {arrays[i].Load((row - x0) * y.extent + column - y0)});
      }
      kernel.WriteOutputs(kAtElement, tiling.InResult(tile, row, column));
    });
  };
  const int64_t vectors = y.size / kCpuSquareSide;
  const int64_t leftover = y.size % kCpuSquareSide;
  evaluator.ForPart(x.size, x.extent, tiling.x(tile), [&](const Index& row) {
    evaluator.ForPart(vectors, y.extent / kCpuSquareSide, tiling.y(tile), [&](const Index& i) {
      write(row, i * kCpuSquareSide + kernel.space().Lanes(kCpuSquareSide));
    });
    evaluator.If(kernel.space().InRange(tiling.y(tile) - y.size / y.extent, 1), [&] {
      evaluator.For(leftover, [&](const Index& i) { write(row, i + (y.size - leftover)); });
    });
  });
}

KernelLaunch EmitCpuTranspose(KernelBuilder& b, const AnalyzedStep& step,
                              absl::Span<const SharedBuffer> shared) {
  const Tiling tiling(step.analysis.transpose);
  const CpuSide x(tiling.width(), TileSide(step));
  const CpuSide y(tiling.height(), TileSide(step));
  const Dims grid = tiling.Grid(CeilDiv(x.size, x.extent), CeilDiv(y.size, y.extent));
  const int64_t tiles_per_task = CeilDiv(ElementsPerTask(step), x.extent * y.extent);
  const auto task = [&](StepKernel& kernel) {
    kernel.evaluator().ForPart(Product(grid), tiles_per_task, kernel.block(), [&](const Index& i) {
      EmitCpuTile(kernel, tiling, x, y, Delinearize(i, grid));
    });
  };
  return StepKernel::Build(b, step, shared, false, "transpose",
                           {CeilDiv(Product(grid), tiles_per_task)}, task);
}

}  // namespace

KernelPlan EmitTranspose(KernelBuilder& b, const AnalyzedStep& step,
                         absl::Span<const SharedBuffer> shared) {
  return {{b.target().uses_gpu_kernels() ? EmitGpuTranspose(b, step, shared)
                                         : EmitCpuTranspose(b, step, shared)}};
}

}  // namespace ferry
