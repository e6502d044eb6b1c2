#include "ferry/runtime/program/steps/grouped_gemm.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "ferry/runtime/program/run_state.h"
#include "ferry/runtime/program/steps/steps.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

using Cut = GroupedGemmDescriptor::Cut;

DeviceMemory From(DeviceMemory memory, int64_t element, ElementType type) {
  return memory.Part(element * ByteWidth(type), memory.size - element * ByteWidth(type));
}

GemmDescriptor OneProduct(GemmDescriptor gemm) {
  gemm.batch = gemm.outer = 1;
  for (GemmMatrix* matrix : {&gemm.a, &gemm.b, &gemm.c}) {
    matrix->batch_stride = matrix->outer_stride = 0;
  }
  return gemm;
}

// What a grouped product comes to, once its sizes are known.
class Work {
 public:
  Work(const GroupedGemmDescriptor& grouped, absl::Span<const int32_t> sizes,
       const GemmBuffers& buffers)
      : grouped_(grouped), whole_(OneProduct(grouped.whole)) {
    const int64_t batch = grouped.whole.batch;
    for (int64_t i = 0; i < grouped.whole.outer * batch; ++i) {
      AddGroups(sizes.subspan(i * grouped.groups, grouped.groups),
                BuffersFrom(grouped.whole, buffers, i / batch, i % batch));
    }
  }

  const std::vector<GemmProduct>& products() const { return products_; }
  const std::vector<DeviceMemory>& zeros() const { return zeros_; }

 private:
  void AddGroups(absl::Span<const int32_t> sizes, const GemmBuffers& at) {
    const bool by_columns = grouped_.cut == Cut::kColumns;
    const int64_t extent = by_columns ? whole_.n : whole_.k;
    int64_t start = 0;
    for (int64_t group = 0; group < grouped_.groups; ++group) {
      const int64_t size = std::clamp<int64_t>(sizes[group], 0, extent - start);
      const int64_t own = group * grouped_.group_stride;
      if (size > 0 && by_columns) {
        Add(at, size, whole_.k, own, whole_.b.Offset(0, start), whole_.c.Offset(0, start));
      } else if (size > 0) {
        Add(at, whole_.n, size, whole_.a.Offset(0, start), whole_.b.Offset(start, 0), own);
      } else if (!by_columns) {
        Zero(at.c, own, whole_.n);
      }
      start += size;
    }
    if (by_columns && start < extent) Zero(at.c, whole_.c.Offset(0, start), extent - start);
  }

  // `a`, `b` and `c` are offsets in elements.
  void Add(const GemmBuffers& at, int64_t n, int64_t k, int64_t a, int64_t b, int64_t c) {
    GemmDescriptor gemm = whole_;
    gemm.n = n;
    gemm.k = k;
    products_.push_back({gemm,
                         {From(at.a, a, gemm.input_type), From(at.b, b, gemm.input_type),
                          From(at.c, c, gemm.output_type)}});
  }

  void Zero(DeviceMemory c, int64_t offset, int64_t columns) {
    const int64_t width = ByteWidth(whole_.output_type);
    const DeviceMemory part = c.Part(offset * width, columns * whole_.m * width);
    if (!zeros_.empty() && zeros_.back().Part(zeros_.back().size, part.size) == part) {
      zeros_.back().size += part.size;
    } else {
      zeros_.push_back(part);
    }
  }

  const GroupedGemmDescriptor& grouped_;
  GemmDescriptor whole_;
  std::vector<GemmProduct> products_;
  std::vector<DeviceMemory> zeros_;
};

class GroupedGemmThunk final : public Thunk {
 public:
  GroupedGemmThunk(std::string name, const GroupedGemmDescriptor& grouped,
                   const GroupedGemmSlices& slices)
      : Thunk(std::move(name)), grouped_(grouped), slices_(slices) {}

  BufferUses Uses() const override {
    BufferUses uses = {Reads(slices_.a), Reads(slices_.b), Reads(slices_.sizes), Writes(slices_.c)};
    if (slices_.scratch.size > 0) uses.push_back(Scratch(slices_.scratch));
    return uses;
  }

  std::vector<Slice> Loads() const override { return {slices_.sizes}; }

  std::string Describe() const override {
    const GemmDescriptor& gemm = grouped_.whole;
    return Cat("grouped gemm ", Spelling(gemm.input_type), gemm.allow_tf32 ? " (tf32) " : " ",
               gemm.a.transposed ? "T" : "N", gemm.b.transposed ? "T" : "N", " m=", gemm.m,
               " n=", gemm.n, " k=", gemm.k, " batch=", gemm.outer, "x", gemm.batch,
               grouped_.cut == Cut::kColumns ? " n" : " k", " in ", grouped_.groups, " groups");
  }

  absl::Status Initialize(Device& device) const override {
    return GemmLibrary::Of(device).status();
  }

  absl::Status Enqueue(const ThunkContext& context) const override {
    std::vector<int32_t> sizes(grouped_.size_count());
    FERRY_CHECK(std::ssize(sizes) * int64_t{sizeof(int32_t)} == slices_.sizes.size);
    FERRY_RETURN_IF_ERROR(context.run.Load(slices_.sizes, sizes.data()));
    const Work work(grouped_, sizes, {context[slices_.a], context[slices_.b], context[slices_.c]});
    FERRY_ASSIGN_OR_RETURN(GemmLibrary * library, GemmLibrary::Of(context.stream.device()));
    FERRY_RETURN_IF_ERROR(
        library->MultiplyAll(context.stream, work.products(), context[slices_.scratch]));
    for (const DeviceMemory& zeros : work.zeros()) {
      FERRY_RETURN_IF_ERROR(context.stream.Fill(zeros, 0));
    }
    return absl::OkStatus();
  }

  bool ToData(StepData& data) const override {
    return data.Set(GroupedGemmStep{grouped_, slices_});
  }

 private:
  GroupedGemmDescriptor grouped_;
  GroupedGemmSlices slices_;
};

}  // namespace

int64_t GroupedGemmScratchBytes(const GroupedGemmDescriptor& grouped, Platform platform) {
  return ManyGemmsScratchBytes(OneProduct(grouped.whole), platform);
}

std::unique_ptr<Thunk> MakeGroupedGemmThunk(std::string name, const GroupedGemmDescriptor& grouped,
                                            const GroupedGemmSlices& slices) {
  return std::make_unique<GroupedGemmThunk>(std::move(name), grouped, slices);
}

std::unique_ptr<Thunk> GroupedGemmStep::ToThunk(const StepFrame& frame) const {
  return MakeGroupedGemmThunk(frame.name, grouped, slices);
}

}  // namespace ferry
