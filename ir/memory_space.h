// Where an array can live, from the table in memory_spaces.def.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace ferry {

enum class MemorySpace : uint8_t {
#define FERRY_SPACE(space, ...) space,
#include "ferry/ir/memory_spaces.def"
};

inline constexpr std::array kSpaces = {
#define FERRY_SPACE(space, ...) MemorySpace::space,
#include "ferry/ir/memory_spaces.def"
};

struct SpaceInfo {
  std::string_view name;
  std::string_view resource;
  int64_t layout_number;
};

constexpr SpaceInfo InfoOf(MemorySpace space) {
  constexpr std::array kInfos = {
#define FERRY_SPACE(space, ...) SpaceInfo{__VA_ARGS__},
#include "ferry/ir/memory_spaces.def"
  };
  return kInfos[static_cast<size_t>(space)];
}

}  // namespace ferry
