// ferry-opt: HLO text in, passes, text out.

#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "ferry/api/donors.h"
#include "ferry/api/machine/this_machine.h"
#include "ferry/api/search/machine_limits.h"
#include "ferry/ir/devices.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/ir/parser.h"
#include "ferry/ir/printer.h"
#include "ferry/passes/pass_manager.h"
#include "ferry/runtime/program/errors.h"
#include "ferry/runtime/program/file/program_file.h"
#include "ferry/support/files.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"
#include "ferry/tools/ferry-opt/emit.h"
#include "ferry/tools/ferry-opt/test_files.h"
#include "ferry/tools/flags.h"
#include "ferry/tools/progress_line.h"

namespace ferry {
namespace {

struct Settings {
  CompileOptions options;
  std::optional<Target> target;
  std::optional<MachineDescription> machine;
  bool print_machine = false;
  std::optional<Pipeline> passes;
  std::optional<EmitStage> stage;
  ReportFiles reports;
  std::string output = "-";
  bool list_passes = false;
  bool print_pipeline = false;
  bool print_after_all = false;
  bool time_passes = false;
  bool split_input_file = false;
  bool verify_diagnostics = false;
};

absl::Status AddPasses(std::string_view names, Pipeline& pipeline) {
  for (const absl::string_view name : absl::StrSplit(ToAbsl(names), ',')) {
    FERRY_ASSIGN_OR_RETURN(Pass pass, FindPass(FromAbsl(name)));
    pipeline.Add(std::move(pass));
  }
  return absl::OkStatus();
}

std::vector<Flag> Flags(Settings& settings) {
  std::vector<Flag> flags = {
      {"--passes=A,B", "Run just these passes",
       [&](std::string_view names) { return AddPasses(names, settings.passes.emplace()); }},
      {"--emit=STAGE",
       "Run up to plan, optimized, thunks, mlir, llvm, ptx, hsaco, report or executable",
       [&](std::string_view name) -> absl::Status {
         FERRY_ASSIGN_OR_RETURN(settings.stage, ParseStage(name));
         return absl::OkStatus();
       }},
      TextFlag("--report-json=FILE", "Write the planned memory and predicted time",
               settings.reports.json),
      TextFlag("--report-html=FILE", "Write a page with memory and each lane's work over time",
               settings.reports.html),
      SwitchFlag("--list-passes", "List the passes", settings.list_passes),
      SwitchFlag("--print-pipeline", "List the phases of a compilation, with their passes in order",
                 settings.print_pipeline),
      {"--target=NAME", "host (the default), sm_80, sm_90a, gfx90a, simt32, ...",
       [&](std::string_view name) -> absl::Status {
         FERRY_ASSIGN_OR_RETURN(settings.target, Target::FromName(name == "cpu" ? "host" : name));
         return absl::OkStatus();
       }},
      MachineFlag("Plan for this computer, such as rtx4090 or what --calibrate wrote",
                  settings.machine),
      SwitchFlag("--print-machine", "Print the figures that are planned with, as such a file",
                 settings.print_machine),
      TextFlag("-o FILE", "Write here instead of to standard output", settings.output),
      SwitchFlag("--print-after-all", "Print the module to standard error after each pass",
                 settings.print_after_all),
      SwitchFlag("--time-passes", "Print each pass's time to standard error", settings.time_passes),
      SwitchFlag("--split-input-file", "Treat the parts between '// -----' lines as modules",
                 settings.split_input_file),
      SwitchFlag("--verify-diagnostics", "Compare diagnostics with 'expected-error' comments",
                 settings.verify_diagnostics),
  };
  std::ranges::move(CompileOptionFlags(settings.options), std::back_inserter(flags));
  return flags;
}

std::string PassList() {
  std::string list;
  for (const Pass& pass : AllPasses()) {
    absl::StrAppendFormat(&list, "%-28s %s\n", pass.name, pass.summary);
  }
  return list;
}

// The CPU is the one at hand, so its calibration counts. A GPU's is asked for with --machine.
MachineDescription ChooseMachine(const Settings& settings) {
  if (settings.machine) return *settings.machine;
  const Target target = settings.target.value_or(Target::Cpu());
  if (target.kind == Target::Kind::kCpu) {
    const auto measured = ReadCalibration({Platform::kHost, "CPU", target.name});
    if (measured.ok() && measured->has_value()) return **measured;
    if (!measured.ok()) {
      std::cerr << "ferry-opt: warning: ignoring the calibration: " << measured.status().message()
                << '\n';
    }
  }
  for (const MachineDescription& known : KnownMachines()) {
    if (known.target.name == target.name) return known;
  }
  return {target.name, "Ferry's defaults", target};
}

class Driver {
 public:
  explicit Driver(const Settings& settings) : settings_(settings) {}

