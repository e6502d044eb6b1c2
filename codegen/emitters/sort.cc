// A merge sort. One kernel sorts the tiles of each row, and each further one merges pairs of sorted
// runs, from the results into scratch memory or back.
#include "ferry/codegen/emitters/sort.h"

#include <algorithm>
#include <bit>

#include "ferry/codegen/emitters/array_group.h"
#include "ferry/codegen/emitters/index.h"
#include "ferry/codegen/scalar/elementwise.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

// The elements that a CPU task sorts or merges, at least.
constexpr int64_t kCpuTaskElements = 8 * 1024;
constexpr int64_t kGpuTileElements = 2048;
constexpr int64_t kGpuTileBytes = 32 * kKiB;
constexpr int64_t kGpuTileThreads = 512;
constexpr int64_t kGpuMergeElements = 8;  // For each thread.

int64_t Log2(int64_t power_of_two) { return std::countr_zero<uint64_t>(power_of_two); }

struct SortPlan {
  SortPlan(const Instruction& sort, const Target& target)
      : sort(sort), types(ResultTypes(sort)), on_gpu(target.uses_gpu_kernels()) {
    const Shape& shape = sort.operand(0)->shape();
    const int64_t dimension = sort.attrs<SortAttrs>().dimension;
    count = shape.element_count();
    if (count == 0) return;
    length = shape.dim(dimension);
    stride = RowMajorStrides(shape.dims())[dimension];
    rows = count / length;
    const int64_t element_bytes = sort.shape().byte_size() / count + sizeof(int32_t);
    capacity = on_gpu ? std::clamp<int64_t>(FloorPowerOfTwo(kGpuTileBytes / element_bytes), 2,
                                            kGpuTileElements)
                      : std::max(kCpuTaskElements,
                                 FloorPowerOfTwo(count / (int64_t{4} * target.core_count)));
    tile = std::min(capacity, CeilPowerOfTwo(length));
  }

  bool is_trivial() const { return length <= 1; }
  int64_t tiles_per_row() const { return CeilDiv(length, tile); }
  int64_t merge_passes() const { return Log2(CeilPowerOfTwo(length) / tile); }
  bool takes_scratch() const { return !is_trivial() && (!on_gpu || merge_passes() > 0); }
  Scalar index_type() const { return on_gpu ? IndexTypeFor(4 * (count + capacity)) : Scalar::kI64; }

  // Scratch memory holds a second copy of each array.
  int64_t ScratchOffset(size_t array) const {
    int64_t offset = 0;
    for (size_t i = 0; i < array; ++i)
      offset += RoundUp(count * ByteWidth(types[i]), kKernelAlignment);
    return offset;
  }
  int64_t scratch_bytes() const { return takes_scratch() ? ScratchOffset(types.size()) : 0; }

  // The results, or their copies: the last pass must end in the results.
  ArrayGroup Arrays(ValueSpan arguments, int64_t passes_to_come) const {
    ArrayGroup arrays = {types, {}};
    KernelBuilder& b = arguments[0].builder();
    for (size_t i = 0; i < types.size(); ++i) {
      arrays.pointers.push_back(
          passes_to_come % 2 == 0
              ? arguments[types.size() + i]
              : b.Advance(arguments.back(), Scalar::kI8, b.Int(Scalar::kI64, ScratchOffset(i))));
    }
    return arrays;
  }

  Value Position(Value row, Value i) const {
    return row / stride * (length * stride) + row % stride + i * stride;
  }

  // Whether `later` must go before `earlier`. Asking only this way round keeps the sort stable.
  Value Overtakes(ElementSpan later, ElementSpan earlier) const {
    Elements arguments;
    for (size_t i = 0; i < types.size(); ++i)
      arguments.insert(arguments.end(), {later[i], earlier[i]});
    return EmitCall(*sort.callee(), arguments)[0].value;
  }

  const Instruction& sort;
  std::vector<ElementType> types;
  bool on_gpu;
  int64_t count = 0;
  int64_t length = 0;  // Of a row: the elements that are sorted among themselves.
  int64_t stride = 1;
  int64_t rows = 0;
  int64_t capacity = 1;  // The elements that a block of the first kernel has room for.
  int64_t tile = 1;      // The length of the sorted runs that it leaves.
};

