// What the passes know of the computer that they compile for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace ferry {

// The figures that passes plan with. Rates are in bytes, or floating-point operations, a second.
struct Hardware {
  double memory_rate = 0;
  double matrix_flops_16bit = 0;
  double matrix_flops_tf32 = 0;  // f32 at default precision.
  double matrix_flops_f32 = 0;
  double launch_seconds = 0;  // The fixed cost of one step.
  double host_to_device_rate = 0;
  double device_to_host_rate = 0;
  double duplex_rate = 0;       // Each way, while both directions are busy.
  double transfer_seconds = 0;  // The fixed cost of one transfer.
  double host_memory_rate = 0;  // Of host compute on all cores.
  int64_t memory_bytes = 0;     // Zero if there is no bound to plan for.
  // The DNN library's, on 16-bit floats. Attention counts two products of the visible scores, and
  // its gradient five.
  double attention_flops = 0;
  double attention_gradient_flops = 0;
  double convolution_flops = 0;
  double grouped_flops = 0;        // Of grouped products on 16-bit floats.
  int64_t host_memory_bytes = 0;   // Like memory_bytes.
  int64_t total_memory_bytes = 0;  // Likewise for both together, where they are one memory.
  // Each of these may be zero, for the estimate that follows from the figures above.
  double arithmetic_rate = 0;    // Simple instructions in fused kernels.
  double solver_flops = 0;       // Of triangular solves and factorisations.
  double host_call_seconds = 0;  // The fixed cost of one call of host compute.
  // A step whose arrays fit in `cache_bytes` moves them at `cache_rate`. At twice that size the
  // cache is of no help.
  int64_t cache_bytes = 0;
  double cache_rate = 0;
  // Of the drive that holds the spill directory. Reads and writes share its time.
  double disk_read_rate = 6e9;
  double disk_write_rate = 4e9;
  double disk_seconds = 1e-4;  // The fixed cost of one read or write.
  // Each way, for one device. Without a rate of their own, devices meet over the host's link.
  double peer_rate = 0;        // To the other devices of its host, as over NVLink.
  double network_rate = 40e9;  // To those of other hosts.
  double hop_seconds = 3e-6;   // The fixed cost of passing a piece on to the next device.
  int64_t devices_per_host = 8;
  int64_t devices_per_link = 2;  // That share one link to the host's memory.

  // For a library's rate, which a description may leave out.
  double OrMatrixRate(double flops) const { return flops > 0 ? flops : matrix_flops_16bit; }
};

// What a module is compiled for. Needs no such hardware.
struct Target {
  enum class Kind : uint8_t { kCpu, kNvidia, kAmd, kSimt };

  // "host", "sm_80", "sm_90a", "gfx90a", "simt32", "simt64", ...
  static absl::StatusOr<Target> FromName(std::string_view name);
  static Target Cpu();

  bool uses_gpu_kernels() const { return kind != Kind::kCpu; }
  bool multiplies_bf16() const { return name != "sm_75"; }  // In its BLAS.

  Kind kind = Kind::kCpu;
  std::string name;
  int warp_size = 1;
  int core_count = 1;  // Multiprocessors, compute units or CPU cores.
  Hardware hardware;
  int64_t most_launch_threads = 0;  // Zero if only the count of blocks is bounded.
};

}  // namespace ferry
