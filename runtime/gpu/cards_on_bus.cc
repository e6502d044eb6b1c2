#include "ferry/runtime/gpu/cards_on_bus.h"

#include <filesystem>
#include <fstream>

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

}  // namespace ferry::gpu
