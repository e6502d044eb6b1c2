#include "ferry/runtime/platforms/cuda/cublas_lt_plan.h"

#include <algorithm>
#include <utility>

#include "ferry/runtime/platforms/cuda/cuda_libraries.h"
#include "ferry/support/math.h"
#include "ferry/support/shared_library.h"

namespace ferry {
namespace {

using vendor::Check;
using vendor::CublasLt;
using vendor::OwnedHandle;

constexpr int64_t kWorkspaceAlignment = 256;

// Scratch memory holds the pointer tables, slack for alignment, and the workspace.
int64_t TableBytes(const GemmDescriptor& gemm) {
  return CublasLtPlan::MayUseTables(gemm) ? 3 * gemm.outer * gemm.batch * int64_t{sizeof(void*)}
                                          : 0;
}

// Algorithms use it for partial sums, so a product gets about as much as it has data.
int64_t WorkspaceBytes(const GemmDescriptor& gemm, int64_t scratch_bytes) {
  const int64_t room = scratch_bytes - kWorkspaceAlignment - TableBytes(gemm);
  const int64_t wanted = std::min(gemm.a_bytes() + gemm.b_bytes() + gemm.c_bytes(), room);
  return std::max<int64_t>(wanted, 0) / kWorkspaceAlignment * kWorkspaceAlignment;
}

template <typename T>
absl::Status Set(CublasLt::SetAttribute* set, const OwnedHandle& object, int attribute, T value) {
  return Check(set(object.get(), attribute, &value, sizeof(value)), "setting a cuBLASLt attribute");
}

absl::StatusOr<OwnedHandle> DescribeProduct(const CublasLtContext& context,
                                            const GemmDescriptor& gemm, uintptr_t bias) {
  const CublasLt& api = context.api;
  const ElementType scale = ByteWidth(gemm.input_type) == 2 ? ElementType::kF32 : gemm.input_type;
  const int compute = gemm.allow_tf32
                          ? CublasLt::kComputeTf32
                          : vendor::kCublas.compute[RealTypeOf(scale) == ElementType::kF64];
  FERRY_ASSIGN_OR_RETURN(
      OwnedHandle matmul,
      vendor::CreateHandle(context.device, "cublasLtMatmulDescCreate", api.create_matmul,
                           api.destroy_matmul, compute, vendor::DataType(scale)));
  FERRY_RETURN_IF_ERROR(Set<int32_t>(api.set_matmul, matmul, CublasLt::kMatmulOperationA,
                                     vendor::kCublas.operation[gemm.a.transposed]));
  FERRY_RETURN_IF_ERROR(Set<int32_t>(api.set_matmul, matmul, CublasLt::kMatmulOperationB,
                                     vendor::kCublas.operation[gemm.b.transposed]));
  const uint32_t epilogue =
      (gemm.has_bias ? CublasLt::kEpilogueBias : 0) |
      (gemm.activation == GemmActivation::kGelu ? CublasLt::kEpilogueGelu : 0);
  if (epilogue != 0) {
    FERRY_RETURN_IF_ERROR(Set(api.set_matmul, matmul, CublasLt::kMatmulEpilogue, epilogue));
  }
  if (gemm.has_bias)
    FERRY_RETURN_IF_ERROR(Set(api.set_matmul, matmul, CublasLt::kMatmulBias, bias));
  return matmul;
}

absl::StatusOr<OwnedHandle> DescribeLimits(const CublasLtContext& context,
                                           const GemmDescriptor& gemm, uint32_t alignment,
                                           int64_t workspace_bytes) {
  const CublasLt& api = context.api;
  FERRY_ASSIGN_OR_RETURN(OwnedHandle limits,
                         vendor::CreateHandle(context.device, "cublasLtMatmulPreferenceCreate",
                                              api.create_preference, api.destroy_preference));
  FERRY_RETURN_IF_ERROR(Set<uint64_t>(api.set_preference, limits,
                                      CublasLt::kPreferenceWorkspaceBytes, workspace_bytes));
  // The other schemes round partial sums to the output's type.
  if (ByteWidth(gemm.output_type) == 2) {
    FERRY_RETURN_IF_ERROR(Set(api.set_preference, limits, CublasLt::kPreferenceReductions,
                              CublasLt::kReduceInComputeType));
  }
  for (const int attribute : CublasLt::kPreferenceAlignments) {
    FERRY_RETURN_IF_ERROR(Set(api.set_preference, limits, attribute, alignment));
  }
  return limits;
}

}  // namespace

// The last piece of a batch that is split may be small enough for tables.
int64_t CudaGemmScratchBytes(const GemmDescriptor& gemm) {
  constexpr int64_t kMost = CublasLtPlan::kMaxScratchBytes;
  if (gemm.batch > CublasLtPlan::kMaxBatch) return kMost;
  return TableBytes(gemm) + kWorkspaceAlignment + WorkspaceBytes(gemm, kMost);
}

absl::StatusOr<std::unique_ptr<CublasLtContext>> CublasLtContext::Create(Device& device) {
  const vendor::LibraryNames names = NamesOf(CudaLibrary::kBlasLt, device.description());
  FERRY_ASSIGN_OR_RETURN(SharedLibrary library, SharedLibrary::Open(names.title, names.files));
  auto context = std::make_unique<CublasLtContext>(CublasLtContext{device});
  CublasLt& api = context->api;
  library.Require("cublasLtCreate", api.create);
  library.Require("cublasLtDestroy", api.destroy);
  library.Require("cublasLtMatmulDescCreate", api.create_matmul);
  library.Require("cublasLtMatmulDescSetAttribute", api.set_matmul);
  library.Require("cublasLtMatmulDescDestroy", api.destroy_matmul);
  library.Require("cublasLtMatrixLayoutCreate", api.create_layout);
  library.Require("cublasLtMatrixLayoutSetAttribute", api.set_layout);
  library.Require("cublasLtMatrixLayoutDestroy", api.destroy_layout);
  library.Require("cublasLtMatmulPreferenceCreate", api.create_preference);
  library.Require("cublasLtMatmulPreferenceSetAttribute", api.set_preference);
  library.Require("cublasLtMatmulPreferenceDestroy", api.destroy_preference);
  library.Require("cublasLtMatmulAlgoGetHeuristic", api.suggest);
  library.Require("cublasLtMatmul", api.multiply);
  FERRY_RETURN_IF_ERROR(library.status());
  FERRY_RETURN_IF_ERROR(device.MakeCurrent());
  FERRY_ASSIGN_OR_RETURN(context->handle,
                         vendor::CreateHandle(device, "cublasLtCreate", api.create, api.destroy));
  FERRY_ASSIGN_OR_RETURN(context->make_pointers,
                         KernelRegistry::Global().Load<MakeGemmPointersKernel>(device));
  return context;
}

struct CublasLtPlan::Problem {
  absl::StatusOr<OwnedHandle> DescribeMatrix(const GemmMatrix& matrix, ElementType type,
                                             uint64_t rows, uint64_t columns) const {
    const CublasLt& api = context.api;
    if (matrix.transposed) std::swap(rows, columns);
    FERRY_ASSIGN_OR_RETURN(
        OwnedHandle layout,
        vendor::CreateHandle(context.device, "cublasLtMatrixLayoutCreate", api.create_layout,
                             api.destroy_layout, vendor::DataType(type), rows, columns,
                             matrix.leading));
    const bool tables = batching == Batching::kPointerTables;
    const auto count = static_cast<int32_t>(tables ? gemm.outer * gemm.batch : gemm.batch);
    FERRY_RETURN_IF_ERROR(Set(api.set_layout, layout, CublasLt::kLayoutBatchCount, count));
    FERRY_RETURN_IF_ERROR(
        tables
            ? Set(api.set_layout, layout, CublasLt::kLayoutBatchMode, CublasLt::kBatchModePointers)
            : Set(api.set_layout, layout, CublasLt::kLayoutBatchStride, matrix.batch_stride));
    return layout;
  }

