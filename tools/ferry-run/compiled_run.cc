#include "ferry/tools/ferry-run/compiled_run.h"

#include <algorithm>
#include <iostream>
#include <memory>
#include <utility>

#include "absl/strings/numbers.h"
#include "ferry/api/compiled_module.h"
#include "ferry/api/ferry.h"
#include "ferry/api/machine/this_machine.h"
#include "ferry/ir/builder.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/runtime/execution/host_worker.h"
#include "ferry/runtime/program/host_call.h"
#include "ferry/support/files.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"
#include "ferry/tools/progress_line.h"

namespace ferry {
namespace {

absl::StatusOr<CompileOptions> OptionsFor(Device& device, const RunSettings& settings) {
  FERRY_ASSIGN_OR_RETURN(CompileOptions options, ferry::OptionsFor(device, settings.options));
  if (settings.machine) PlanAsFor(settings.machine->target.hardware, options.target.hardware);
  if (const std::optional<double> rate = settings.device.simulated_link_rate) {
    Hardware& hardware = options.target.hardware;
    hardware.host_to_device_rate = hardware.device_to_host_rate = hardware.duplex_rate = *rate;
  }
  return options;
}

absl::StatusOr<std::unique_ptr<Executable>> CompileAndLoad(
    const Module& original, const std::shared_ptr<Executor>& executor, const RunSettings& settings,
    Statistics& statistics) {
  const Stopwatch stopwatch;
  FERRY_ASSIGN_OR_RETURN(CompileOptions options, OptionsFor(executor->device(), settings));
  Compiler compiler(std::move(options));
  compiler.set_cache_folder(settings.cache_folder);
  const std::unique_ptr<Module> module = original.Clone();
  std::optional<ProgressLine> line(settings.options.progress);
  FERRY_ASSIGN_OR_RETURN(Compiler::Compiled compiled, compiler.Compile(*module));
  line.reset();
  for (const std::string& warning : FormatWarnings(*module)) std::cerr << warning << '\n';
  auto executable = Executable::Load(executor, compiled.program);
  statistics.compile_ms += stopwatch.Milliseconds();
  if (!settings.save_file.empty()) {
    const ProgramNotes notes =
        NotesOn(*module, *compiled.program, compiler.options(), compiled.plan);
    FERRY_ASSIGN_OR_RETURN(const std::string bytes, SaveProgram(*compiled.program, notes));
    FERRY_RETURN_IF_ERROR(WriteFile(settings.save_file, bytes));
  }
  statistics.cache_hit = compiled.cache_hit;
  statistics.plan = std::move(compiled.plan);
  return executable;
}

absl::StatusOr<std::unique_ptr<Executable>> LoadSaved(std::string_view bytes,
                                                      const std::shared_ptr<Executor>& executor,
                                                      const RunSettings& settings,
                                                      Statistics& statistics) {
  const Stopwatch stopwatch;
  FERRY_ASSIGN_OR_RETURN(SavedProgram saved,
                         LoadProgram(bytes, executor->device(), settings.options.spill_directory));
  if (saved.notes.contains(kPlanNote)) {
    FERRY_ASSIGN_OR_RETURN(statistics.plan, ParsePlan(saved.notes[kPlanNote]));
  }
  auto executable = Executable::Load(executor, std::move(saved.program));
  statistics.compile_ms += stopwatch.Milliseconds();
  return executable;
}

// The most that the allocators have handed out so far, which is to the arguments and to one run.
// Constants are in no pool, and host compute has a device of its own.
absl::Status MeasurePeaks(const Executable& executable, Statistics& statistics) {
  const auto add = [&](Device& device, MemorySpace space, int64_t& sum) -> absl::Status {
    FERRY_ASSIGN_OR_RETURN(const PoolCounters pool, device.default_pool(space).Counters());
    sum += pool.used_high;
    return absl::OkStatus();
  };
  int64_t& on_device = statistics.measured.device_bytes;
  int64_t& on_host = statistics.measured.host_bytes;
  FERRY_RETURN_IF_ERROR(add(executable.executor()->device(), MemorySpace::kDevice, on_device));
  FERRY_RETURN_IF_ERROR(add(executable.executor()->device(), MemorySpace::kHost, on_host));
  for (const Allocation& it : executable.program().allocations) {
    if (it.constants) (it.space == MemorySpace::kHost ? on_host : on_device) += it.size;
  }
  const auto callees = HostPrograms(executable.program());
  if (callees.empty()) return absl::OkStatus();
  for (const auto& callee : callees) {
    for (const Allocation& it : callee->allocations) on_host += it.constants ? it.size : 0;
  }
  FERRY_ASSIGN_OR_RETURN(HostWorker * worker, executable.executor()->host_worker());
  return add(worker->cpu(), MemorySpace::kDevice, on_host);
}

class Runner {
 public:
  Runner(const Executable& executable, const RunSettings& settings, Statistics& statistics)
      : executable_(executable),
        statistics_(statistics),
        options_{.limits = {settings.options.device_memory_limit,
                            settings.options.host_memory_limit, settings.options.disk_limit},
                 .profiler_ranges = settings.profiler_ranges,
                 .shuffle = settings.shuffle,
                 .check_uses = settings.check_uses,
                 .statistics = &statistics.run} {}

