// What the compiler may ask of the device that will run a program.
#pragma once

#include "absl/status/status.h"

namespace ferry {

struct AttentionDescriptor;
struct ConvolutionDescriptor;

// Thread-safe, and gives the same answer each time. An error says why the DNN library declines,
// and the compiler then uses the portable form.
class LibraryProbe {
 public:
  virtual ~LibraryProbe() = default;

  virtual absl::Status Accepts(const AttentionDescriptor& attention) = 0;
  virtual absl::Status Accepts(const ConvolutionDescriptor& convolution) = 0;
};

}  // namespace ferry