// The merge of the runs [begin, middle) and [middle, end) of a row.
class Merge {
 public:
  Merge(const SortPlan& plan, const ArrayGroup& from, Value row, Value begin, Operand width)
      : plan_(plan),
        from_(from),
        row_(row),
        begin_(begin),
        middle_(Min(begin + width, plan.length)),
        end_(Min(middle_ + width, plan.length)) {}

  void WriteAll(const ArrayGroup& to) const { Write(to, {begin_, begin_}, {end_, middle_}); }

  // Writes only the `count` positions from `first` on. `count` is a power of two that divides it.
  //
  // Parts come from cutting the merge in two again and again, each cut within the earlier ones.
  // So they share out the elements exactly even if the comparator is no order, where searches of
  // the whole runs could cross.
  void WritePart(const ArrayGroup& to, Value first, int64_t count) const {
    const Values part = first.builder().While(
        {begin_, begin_, end_, middle_}, [&](ValueSpan ends) { return ends[2] - ends[0] > count; },
        [&](ValueSpan ends) {
          const Cut low = {ends[0], ends[1]};
          const Cut high = {ends[2], ends[3]};
          const Cut cut = CutAt(((low.out + high.out + count) >> 1) & -count, low, high);
          const Value is_above = first >= cut.out;
          return Values{Select(is_above, cut.out, low.out), Select(is_above, cut.left, low.left),
                        Select(is_above, high.out, cut.out), Select(is_above, high.left, cut.left)};
        });
    Write(to, {part[0], part[1]}, {part[2], part[3]});
  }

 private:
  // A moment of the merge: what comes next in the result, and in the left run.
  struct Cut {
    Value out;
    Value left;
  };

  Elements Load(Value i) const { return from_.Load(plan_.Position(row_, i)); }

  Value NextOfRightRun(const Cut& cut) const { return middle_ + (cut.out - cut.left); }

  // By bisection, among the cuts that lie between `low` and `high` in both runs.
  Cut CutAt(Value out, const Cut& low, const Cut& high) const {
    const Values found = out.builder().While(
        {Max(low.left, high.left - (high.out - out)), Min(high.left, low.left + (out - low.out))},
        [](ValueSpan bounds) { return bounds[0] < bounds[1]; },
        [&](ValueSpan bounds) {
          const Value left = (bounds[0] + bounds[1]) >> 1;
          const Value overtaken =
              plan_.Overtakes(Load(NextOfRightRun({out, left}) - 1), Load(left));
          return Values{Select(overtaken, bounds[0], left + 1), Select(overtaken, left, bounds[1])};
        });
    return {out, found[0]};
  }

  // Has no branch on the data, which a CPU would mispredict half the time.
  void Write(const ArrayGroup& to, const Cut& low, const Cut& high) const {
    const Value right_end = NextOfRightRun(high);
    row_.builder().For(low.out, high.out, 1, {low.left}, [&](Value out, ValueSpan carried) {
      const Value left = carried[0];
      const Value right = NextOfRightRun({out, left});
      const Elements from_left = Load(Min(left, middle_ - 1));
      const Elements from_right = Load(Min(right, end_ - 1));
      const Value takes_right =
          (left >= high.left) | ((right < right_end) & plan_.Overtakes(from_right, from_left));
      to.Store(Load(Select(takes_right, right, left)), plan_.Position(row_, out));
      return Values{left + UnsignedCast(~takes_right, left.scalar())};
    });
  }

  const SortPlan& plan_;
  const ArrayGroup& from_;
  Value row_;
  Value begin_;
  Value middle_;
  Value end_;
};

