// A program as bytes. It holds machine code, so load only what you would run.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ferry/runtime/program/program.h"

namespace ferry {

inline constexpr uint32_t kProgramFormatVersion = 1;

// What the one who saves a program wants back with it, by name.
using ProgramNotes = std::map<std::string, std::string>;

struct SavedProgram {
  std::shared_ptr<const Program> program;
  ProgramNotes notes;
};

// Whether the bytes begin as those of a saved program do.
bool IsProgramFile(std::string_view bytes);

absl::StatusOr<std::string> EncodeProgram(const Program& program, const ProgramNotes& notes);

// Refuses what is damaged, foreign or of a later version. CPU kernels come as object code, with no
// functions; `prepare` is given the images of the program and of each host program.
absl::StatusOr<SavedProgram> DecodeProgram(
    std::string_view bytes,
    absl::FunctionRef<absl::Status(absl::Span<KernelImage>, const ProgramNotes&)> prepare,
    std::string spill_directory = "");

}  // namespace ferry
