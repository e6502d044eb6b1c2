#include "ferry/api/calibration/calibration_probes.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "ferry/support/math.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

using absl::Substitute;

constexpr const char* kOnHost = "{0:S(5)}";

std::string Entry(const std::string& body) { return Cat("ENTRY probe {\n", body, "\n}"); }

// Takes x through `step` that many times. In it, X is the value so far. Barriers keep them apart.
std::string Chain(const std::string& parameters, const std::string& step, int count) {
  std::string body = parameters;
  for (int i = 0; i < count; ++i) {
    const std::string x = i == 0 ? "x" : Cat("b", i - 1);
    Append(body, "\ns", i, " = ", absl::StrReplaceAll(step, {{"X", x}}), "\nb", i,
           " = opt-barrier(s", i, ")");
  }
  return Entry(body);
}

std::string Sums(int64_t bytes, int count) {
  return Chain(Substitute("x = f32[$0] parameter(0)\ny = f32[$0] parameter(1)", bytes / 4),
               "add(X, y)", count);
}

std::string Transfers(int64_t bytes, int loads, int stores) {
  std::string body;
  std::string results;
  for (int i = 0; i < loads + stores; ++i) {
    const bool is_store = i >= loads;
    Append(body, Substitute("p$0 = f32[$1]$2 parameter($0)\n"
                            "m$0 = f32[$1]$3 custom-call(p$0), custom_call_target=\"$4\"\n",
                            i, bytes / 4, is_store ? "" : kOnHost, is_store ? kOnHost : "",
                            is_store ? "MoveToHost" : "MoveToDevice"));
    Append(results, i > 0 ? ", m" : "m", i);
  }
  return Entry(Cat(body, "ROOT all = tuple(", results, ")"));
}

std::string HostSum(int64_t bytes) {
  return Entry(
      Substitute("x = f32[$0]$1 parameter(0)\ny = f32[$0]$1 parameter(1)\n"
                 "z = add(x, y), frontend_attributes={_xla_compute_type=\"host\"}\n"
                 "r = f32[$0]$1 custom-call(z), custom_call_target=\"MoveToHost\"",
                 bytes / 4, kOnHost));
}

constexpr const char* kContraction = "lhs_contracting_dims={1}, rhs_contracting_dims={0}";

// Each has weights of its own, which as in a real program are not in the cache.
std::string Products(const char* type, int64_t rows, int64_t width, const char* precision) {
  constexpr int kLayers = 4;
  std::string body = Substitute("x0 = $0[$1,$2] parameter(0)", type, rows, width);
  for (int i = 1; i <= kLayers; ++i) {
    Append(body, Substitute("\nw$0 = $1[$2,$2] parameter($0)\n"
                            "x$0 = dot(x$3, w$0), $4, operand_precision={$5,$5}",
                            i, type, width, i - 1, kContraction, precision));
  }
  return Entry(body);
}

std::string Attention(const char* type, int64_t heads, int64_t length, bool is_gradient) {
  const std::string array = Substitute("$0[1,$1,$2,64]", type, length, heads);
  const std::string statistics = Substitute("f32[2,1,$0,$1]", heads, length);
  const std::string forward = Substitute(
      "q = $0 parameter(0)\nk = $0 parameter(1)\nv = $0 parameter(2)\n"
      "y = ($0, $1) attention(q, k, v), scale=0.125, band=[:0]",
      array, statistics);
  if (!is_gradient) return Entry(forward);
  return Entry(Substitute(
      "$1\nd = ($0, $0, $0) attention-gradient(q, k, v, y#0, y#1, q), scale=0.125, band=[:0]",
      array, forward));
}

}  // namespace

std::vector<Probe> ProbesFor(const Target& target, int64_t large_bytes) {
  const bool is_gpu = target.kind == Target::Kind::kNvidia || target.kind == Target::Kind::kAmd;
  const char* narrow = !is_gpu ? "f32" : target.multiplies_bf16() ? "bf16" : "f16";
  const int64_t rows = is_gpu ? 4096 : 384 * target.core_count;
  const int64_t width = is_gpu ? 4096 : 448;
  const int64_t link_bytes = is_gpu ? large_bytes / 4 : 4 * kMiB;
  const int64_t heads = is_gpu ? 32 : 2 * target.core_count;
  const int64_t length = is_gpu ? 4096 : 256;
  std::vector<Probe> probes = {
      {"launches", &Hardware::launch_seconds, Sums(64, 256)},
      {"memory", &Hardware::memory_rate, Sums(large_bytes, 1)},
      {"arithmetic", &Hardware::arithmetic_rate,
       Chain(Substitute("x = f32[$0] parameter(0)",
                        is_gpu ? 16 * kMiB : target.core_count * 256 * kKiB),
             "subtract(multiply(tanh(multiply(X, X)), X), exponential(negate(abs(X))))", 2)},
      {"f32 products", &Hardware::matrix_flops_f32, Products("f32", rows, width, "highest")},
      {"TF32 products", &Hardware::matrix_flops_tf32, Products("f32", rows, width, "default")},
      {"16-bit products", &Hardware::matrix_flops_16bit,
       Products(is_gpu ? narrow : "bf16", rows, width, "default")},
      {"attention", &Hardware::attention_flops, Attention(narrow, heads, length, false)},
      {"attention's gradient", &Hardware::attention_gradient_flops,
       Attention(narrow, heads, length, true)},
      {"convolutions", &Hardware::convolution_flops,
       Entry(Substitute(
           "x = $0[$1,32,32,64] parameter(0)\nk = $0[3,3,64,64] parameter(1)\n"
           "y = convolution(x, k), window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f",
           narrow, is_gpu ? 256 : 2 * target.core_count))},
      {"solves", &Hardware::solver_flops,
       Entry(Substitute("a = f32[$0,32,32] parameter(0)\nb = f32[$0,32,32] parameter(1)\n"
                        "x = triangular-solve(a, b), lower=true, unit_diagonal=true",
                        32 * heads))},
      {"small transfers", &Hardware::transfer_seconds, Transfers(64, 64, 0)},
      {"loads", &Hardware::host_to_device_rate, Transfers(link_bytes, 4, 0)},
      {"stores", &Hardware::device_to_host_rate, Transfers(link_bytes, 0, 4)},
      {"loads and stores", &Hardware::duplex_rate, Transfers(link_bytes, 4, 4)},
      {"host calls", &Hardware::host_call_seconds, HostSum(64)},
      {"host compute", &Hardware::host_memory_rate, HostSum(std::min(large_bytes, 64 * kMiB))},
  };
  if (const int64_t cache = target.hardware.cache_bytes; cache > 0) {
    probes.insert(probes.begin() + 2, {"the cache", &Hardware::cache_rate, Sums(cache / 3, 1)});
  }
  return probes;
}

}  // namespace ferry
