#include "ferry/passes/cost/collective_cost.h"

#include <algorithm>
#include <vector>

namespace ferry {
namespace {

int64_t GroupSize(const Instruction& exchange) {
  const std::vector<Dims>& groups = exchange.attrs<CollectiveAttrs>().groups;
  return groups.empty() ? 1 : std::ssize(groups[0]);
}

// How often a piece is passed on.
int64_t Hops(const Instruction& exchange) {
  return (GroupSize(exchange) - 1) * (exchange.Is(Opcode::kAllReduce) ? 2 : 1);
}

double Rate(const Instruction& exchange, const Hardware& hardware) {
  const bool is_ring = !exchange.Is(Opcode::kAllToAll) && !exchange.Is(Opcode::kCollectivePermute);
  const auto host_of = [&](int64_t rank) { return rank / hardware.devices_per_host; };
  double rate = hardware.peer_rate > 0 ? hardware.peer_rate : hardware.duplex_rate;
  for (const Dims& group : exchange.attrs<CollectiveAttrs>().groups) {
    const int64_t neighbours = std::ranges::count(group, host_of(group[0]), host_of);
    if (neighbours == std::ssize(group)) continue;
    // A ring leaves a host once, so its members there can each take a share of that.
    rate = std::min(rate, hardware.network_rate * static_cast<double>(is_ring ? neighbours : 1));
  }
  return rate;
}

}  // namespace

int64_t BytesSent(const Instruction& exchange) {
  const int64_t whole =
      std::max(exchange.shape().byte_size(), exchange.operand(0)->shape().byte_size());
  if (exchange.Is(Opcode::kCollectivePermute) || exchange.Is(Opcode::kCollectiveBroadcast)) {
    return whole;
  }
  return static_cast<int64_t>(static_cast<double>(whole) * Hops(exchange) / GroupSize(exchange));
}

double ExchangeSeconds(const Instruction& exchange, const Hardware& hardware) {
  return hardware.launch_seconds + Hops(exchange) * hardware.hop_seconds +
         BytesSent(exchange) / Rate(exchange, hardware);
}

}  // namespace ferry
