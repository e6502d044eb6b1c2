#include "ferry/api/search/disk_planner.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/strings/str_format.h"
#include "ferry/api/search/disk_prediction.h"
#include "ferry/api/search/refusal.h"
#include "ferry/codegen/spilling/apply_spills.h"
#include "ferry/codegen/spilling/spill_choice.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/runtime/program/footprint.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/math.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// Spills pass through a ring of pinned memory. Its sizes to try are the host's limit over these.
constexpr std::array<int64_t, 4> kRingShares = {128, 32, 8, 2};
// Each byte of the ring sends one more to the disk, so a larger ring has to gain this much.
constexpr double kClearlyFaster = 0.99;
// Below this, a ring's pieces are too small to keep a drive busy.
constexpr int64_t kEfficientRingBytes = 64 * kMiB;
// A ring is no smaller than this, nor than this share of what passes through it. That bounds the
// number of steps.
constexpr int64_t kLeastRingBytes = kKiB;
constexpr int64_t kMostLaps = 4096;
constexpr int kMostRounds = 4;
constexpr double kLongerThanAnyRun = 1e30;

class DiskPlanner {
 public:
  DiskPlanner(const Module& module, const Program& program, const CompileOptions& options,
              std::vector<HostRange> ranges)
      : module_(module),
        program_(program),
        options_(options),
        ranges_(std::move(ranges)),
        host_bytes_(FootprintOf(program).host_bytes) {
    for (const Instruction* parameter : module.entry()->parameters()) {
      parameters_.insert(parameters_.end(), parameter->shape().leaf_count(), parameter);
    }
  }

  struct Fit {
    std::optional<Plan::Disk> disk;
    double seconds = 0;
    std::optional<int64_t> least_disk_bytes;  // Unset if the host's limit cannot be met.
  };

  absl::StatusOr<Fit> Run() const {
    const DiskPredictor predictor(module_, options_);
    Fit best;
    int64_t previous_ring = 0;
    for (const int64_t share : kRingShares) {
      const int64_t ring = RingBytes(*options_.host_memory_limit, share);
      if (std::exchange(previous_ring, ring) == ring) continue;
      FERRY_ASSIGN_OR_RETURN(std::optional<Spilled> spilled,
                             Spill(*options_.host_memory_limit, ring));
      if (!spilled) continue;
      const int64_t bytes = FootprintOf(spilled->program).disk_bytes;
      best.least_disk_bytes = std::min(bytes, best.least_disk_bytes.value_or(bytes));
      if (bytes > options_.disk_limit.value_or(bytes)) continue;
      const double seconds = predictor.Predict(spilled->program).seconds;
      if (best.disk && seconds > best.seconds * kClearlyFaster) break;
      best.disk = std::move(spilled->disk);
      best.seconds = seconds;
    }
    return best;
  }

  // Within a sixteenth.
  absl::StatusOr<int64_t> LeastHostLimit() const {
    int64_t too_little = *options_.host_memory_limit;
    int64_t enough = host_bytes_;
    while (enough - too_little > 1 + enough / 16) {
      const int64_t middle = std::midpoint(too_little, enough);
      FERRY_ASSIGN_OR_RETURN(const std::optional<Spilled> spilled,
                             Spill(middle, RingBytes(middle, kRingShares.back())));
      (spilled ? enough : too_little) = middle;
    }
    return enough;
  }

 private:
  struct Spilled {
    Plan::Disk disk;
    Program program;
  };

  int64_t RingBytes(int64_t limit, int64_t share) const {
    return std::max({limit / share, std::min(limit / kRingShares[2], kEfficientRingBytes),
                     kLeastRingBytes, host_bytes_ / kMostLaps});
  }

