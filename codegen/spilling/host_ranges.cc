#include "ferry/codegen/spilling/host_ranges.h"

#include <algorithm>
#include <map>
#include <utility>

#include "ferry/codegen/lowering/buffer_assignment.h"
#include "ferry/passes/cost/prediction.h"
#include "ferry/runtime/disk/disk_transfer.h"
#include "ferry/runtime/ordering/interval_map.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

struct Access {
  enum class Need : uint8_t {
    kPieces,    // Any parts will do, in turn.
    kWhole,     // All of it in memory at once, from wherever its parts are.
    kOnePlace,  // All of it in one space.
    kMemory,    // It has to stay on the host.
  };

  Slice slice;
  Need need;
  double read_bytes = 0;
  double written_bytes = 0;
  double requests = 0;
};

using enum Access::Need;

class AccessFinder {
 public:
  explicit AccessFinder(const Program& program) : program_(program) {}

  std::vector<Access> Run(const std::vector<StepData>& steps) && {
    Visit(steps);
    return std::move(accesses_);
  }

  void operator()(const CopyStep& it) {
    Add(it.from.slice, kPieces, it.from.slice.size, 0);
    Add(it.to.slice, kPieces, 0, it.to.slice.size);
  }

  void operator()(const SliceCopyStep& it) {
    if (const std::optional<CopyStep> plain = AsPlainCopy(it)) return (*this)(*plain);
    const BoxLayout layout(it.box);
    const int64_t bytes = it.piece.slice.size;
    const int64_t moved =
        DiskRegion{0, layout.region().sizes, layout.region().source_strides, 0, bytes}.DriveBytes();
    const bool extracts = it.kind == SliceCopyThunk::Kind::kExtract;
    Add(it.array.slice, kOnePlace, extracts || moved > bytes ? moved : 0, extracts ? 0 : moved);
    Add(it.piece.slice, kWhole, extracts ? 0 : bytes, extracts ? bytes : 0);
    KeepLoads(it.box.starts);
  }

  void operator()(const FillStep& it) { Add(it.target.slice, kPieces, 0, it.target.slice.size); }

  void operator()(const HostStartStep& it) {
    for (const auto* operands : {&it.call->arguments, &it.call->results}) {
      for (const HostOperand& operand : *operands) {
        AddWhole(operand.slice, /*is_result=*/operands == &it.call->results);
        if (operand.staging) Add(*operand.staging, kWhole, 0, 0);
      }
    }
  }

  void operator()(const CustomCallStep& it) {
    for (const auto& operand : it.call.operands) AddWhole(operand.slice, /*is_result=*/false);
    for (const auto& result : it.call.results) AddWhole(result.slice, /*is_result=*/true);
  }

  void operator()(const WhileStep& it) {
    if (it.predicate) KeepLoads({it.predicate});
    if (!it.kernel) return;
    for (const Slice& region : it.kernel->regions) Add(region, kMemory, 0, 0);
  }

  void operator()(const ConditionalStep& it) { KeepLoads({it.index}); }

  // The others reach only the device, or nothing.
  void operator()(const auto& /*step*/) {}

 private:
  void Visit(const std::vector<StepData>& steps) {
    const double runs = runs_;
    for (const StepData& step : steps) {
      std::visit(*this, step.kind);
      const auto* loop = std::get_if<WhileStep>(&step.kind);
      if (loop != nullptr) runs_ *= loop->trip_count.value_or(kAssumedTripCount);
      for (const std::vector<StepData>& body : step.bodies) Visit(body);
      runs_ = runs;
    }
  }

  void Add(Slice slice, Access::Need need, double read_bytes, double written_bytes) {
    if (slice.size == 0 || Place(program_, slice).space != MemorySpace::kHost) return;
    if (const Rotation ring = std::exchange(slice.rotation, {}); ring.count > 1) {
      slice.size += (ring.count - 1) * ring.stride;
      need = kMemory;
    }
    const double requests = read_bytes + written_bytes > 0 ? runs_ : 0;
    accesses_.push_back({slice, need, runs_ * read_bytes, runs_ * written_bytes, requests});
  }