  const CublasLtContext& context;
  GemmDescriptor gemm;
  Batching batching;
  int64_t workspace_bytes;
  OwnedHandle matmul;
  OwnedHandle a, b, c;
};

absl::StatusOr<std::vector<CublasLtPlan>> CublasLtPlan::Suggest(const CublasLtContext& context,
                                                                const GemmDescriptor& gemm,
                                                                Batching batching,
                                                                uint32_t alignment, int count,
                                                                int64_t scratch_bytes) {
  const auto p = std::make_shared<Problem>(
      Problem{context, gemm, batching, WorkspaceBytes(gemm, scratch_bytes)});
  // The heuristic looks only at how the bias's address is aligned.
  FERRY_ASSIGN_OR_RETURN(p->matmul, DescribeProduct(context, gemm, /*bias=*/kMiB + alignment));
  FERRY_ASSIGN_OR_RETURN(p->a, p->DescribeMatrix(gemm.a, gemm.input_type, gemm.m, gemm.k));
  FERRY_ASSIGN_OR_RETURN(p->b, p->DescribeMatrix(gemm.b, gemm.input_type, gemm.k, gemm.n));
  FERRY_ASSIGN_OR_RETURN(p->c, p->DescribeMatrix(gemm.c, gemm.output_type, gemm.m, gemm.n));
  FERRY_ASSIGN_OR_RETURN(const OwnedHandle limits,
                         DescribeLimits(context, gemm, alignment, p->workspace_bytes));
  std::vector<CublasLt::Suggestion> suggestions(count);
  int found = 0;
  FERRY_RETURN_IF_ERROR(Check(
      context.api.suggest(context.handle.get(), p->matmul.get(), p->a.get(), p->b.get(), p->c.get(),
                          p->c.get(), limits.get(), count, suggestions.data(), &found),
      "cublasLtMatmulAlgoGetHeuristic"));
  std::vector<CublasLtPlan> plans;
  for (int i = 0; i < found; ++i) {
    if (suggestions[i].state == 0) plans.push_back({p, suggestions[i].algorithm});
  }
  return plans;
}

absl::Status CublasLtPlan::Enqueue(Stream& stream, const GemmBuffers& buffers) const {
  const GemmDescriptor& gemm = problem_->gemm;
  if (problem_->batching == Batching::kCallPerGroup) {
    for (int64_t group = 0; group < gemm.outer; ++group) {
      FERRY_RETURN_IF_ERROR(Call(stream, BuffersFrom(gemm, buffers, group, 0)));
    }
    return absl::OkStatus();
  }
  const int64_t count = gemm.outer * gemm.batch;
  const int64_t in = ByteWidth(gemm.input_type);
  const int64_t out = ByteWidth(gemm.output_type);
  FERRY_RETURN_IF_ERROR(problem_->context.make_pointers->Launch(
      stream, count, DevicePtr<void*>(buffers.scratch), count, gemm.batch,  //
      DevicePtr<void>(buffers.a), gemm.a.batch_stride * in, gemm.a.outer_stride * in,
      DevicePtr<void>(buffers.b), gemm.b.batch_stride * in, gemm.b.outer_stride * in,
      DevicePtr<void>(buffers.c), gemm.c.batch_stride * out, gemm.c.outer_stride * out));
  const int64_t bytes = TableBytes(gemm) / 3;
  const DeviceMemory& scratch = buffers.scratch;
  return Call(stream, {scratch.Part(0, bytes), scratch.Part(bytes, bytes),
                       scratch.Part(2 * bytes, bytes), scratch});
}

absl::Status CublasLtPlan::Call(Stream& stream, const GemmBuffers& buffers) const {
  const Problem& p = *problem_;
  const int64_t tables = TableBytes(p.gemm);
  const auto after_tables = reinterpret_cast<intptr_t>(buffers.scratch.data) + tables;
  const int64_t slack = RoundUp(after_tables, kWorkspaceAlignment) - after_tables;
  const DeviceMemory workspace = buffers.scratch.Part(tables + slack, p.workspace_bytes);
  // The bias's address is part of the description, and other threads may be using the plan's.
  OwnedHandle with_bias;
  if (p.gemm.has_bias) {
    FERRY_ASSIGN_OR_RETURN(
        with_bias,
        DescribeProduct(p.context, p.gemm, reinterpret_cast<uintptr_t>(buffers.bias.data)));
  }
  const void* one = BlasOne(p.gemm.input_type);
  const bool adds = p.gemm.has_addend;
  return Check(p.context.api.multiply(
                   p.context.handle.get(), (with_bias ? with_bias : p.matmul).get(), one,
                   buffers.a.data, p.a.get(), buffers.b.data, p.b.get(), adds ? one : BlasZero(),
                   (adds ? buffers.addend : buffers.c).data, p.c.get(), buffers.c.data, p.c.get(),
                   &algorithm_, workspace.data, workspace.size, stream.native_handle()),
               "cublasLtMatmul");
}

}  // namespace ferry
