// What a caller can choose about a compilation. Every pass may read it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "ferry/passes/target.h"

namespace ferry {

class LibraryProbe;
class Progress;
struct Plan;

struct CompileOptions {
  Target target = Target::Cpu();

  // In bytes, with arguments and results included.
  std::optional<int64_t> device_memory_limit;
  std::optional<int64_t> host_memory_limit;
  // What keeping a byte in a scan's stack is charged, in passes over a byte of device memory.
  // Unset, scans keep the stacks that the program gave them. Under a limit, the compiler looks for
  // the best price.
  std::optional<int64_t> memory_price;

  // No TF32. Otherwise f32 dots follow their operand_precision.
  bool exact_f32 = false;
  // When off, matrix products are generated kernels too, as for a GPU that has no BLAS installed.
  bool use_blas = true;

  // When off, arithmetic that meets a host value is an error instead of a warning.
  bool automatic_host_compute = true;
  // Exempts host-to-host copies from that error.
  bool allow_host_to_host_copy = false;

  // When off, each transfer ends before the next step begins.
  bool overlap = true;
  // The most steps that unrolling may grow a computation to. Other loops use rotating buffers.
  int64_t unroll_limit = 20'000;
  // The size of the pieces in which elementwise updates of host data are streamed, and in which
  // a convolution gathers its patches.
  int64_t chunk_bytes = int64_t{64} << 20;

  // Decisions to carry out, in place of those that the compiler would make to meet the limits.
  std::shared_ptr<const Plan> plan;

  // When off, attention stays as it was written, with its scores in memory.
  bool fuse_attention = true;
  // When off, attention and convolutions take their portable forms, as where cuDNN is missing.
  bool use_dnn = true;
  // Asks the device that will run the program which calls its DNN library takes. Without one, the
  // library is taken to accept all that its documentation lists.
  std::shared_ptr<LibraryProbe> library_probe;

  // Gives each result that has no donor the home of an argument of its shape, in order. For callers
  // that feed results back as arguments, which would otherwise have to move them for every run.
  bool pair_homes = false;

  // Is told of each pass, and can cancel the compilation between two.
  std::shared_ptr<Progress> progress;

  // With either of these, what the host has no room for goes to the disk. The limit counts all that
  // lives there. Only a run that writes needs the directory.
  std::string spill_directory;
  std::optional<int64_t> disk_limit;

  bool has_disk() const { return disk_limit ? *disk_limit > 0 : !spill_directory.empty(); }
};

}  // namespace ferry
