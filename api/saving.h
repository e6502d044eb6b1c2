// Executables as files. Loading one runs no pass and compiles nothing.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ferry/runtime/execution/executable.h"
#include "ferry/runtime/program/file/program_file.h"

namespace ferry {

// Notes that Ferry's own front ends keep.
inline constexpr const char* kReportNote = "report";
inline constexpr const char* kWarningsNote = "warnings";
inline constexpr const char* kPlanNote = "plan";  // As JSON.

// What CPU code is made for: the architecture and each feature, as in "x86_64,+avx2,-avx512f".
std::string DescribeThisCpu();

// Fails if the program has a step of an embedder's own kind. Custom calls are saved by name, and
// have to be registered again by whoever loads them.
absl::StatusOr<std::string> SaveProgram(const Program& program, ProgramNotes notes = {});

// For looking at a program on any machine: its CPU kernels cannot run.
absl::StatusOr<SavedProgram> ReadProgram(std::string_view bytes);
// Refuses a program for another target, or with code that this CPU lacks the instructions for.
absl::StatusOr<SavedProgram> LoadProgram(std::string_view bytes, const Device& device,
                                         const std::string& spill_directory = "");

absl::StatusOr<std::unique_ptr<Executable>> LoadExecutable(std::shared_ptr<Executor> executor,
                                                           std::string_view bytes,
                                                           const std::string& spill_directory = "");

}  // namespace ferry
