#include "ferry/runtime/platforms/gpu/cards_on_bus.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "ferry/support/strings.h"

namespace ferry::gpu {

std::string CardOnBus(Platform platform, const std::string& folder) {
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
    std::string vendor;
    std::string kind;
    std::ifstream(entry.path() / "vendor") >> vendor;
    std::ifstream(entry.path() / "class") >> kind;
    const bool matches =
        platform == Platform::kCuda
            ? vendor == "0x10de" && kind.starts_with("0x03")
            : vendor == "0x1002" && (kind.starts_with("0x0380") || kind.starts_with("0x12"));
    if (matches) return entry.path().filename();
  }
  return "";
}

bool IsUnexplainedAbsence(const absl::Status& failure) {
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  return absl::IsNotFound(failure) && !is_set("CUDA_VISIBLE_DEVICES") &&
         !is_set("HIP_VISIBLE_DEVICES") && !is_set("ROCR_VISIBLE_DEVICES");
}

absl::Status ExplainAbsence(const absl::Status& failure, Platform platform) {
  const std::string card = IsUnexplainedAbsence(failure) ? CardOnBus(platform) : "";
  if (card.empty()) return failure;
  return absl::FailedPreconditionError(
      Cat("there is a card at PCI ", card, ", but ", failure.message()));
}

}  // namespace ferry::gpu
