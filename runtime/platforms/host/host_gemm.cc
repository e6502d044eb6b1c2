// Matrix products on the CPU: tiles for the thread pool, each of which calls OpenBLAS.
#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <numbers>
#include <numeric>
#include <vector>

#include "ferry/runtime/platforms/host/float_blocks.h"
#include "ferry/runtime/platforms/host/host_libraries.h"
#include "ferry/runtime/platforms/host/openblas.h"
#include "ferry/support/math.h"
#include "ferry/support/thread_pool.h"

namespace ferry {
namespace {

// A multiple of the register tiles of OpenBLAS's kernels.
constexpr int64_t kTileMultiple = 16;
// 16-bit matrices are widened in blocks of this side, of which three fit a core's caches.
constexpr int64_t kWideningBlock = 256;

// One product, or a rectangle of one.
struct Tile {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  const std::byte* a = nullptr;
  const std::byte* b = nullptr;
  std::byte* c = nullptr;
  const std::byte* addend = nullptr;
  const std::byte* bias = nullptr;
};

Tile PartOf(const GemmDescriptor& gemm, const Tile& whole, int64_t row, int64_t rows,
            int64_t column, int64_t columns) {
  const int width = ByteWidth(gemm.input_type);
  const int64_t in_c = gemm.c.Offset(row, column) * ByteWidth(gemm.output_type);
  return {std::min(rows, whole.m - row),
          std::min(columns, whole.n - column),
          whole.k,
          whole.a + gemm.a.Offset(row, 0) * width,
          whole.b + gemm.b.Offset(0, column) * width,
          whole.c + in_c,
          gemm.has_addend ? whole.addend + in_c : nullptr,
          gemm.has_bias ? whole.bias + row * ByteWidth(gemm.output_type) : nullptr};
}

void CallGemm(OpenBlas::Gemm* function, const GemmDescriptor& gemm, const Tile& tile,
              bool accumulate) {
  const auto [m, n, k, lda, ldb, ldc] =
      std::array{static_cast<int>(tile.m),         static_cast<int>(tile.n),
                 static_cast<int>(tile.k),         static_cast<int>(gemm.a.leading),
                 static_cast<int>(gemm.b.leading), static_cast<int>(gemm.c.leading)};
  const void* one = BlasOne(gemm.input_type);
  function(gemm.a.transposed ? "T" : "N", gemm.b.transposed ? "T" : "N", &m, &n, &k, one, tile.a,
           &lda, tile.b, &ldb, accumulate ? one : BlasZero(), tile.c, &ldc, 1, 1);
}

// Widens a block of C's type.
void CopyAsSums(ElementType type, int64_t rows, int64_t columns, const std::byte* from,
                int64_t from_leading, std::byte* to, int64_t to_leading) {
  const int64_t width = ByteWidth(type);
  if (width == 2) {
    WidenBlock(type, from, 0, reinterpret_cast<float*>(to),
               {columns, rows, from_leading, to_leading});
  } else if (from != to) {
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(to + column * to_leading * width, from + column * from_leading * width,
                  rows * width);
    }
  }
}

// Starts a tile's sums from the terms of the epilogue, in place of the zeros that the BLAS would
// write. Returns whether there are any.
bool StartSums(const GemmDescriptor& gemm, const Tile& tile, std::byte* sums, int64_t leading) {
  const ElementType type = gemm.output_type;
  if (!gemm.has_addend) {
    if (gemm.has_bias) CopyAsSums(type, tile.m, tile.n, tile.bias, 0, sums, leading);
    return gemm.has_bias;
  }
  if (!gemm.has_bias) {
    CopyAsSums(type, tile.m, tile.n, tile.addend, gemm.c.leading, sums, leading);
    return true;
  }
  std::vector<float> bias(tile.m);
  CopyAsSums(type, tile.m, 1, tile.bias, 0, reinterpret_cast<std::byte*>(bias.data()), 0);
  for (int64_t column = 0; column < tile.n; ++column) {
    std::byte* bytes = sums + column * leading * sizeof(float);
    CopyAsSums(type, tile.m, 1, tile.addend + gemm.c.Offset(0, column) * ByteWidth(type), 0, bytes,
               0);
    auto* values = reinterpret_cast<float*>(bytes);
    std::transform(values, values + tile.m, bias.begin(), values, std::plus());
  }
  return true;
}

float Gelu(float x) {
  constexpr float kScale = std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  return x * 0.5F * (1 + std::tanh(kScale * (x + 0.044715F * x * x * x)));
}

void Activate(const GemmDescriptor& gemm, const Tile& tile, std::byte* sums, int64_t leading) {
  if (gemm.activation == GemmActivation::kNone) return;
  for (int64_t column = 0; column < tile.n; ++column) {
    float* first = reinterpret_cast<float*>(sums) + column * leading;
    std::transform(first, first + tile.m, first, Gelu);
  }
}

// For a tile of at most kWideningBlock a side.
void MultiplyWidened(OpenBlas::Gemm* sgemm, const GemmDescriptor& gemm, const Tile& tile) {
  constexpr int64_t kBlockBytes = kWideningBlock * kWideningBlock * sizeof(float);
  thread_local std::vector<std::byte> blocks(3 * kBlockBytes);
  std::byte* const a = blocks.data();
  std::byte* const b = a + kBlockBytes;
  const auto widen = [&](const GemmMatrix& matrix, int64_t rows, int64_t columns,
                         const std::byte* from, std::byte* to) {
    if (matrix.transposed) std::swap(rows, columns);
    CopyAsSums(gemm.input_type, rows, columns, from, matrix.leading, to, kWideningBlock);
  };

  const bool narrow_output = gemm.output_type != ElementType::kF32;
  std::byte* const sums = narrow_output ? b + kBlockBytes : tile.c;
  const GemmDescriptor wide = {.a = {gemm.a.transposed, kWideningBlock},
                               .b = {gemm.b.transposed, kWideningBlock},
                               .c = {false, narrow_output ? kWideningBlock : gemm.c.leading}};
  const bool started = StartSums(gemm, tile, sums, wide.c.leading);
  for (int64_t done = 0; done < tile.k; done += kWideningBlock) {
    const int64_t depth = std::min(kWideningBlock, tile.k - done);
    widen(gemm.a, tile.m, depth, tile.a + gemm.a.Offset(0, done) * sizeof(uint16_t), a);
    widen(gemm.b, depth, tile.n, tile.b + gemm.b.Offset(done, 0) * sizeof(uint16_t), b);
    CallGemm(sgemm, wide, {tile.m, tile.n, depth, a, b, sums}, /*accumulate=*/started || done > 0);
  }
  Activate(gemm, tile, sums, wide.c.leading);
  if (!narrow_output) return;
  NarrowBlock(reinterpret_cast<float*>(sums), gemm.output_type, tile.c, 0,
              {tile.n, tile.m, kWideningBlock, gemm.c.leading});
}

struct TileSize {
  int64_t rows = 0;
  int64_t columns = 0;
};

// Each tile packs its own panels of A and B, so there are only as many as give every core an equal
// share, and they are as square as that allows.
TileSize ChooseTileSize(const GemmDescriptor& gemm, int64_t cores) {
  const int64_t products = gemm.batch * gemm.outer;
  const int64_t wanted = products >= 4 * cores ? 1 : cores / std::gcd(cores, products);
  const double affordable = gemm.flops() / static_cast<double>(products) / kMinTaskFlops;
  const auto count = static_cast<int64_t>(std::clamp<double>(affordable, 1, wanted));
  TileSize best = {gemm.m, gemm.n};
  for (int64_t down = 1; down <= count; ++down) {
    if (count % down != 0) continue;
    const TileSize size = {RoundUp(CeilDiv(gemm.m, down), kTileMultiple),
                           RoundUp(CeilDiv(gemm.n, count / down), kTileMultiple)};
    if (size.rows + size.columns < best.rows + best.columns) best = size;
  }
  return best;
}

void MultiplyOnPool(OpenBlas::Gemm* function, const GemmDescriptor& gemm,
                    const GemmBuffers& buffers, int64_t cores) {
  const bool widened = ByteWidth(gemm.input_type) == 2;
  TileSize size = ChooseTileSize(gemm, cores);
  if (widened) size = {std::min(size.rows, kWideningBlock), std::min(size.columns, kWideningBlock)};
  const int64_t down = CeilDiv(gemm.m, size.rows);
  const int64_t tiles = down * CeilDiv(gemm.n, size.columns);
  const int64_t tasks = tiles * gemm.batch * gemm.outer;
  const auto run = [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t product = task / tiles;
      const GemmBuffers at = BuffersFrom(gemm, buffers, product / gemm.batch, product % gemm.batch);
      const Tile whole = {gemm.m,
                          gemm.n,
                          gemm.k,
                          static_cast<const std::byte*>(at.a.data),
                          static_cast<const std::byte*>(at.b.data),
                          static_cast<std::byte*>(at.c.data),
                          static_cast<const std::byte*>(at.addend.data),
                          static_cast<const std::byte*>(at.bias.data)};
      const Tile tile = PartOf(gemm, whole, task % down * size.rows, size.rows,
                               task % tiles / down * size.columns, size.columns);
      if (widened) {
        MultiplyWidened(function, gemm, tile);
      } else {
        CallGemm(function, gemm, tile, StartSums(gemm, tile, tile.c, gemm.c.leading));
        Activate(gemm, tile, tile.c, gemm.c.leading);
      }
    }
  };
  ParallelFor(tasks, run, std::max<int64_t>(1, kMinTaskFlops * tasks / gemm.flops()));
}

