#include "ferry/runtime/program/steps/library_thunks.h"

#include <array>
#include <utility>

#include "absl/strings/str_join.h"
#include "ferry/runtime/device/make_batch_pointers.h"
#include "ferry/runtime/program/steps/steps.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

BufferUses WithScratch(BufferUses uses, const Slice& scratch) {
  if (scratch.size > 0) uses.push_back(Scratch(scratch));
  return uses;
}

int64_t TableBytes(int64_t batch) { return batch == 1 ? 0 : batch * int64_t{sizeof(void*)}; }

// `matrices` as SolverLibrary takes them.
absl::StatusOr<DeviceMemory> BatchArgument(const ThunkContext& context, const Slice& matrices,
                                           int64_t batch, const Slice& table) {
  if (batch == 1) return context[matrices];
  FERRY_RETURN_IF_ERROR(MakeBatchPointers(context.stream, context[matrices], matrices.size / batch,
                                          batch, context[table]));
  return context[table];
}

class GemmThunk final : public Thunk {
 public:
  GemmThunk(std::string name, const GemmDescriptor& gemm, const GemmSlices& slices)
      : Thunk(std::move(name)), gemm_(gemm), slices_(slices) {}

  BufferUses Uses() const override {
    BufferUses uses = {Reads(slices_.a), Reads(slices_.b), Writes(slices_.c)};
    if (gemm_.has_addend) uses.push_back(Reads(slices_.addend));
    if (gemm_.has_bias) uses.push_back(Reads(slices_.bias));
    return WithScratch(std::move(uses), slices_.scratch);
  }

  std::string Describe() const override {
    static constexpr std::array kActivations = {"", " gelu"};
    return Cat("gemm ", Spelling(gemm_.input_type), gemm_.allow_tf32 ? " (tf32) " : " ",
               gemm_.a.transposed ? "T" : "N", gemm_.b.transposed ? "T" : "N", " m=", gemm_.m,
               " n=", gemm_.n, " k=", gemm_.k, " batch=", gemm_.outer, "x", gemm_.batch,
               gemm_.has_addend ? " +addend" : "", gemm_.has_bias ? " +bias" : "",
               kActivations[static_cast<int>(gemm_.activation)]);
  }

  absl::Status Initialize(Device& device) const override {
    uint64_t address_bits = 0;
    for (const Slice& slice : {slices_.a, slices_.b, slices_.c, slices_.addend, slices_.bias}) {
      address_bits |= slice.offset | slice.rotation.stride;
    }
    FERRY_ASSIGN_OR_RETURN(GemmLibrary * library, GemmLibrary::Of(device));
    return library->Prepare(gemm_, address_bits);
  }

  absl::Status Enqueue(const ThunkContext& context) const override {
    const auto optional = [&](const Slice& slice) {
      return slice.size > 0 ? context[slice] : DeviceMemory();
    };
    FERRY_ASSIGN_OR_RETURN(GemmLibrary * library, GemmLibrary::Of(context.stream.device()));
    return library->Multiply(
        context.stream, gemm_,
        {context[slices_.a], context[slices_.b], context[slices_.c], optional(slices_.scratch),
         optional(slices_.addend), optional(slices_.bias)});
  }

  bool ToData(StepData& data) const override { return data.Set(GemmStep{gemm_, slices_}); }

 private:
  GemmDescriptor gemm_;
  GemmSlices slices_;
};

class TriangularSolveThunk final : public Thunk {
 public:
  TriangularSolveThunk(std::string name, const TriangularSolveDescriptor& solve, Slice a, Slice b,
                       Slice scratch)
      : Thunk(std::move(name)), solve_(solve), a_(a), b_(b), scratch_(scratch) {}

  BufferUses Uses() const override {
    return WithScratch({Reads(a_), Reads(b_), Writes(b_)}, scratch_);
  }

  std::string Describe() const override {
    return Cat("trsm ", Spelling(solve_.type), solve_.left_side ? " left" : " right",
               solve_.lower ? " lower" : " upper", " m=", solve_.m, " n=", solve_.n,
               " batch=", solve_.batch);
  }

  absl::Status Initialize(Device& device) const override {
    if (solve_.batch > 1) FERRY_RETURN_IF_ERROR(PrepareMakeBatchPointers(device));
    return SolverLibrary::Of(device).status();
  }

  absl::Status Enqueue(const ThunkContext& context) const override {
    FERRY_ASSIGN_OR_RETURN(SolverLibrary * library, SolverLibrary::Of(context.stream.device()));
    const int64_t table = TableBytes(solve_.batch);
    FERRY_ASSIGN_OR_RETURN(const DeviceMemory a,
                           BatchArgument(context, a_, solve_.batch, scratch_.Part(0, table)));
    FERRY_ASSIGN_OR_RETURN(const DeviceMemory b,
                           BatchArgument(context, b_, solve_.batch, scratch_.Part(table, table)));
    return library->Solve(context.stream, solve_, a, b);
  }

  bool ToData(StepData& data) const override {
    return data.Set(TriangularSolveStep{solve_, a_, b_, scratch_});
  }

 private:
  TriangularSolveDescriptor solve_;
  Slice a_, b_, scratch_;
};

