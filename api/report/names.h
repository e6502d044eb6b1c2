// The names in a description, as the user would write them.
#pragma once

#include <string>
#include <string_view>

namespace ferry {

// Takes out of each word what JAX and the planner have added to it:
//   offload:jit(f)/transpose(jvp(Net))/mul at /src/net.py:7  ->  backward:Net/mul at net.py:7
//   p__layers___3___wq__.1                                   ->  p.layers[3].wq
std::string Readable(std::string_view description);

// Without the serial number that sets an instruction apart from its like: "add" for "add.12".
std::string_view WithoutSerial(std::string_view word);

// Whether the word is an array's shape, or part of a tuple's.
bool IsShape(std::string_view word);

}  // namespace ferry
