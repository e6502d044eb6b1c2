// Compares Ferry's declarations of a driver's interface with the vendor's, at compile time.
#pragma once

#include <cstddef>
#include <type_traits>

#include "ferry/runtime/platforms/gpu/driver_api.h"

namespace ferry::gpu {

// Whether the two are passed alike, and so is what they point to where both are known.
template <typename Ours, typename Theirs>
constexpr bool SameLayout() {
  if constexpr (std::is_same_v<Ours, Theirs>) {
    return true;
  } else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    using OurTarget = std::remove_pointer_t<Ours>;
    using TheirTarget = std::remove_pointer_t<Theirs>;
    if constexpr (std::is_void_v<OurTarget> || std::is_function_v<OurTarget>) {
      return std::is_function_v<OurTarget> == std::is_function_v<TheirTarget>;
    } else {
      return SameLayout<OurTarget, TheirTarget>();
    }
  } else {
    return sizeof(Ours) == sizeof(Theirs) &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
  }
}

template <typename Ours, typename Theirs>
inline constexpr bool kSameSignature = false;

template <typename OurResult, typename... Ours, typename TheirResult, typename... Theirs>
  requires(sizeof...(Ours) == sizeof...(Theirs))
inline constexpr bool kSameSignature<OurResult(Ours...), TheirResult(Theirs...)> =
    SameLayout<OurResult, TheirResult>() && (SameLayout<Ours, Theirs>() && ...);

static_assert(!kSameSignature<int(int), int(size_t)> && !kSameSignature<int(int*), int(size_t*)>);

constexpr bool Same(auto ours, auto theirs) {
  return static_cast<int>(ours) == static_cast<int>(theirs);
}

}  // namespace ferry::gpu
