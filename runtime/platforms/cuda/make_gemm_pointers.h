// The tables with which cuBLASLt runs a batch of two levels in one call.
#pragma once

#include <cstdint>
#include <string_view>

#include "ferry/runtime/device/kernel_registry.h"

namespace ferry {

// Writes the addresses of all `count` matrices of A, then of B, then of C. Strides are in bytes.
struct MakeGemmPointersKernel {
  static constexpr std::string_view kName = "ferry_make_gemm_pointers";
  using Signature = void(DevicePtr<void*> table, int64_t count, int64_t batch,  //
                         DevicePtr<void> a, int64_t a_batch_stride, int64_t a_outer_stride,
                         DevicePtr<void> b, int64_t b_batch_stride, int64_t b_outer_stride,
                         DevicePtr<void> c, int64_t c_batch_stride, int64_t c_outer_stride);
};

}  // namespace ferry
