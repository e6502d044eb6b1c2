// What the C interface and JAX's plugin keep of a compilation.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ferry/api/compiler.h"
#include "ferry/api/saving.h"

namespace ferry {

// The warnings, the report and the plan. `program` was lowered from `module`.
ProgramNotes NotesOn(const Module& module, const Program& program, const CompileOptions& options,
                     const Plan& plan);

// A program with its warnings, report and plan, whether it was compiled or loaded. Thread-safe.
class CompiledModule {
 public:
  static absl::StatusOr<std::unique_ptr<CompiledModule>> Compile(std::unique_ptr<Module> module,
                                                                 const Compiler& compiler);
  static absl::StatusOr<std::unique_ptr<CompiledModule>> Load(
      std::string_view bytes, const Device& device, const std::string& spill_directory = "");

  const std::shared_ptr<const Program>& program() const { return program_; }
  const std::string& warnings() const { return warnings_; }  // A line or more for each.
  // Empty if there is none of that name. The first call makes the report, which takes a while.
  const std::string& note(const std::string& name) const;

  absl::StatusOr<std::string> Save(ProgramNotes more = {}) const;

 private:
  const ProgramNotes& notes() const;

  std::shared_ptr<const Program> program_;
  std::string warnings_;
  mutable std::once_flag notes_made_;
  mutable ProgramNotes notes_;
  // What the notes are made from.
  mutable std::unique_ptr<Module> module_;
  CompileOptions options_;
  Plan plan_;
};

}  // namespace ferry
