// Streams on which the independent parts of one step run side by side.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ferry/runtime/device/device.h"

namespace ferry {

// Thread-safe. The streams are created on first use.
class SideStreams {
 public:
  // Gives `enqueue` `count` streams, of which `main` is the first. Their work follows what is on
  // `main` already, and precedes what comes later, even after an error.
  absl::Status Fork(Stream& main, int count,
                    absl::FunctionRef<absl::Status(absl::Span<Stream* const>)> enqueue);

 private:
  std::mutex mutex_;
  std::unique_ptr<Event> mark_;
  std::vector<std::unique_ptr<Stream>> streams_;
};

}  // namespace ferry