  // Host calls in flight may outgrow the ring, and then more has to go.
  absl::StatusOr<std::optional<Spilled>> Spill(int64_t limit, int64_t ring) const {
    int64_t bytes = host_bytes_ - limit + ring;
    for (int round = 0; round < kMostRounds; ++round) {
      const auto chosen =
          ChooseSpills(ranges_, bytes, ring, /*may_write=*/!options_.spill_directory.empty(),
                       options_.target.hardware);
      if (!chosen) break;
      // The ring gets whatever they free beyond the need.
      Plan::Disk disk = {.staging_bytes = ring - bytes};
      for (const HostRange& range : *chosen) {
        disk.spills.push_back(
            {range.bytes.allocation, range.bytes.offset, range.bytes.size, Describe(range)});
        disk.staging_bytes += range.bytes.size;
      }
      FERRY_ASSIGN_OR_RETURN(Program program, ApplySpills(program_, disk));
      const int64_t excess = FootprintOf(program).host_bytes - limit;
      if (excess <= 0) return Spilled{std::move(disk), std::move(program)};
      bytes += excess + disk.staging_bytes - ring;
    }
    return std::nullopt;
  }

  std::string Describe(const HostRange& range) const {
    const Allocation& allocation = program_.allocations[range.bytes.allocation];
    std::string text = "temporaries";
    if (allocation.argument) {
      const Instruction& parameter = *parameters_[*allocation.argument];
      const std::string& path = parameter.metadata().op_name;
      text = Cat(program_.argument_shapes[*allocation.argument].ToStringWithoutLayout(), " ",
                 path.empty() ? parameter.name() : path);
    } else if (allocation.result) {
      text = Cat(program_.result_shapes[*allocation.result].ToStringWithoutLayout(), " result ",
                 *allocation.result);
    }
    const auto size = static_cast<double>(range.bytes.size);
    return absl::StrFormat("%s: read %.2g and written %.2g times over", text,
                           range.read_bytes / size, range.written_bytes / size);
  }

  const Module& module_;
  const Program& program_;
  const CompileOptions& options_;
  const std::vector<HostRange> ranges_;
  const int64_t host_bytes_;
  std::vector<const Instruction*> parameters_;  // By leaf.
};

bool FitsHost(const Program& program, const CompileOptions& options) {
  return CheckLimits(FootprintOf(program), {.host_bytes = options.host_memory_limit}).ok();
}

absl::StatusOr<DiskPlanner> PlannerFor(const Module& module, const Program& program,
                                       const CompileOptions& options) {
  FERRY_ASSIGN_OR_RETURN(const std::vector<StepData> steps, ToData(program.thunks));
  return DiskPlanner(module, program, options, FindHostRanges(program, steps));
}

}  // namespace

absl::StatusOr<Plan::Disk> FitWithDisk(const Module& module, const Program& program,
                                       const CompileOptions& options) {
  if (FitsHost(program, options)) return Plan::Disk();
  FERRY_ASSIGN_OR_RETURN(const DiskPlanner planner, PlannerFor(module, program, options));
  FERRY_ASSIGN_OR_RETURN(DiskPlanner::Fit fit, planner.Run());
  if (fit.disk) return *std::move(fit.disk);
  FERRY_ASSIGN_OR_RETURN(const int64_t least,
                         fit.least_disk_bytes ? *fit.least_disk_bytes : planner.LeastHostLimit());
  const std::string message = Cat(
      "the program does not fit in ", FormatByteSize(*options.host_memory_limit), " of host memory",
      fit.least_disk_bytes ? Cat(" and ", FormatByteSize(*options.disk_limit), " of disk; a disk")
                           : ", even with a disk; a host",
      " limit that Ferry can meet is ", ExactSize(least));
  return absl::ResourceExhaustedError(
      Cat(FormatDiagnostic(module.source(), {}, "error", message), "\n", program.host_peak_note));
}

TrialTimer TimerWithDisk(CompileOptions options) {
  options.disk_limit.reset();
  return [options = std::move(options)](const Module& module, const Program& program,
                                        double seconds) -> absl::StatusOr<double> {
    if (FitsHost(program, options)) return seconds;
    FERRY_ASSIGN_OR_RETURN(const DiskPlanner planner, PlannerFor(module, program, options));
    FERRY_ASSIGN_OR_RETURN(const DiskPlanner::Fit fit, planner.Run());
    if (fit.disk) return fit.seconds;
    FERRY_ASSIGN_OR_RETURN(const int64_t least, planner.LeastHostLimit());
    return kLongerThanAnyRun * static_cast<double>(least);
  };
}

}  // namespace ferry
