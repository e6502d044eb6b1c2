// ferry-run: runs a module on arguments from a file or made up, and saves, shows or checks its
// results.

#include <algorithm>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "ferry/api/arrays/array_files.h"
#include "ferry/api/arrays/comparison.h"
#include "ferry/api/arrays/npz.h"
#include "ferry/api/arrays/random_arguments.h"
#include "ferry/api/ferry.h"
#include "ferry/ir/interpreter.h"
#include "ferry/ir/parser.h"
#include "ferry/ir/verifier.h"
#include "ferry/passes/attention/import_attention.h"
#include "ferry/runtime/program/errors.h"
#include "ferry/support/files.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"
#include "ferry/tools/ferry-run/calibrate.h"
#include "ferry/tools/ferry-run/compiled_run.h"
#include "ferry/tools/ferry-run/doctor.h"
#include "ferry/tools/ferry-run/summary.h"
#include "ferry/tools/flags.h"
#include "ferry/tools/progress_line.h"

namespace ferry {
namespace {

using Literals = std::vector<Literal>;
using Sources = std::vector<ArraySource>;

constexpr std::string_view kReference = "reference";

struct Settings {
  bool interpret = false;
  RunSettings run;
  std::string stats;
  std::vector<std::string> inputs;
  std::string outputs;
  std::string expect;
  std::optional<uint64_t> seed;
  bool check = false;
  Tolerance tolerance;
  bool doctor = false;
  std::optional<std::string> calibration_file;
};

Flag ToleranceFlag(std::string usage, std::string help, std::optional<double>& target) {
  return {std::move(usage), std::move(help), [&target](std::string_view value) {
            return absl::SimpleAtod(ToAbsl(value), &target.emplace()) && *target >= 0
                       ? absl::OkStatus()
                       : absl::InvalidArgumentError("expected a number that is not negative");
          }};
}

absl::Status SetPlatform(std::string_view name, Settings& settings) {
  settings.interpret = name == kReference;
  settings.run.platform = ParsePlatform(name);
  return settings.run.platform || settings.interpret || name == "auto"
             ? absl::OkStatus()
             : absl::InvalidArgumentError("expected auto, host, cuda, rocm, simt or reference");
}

std::vector<Flag> Flags(Settings& settings) {
  std::vector<Flag> flags = {
      {"--platform=NAME", "auto (the default), host (or cpu), cuda, rocm, simt or reference",
       [&](std::string_view name) { return SetPlatform(name, settings); }},
      TextFlag("--stats=FILE", "Write times, memory and bytes moved as JSON", settings.stats),
      {"--inputs=FILE",
       "Read arguments from .npz, .npy or .safetensors, sharded too; may be repeated",
       [&](std::string_view path) {
         settings.inputs.emplace_back(path);
         return absl::OkStatus();
       }},
      {"--random-inputs[=SEED]", "Make the arguments up",
       [&](std::string_view seed) {
         settings.seed = 0;
         return seed.empty() || absl::SimpleAtoi(ToAbsl(seed), &*settings.seed)
                    ? absl::OkStatus()
                    : absl::InvalidArgumentError("expected an integer that is not negative");
       }},
      TextFlag("--outputs=FILE", "Write the results to this .npz file instead of summarizing them",
               settings.outputs),
      SwitchFlag("--check", "Fail unless the results agree with the reference interpreter's",
                 settings.check),
      TextFlag("--expect=FILE", "Fail unless the results agree with those in this .npz file",
               settings.expect),
      ToleranceFlag("--rtol=X", "The relative tolerance of both; the default depends on the type",
                    settings.tolerance.relative),
      ToleranceFlag("--atol=X", "The absolute tolerance of both", settings.tolerance.absolute),
      SwitchFlag("--doctor", "Say which devices and libraries were found, and what to install",
                 settings.doctor),
      {"--calibrate[=FILE]", "Measure this computer, to plan with from now on, or into that file",
       [&](std::string_view path) {
         settings.calibration_file = path;
         return absl::OkStatus();
       }},
  };
  std::ranges::move(RunFlags(settings.run), std::back_inserter(flags));
  return flags;
}

absl::StatusOr<std::unique_ptr<Module>> LoadModule(const std::string& path, std::string text) {
  FERRY_ASSIGN_OR_RETURN(auto module, ParseModule({DisplayName(path), std::move(text)}));
  FERRY_RETURN_IF_ERROR(Verify(*module));
  FERRY_RETURN_IF_ERROR(ImportAttention(*module).status());  // For the interpreter too.
  return module;
}

absl::StatusOr<std::unique_ptr<Module>> LoadSignature(const std::string& path,
                                                      std::string_view saved,
                                                      const Settings& settings) {
  if (settings.interpret || settings.check || !settings.run.save_file.empty()) {
    return absl::InvalidArgumentError(
        Cat(DisplayName(path),
            " is a saved executable, but the interpreter and --save-executable need HLO"));
  }
  absl::StatusOr<std::unique_ptr<Module>> module = SignatureOfSaved(saved);
  FERRY_RETURN_IF_ERROR(WithContext(DisplayName(path), module.status()));
  return module;
}

// With a disk, arrays may not fit in memory, and are read only on their way to where they go.
bool StreamsArrays(const Settings& settings) {
  return settings.run.options.has_disk() && !settings.interpret;
}

Sources SourcesOf(const Literals& literals) {
  Sources sources;
  for (const Literal& literal : literals) sources.push_back(SourceOf(literal));
  return sources;
}

void WarnOfUnused(const std::vector<std::string>& keys) {
  if (keys.empty()) return;
  std::cerr << "ferry-run: warning: no parameter takes '" << keys[0] << "'"
            << (keys.size() > 1 ? Cat(" or ", keys.size() - 1, " more") : "") << '\n';
}

absl::StatusOr<Sources> LoadArguments(const Module& module, const Settings& settings) {
  const InstructionSpan parameters = module.entry()->parameters();
  if (!settings.inputs.empty() && StreamsArrays(settings)) {
    FERRY_ASSIGN_OR_RETURN(MatchedSources matched, OpenArrayFiles(settings.inputs, parameters));
    WarnOfUnused(matched.unused);
    return std::move(matched.leaves);
  }
  if (!settings.inputs.empty()) {
    FERRY_ASSIGN_OR_RETURN(const MatchedArrays matched,
                           ReadArrayFiles(settings.inputs, parameters));
    WarnOfUnused(matched.unused);
    return SourcesOf(matched.leaves);
  }
  if (!settings.seed && !parameters.empty()) {
    return absl::InvalidArgumentError(
        "the module has parameters: give --inputs=FILE or --random-inputs");
  }
  if (StreamsArrays(settings)) return RandomSources(module, settings.seed.value_or(0));
  FERRY_ASSIGN_OR_RETURN(const Literals leaves, RandomArguments(module, settings.seed.value_or(0)));
  return SourcesOf(leaves);
}

absl::StatusOr<Literals> InterpretWithProgress(const Module& module, const Sources& sources,
                                               const Settings& settings) {
  FERRY_ASSIGN_OR_RETURN(const Literals arguments, ReadAll(sources));
  FERRY_RETURN_IF_ERROR(settings.run.options.progress->Begin("interpreting"));
  const ProgressLine line(settings.run.options.progress);
  return Interpret(module, arguments);
}

absl::Status Check(const Module& module, const Sources& arguments, const Literals& results,
                   const Settings& settings) {
  const auto compare = [&](const absl::StatusOr<Literals>& expected, std::string_view source) {
    if (!expected.ok()) return expected.status();
    const auto difference = FindDifference(results, *expected, settings.tolerance);
    return difference ? absl::InternalError(Cat(source, " disagrees: ", *difference))
                      : absl::OkStatus();
  };
  if (!settings.expect.empty()) {
    FERRY_RETURN_IF_ERROR(compare(ReadResults(settings.expect, module), settings.expect));
  }
  return settings.check ? compare(InterpretWithProgress(module, arguments, settings),
                                  "the reference interpreter")
                        : absl::OkStatus();
}

// What is kept of the results until all runs are over.
struct Outcome {
  std::optional<Literals> results;
  std::string summary;  // In place of results that were streamed, if there is no --outputs.
};

absl::StatusOr<std::string> SummaryOf(const Sources& results) {
  std::string text;
  for (size_t i = 0; i < results.size(); ++i) {
    FERRY_ASSIGN_OR_RETURN(const std::string summary, Summarize(results[i]));
    Append(text, "result ", i, ": ", summary, "\n");
  }
  return text;
}

absl::Status Take(const Sources& results, const Settings& settings, Outcome& outcome) {
  if (!StreamsArrays(settings) || settings.check || !settings.expect.empty()) {
    FERRY_ASSIGN_OR_RETURN(outcome.results, ReadAll(results));
  } else if (settings.outputs.empty()) {
    FERRY_ASSIGN_OR_RETURN(outcome.summary, SummaryOf(results));
  } else {
    return StreamNpz(settings.outputs, results);
  }
  return absl::OkStatus();
}

absl::Status Report(const Outcome& outcome, const Settings& settings) {
  if (!outcome.results) return WriteFile("-", outcome.summary);
  if (!settings.outputs.empty()) return WriteNpz(settings.outputs, *outcome.results);
  FERRY_ASSIGN_OR_RETURN(const std::string summary, SummaryOf(SourcesOf(*outcome.results)));
  return WriteFile("-", summary);
}

absl::StatusOr<Outcome> Execute(const Module& module, std::string_view saved,
                                const Sources& arguments, const Settings& settings,
                                Statistics& statistics) {
  Outcome outcome;
  if (!settings.interpret) {
    const auto take = [&](const Sources& results) { return Take(results, settings, outcome); };
    FERRY_RETURN_IF_ERROR(CompileAndRun(module, saved, arguments, settings.run, statistics, take));
    return outcome;
  }
  const Stopwatch stopwatch;
  FERRY_ASSIGN_OR_RETURN(outcome.results, InterpretWithProgress(module, arguments, settings));
  statistics.platform = kReference;
  statistics.run_times_ms = {stopwatch.Milliseconds()};
  return outcome;
}

absl::Status Run(const std::string& path, const Settings& settings) {
  const Stopwatch stopwatch;
  FERRY_ASSIGN_OR_RETURN(std::string text, ReadFile(path));
  const std::string saved = IsProgramFile(text) ? std::exchange(text, {}) : "";
  FERRY_ASSIGN_OR_RETURN(
      const std::unique_ptr<Module> module,
      saved.empty() ? LoadModule(path, std::move(text)) : LoadSignature(path, saved, settings));
  Statistics statistics{.compile_ms = stopwatch.Milliseconds()};
  FERRY_ASSIGN_OR_RETURN(const Sources arguments, LoadArguments(*module, settings));
  FERRY_ASSIGN_OR_RETURN(const Outcome outcome,
                         Execute(*module, saved, arguments, settings, statistics));
  if (outcome.results) FERRY_RETURN_IF_ERROR(Check(*module, arguments, *outcome.results, settings));
  if (!settings.stats.empty()) FERRY_RETURN_IF_ERROR(WriteFile(settings.stats, ToJson(statistics)));
  return Report(outcome, settings);
}

int Main(int argc, const char* const* argv) {
  Settings settings;
  CommandLine command = {.tool = "ferry-run",
                         .summary = "Runs a module, or a saved executable.",
                         .flags = Flags(settings)};
  if (const std::optional<int> exit_code = command.Parse(argc, argv)) return *exit_code;
  settings.run.options.progress = std::make_shared<Progress>();
  if (settings.doctor || settings.calibration_file) {
    if (!command.input.empty() || settings.interpret) {
      return command.UsageError(
          "--doctor and --calibrate take no module and no interpreter; name a file as "
          "--calibrate=FILE");
    }
    return command.Finish(
        settings.doctor ? Doctor() : CalibrateAndSave(settings.run, *settings.calibration_file));
  }
  if (command.input.empty()) return command.UsageError("no input file");
  if (settings.seed && !settings.inputs.empty()) {
    return command.UsageError("--inputs and --random-inputs exclude each other");
  }
  if (settings.interpret && !settings.run.trace_file.empty()) {
    return command.UsageError("--trace needs streams, and the reference interpreter has none");
  }
  if (settings.interpret && !settings.run.save_file.empty()) {
    return command.UsageError("the reference interpreter compiles nothing to save");
  }
  return command.Finish(Run(command.input, settings));
}

}  // namespace
}  // namespace ferry

int main(int argc, char** argv) { return ferry::Main(argc, argv); }
