#include "ferry/passes/planning/checkpoint_choice.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ferry/passes/cost/unfused_estimates.h"

namespace ferry {
namespace {

// How deeply segments are taken to nest, when their length is chosen.
constexpr int kMostLevels = 4;
// Checkpoints have to bring the stacks down to this share.
constexpr double kWorthwhileShare = 0.8;

// Whether the value is a stack of a loop within the body.
bool IsInnerStack(const Instruction* value) {
  return value->Is(Opcode::kGetTupleElement) && value->operand(0)->Is(Opcode::kWhile) &&
         value->operand(0)->while_body()->root()->Is(Opcode::kTuple) &&
         value->operand(0)
             ->while_body()
             ->root()
             ->operand(value->tuple_index())
             ->Is(Opcode::kDynamicUpdateSlice);
}

// What compute would wait for a layer on its way out and back, over what it takes to run the layer
// again. The backward pass takes about twice as long as the forward pass.
double ExposureOverRecomputation(const ScanPair& pair, int64_t layer_bytes,
                                 const CompileOptions& options) {
  const Hardware& hardware = options.target.hardware;
  const double forward =
      hardware.launch_seconds + UnfusedSeconds(*pair.forward->while_body(), options);
  const auto exposed = [&](double rate, double hidden) {
    return std::max(0.0, hardware.transfer_seconds + layer_bytes / rate - hidden);
  };
  return (exposed(hardware.device_to_host_rate, forward) +
          exposed(hardware.host_to_device_rate, 2 * forward)) /
         forward;
}

// For the fewest levels that fit, the length that needs the least memory. A divisor nearby leaves
// no iterations over, which would be loops of their own.
int64_t SegmentLength(int64_t count, double layer_bytes, double state_bytes, int64_t room) {
  double length = 1;
  for (int levels = 2; levels <= kMostLevels; ++levels) {
    length = std::pow(count * std::pow(state_bytes / layer_bytes, levels - 1), 1.0 / levels);
    if (levels * length * layer_bytes <= static_cast<double>(room)) break;
  }
  const int64_t ideal = std::clamp<int64_t>(std::llround(length), 1, count / 2);
  for (int64_t distance = 0; distance <= ideal / 4; ++distance) {
    for (const int64_t near : {ideal - distance, ideal + distance}) {
      if (count % near == 0 && near < count) return near;
    }
  }
  return ideal;
}

}  // namespace

ResidualCut CutFor(const ScanPair& pair, const Strategy& strategy, CompileOptions options) {
  options.memory_price = strategy.price;
  if (strategy.price) {
    return ChooseResidualCut(pair, options,
                             strategy.tile_bytes.value_or(std::numeric_limits<int64_t>::max()));
  }
  ResidualCut cut;
  for (const ResidualStack& stack : pair.stacks) cut.saved.push_back(StackedValue(stack));
  return cut;
}

std::optional<CheckpointChoice> ChooseCheckpoints(const ScanPair& pair, const Strategy& strategy,
                                                  int64_t room, int64_t host_room,
                                                  const CompileOptions& options) {
  int64_t layer_bytes = 0;
  int64_t inner_bytes = 0;
  for (const Instruction* value : CutFor(pair, strategy, options).saved) {
    layer_bytes += value->shape().byte_size();
    if (IsInnerStack(value)) inner_bytes += value->shape().byte_size();
  }
  const int64_t count = pair.layer_count;
  const int64_t stacked = layer_bytes * count;
  if (count < 2 || stacked <= room || stacked == 0) return std::nullopt;
  const std::optional<Dims> slots = CheckpointedSlots(pair);
  if (!slots) return std::nullopt;
  int64_t state_bytes = 1;
  for (const int64_t slot : *slots) state_bytes += pair.forward->shape().element(slot).byte_size();

  // An inner loop's stacks can shrink only once it stands beside its own backward loop.
  if (inner_bytes > 2 * state_bytes && inner_bytes > room / count) {
    return CheckpointChoice{1, stacked};
  }
  const int64_t segment = SegmentLength(count, static_cast<double>(layer_bytes),
                                        static_cast<double>(state_bytes), room);
  const int64_t kept = count / segment * state_bytes + (segment + count % segment) * layer_bytes;
  const bool parks = stacked <= host_room &&
                     (kept > 2 * room || ExposureOverRecomputation(pair, layer_bytes, options) < 1);
  if (parks || kept > kWorthwhileShare * static_cast<double>(stacked)) return std::nullopt;
  return CheckpointChoice{segment, stacked};
}

}  // namespace ferry
