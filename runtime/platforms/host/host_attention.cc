#include "ferry/runtime/platforms/host/host_attention.h"

#include <algorithm>
#include <memory>

#include "ferry/runtime/platforms/host/attention_tile.h"
#include "ferry/runtime/platforms/host/host_libraries.h"
#include "ferry/support/math.h"
#include "ferry/support/thread_pool.h"

namespace ferry {
namespace {

class Call {
 public:
  Call(const AttentionDescriptor& attention, const AttentionBuffers& buffers, OpenBlas::Gemm* sgemm)
      : a_(attention),
        buffers_(buffers),
        sgemm_(sgemm),
        heads_(a_.batch * a_.key_heads),
        tiles_(CeilDiv(a_.group_size() * a_.queries, AttentionTile::kRows)) {}

  void Attend() const {
    ForEachRowTile([](AttentionTile& tile) { tile.Attend(); });
  }

  // A head for each thread makes five products of a block. With too few heads to share out, the
  // keys' gradients and the queries' take a pass each, and seven products.
  void Differentiate() const {
    const int64_t cores = UsableCoreCount();
    if (5 * RoundUp(heads_, cores) <= 7 * heads_ || a_.keys <= AttentionTile::kKeys) {
      ForEach(heads_, [&](AttentionTile& tile, int64_t head) {
        SumKeyGradients(tile, head, {0, a_.keys}, /*of_queries=*/true);
      });
      return;
    }
    ForEachRowTile([&](AttentionTile& tile) {
      tile.Differentiate({0, a_.keys}, /*of_queries=*/true, {}, {});
    });
    ForEach(heads_ * CeilDiv(a_.keys, AttentionTile::kKeys), [&](AttentionTile& tile,
                                                                 int64_t task) {
      const int64_t first = task / heads_ * AttentionTile::kKeys;
      SumKeyGradients(tile, task % heads_, {first, std::min(first + AttentionTile::kKeys, a_.keys)},
                      /*of_queries=*/false);
    });
  }

 private:
  void ForEach(int64_t tasks, absl::FunctionRef<void(AttentionTile&, int64_t)> body) const {
    const double flops = 2.0 * a_.row_count() * a_.keys * (a_.head_size + a_.value_size);
    const auto run = [&](int64_t begin, int64_t end) {
      AttentionTile tile(a_, buffers_, sgemm_);
      for (int64_t task = begin; task < end; ++task) body(tile, task);
    };
    ParallelFor(tasks, run, std::max<int64_t>(1, kMinTaskFlops * tasks / flops));
  }

  // Under a causal mask the last tiles are the longest, so they go first.
  void ForEachRowTile(absl::FunctionRef<void(AttentionTile&)> body) const {
    ForEach(heads_ * tiles_, [&](AttentionTile& tile, int64_t task) {
      tile.MoveTo(task / tiles_, (tiles_ - 1 - task % tiles_) * AttentionTile::kRows);
      body(tile);
    });
  }

  void SumKeyGradients(AttentionTile& tile, int64_t head, KeyRange keys, bool of_queries) const {
    const auto result = [&](DeviceMemory array, const HeadStrides& strides, int64_t key) {
      return array
          .Part(strides.Offset(head / a_.key_heads, head % a_.key_heads, key) * ByteWidth(a_.type),
                0)
          .data;
    };
    FloatRows key_sums = {static_cast<float*>(result(buffers_.key_gradient, a_.key, 0)),
                          a_.key.position};
    FloatRows value_sums = {static_cast<float*>(result(buffers_.value_gradient, a_.value, 0)),
                            a_.value.position};
    if (a_.type != ElementType::kF32) {
      const int64_t both = a_.head_size + a_.value_size;
      key_sums = {static_cast<float*>(buffers_.scratch.data) + head * a_.keys * both, both};
      value_sums = {key_sums.data + a_.head_size, both};
    }
    for (int64_t key = keys.begin; key < keys.end; ++key) {
      std::fill_n(key_sums[key], a_.head_size, 0);
      std::fill_n(value_sums[key], a_.value_size, 0);
    }
    for (int64_t i = 0; i < tiles_; ++i) {
      tile.MoveTo(head, i * AttentionTile::kRows);
      tile.Differentiate(keys, of_queries, key_sums, value_sums);
    }
    for (int64_t key = keys.begin; key < keys.end; ++key) {
      StoreRow(key_sums[key], a_.head_size, static_cast<float>(a_.scale), a_.type,
               result(buffers_.key_gradient, a_.key, key));
      StoreRow(value_sums[key], a_.value_size, 1, a_.type,
               result(buffers_.value_gradient, a_.value, key));
    }
  }

  const AttentionDescriptor& a_;
  const AttentionBuffers& buffers_;
  OpenBlas::Gemm* sgemm_;
  int64_t heads_;  // Of keys, through the whole batch.
  int64_t tiles_;  // For each of those.
};

absl::Status CheckSupported(const AttentionDescriptor& attention) {
  if (attention.type == ElementType::kF64 || attention.bias_type == ElementType::kF64 ||
      attention.has_bias_gradient) {
    return absl::UnimplementedError(
        "the CPU's attention has neither f64 nor a gradient for a bias");
  }
  return OpenBlas::Get().status();
}

class HostAttention final : public AttentionLibrary {
 public:
  static absl::StatusOr<std::unique_ptr<HostAttention>> Create(Device& /*device*/) {
    return std::make_unique<HostAttention>();
  }

  absl::Status Prepare(const AttentionDescriptor& attention) override {
    return CheckSupported(attention);
  }

  absl::Status Attend(Stream& stream, const AttentionDescriptor& attention,
                      const AttentionBuffers& buffers) override {
    return stream.RunOnCpu([attention, buffers] { return AttendOnCpu(attention, buffers); });
  }
};

}  // namespace

absl::Status AttendOnCpu(const AttentionDescriptor& attention, const AttentionBuffers& buffers) {
  FERRY_RETURN_IF_ERROR(CheckSupported(attention));
  const Call call(attention, buffers, (*OpenBlas::Get())->gemm[0]);
  if (attention.is_gradient) {
    call.Differentiate();
  } else {
    call.Attend();
  }
  return absl::OkStatus();
}

absl::StatusOr<AttentionLibrary*> HostAttentionLibrary(Device& device) {
  return device.State<HostAttention>();
}

// The gradients of 16-bit keys and values are summed in f32.
int64_t HostAttentionScratchBytes(const AttentionDescriptor& a) {
  if (!a.is_gradient || a.type == ElementType::kF32) return 0;
  return a.batch * a.key_heads * a.keys * (a.head_size + a.value_size) * int64_t{sizeof(float)};
}

}  // namespace ferry