// Merges runs of 1, 2, 4, ... elements, between the tile and its place in scratch memory.
void SortTileOnCpu(const SortPlan& plan, ValueSpan arguments, Value row, Value begin) {
  KernelBuilder& b = row.builder();
  const int64_t passes = Log2(plan.tile) + plan.merge_passes();
  const Value end = Min(begin + plan.tile, plan.length);
  const ArrayGroup even = plan.Arrays(arguments, passes);
  const ArrayGroup odd = plan.Arrays(arguments, passes - 1);
  if (passes % 2 == 1) {
    b.For(begin, end, 1,
          [&](Value i) { even.Store(odd.Load(plan.Position(row, i)), plan.Position(row, i)); });
  }
  b.For(0, b.Int(Scalar::kI64, Log2(plan.tile)), 1, [&](Value pass) {
    ArrayGroup from = even;
    ArrayGroup to = odd;
    for (size_t i = 0; i < plan.types.size(); ++i) {
      from.pointers[i] = Select(Eq(pass & 1, 0), even.pointers[i], odd.pointers[i]);
      to.pointers[i] = Select(Eq(pass & 1, 0), odd.pointers[i], even.pointers[i]);
    }
    const Value width = 1 << pass;
    b.For(begin, end, width * 2,
          [&](Value pair) { Merge(plan, from, row, pair, width).WriteAll(to); });
  });
}

KernelLaunch EmitCpuTiles(KernelBuilder& b, const SortPlan& plan) {
  const int64_t tiles = plan.rows * plan.tiles_per_row();
  const int64_t own_tiles = plan.capacity / plan.tile;
  return b.Kernel("sort_tiles", InPlaceArguments(plan.sort, plan.takes_scratch()),
                  {CeilDiv(tiles, own_tiles)}, [&](ValueSpan arguments) {
                    const Value first = b.BlockId(Scalar::kI64) * own_tiles;
                    b.For(first, Min(first + own_tiles, tiles), 1, [&](Value tile) {
                      SortTileOnCpu(plan, arguments, tile / plan.tiles_per_row(),
                                    tile % plan.tiles_per_row() * plan.tile);
                    });
                  });
}

// A block holds as many tiles as fit in its slots of shared memory. The elements stay in their
// slots while a bitonic network sorts the slots' numbers, which also break ties.
class GpuTileSorter {
 public:
  GpuTileSorter(KernelBuilder& b, const SortPlan& plan)
      : b_(b),
        plan_(plan),
        slots_(
            std::min(plan.capacity, CeilPowerOfTwo(plan.rows * plan.tiles_per_row()) * plan.tile)),
        threads_(std::min(slots_ / 2, kGpuTileThreads)),
        elements_{plan.types, {}} {}

  KernelLaunch Emit() {
    const int64_t blocks = CeilDiv(plan_.rows * plan_.tiles_per_row() * plan_.tile, slots_);
    return b_.Kernel("sort_tiles", InPlaceArguments(plan_.sort, plan_.takes_scratch()),
                     {blocks, threads_}, [&](ValueSpan arguments) {
                       Fill(plan_.Arrays(arguments, 0));
                       RunNetwork();
                       Drain(plan_.Arrays(arguments, plan_.merge_passes()));
                     });
  }

 private:
  struct Place {
    Value position;
    Value exists;
  };

  Place PlaceOf(Value slot) const {
    const Scalar type = plan_.index_type();
    const Value padded = b_.BlockId(type) * slots_ + UnsignedCast(slot, type);
    const int64_t padded_length = plan_.tiles_per_row() * plan_.tile;
    const Value row = padded / padded_length;
    const Value i = padded % padded_length;
    return {plan_.Position(row, i), (row < plan_.rows) & (i < plan_.length)};
  }

  void Fill(const ArrayGroup& from) {
    order_ = b_.SharedMemory(slots_ * static_cast<int64_t>(sizeof(int32_t)));
    for (const ElementType type : plan_.types) {
      elements_.pointers.push_back(b_.SharedMemory(slots_ * ByteWidth(type)));
    }
    b_.For(b_.ThreadId(), slots_, threads_, [&](Value slot) {
      const Place place = PlaceOf(slot);
      // An empty slot is marked by a number beyond all others, and so stays at the end of its tile.
      b_.Store(Select(place.exists, slot, slots_), order_, slot);
      b_.If(place.exists, [&] { elements_.Store(from.Load(place.position), slot); });
    });
    b_.Barrier();
  }

