#include "ferry/passes/analysis/engines.h"

#include "ferry/ir/devices.h"
#include "ferry/ir/transfers.h"

namespace ferry {

std::optional<Engine> EngineOf(const Instruction& instruction) {
  if (WrappedOperation(instruction).IsCustomCall(kHostExecute)) return Engine::kHostCompute;
  if (IsExchange(WrappedOperation(instruction))) return Engine::kNetwork;
  const std::optional<Direction> direction = TransferDirection(instruction);
  if (!direction) return std::nullopt;
  return direction == Direction::kHostToDevice ? Engine::kHostToDevice : Engine::kDeviceToHost;
}

}  // namespace ferry