  absl::Status Upload(const std::vector<ArraySource>& arguments) {
    for (int64_t i = 0; i < std::ssize(arguments); ++i) {
      FERRY_ASSIGN_OR_RETURN(Buffer buffer, LoadArgument(executable_, i, arguments[i]));
      arguments_.push_back(std::move(buffer));
    }
    return absl::OkStatus();
  }

  absl::Status Run(Trace* trace = nullptr) {
    std::vector<Buffer> arguments = TakeArguments();
    options_.trace = trace;
    const Stopwatch stopwatch;
    FERRY_ASSIGN_OR_RETURN(results_, executable_.Run(std::move(arguments), options_));
    if (trace == nullptr) statistics_.run_times_ms.push_back(stopwatch.Milliseconds());
    return absl::OkStatus();
  }

  std::vector<ArraySource> Results() const {
    std::vector<ArraySource> sources;
    sources.reserve(results_.size());
    for (const Buffer& result : results_) sources.push_back(SourceOf(result));
    return sources;
  }

 private:
  // Leaves no other reference to a donated buffer, or the run would have to copy it.
  std::vector<Buffer> TakeArguments() {
    std::vector<Buffer> arguments;
    for (const Allocation& allocation : executable_.program().allocations) {
      if (!allocation.argument) continue;
      Buffer& argument = arguments_[*allocation.argument];
      if (!allocation.result) {
        arguments.push_back(argument);
      } else {
        arguments.push_back(std::move(results_.empty() ? argument : results_[*allocation.result]));
      }
    }
    results_.clear();
    return arguments;
  }

