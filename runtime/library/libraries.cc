#include "ferry/runtime/library/libraries.h"

#include <algorithm>
#include <array>

#include "ferry/support/strings.h"

namespace ferry {

GemmBuffers BuffersFrom(const GemmDescriptor& gemm, const GemmBuffers& buffers, int64_t group,
                        int64_t member) {
  const auto advance = [&](DeviceMemory memory, const GemmMatrix& matrix, ElementType type) {
    const int64_t offset =
        (group * matrix.outer_stride + member * matrix.batch_stride) * ByteWidth(type);
    return memory.Part(offset, memory.size - offset);
  };
  return {advance(buffers.a, gemm.a, gemm.input_type),
          advance(buffers.b, gemm.b, gemm.input_type),
          advance(buffers.c, gemm.c, gemm.output_type),
          buffers.scratch,
          gemm.has_addend ? advance(buffers.addend, gemm.c, gemm.output_type) : DeviceMemory(),
          buffers.bias};
}

absl::StatusOr<int> BlasTypeIndex(ElementType type) {
  static constexpr std::array kTypes = {ElementType::kF32, ElementType::kF64, ElementType::kC64,
                                        ElementType::kC128};
  const auto* found = std::ranges::find(kTypes, type);
  if (found != kTypes.end()) return static_cast<int>(found - kTypes.begin());
  return absl::InvalidArgumentError(
      Cat("matrices are of type ", Spelling(type), ", expected f32, f64, c64 or c128"));
}

const void* BlasOne(ElementType type) {
  alignas(16) static constexpr float kSingle[] = {1, 0};
  alignas(16) static constexpr double kDouble[] = {1, 0};
  if (RealTypeOf(type) == ElementType::kF64) return kDouble;
  return kSingle;
}

const void* BlasZero() {
  alignas(16) static constexpr double kZero[] = {0, 0};
  return kZero;
}

}  // namespace ferry
