// The steps that call the libraries of library/libraries.h: products, solves and FFTs.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "ferry/runtime/library/libraries.h"
#include "ferry/runtime/program/thunk.h"

namespace ferry {

// Each slice starts at its first matrix.
std::unique_ptr<Thunk> MakeGemmThunk(std::string name, const GemmDescriptor& gemm, Slice a, Slice b,
                                     Slice c, Slice scratch);

struct GemmSlices {
  Slice a;
  Slice b;
  Slice c;
  Slice scratch;
  Slice addend;  // These two are empty if the epilogue has no such term.
  Slice bias;
};
std::unique_ptr<Thunk> MakeGemmThunk(std::string name, const GemmDescriptor& gemm,
                                     const GemmSlices& slices);

// Solvers take dense matrices that lie one after the other, and keep pointer tables in `scratch`.
int64_t ScratchBytes(const TriangularSolveDescriptor& solve);
std::unique_ptr<Thunk> MakeTriangularSolveThunk(std::string name,
                                                const TriangularSolveDescriptor& solve, Slice a,
                                                Slice b, Slice scratch);

int64_t ScratchBytes(const CholeskyDescriptor& cholesky);
std::unique_ptr<Thunk> MakeCholeskyThunk(std::string name, const CholeskyDescriptor& cholesky,
                                         Slice a, Slice statuses, Slice scratch);

std::unique_ptr<Thunk> MakeFftThunk(std::string name, FftDescriptor fft, Slice input, Slice output);

struct GemmStep {
  GemmDescriptor gemm;
  GemmSlices slices;

  std::unique_ptr<Thunk> ToThunk(const StepFrame& frame) const;
};

struct TriangularSolveStep {
  TriangularSolveDescriptor solve;
  Slice a, b, scratch;

  std::unique_ptr<Thunk> ToThunk(const StepFrame& frame) const;
};

struct CholeskyStep {
  CholeskyDescriptor cholesky;
  Slice a, statuses, scratch;

  std::unique_ptr<Thunk> ToThunk(const StepFrame& frame) const;
};

struct FftStep {
  FftDescriptor fft;
  Slice input, output;

  std::unique_ptr<Thunk> ToThunk(const StepFrame& frame) const;
};

}  // namespace ferry