// The largest products go first, and only one that would hold up the others is shared out.
void MultiplyAllOnPool(OpenBlas::Gemm* function, std::vector<GemmProduct> products) {
  std::ranges::sort(products, std::greater(),
                    [](const GemmProduct& it) { return it.gemm.flops(); });
  double flops = 0;
  for (const GemmProduct& product : products) flops += product.gemm.flops();
  const int64_t cores = UsableCoreCount();
  std::atomic<size_t> next = 0;
  const auto work = [&](int64_t /*begin*/, int64_t /*end*/) {
    for (size_t i = next++; i < products.size(); i = next++) {
      const auto& [gemm, buffers] = products[i];
      const auto share = static_cast<int64_t>(std::ceil(2.0 * cores * gemm.flops() / flops));
      MultiplyOnPool(function, gemm, buffers, std::min(share, cores));
    }
  };
  ParallelFor(static_cast<int64_t>(std::clamp<double>(flops / kMinTaskFlops, 1, cores)), work);
}

class HostGemm final : public GemmLibrary {
 public:
  static absl::StatusOr<std::unique_ptr<HostGemm>> Create(Device& /*device*/) {
    FERRY_ASSIGN_OR_RETURN(const OpenBlas* blas, OpenBlas::Get());
    return std::make_unique<HostGemm>(*blas);
  }
  explicit HostGemm(const OpenBlas& blas) : blas_(blas) {}

