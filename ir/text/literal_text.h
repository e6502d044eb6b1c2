// The values of constants: `1.5`, `{ {1, 2}, {3, 4} }`, `(0, -inf)`, `nan(0x1)`.
#pragma once

#include <string>

#include "ferry/ir/literal.h"
#include "ferry/ir/text/scanner.h"

namespace ferry {

// `shape` is an array or a token, within the limits.
Literal ReadLiteral(Scanner& in, const Shape& shape);

// Each float is the shortest text that reads back as the same bits.
void WriteLiteral(const Literal& literal, std::string& out);

}  // namespace ferry
