// Squares a row of a table that stays in host memory.

#include <array>
#include <iostream>

#include "ferry/api/ferry.h"

namespace {

constexpr const char* kHlo = R"(
HloModule square_row, entry_computation_layout={(f32[2,4]{1,0:S(5)})->f32[1,4]{1,0}}
ENTRY main {
  table = f32[2,4] parameter(0)
  row = f32[1,4] slice(table), slice={[1:2], [0:4]}
  fetched = f32[1,4] custom-call(row), custom_call_target="MoveToDevice"
  ROOT squares = f32[1,4] multiply(fetched, fetched)
})";

absl::Status Run() {
  FERRY_ASSIGN_OR_RETURN(auto executor, ferry::OpenExecutor());
  FERRY_ASSIGN_OR_RETURN(auto executable, ferry::Compile(executor, {"square_row.hlo", kHlo}));

  const std::array<float, 8> values = {1, 2, 3, 4, 5, 6, 7, 8};
  const ferry::Shape& shape = executable->program().argument_shapes[0];
  FERRY_ASSIGN_OR_RETURN(auto table, ferry::Buffer::FromBytes(executor, shape, values.data()));

  ferry::RunStatistics statistics;
  FERRY_ASSIGN_OR_RETURN(auto results, executable->Run({table}, {.statistics = &statistics}));

  std::array<float, 4> squares;
  FERRY_RETURN_IF_ERROR(results[0].ToBytes(squares.data()));
  for (const float square : squares) std::cout << square << ' ';
  std::cout << "from " << statistics.h2d_bytes << " bytes\n";
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
