// Steps that a library runs: products, attention, convolutions, solves, factorisations and FFTs.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ferry/ir/instruction.h"
#include "ferry/passes/options.h"
#include "ferry/runtime/program/thunk.h"

namespace ferry {

bool IsLibraryCall(const Instruction& step);

int64_t LibraryScratchBytes(const Instruction& step, const CompileOptions& options);

// `results` are the leaves of the step's shape.
absl::StatusOr<std::unique_ptr<Thunk>> LowerLibraryCall(const Instruction& step,
                                                        absl::Span<const Slice> operands,
                                                        absl::Span<const Slice> results,
                                                        Slice scratch,
                                                        const CompileOptions& options);

}  // namespace ferry
