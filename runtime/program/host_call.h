// Host compute: a program for the CPU that runs beside the device, between a start and a done.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ferry/ir/shape.h"
#include "ferry/runtime/program/program.h"

namespace ferry {

struct HostOperand {
  Shape shape;
  Slice slice;
  // Host memory of the same size, set exactly when `slice` is on the device.
  std::optional<Slice> staging;

  // What the host program is given.
  const Slice& host_slice() const { return staging ? *staging : slice; }
};

// A start and its done share one, and lie in the same sequence. No step between them may conflict
// with the start. Different calls may be in flight at once.
struct HostCall {
  // Compiled for the host target, with no host space of its own. Calls may share it.
  std::shared_ptr<const Program> program;
  std::vector<HostOperand> arguments;
  // Where the program has an argument donated, its result may have that argument's host_slice(),
  // and is then computed in place. Otherwise the argument is left as it was.
  std::vector<HostOperand> results;
  // Keeps the done after the start, whatever they touch.
  std::shared_ptr<const Resource> completion = std::make_shared<Resource>();
};

// The programs that a program's host calls run, each once, in the order of first use.
std::vector<std::shared_ptr<const Program>> HostPrograms(const Program& program);

}  // namespace ferry
