// Identities that turn a convolution into simpler ones. Each returns its replacement, built beside
// it, or null if it does not apply.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "ferry/ir/builder.h"

namespace ferry {

// Takes the window's sizes from `kernel`, and sets its high padding to give `positions`.
Instruction* BuildConvolution(Builder& b, Instruction* input, Instruction* kernel,
                              ConvolutionAttrs attrs, DimSpan positions, ElementType type);

Dims OutputPositions(const Instruction& convolution);
bool HasDilatedInput(const Instruction& convolution);

// Whether it is best seen as summing over images, with a result for each tap. Either view is right.
bool IsKernelGradient(const Instruction& convolution);

// One step towards the form that the rest expects: no window is reversed, only a kernel's gradient
// has batch groups and it has no others, and what has no sliding window is a dot. The kernel
// gradient of a transposed convolution exchanges its operands, so that neither has inserted zeros.
Instruction* NormalizeConvolution(const Instruction& convolution);

// Slices off what negative padding drops, and ends that no window reaches.
Instruction* CropInput(const Instruction& convolution);

// Replaces the dilation of the input along one axis by a convolution for each kind of phase, whose
// output features are the phases side by side. No product meets an inserted zero.
Instruction* SplitPhases(const Instruction& convolution);

// Two convolutions of half the images, or else of half the positions along one axis. The halves
// of a kernel's gradient are rounded before they are added.
Instruction* HalveConvolution(const Instruction& convolution);

// The pass that applies NormalizeConvolution. Runs before planning, which has index maps for the
// results.
absl::StatusOr<bool> NormalizeConvolutions(Module& module);

}  // namespace ferry
