#pragma once

#include <cstdint>

#include "ferry/ir/instruction.h"
#include "ferry/passes/target.h"

namespace ferry {

// What one device sends for an exchange whose groups are ranks, if its members form a ring.
int64_t BytesSent(const Instruction& exchange);

// With nothing else on the network. Neighbouring ranks are taken to share a host.
double ExchangeSeconds(const Instruction& exchange, const Hardware& hardware);

}  // namespace ferry