  // Goes on after a part that fails, and writes the output only if none did.
  absl::Status Run(const std::string& path) {
    FERRY_ASSIGN_OR_RETURN(std::string text, ReadFile(path));
    if (IsProgramFile(text)) return WithContext(DisplayName(path), ShowSaved(text));
    const SourceFile file = {DisplayName(path), std::move(text)};
    const std::vector parts = settings_.split_input_file ? SplitFile(file) : std::vector{file};
    std::string errors;
    for (const SourceFile& part : parts) {
      if (&part != parts.data()) Append(output_, kSplitMarker, "\n");
      const absl::Status status = RunPart(part);
      if (!status.ok()) Append(errors, errors.empty() ? "" : "\n", status.message());
    }
    if (settings_.time_passes) std::cerr << times_.ToTable();
    if (!errors.empty()) return absl::InvalidArgumentError(errors);
    // A report on standard output has it to itself.
    if (settings_.output == "-" &&
        (settings_.reports.json == "-" || settings_.reports.html == "-")) {
      if (settings_.stage != EmitStage::kOptimized) std::cerr << output_;
      return absl::OkStatus();
    }
    return WriteFile(settings_.output, output_);
  }

 private:
  absl::Status ShowSaved(std::string_view bytes) const {
    if (settings_.passes || settings_.reports.any()) {
      return absl::InvalidArgumentError("passes and report files need HLO, not a saved executable");
    }
    FERRY_ASSIGN_OR_RETURN(const std::string text,
                           EmitSaved(bytes, settings_.stage.value_or(EmitStage::kThunks)));
    return WriteFile(settings_.output, text);
  }

  absl::Status RunPart(const SourceFile& part) {
    std::vector<std::string> diagnostics;
    absl::Status status = ParseAndTransform(part, diagnostics);
    if (!settings_.verify_diagnostics) {
      for (const std::string& warning : diagnostics) std::cerr << warning << '\n';
      return status;
    }
    if (!status.ok()) diagnostics.emplace_back(status.message());
    return VerifyDiagnostics(part, std::move(diagnostics));
  }

  absl::Status ParseAndTransform(const SourceFile& part, std::vector<std::string>& warnings) {
    FERRY_ASSIGN_OR_RETURN(const std::unique_ptr<Module> module, ParseModule(part));
    absl::Status status = Transform(*module);
    warnings = FormatWarnings(*module);
    return status;
  }

  absl::Status Transform(Module& module) {
    const PassObserver observer = [this](const PassRun& run, const Module& result) {
      times_.Record(run);
      if (!settings_.print_after_all) return;
      std::cerr << "// After " << run.name << (run.changed ? "\n" : " (no change)\n")
                << Print(result) << '\n';
    };
    const bool prints =
        settings_.print_after_all || settings_.reports.json == "-" || settings_.reports.html == "-";
    const ProgressLine line(prints ? nullptr : settings_.options.progress);
    if (!settings_.stage) {
      FERRY_RETURN_IF_ERROR(
          settings_.passes.value_or(Pipeline()).Run(module, settings_.options, observer));
      output_ += Print(module);
      return absl::OkStatus();
    }
    // JAX cannot pair a donor with a result whose sharding is left to the partitioner.
    if (DeviceCount(module) > 1) PairDonors(module.header());
    Compiler compiler(OptionsForEachDevice(module, settings_.options));
    if (settings_.time_passes || settings_.print_after_all) compiler.set_observer(observer);
    FERRY_ASSIGN_OR_RETURN(const std::string emitted,
                           Emit(compiler, module, *settings_.stage, settings_.reports));
    output_ += emitted;
    return absl::OkStatus();
  }

  const Settings& settings_;
  std::string output_;
  PassTimes times_;
};

int Main(int argc, const char* const* argv) {
  Settings settings;
  CommandLine command = {
      .tool = "ferry-opt",
      .summary = "Parses and verifies a module, runs passes on it and prints it.",
      .flags = Flags(settings)};
  if (const std::optional<int> exit_code = command.Parse(argc, argv)) return *exit_code;
  if (settings.list_passes) return command.Finish(WriteFile(settings.output, PassList()));
  if (settings.print_pipeline) {
    return command.Finish(WriteFile(settings.output, DefaultPipeline().ToString()));
  }
  if (settings.machine && settings.target &&
      settings.machine->target.name != settings.target->name) {
    return command.UsageError(Cat("--target is ", settings.target->name,
                                  ", but that of --machine is ", settings.machine->target.name));
  }
  const MachineDescription machine = ChooseMachine(settings);
  if (settings.print_machine) return command.Finish(WriteFile(settings.output, ToJson(machine)));
  settings.options.target = machine.target;
  settings.options.progress = std::make_shared<Progress>();
  if (command.input.empty()) return command.UsageError("no input file");
  if (settings.reports.any() && !settings.stage) settings.stage = EmitStage::kOptimized;
  if (settings.stage) {
    if (settings.passes) return command.UsageError("--passes excludes --emit and the reports");
    const absl::Status fits = CheckStage(*settings.stage, settings.options.target);
    if (settings.stage == EmitStage::kExecutable &&
        (settings.split_input_file || settings.output == "-")) {
      return command.UsageError("--emit=executable needs one module, and -o FILE");
    }
    if (!fits.ok()) return command.UsageError(FromAbsl(fits.message()));
  }
  return command.Finish(Driver(settings).Run(command.input));
}

}  // namespace
}  // namespace ferry

int main(int argc, char** argv) { return ferry::Main(argc, argv); }