  const Executable& executable_;
  Statistics& statistics_;
  RunOptions options_;
  std::vector<Buffer> arguments_;
  std::vector<Buffer> results_;
};

}  // namespace

void ShowWarnings(Device& device) {
  for (const std::string& warning : device.TakeWarnings()) {
    std::cerr << "ferry-run: warning: " << warning << '\n';
  }
}

absl::StatusOr<std::shared_ptr<Executor>> OpenExecutor(const RunSettings& settings) {
  const bool needs_cpu = settings.shuffle || settings.check_uses;
  const std::optional<Platform> platform =
      needs_cpu ? settings.platform.value_or(Platform::kHost) : settings.platform;
  FERRY_ASSIGN_OR_RETURN(auto executor, ferry::OpenExecutor(platform, settings.device));
  if (!settings.platform) {
    const DeviceDescription& device = executor->device().description();
    std::cerr << "ferry-run: running on " << Spelling(device.platform) << " (" << device.name
              << ")\n";
  }
  ShowWarnings(executor->device());
  return executor;
}

std::vector<Flag> RunFlags(RunSettings& settings) {
  std::vector<Flag> flags = {
      CountFlag("--repeat=N", "Above 1, time this many runs after one to warm up", settings.repeat,
                1),
      TextFlag("--trace=FILE", "Write the timeline of one more run, for Perfetto",
               settings.trace_file),
      {"--simulate-link=GBPS", "Host and simt: copies take as long as on a link of this many GB/s",
       [&](std::string_view text) {
         double rate = 0;
         if (!absl::SimpleAtod(ToAbsl(text), &rate) || !(rate >= 1e-6 && rate <= 1e9)) {
           return absl::InvalidArgumentError("expected a number from 1e-6 to 1e9");
         }
         settings.device.simulated_link_rate = rate * 1e9;
         return absl::OkStatus();
       }},
      {"--shuffle=SEED", "Host and simt: any order that is allowed, with dead buffers poisoned",
       [&](std::string_view seed) {
         return absl::SimpleAtoi(ToAbsl(seed), &settings.shuffle.emplace())
                    ? absl::OkStatus()
                    : absl::InvalidArgumentError("expected an integer that is not negative");
       }},
      SwitchFlag("--check-uses", "Host and simt: fail if a step touches bytes it did not declare",
                 settings.check_uses),
      {"--simt-lanes=N", "The simt platform's warp size: 32 (the default) or 64",
       [&](std::string_view lanes) {
         settings.device.simt_lanes = lanes == "64" ? 64 : 32;
         return lanes == "32" || lanes == "64" ? absl::OkStatus()
                                               : absl::InvalidArgumentError("expected 32 or 64");
       }},
      SwitchFlag("--profiler-ranges", "Name each step to the vendor's profiler, through NVTX",
                 settings.profiler_ranges),
      MachineFlag("Plan with the rates and sizes of this computer", settings.machine),
      TextFlag("--cache-dir=FOLDER", "Keep compiled kernels there", settings.cache_folder),
      TextFlag("--save-executable=FILE",
               "Write what was compiled, to be run in place of the module", settings.save_file),
  };
  std::ranges::move(CompileOptionFlags(settings.options), std::back_inserter(flags));
  return flags;
}

absl::StatusOr<std::unique_ptr<Module>> SignatureOfSaved(std::string_view bytes) {
  FERRY_ASSIGN_OR_RETURN(const SavedProgram saved, ReadProgram(bytes));
  auto module = std::make_unique<Module>(saved.program->name);
  Computation* entry = module->AddComputation("main");
  Builder builder(entry);
  for (const Shape& shape : saved.program->argument_shapes) builder.Parameter(shape);
  entry->set_root(builder.Zeros(Shape::Tuple(saved.program->result_shapes)));
  module->SetEntry(entry);
  return module;
}

absl::Status CompileAndRun(const Module& module, std::string_view saved,
                           const std::vector<ArraySource>& arguments, const RunSettings& settings,
                           Statistics& statistics,
                           absl::FunctionRef<absl::Status(const std::vector<ArraySource>&)> take) {
  FERRY_ASSIGN_OR_RETURN(const std::shared_ptr<Executor> executor, OpenExecutor(settings));
  statistics.platform = Spelling(executor->device().description().platform);
  statistics.device = executor->device().description().name;
  FERRY_ASSIGN_OR_RETURN(const std::unique_ptr<Executable> executable,
                         saved.empty() ? CompileAndLoad(module, executor, settings, statistics)
                                       : LoadSaved(saved, executor, settings, statistics));
  Runner runner(*executable, settings, statistics);
  FERRY_RETURN_IF_ERROR(runner.Upload(arguments));
  Progress& progress = *settings.options.progress;
  FERRY_RETURN_IF_ERROR(progress.Begin("running"));
  std::optional<ProgressLine> line(settings.options.progress);
  FERRY_RETURN_IF_ERROR(runner.Run());
  FERRY_RETURN_IF_ERROR(MeasurePeaks(*executable, statistics));
  FERRY_RETURN_IF_ERROR(take(runner.Results()));
  if (settings.repeat > 1) {
    statistics.run_times_ms.clear();
    for (int64_t i = 0; i < settings.repeat; ++i) {
      FERRY_RETURN_IF_ERROR(progress.Begin(Cat("run ", i + 1, " of ", settings.repeat)));
      FERRY_RETURN_IF_ERROR(runner.Run());
    }
  }
  if (!settings.trace_file.empty()) {
    Trace trace;
    FERRY_RETURN_IF_ERROR(runner.Run(&trace));
    FERRY_RETURN_IF_ERROR(WriteFile(settings.trace_file, ToChromeTrace(trace)));
  }
  line.reset();
  ShowWarnings(executor->device());
  return absl::OkStatus();
}

}  // namespace ferry