class CholeskyThunk final : public Thunk {
 public:
  CholeskyThunk(std::string name, const CholeskyDescriptor& cholesky, Slice a, Slice statuses,
                Slice scratch)
      : Thunk(std::move(name)),
        cholesky_(cholesky),
        a_(a),
        statuses_(statuses),
        scratch_(scratch) {}

  BufferUses Uses() const override {
    return WithScratch({Reads(a_), Writes(a_), Writes(statuses_)}, scratch_);
  }

  std::string Describe() const override {
    return Cat("potrf ", Spelling(cholesky_.type), cholesky_.lower ? " lower" : " upper",
               " n=", cholesky_.n, " batch=", cholesky_.batch);
  }

  absl::Status Initialize(Device& device) const override {
    if (cholesky_.batch > 1) FERRY_RETURN_IF_ERROR(PrepareMakeBatchPointers(device));
    FERRY_ASSIGN_OR_RETURN(SolverLibrary * library, SolverLibrary::Of(device));
    return library->PrepareCholesky();
  }

  absl::Status Enqueue(const ThunkContext& context) const override {
    FERRY_ASSIGN_OR_RETURN(SolverLibrary * library, SolverLibrary::Of(context.stream.device()));
    FERRY_ASSIGN_OR_RETURN(const DeviceMemory a,
                           BatchArgument(context, a_, cholesky_.batch, scratch_));
    return library->Factor(context.stream, cholesky_, a, context[statuses_]);
  }

  bool ToData(StepData& data) const override {
    return data.Set(CholeskyStep{cholesky_, a_, statuses_, scratch_});
  }

 private:
  CholeskyDescriptor cholesky_;
  Slice a_, statuses_, scratch_;
};

class FftThunk final : public Thunk {
 public:
  FftThunk(std::string name, FftDescriptor fft, Slice input, Slice output)
      : Thunk(std::move(name)), fft_(std::move(fft)), input_(input), output_(output) {}

  BufferUses Uses() const override { return {Reads(input_), Writes(output_)}; }

  std::string Describe() const override {
    return Cat("fft ", Spelling(fft_.type), " ", absl::StrJoin(fft_.lengths, "x"),
               " batch=", fft_.batch);
  }

  absl::Status Initialize(Device& device) const override {
    FERRY_ASSIGN_OR_RETURN(FftLibrary * library, FftLibrary::Of(device));
    return library->Prepare(fft_);
  }

  absl::Status Enqueue(const ThunkContext& context) const override {
    FERRY_ASSIGN_OR_RETURN(FftLibrary * library, FftLibrary::Of(context.stream.device()));
    return library->Transform(context.stream, fft_, context[input_], context[output_]);
  }

  bool ToData(StepData& data) const override { return data.Set(FftStep{fft_, input_, output_}); }

 private:
  FftDescriptor fft_;
  Slice input_, output_;
};

}  // namespace

std::unique_ptr<Thunk> MakeGemmThunk(std::string name, const GemmDescriptor& gemm, Slice a, Slice b,
                                     Slice c, Slice scratch) {
  return MakeGemmThunk(std::move(name), gemm, {a, b, c, scratch});
}

std::unique_ptr<Thunk> MakeGemmThunk(std::string name, const GemmDescriptor& gemm,
                                     const GemmSlices& slices) {
  return std::make_unique<GemmThunk>(std::move(name), gemm, slices);
}

int64_t ScratchBytes(const TriangularSolveDescriptor& solve) { return 2 * TableBytes(solve.batch); }

std::unique_ptr<Thunk> MakeTriangularSolveThunk(std::string name,
                                                const TriangularSolveDescriptor& solve, Slice a,
                                                Slice b, Slice scratch) {
  return std::make_unique<TriangularSolveThunk>(std::move(name), solve, a, b, scratch);
}

int64_t ScratchBytes(const CholeskyDescriptor& cholesky) { return TableBytes(cholesky.batch); }

std::unique_ptr<Thunk> MakeCholeskyThunk(std::string name, const CholeskyDescriptor& cholesky,
                                         Slice a, Slice statuses, Slice scratch) {
  return std::make_unique<CholeskyThunk>(std::move(name), cholesky, a, statuses, scratch);
}

std::unique_ptr<Thunk> MakeFftThunk(std::string name, FftDescriptor fft, Slice input,
                                    Slice output) {
  return std::make_unique<FftThunk>(std::move(name), std::move(fft), input, output);
}

std::unique_ptr<Thunk> GemmStep::ToThunk(const StepFrame& frame) const {
  return MakeGemmThunk(frame.name, gemm, slices);
}

std::unique_ptr<Thunk> TriangularSolveStep::ToThunk(const StepFrame& frame) const {
  return MakeTriangularSolveThunk(frame.name, solve, a, b, scratch);
}

std::unique_ptr<Thunk> CholeskyStep::ToThunk(const StepFrame& frame) const {
  return MakeCholeskyThunk(frame.name, cholesky, a, statuses, scratch);
}

std::unique_ptr<Thunk> FftStep::ToThunk(const StepFrame& frame) const {
  return MakeFftThunk(frame.name, fft, input, output);
}

}  // namespace ferry
