#include "ferry/api/calibration/calibration.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <vector>

#include "ferry/api/calibration/calibration_probes.h"
#include "ferry/api/ferry.h"
#include "ferry/api/machine/this_machine.h"
#include "ferry/ir/parser.h"
#include "ferry/passes/cost/prediction.h"
#include "ferry/runtime/program/errors.h"
#include "ferry/support/math.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kTimeForRound(30);
constexpr int kRounds = 5;

// Numbers that are neither zero, which some hardware skips, nor so large that sums overflow.
absl::StatusOr<std::vector<Buffer>> MakeArguments(const Executable& executable) {
  constexpr int64_t kPeriod = 4099;
  std::vector<Buffer> arguments;
  for (const Shape& shape : executable.program().argument_shapes) {
    Literal array(shape);
    const int64_t count = std::min(shape.element_count(), kPeriod);
    for (int64_t i = 0; i < count; ++i) array.SetDouble(i, std::sin(i * i + 1) / 8);
    const absl::Span<std::byte> bytes = array.mutable_bytes();
    for (size_t done = count * ByteWidth(shape.type()); done < bytes.size(); done *= 2) {
      std::copy_n(bytes.data(), std::min(done, bytes.size() - done), bytes.data() + done);
    }
    FERRY_ASSIGN_OR_RETURN(Buffer buffer,
                           Buffer::FromLiteral(executable.executor(), array, shape.space()));
    arguments.push_back(std::move(buffer));
  }
  return arguments;
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

struct Experiment {
  absl::Status Prepare(const std::shared_ptr<Executor>& executor, const CompileOptions& options) {
    FERRY_ASSIGN_OR_RETURN(module, ParseModule({"<probe>", probe.hlo}));
    FERRY_ASSIGN_OR_RETURN(executable, Compile(executor, *module, Compiler(options)));
    FERRY_ASSIGN_OR_RETURN(arguments, MakeArguments(*executable));
    return absl::OkStatus();
  }

  // Adds the median of a few runs, after one that warms the caches.
  absl::Status RunRound() {
    FERRY_RETURN_IF_ERROR(executable->Run(arguments).status());
    std::vector<double> times;
    for (const auto end = Clock::now() + kTimeForRound; times.empty() || Clock::now() < end;) {
      const auto start = Clock::now();
      FERRY_RETURN_IF_ERROR(executable->Run(arguments).status());
      times.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
    seconds.push_back(Median(times));
    return absl::OkStatus();
  }

  Probe probe;
  std::unique_ptr<Module> module;
  std::unique_ptr<Executable> executable;
  std::vector<Buffer> arguments;
  std::vector<double> seconds;
};

// Sets the figure so that `module` is predicted to take `seconds`, or as near as it can.
void Solve(const Module& module, double Hardware::* member, double seconds,
           CompileOptions& options) {
  const bool is_cost = member == &Hardware::launch_seconds ||
                       member == &Hardware::transfer_seconds ||
                       member == &Hardware::host_call_seconds;
  double& figure = options.target.hardware.*member;
  const MemoryUsage memory(module);
  const auto predict = [&](double value) {
    figure = value;
    return Predictor(memory, options).of(module.entry()).seconds;
  };
  const double assumed = figure;
  double fast = is_cost ? 1e-9 : 1e17;
  double slow = is_cost ? 1e-2 : 1e7;
  // Something else bounds the probe, so it shows only that the figure is no worse than this.
  seconds = std::max(seconds, 1.01 * predict(fast));
  if (predict(slow) < seconds) {  // The figure plays no part, as where a library is missing.
    figure = assumed;
    return;
  }
  while (std::abs(std::log(fast / slow)) > 1e-3) {
    const double middle = std::sqrt(fast * slow);
    (predict(middle) < seconds ? fast : slow) = middle;
  }
  const double unit = std::pow(10, std::floor(std::log10(slow)) - 2);
  figure = std::round(slow / unit) * unit;
}

absl::StatusOr<std::vector<Experiment>> TimeProbes(const std::shared_ptr<Executor>& executor,
                                                   const CompileOptions& options,
                                                   Progress& progress) {
  Device& device = executor->device();
  const Hardware& hardware = options.target.hardware;
  const int64_t room = std::max(hardware.memory_bytes, hardware.total_memory_bytes);
  const int64_t large_bytes =
      std::min(IsCpu(device.description().platform) ? 64 * kMiB : 256 * kMiB, room / 16);
  std::vector<Experiment> experiments;
  for (Probe& probe : ProbesFor(options.target, large_bytes)) {
    FERRY_RETURN_IF_ERROR(progress.Begin(Cat("compiling the probe of ", probe.title)));
    Experiment it = {std::move(probe)};
    if (const absl::Status status = it.Prepare(executor, options); absl::IsNotFound(status)) {
      device.WarnIfError(
          WithContext(Cat("the rate of ", it.probe.title, " stays as assumed"), status));
    } else {
      FERRY_RETURN_IF_ERROR(WithContext(Cat("the probe of ", it.probe.title), status));
      experiments.push_back(std::move(it));
    }
  }
  // In turns, so that a busy moment of the computer's spoils one round of a probe and not all.
  for (int round = 1; round <= kRounds; ++round) {
    for (Experiment& it : experiments) {
      FERRY_RETURN_IF_ERROR(
          progress.Begin(Cat("round ", round, " of ", kRounds, ": ", it.probe.title)));
      FERRY_RETURN_IF_ERROR(WithContext(Cat("the probe of ", it.probe.title), it.RunRound()));
    }
  }
  return experiments;
}

}  // namespace

absl::StatusOr<MachineDescription> Calibrate(const std::shared_ptr<Executor>& executor,
                                             Progress& progress) {
  Device& device = executor->device();
  const DeviceDescription& description = device.description();
  if (description.platform == Platform::kSimt) {
    return absl::InvalidArgumentError(
        "the simt platform is an emulation, and has no rates to measure");
  }
  FERRY_ASSIGN_OR_RETURN(CompileOptions options, OptionsFor(device));
  FERRY_ASSIGN_OR_RETURN(const MachineDescription assumed, AssumedMachine(description));
  Hardware& hardware = options.target.hardware;
  const Hardware sizes = std::exchange(hardware, assumed.target.hardware);
  hardware.memory_bytes = sizes.memory_bytes;
  hardware.host_memory_bytes = sizes.host_memory_bytes;
  hardware.total_memory_bytes = sizes.total_memory_bytes;
  if (IsCpu(description.platform)) {  // The last level that is a core's own.
    hardware.cache_bytes =
        std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 0) * description.core_count;
  }
  FERRY_ASSIGN_OR_RETURN(const std::vector<Experiment> experiments,
                         TimeProbes(executor, options, progress));
  for (const Experiment& it : experiments)
    Solve(*it.module, it.probe.figure, Median(it.seconds), options);
  hardware.grouped_flops *=
      hardware.matrix_flops_16bit / assumed.target.hardware.matrix_flops_16bit;
  return MachineDescription{
      IsCpu(description.platform) ? CpuName() : Cat(description.name, " with ", CpuName()),
      "measured by ferry-run --calibrate", options.target};
}

}  // namespace ferry
