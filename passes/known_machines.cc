// The cards that Ferry knows without measuring them. Its functions are declared in machine.h.
#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "ferry/passes/machine.h"
#include "ferry/support/files.h"
#include "ferry/support/math.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"
#include "ferry/support/words.h"

namespace ferry {
namespace {

// Measured on PCIe 5, except for the libraries' rates.
constexpr Hardware kH100 = {.memory_rate = 2.8e12,
                            .matrix_flops_16bit = 720e12,
                            .matrix_flops_tf32 = 360e12,
                            .matrix_flops_f32 = 50e12,
                            .launch_seconds = 3e-6,
                            .host_to_device_rate = 49.6e9,
                            .device_to_host_rate = 53.5e9,
                            .duplex_rate = 32e9,
                            .transfer_seconds = 8e-6,
                            .host_memory_rate = 95e9,
                            .memory_bytes = 78 * kGiB,
                            // NVIDIA's figures for cuDNN 9.27 at 8K, causal, in bf16, less 20%.
                            .attention_flops = 0.8 * 657e12,
                            .attention_gradient_flops = 0.8 * 543e12,
                            // Not measured. cuDNN's kernels are implicit matrix products, and this
                            // is the rate of those less 20%.
                            .convolution_flops = 576e12,
                            // NVIDIA gives 554 for cuBLASLt on several streams, with 16 groups of
                            // 2048 x 768 x 2048 (Transformer Engine's pull request 2045). Less 20%.
                            .grouped_flops = 443e12};

// A data sheet's peaks. Products are dense and sum in f32.
struct Card {
  std::string_view name;
  std::string_view target;
  int cores;
  double gibibytes;  // What is left for programs.
  double memory_gb_s;
  double tflops_16bit;
  double tflops_tf32;  // Or of f32 in the BLAS, where Ferry has no TF32.
  double tflops_f32;
  int pcie_generation;   // With 16 lanes.
  double peer_gb_s = 0;  // Each way, over NVLink or Infinity Fabric in a board of eight.
};

// clang-format off
constexpr auto kCards = std::to_array<Card>({
    {"H100",        "sm_90a",  132, 78,  3350, 989,  495,  67,   5, 450},
    {"H200",        "sm_90a",  132, 137, 4800, 989,  495,  67,   5, 450},
    {"A100",        "sm_80",   108, 78,  2039, 312,  156,  19.5, 4, 300},
    {"RTX 3090",    "sm_86",   82,  22.5, 936, 71,   35.6, 35.6, 4},
    {"RTX 4090",    "sm_89",   128, 22.5, 1008, 165, 82.6, 82.6, 4},
    {"L4",          "sm_89",   58,  21,  300,  121,  60,   30.3, 4},
    {"RTX 5090",    "sm_120",  170, 30,  1792, 209,  105,  105,  5},
    {"T4",          "sm_75",   40,  13.5, 320, 65,   8.1,  8.1,  3},
    {"Orin",        "sm_87",   16,  56,  205,  43,   21,   5.3,  4},
    {"B200",        "sm_100",  148, 172, 7700, 2250, 1100, 75,   5, 900},
    {"B300",        "sm_103",  148, 256, 7700, 2250, 1100, 75,   5, 900},
    {"MI100",       "gfx908",  120, 31,  1229, 92.3, 46.1, 23.1, 4},
    {"MI210",       "gfx90a",  104, 62,  1638, 181,  45.3, 22.6, 4},
    {"MI300X",      "gfx942",  304, 186, 5300, 1307, 163,  163,  5, 448},
    {"RX 7900 XTX", "gfx1100", 96,  23,  960,  123,  61.4, 61.4, 4},
});
// clang-format on
constexpr const Card& kMeasured = kCards[0];

void ScaleProducts(Hardware& hardware, double narrow, double tf32, double f32) {
  for (double* rate :
       {&hardware.matrix_flops_16bit, &hardware.attention_flops, &hardware.attention_gradient_flops,
        &hardware.convolution_flops, &hardware.grouped_flops}) {
    *rate *= narrow;
  }
  hardware.matrix_flops_tf32 *= tf32;
  hardware.matrix_flops_f32 *= f32;
}

// A card is taken to reach the same share of each peak as the measured one did.
MachineDescription Describe(const Card& card) {
  Hardware hardware = kH100;
  hardware.memory_bytes = static_cast<int64_t>(card.gibibytes * kGiB);
  hardware.memory_rate *= card.memory_gb_s / kMeasured.memory_gb_s;
  ScaleProducts(hardware, card.tflops_16bit / kMeasured.tflops_16bit,
                card.tflops_tf32 / kMeasured.tflops_tf32, card.tflops_f32 / kMeasured.tflops_f32);
  for (double* rate :
       {&hardware.host_to_device_rate, &hardware.device_to_host_rate, &hardware.duplex_rate}) {
    *rate /= 1 << (kMeasured.pcie_generation - card.pcie_generation);
  }
  hardware.peer_rate = 0.8e9 * card.peer_gb_s;  // Not measured.
  const bool is_amd = card.target.starts_with("gfx");
  const bool has_wide_waves = is_amd && card.target.starts_with("gfx9");
  return {std::string(card.name),
          &card == &kMeasured ? "measured on one H100 80GB HBM3"
                              : "the vendor's figures, scaled as an H100's were; not measured",
          {.kind = is_amd ? Target::Kind::kAmd : Target::Kind::kNvidia,
           .name = std::string(card.target),
           .warp_size = has_wide_waves ? 64 : 32,
           .core_count = card.cores,
           .hardware = hardware,
           .most_launch_threads = is_amd ? int64_t{UINT32_MAX} : 0}};
}

// "NVIDIA A100-SXM4" becomes " nvidia a100 sxm4 ".
std::string Words(std::string_view name) {
  return Cat(" ", JoinWords(absl::AsciiStrToLower(ToAbsl(name)), " "), " ");
}

std::string Letters(std::string_view name) {
  std::string letters = Words(name);
  std::erase(letters, ' ');
  return letters;
}

}  // namespace

const std::vector<MachineDescription>& KnownMachines() {
  static const auto* const kMachines = [] {
    auto* machines = new std::vector<MachineDescription>(kCards.size());
    std::ranges::transform(kCards, machines->begin(), Describe);
    return machines;
  }();
  return *kMachines;
}

absl::StatusOr<MachineDescription> DescribeCard(std::string_view card, std::string_view target,
                                                int core_count, double memory_rate) {
  FERRY_ASSIGN_OR_RETURN(const Target usual, Target::FromName(target));
  MachineDescription machine = {
      std::string(card),
      Cat("the usual figures of ", target, ", scaled to this card; not measured"), usual};
  for (const MachineDescription& known : KnownMachines()) {
    if (known.target.name == target && Words(card).find(Words(known.name)) != std::string::npos) {
      machine = {machine.name, known.source, known.target};
    }
  }
  // One name covers several cards, such as an H100 PCIe and an RTX 4090 for laptops.
  Hardware& hardware = machine.target.hardware;
  if (core_count > 0) {
    const double share = static_cast<double>(core_count) / machine.target.core_count;
    ScaleProducts(hardware, share, share, share);
    hardware.memory_rate *= share;
    machine.target.core_count = core_count;
  }
  if (memory_rate > 0) {
    hardware.memory_rate = memory_rate * kH100.memory_rate / (kMeasured.memory_gb_s * 1e9);
  }
  return machine;
}

absl::StatusOr<MachineDescription> FindMachine(const std::string& name_or_path) {
  const absl::StatusOr<std::string> text = ReadFile(name_or_path);
  if (text.ok()) {
    absl::StatusOr<MachineDescription> machine = ParseMachine(*text);
    if (machine.ok()) return machine;
    return absl::InvalidArgumentError(Cat(name_or_path, ": ", machine.status().message()));
  }
  std::vector<std::string> names;
  for (const MachineDescription& known : KnownMachines()) {
    const std::string letters = names.emplace_back(Letters(known.name));
    if (letters == Letters(name_or_path) || letters == "rtx" + Letters(name_or_path)) return known;
  }
  return absl::NotFoundError(
      Cat(text.status().message(), ", and it is none of ", absl::StrJoin(names, ", ")));
}

}  // namespace ferry
