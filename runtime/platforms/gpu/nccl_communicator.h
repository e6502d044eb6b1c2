// NCCL and RCCL, declared here so that Ferry builds without their headers.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>

#include "ferry/runtime/collectives/communicator.h"
#include "ferry/support/shared_library.h"

namespace ferry {

struct NcclApi {
  static constexpr int kInProgress = 7;

  struct UniqueId {
    std::array<char, 128> bytes;
  };
  // As in 2.14, which brought it. A later library fills in the rest.
  struct Config {
    size_t size = sizeof(Config);
    unsigned magic = 0xcafebeef;
    unsigned version = 21400;
    int blocking = 0;
    int next_field = -0x7fffffff - 1;  // Where a later version has one, this leaves it undefined.
  };

  // Of what IsLibraryReduction accepts.
  static constexpr int TypeOf(ElementType type) {
    using enum ElementType;
    constexpr std::array kTypes = {kS8, kU8, kS32, kU32, kS64, kU64, kF16, kF32, kF64, kBF16};
    return static_cast<int>(std::ranges::find(kTypes, type) - kTypes.begin());
  }
  static constexpr int ReductionOf(Opcode reduction) {
    using enum Opcode;
    constexpr std::array kReductions = {kAdd, kMultiply, kMaximum, kMinimum};
    return static_cast<int>(std::ranges::find(kReductions, reduction) - kReductions.begin());
  }

  static absl::StatusOr<NcclApi> From(SharedLibrary& library);

#define FERRY_NCCL_FUNCTION(member, symbol, ...) int (*member)(__VA_ARGS__) = nullptr;
#include "ferry/runtime/platforms/gpu/nccl_functions.def"
  const char* (*error_text)(int) = nullptr;
  const char* (*last_error)(void*) = nullptr;
};

absl::StatusOr<SharedLibrary> OpenNccl(Platform platform);

absl::StatusOr<std::unique_ptr<Communicator>> ConnectWithNccl(const NcclApi& api, Device& device,
                                                              const Meeting& meeting);

// With the library of the device's platform.
absl::StatusOr<std::unique_ptr<Communicator>> OpenAndConnectNccl(Device& device,
                                                                 const Meeting& meeting);

}  // namespace ferry
