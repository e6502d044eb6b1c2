// The command line of a tool, as a table of flags from which --help is made too.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "ferry/passes/machine.h"
#include "ferry/passes/options.h"

namespace ferry {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitFailure = 1;  // Bad input, or a failed run.
inline constexpr int kExitUsage = 2;

struct Flag {
  // As --help shows it: "--check" takes no value, "--repeat=N" and "-o FILE" need one after '=' or
  // a space, and "--random-inputs[=SEED]" may have one after '='.
  std::string usage;
  std::string help;
  // Gets an empty value where there is none. An error says what was expected.
  std::function<absl::Status(std::string_view value)> set;
};

Flag SwitchFlag(std::string usage, std::string help, bool& target, bool value = true);
Flag TextFlag(std::string usage, std::string help, std::string& target);
Flag CountFlag(std::string usage, std::string help, int64_t& target, int64_t least = 0);

Flag MachineFlag(std::string help, std::optional<MachineDescription>& target);

// The flags that both tools share. The target is not among them: each tool chooses it its own way.
std::vector<Flag> CompileOptionFlags(CompileOptions& options);

struct CommandLine {
  std::string tool;
  std::string summary;
  std::vector<Flag> flags;
  std::string input;  // The one argument that is not a flag. Empty if there was none.

  // Applies the arguments. Returns an exit code if the tool is to stop: after --help, --version
  // or a mistake, each of which it prints.
  std::optional<int> Parse(int argc, const char* const* argv);

  // These print to standard error and return the exit code. A status that is already a diagnostic
  // is printed as it is.
  int UsageError(std::string_view message) const;
  int Finish(const absl::Status& status) const;
};

// The name that diagnostics give the file at `path`.
std::string DisplayName(const std::string& path);

}  // namespace ferry