  absl::Status Multiply(Stream& stream, const GemmDescriptor& gemm,
                        const GemmBuffers& buffers) override {
    FERRY_ASSIGN_OR_RETURN(OpenBlas::Gemm * function, FunctionFor(gemm));
    return stream.RunOnCpu([function, gemm, buffers] {
      MultiplyOnPool(function, gemm, buffers, UsableCoreCount());
      return absl::OkStatus();
    });
  }

  absl::Status MultiplyAll(Stream& stream, absl::Span<const GemmProduct> products,
                           DeviceMemory /*scratch*/) override {
    if (products.empty()) return absl::OkStatus();
    FERRY_ASSIGN_OR_RETURN(OpenBlas::Gemm * function, FunctionFor(products[0].gemm));
    return stream.RunOnCpu(
        [function, all = std::vector(products.begin(), products.end())]() mutable {
          MultiplyAllOnPool(function, std::move(all));
          return absl::OkStatus();
        });
  }

 private:
  absl::StatusOr<OpenBlas::Gemm*> FunctionFor(const GemmDescriptor& gemm) const {
    const bool widened = ByteWidth(gemm.input_type) == 2;
    FERRY_ASSIGN_OR_RETURN(const int type,
                           BlasTypeIndex(widened ? ElementType::kF32 : gemm.input_type));
    return blas_.gemm[type];
  }

  const OpenBlas& blas_;
};

}  // namespace

absl::StatusOr<GemmLibrary*> HostGemmLibrary(Device& device) { return device.State<HostGemm>(); }

}  // namespace ferry