  void AddWhole(const Slice& slice, bool is_result) {
    Add(slice, kWhole, is_result ? 0 : slice.size, is_result ? slice.size : 0);
  }

  void KeepLoads(std::vector<ScalarExprPtr> roots) {
    for (const Slice& load : ScalarFormula(std::move(roots)).Loads()) Add(load, kMemory, 0, 0);
  }

  const Program& program_;
  std::vector<Access> accesses_;
  double runs_ = 1;
};

// Where the ranges of each host allocation begin, and where its last one ends.
std::vector<Address> FindCuts(const Program& program, const std::vector<Access>& accesses) {
  // For each place that might be cut, how many uncuttable slices begin there.
  std::map<Address, int64_t> opened;
  for (int32_t i = 0; i < std::ssize(program.allocations); ++i) {
    if (program.allocations[i].space != MemorySpace::kHost) continue;
    opened[{i, 0}] = opened[{i, program.allocations[i].size}] = 0;
  }
  std::map<Address, int64_t> closed;  // How many end there.
  for (const Access& access : accesses) {
    const auto [allocation, offset, size, rotation] = access.slice;
    if (!program.allocations[allocation].is_temporary()) continue;
    const int64_t end =
        std::min(RoundUp(offset + size, kBufferAlignment), program.allocations[allocation].size);
    const int is_uncuttable = access.need == kOnePlace || access.need == kMemory ? 1 : 0;
    opened[{allocation, RoundDown(offset, kBufferAlignment)}] += is_uncuttable;
    opened.try_emplace({allocation, end});
    closed[{allocation, end}] += is_uncuttable;
  }
  std::vector<Address> cuts;
  int64_t open = 0;
  for (const auto& [address, count] : opened) {
    open -= closed[address];
    if (open == 0) cuts.push_back(address);
    open += count;
  }
  return cuts;
}

}  // namespace

std::optional<CopyStep> AsPlainCopy(const SliceCopyStep& step) {
  const BoxLayout layout(step.box);
  const std::optional<int64_t> offset = layout.constant_offset();
  if (!offset || !layout.is_contiguous()) return std::nullopt;
  const PlacedSlice part = {step.array.slice.Part(*offset, step.piece.slice.size),
                            step.array.space};
  return step.kind == SliceCopyThunk::Kind::kExtract ? CopyStep{part, step.piece}
                                                     : CopyStep{step.piece, part};
}

std::vector<HostRange> FindHostRanges(const Program& program, const std::vector<StepData>& steps) {
  const std::vector<Access> accesses = AccessFinder(program).Run(steps);
  const std::vector<Address> cuts = FindCuts(program, accesses);
  std::vector<HostRange> ranges;
  for (size_t i = 1; i < cuts.size(); ++i) {
    const auto [allocation, offset] = cuts[i - 1];
    if (cuts[i].first != allocation || program.allocations[allocation].constants) continue;
    ranges.push_back({.bytes = {allocation, offset, cuts[i].second - offset},
                      .is_divisible = program.allocations[allocation].is_temporary()});
  }
  std::vector<bool> stays(ranges.size());
  for (const Access& access : accesses) {
    auto range = std::ranges::upper_bound(ranges, BeginOf(access.slice), {},
                                          [](const HostRange& it) { return EndOf(it.bytes); });
    for (; range != ranges.end() && BeginOf(range->bytes) < EndOf(access.slice); ++range) {
      const double share =
          static_cast<double>(std::min(EndOf(range->bytes), EndOf(access.slice)).second -
                              std::max(range->bytes.offset, access.slice.offset)) /
          access.slice.size;
      range->read_bytes += share * access.read_bytes;
      range->written_bytes += share * access.written_bytes;
      range->requests += share * access.requests;
      if (access.need == kWhole)
        range->whole_bytes = std::max(range->whole_bytes, access.slice.size);
      if (access.need == kOnePlace) range->is_divisible = false;
      if (access.need == kMemory) stays[range - ranges.begin()] = true;
    }
  }
  std::vector<HostRange> movable;
  for (size_t i = 0; i < ranges.size(); ++i) {
    if (!stays[i]) movable.push_back(ranges[i]);
  }
  return movable;
}

}  // namespace ferry