  void RunNetwork() {
    b_.For(0, b_.Int(Scalar::kI32, Log2(plan_.tile)), 1, [&](Value stage) {
      b_.For(0, stage + 1, 1, [&](Value step) {
        // A stage first mirrors its halves, so that every comparison is ascending.
        const Value distance = 1 << (stage - step);
        const Value partner_mask = Select(Eq(step, 0), distance * 2 - 1, distance);
        b_.For(b_.ThreadId(), slots_ / 2, threads_, [&](Value pair) {
          const Value low = pair * 2 - (pair & (distance - 1));
          Order(low, low ^ partner_mask);
        });
        b_.Barrier();
      });
    });
  }

  void Order(Value low, Value high) {
    const Value x = b_.Load(Scalar::kI32, order_, low);
    const Value y = b_.Load(Scalar::kI32, order_, high);
    const Value earlier = Min(x, y);
    const Value later = Max(x, y);
    const Value overtakes = b_.IfElse(
        later < slots_,
        [&] { return Values{plan_.Overtakes(elements_.Load(later), elements_.Load(earlier))}; },
        [&] { return Values{b_.Bool(false)}; })[0];
    b_.Store(Select(overtakes, later, earlier), order_, low);
    b_.Store(Select(overtakes, earlier, later), order_, high);
  }

  void Drain(const ArrayGroup& to) {
    b_.For(b_.ThreadId(), slots_, threads_, [&](Value slot) {
      const Place place = PlaceOf(slot);
      b_.If(place.exists,
            [&] { to.Store(elements_.Load(b_.Load(Scalar::kI32, order_, slot)), place.position); });
    });
  }

  KernelBuilder& b_;
  const SortPlan& plan_;
  int64_t slots_;
  int64_t threads_;
  ArrayGroup elements_;
  Value order_;
};

// Each GPU thread, or CPU task, finds what its part of the result takes from the two runs.
KernelLaunch EmitMergePass(KernelBuilder& b, const SortPlan& plan, int64_t pass) {
  const int64_t width = plan.tile << pass;
  const int64_t part = plan.on_gpu ? std::min(kGpuMergeElements, plan.tile) : plan.tile;
  const int64_t parts_per_row = CeilDiv(plan.length, part);
  const int64_t parts = plan.rows * parts_per_row;
  return b.Kernel("sort_merge", InPlaceArguments(plan.sort, plan.takes_scratch()),
                  plan.on_gpu ? ThreadPerItem(parts) : LaunchDimensions{parts},
                  [&](ValueSpan arguments) {
                    const ArrayGroup from = plan.Arrays(arguments, plan.merge_passes() - pass);
                    const ArrayGroup to = plan.Arrays(arguments, plan.merge_passes() - pass - 1);
                    const auto merge_part = [&](Value number) {
                      const Value first = number % parts_per_row * part;
                      Merge(plan, from, number / parts_per_row, first & (-2 * width), width)
                          .WritePart(to, first, part);
                    };
                    if (plan.on_gpu) {
                      WithOwnItem(b, parts, plan.index_type(), merge_part);
                    } else {
                      merge_part(b.BlockId(plan.index_type()));
                    }
                  });
}

}  // namespace

absl::StatusOr<KernelPlan> EmitSort(KernelBuilder& b, const Instruction& sort) {
  const SortPlan plan(sort, b.target());
  if (plan.is_trivial()) return KernelPlan{};
  KernelPlan kernels = {{plan.on_gpu ? GpuTileSorter(b, plan).Emit() : EmitCpuTiles(b, plan)},
                        plan.scratch_bytes()};
  for (int64_t pass = 0; pass < plan.merge_passes(); ++pass) {
    kernels.launches.push_back(EmitMergePass(b, plan, pass));
  }
  return kernels;
}

int64_t SortScratchBytes(const Instruction& sort, const Target& target) {
  return SortPlan(sort, target).scratch_bytes();
}

}  // namespace ferry
