#include "ferry/api/saving.h"

#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ferry/codegen/backends/backend.h"
#include "ferry/codegen/backends/jit.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr const char* kCpuNote = "cpu";

absl::Status CheckCpu(const ProgramNotes& notes) {
  const std::set<std::string> ours = absl::StrSplit(DescribeThisCpu(), ',');
  const auto note = notes.find(kCpuNote);
  std::vector<std::string> missing = absl::StrSplit(note != notes.end() ? note->second : "", ',');
  std::erase_if(missing, [&](const std::string& it) { return it[0] == '-' || ours.contains(it); });
  if (missing.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      Cat("the saved executable has code for another kind of CPU; this one lacks ",
          absl::StrJoin(missing, " "), ", so compile it again here"));
}

absl::Status MapCpuCode(absl::Span<KernelImage> images, const ProgramNotes& notes) {
  if (images.empty() || images[0].format != KernelImage::Format::kCpuFunctions) {
    return absl::OkStatus();
  }
  FERRY_RETURN_IF_ERROR(CheckCpu(notes));
  return LoadCpuImages(images);
}

}  // namespace

std::string DescribeThisCpu() {
  const Machine machine = MakeCpuBackend()->machine();
  return Cat(machine.triple.substr(0, machine.triple.find('-')), ",", machine.features);
}

absl::StatusOr<std::string> SaveProgram(const Program& program, ProgramNotes notes) {
  notes.try_emplace(kCpuNote, DescribeThisCpu());
  return EncodeProgram(program, notes);
}

absl::StatusOr<SavedProgram> ReadProgram(std::string_view bytes) {
  return DecodeProgram(bytes, [](const auto&, const auto&) { return absl::OkStatus(); });
}

absl::StatusOr<SavedProgram> LoadProgram(std::string_view bytes, const Device& device,
                                         const std::string& spill_directory) {
  FERRY_ASSIGN_OR_RETURN(SavedProgram saved, DecodeProgram(bytes, MapCpuCode, spill_directory));
  const DeviceDescription& description = device.description();
  if (saved.program->target == description.target) return saved;
  return absl::FailedPreconditionError(Cat("the saved executable is for the target ",
                                           saved.program->target, ", but the device (",
                                           description.name, ") needs ", description.target));
}

absl::StatusOr<std::unique_ptr<Executable>> LoadExecutable(std::shared_ptr<Executor> executor,
                                                           std::string_view bytes,
                                                           const std::string& spill_directory) {
  FERRY_ASSIGN_OR_RETURN(SavedProgram saved,
                         LoadProgram(bytes, executor->device(), spill_directory));
  return Executable::Load(std::move(executor), std::move(saved.program));
}

}  // namespace ferry
