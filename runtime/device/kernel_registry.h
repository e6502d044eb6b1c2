// Built-in kernels. Callers know a kernel by its trait alone, never by a platform's code:
//
//   struct FillKernel {
//     static constexpr std::string_view kName = "ferry_fill";
//     using Signature = void(DevicePtr<int64_t> out, int64_t value, int64_t count);
//   };
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <type_traits>
#include <utility>

#include "absl/status/statusor.h"
#include "ferry/runtime/device/device.h"
#include "ferry/support/math.h"
#include "ferry/support/status.h"
#include "ferry/support/type_id.h"

namespace ferry {

// A kernel's pointer argument.
template <typename T>
struct DevicePtr {
  explicit DevicePtr(DeviceMemory memory) : address(static_cast<T*>(memory.data)) {}
  T* address;
};

// How a platform loads and launches one kernel.
struct KernelSpec {
  KernelImage image;       // Holds just this kernel.
  int64_t block_size = 1;  // The work items of one block.
  int argument_count = 0;  // Register takes it from the trait.
};

template <typename Signature>
class TypedKernel;

template <typename... Arguments>
class TypedKernel<void(Arguments...)> {
  static_assert(((sizeof(Arguments) == 8 && std::is_trivially_copyable_v<Arguments>) && ...),
                "streams pass kernel arguments as 8 plain bytes each");

 public:
  static constexpr int kArgumentCount = sizeof...(Arguments);

  TypedKernel(std::shared_ptr<Kernel> kernel, int64_t block_size)
      : kernel_(std::move(kernel)), block_size_(block_size) {}

  // Launches as many blocks as cover `items`.
  absl::Status Launch(Stream& stream, int64_t items, Arguments... arguments) const {
    const std::array<void*, kArgumentCount> pointers = {&arguments...};
    return stream.Launch(*kernel_, {CeilDiv(items, block_size_), block_size_}, pointers);
  }

 private:
  std::shared_ptr<Kernel> kernel_;
  int64_t block_size_;
};

template <typename Trait>
using KernelFor = TypedKernel<typename Trait::Signature>;

// Maps a trait and a platform to a kernel. Thread-safe.
class KernelRegistry {
 public:
  // Starts out with Ferry's own kernels.
  static KernelRegistry& Global();

  // Never overwrites: a second kernel for the same trait and platform is AlreadyExists.
  template <typename Trait>
  absl::Status Register(Platform platform, KernelSpec spec) {
    spec.argument_count = KernelFor<Trait>::kArgumentCount;
    return Register({TypeIdOf<Trait>(), platform}, Trait::kName, std::move(spec));
  }

  template <typename Trait>
  absl::StatusOr<KernelSpec> Find(Platform platform) const {
    return Find({TypeIdOf<Trait>(), platform}, Trait::kName);
  }

  // Loads anew on each call.
  template <typename Trait>
  absl::StatusOr<KernelFor<Trait>> Load(Device& device) const {
    FERRY_ASSIGN_OR_RETURN(const KernelSpec spec, Find<Trait>(device.description().platform));
    FERRY_ASSIGN_OR_RETURN(auto kernels, device.Load(spec.image));
    return KernelFor<Trait>(std::move(kernels.front()), spec.block_size);
  }

 private:
  using Key = std::pair<TypeId, Platform>;

  absl::Status Register(Key key, std::string_view name, KernelSpec spec);
  absl::StatusOr<KernelSpec> Find(Key key, std::string_view name) const;

  mutable std::mutex mutex_;
  std::map<Key, KernelSpec> specs_;
};

}  // namespace ferry
