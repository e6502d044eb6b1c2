#include "ferry/runtime/program/steps/collective_thunk.h"

#include <algorithm>
#include <array>
#include <memory>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "ferry/runtime/collectives/peers.h"
#include "ferry/runtime/program/run_state.h"
#include "ferry/runtime/program/steps/steps.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

using Kind = CollectiveDescriptor::Kind;

constexpr std::array kKindNames = {"all-reduce", "reduce-scatter", "all-gather", "all-to-all",
                                   "broadcast",  "permute",        "rank"};

}  // namespace

CollectiveThunk::CollectiveThunk(std::string name, CollectiveDescriptor collective, Slice input,
                                 Slice output)
    : Thunk(std::move(name)), collective_(std::move(collective)), input_(input), output_(output) {
  static const auto network = std::make_shared<const Resource>();
  if (exchanges()) AddResourceUse({network, /*writes=*/true});
}

BufferUses CollectiveThunk::Uses() const {
  return exchanges() ? BufferUses{Reads(input_), Writes(output_)} : BufferUses{Writes(output_)};
}

bool CollectiveThunk::SuitsSizes(int64_t members) const {
  const int64_t element = collective_.reduces() ? ByteWidth(collective_.type) : 1;
  if (members == 0 || output_.size % element != 0) return false;
  switch (collective_.kind) {
    case Kind::kReduceScatter:
      return input_.size == output_.size * members;
    case Kind::kAllGather:
      return output_.size == input_.size * members;
    case Kind::kAllToAll:
      return input_.size == output_.size && input_.size % members == 0;
    default:
      return input_.size == output_.size && (collective_.kind != Kind::kPermute || members == 2);
  }
}

absl::Status CollectiveThunk::Validate(const Program& program) const {
  const Kind kind = collective_.kind;
  bool is_sound =
      kind <= Kind::kRank && (exchanges() || output_.size == sizeof(uint32_t)) &&
      (!collective_.reduces() || IsLibraryReduction(collective_.reduction, collective_.type));
  std::set<std::pair<int64_t, size_t>> named;  // A permute has sources and targets.
  for (const Dims& group : collective_.groups) {
    is_sound = is_sound && SuitsSizes(std::ssize(group));
    for (size_t i = 0; i < group.size(); ++i) {
      is_sound = is_sound && group[i] >= 0 && group[i] < collective_.rank_count &&
                 named.emplace(group[i], kind == Kind::kPermute ? i : 0).second;
    }
  }
  if (is_sound && (kind >= Kind::kBroadcast || std::ssize(named) == collective_.rank_count)) {
    return Thunk::Validate(program);
  }
  return absl::InvalidArgumentError("has groups, sizes or a reduction that do not suit its kind");
}

std::string CollectiveThunk::Describe() const {
  std::string text =
      kKindNames[std::min(static_cast<size_t>(collective_.kind), kKindNames.size() - 1)];
  if (collective_.reduces()) {
    Append(text, " ", Spelling(collective_.reduction), " ", Spelling(collective_.type));
  }
  if (exchanges()) Append(text, " of ", input_.size, " bytes ");
  for (const Dims& group : collective_.groups) Append(text, "{", absl::StrJoin(group, ","), "}");
  return text;
}

absl::Status CollectiveThunk::Enqueue(const ThunkContext& context) const {
  Peers* peers = context.run.peers();
  if (peers == nullptr || peers->rank_count() != collective_.rank_count) {
    return absl::FailedPreconditionError(Cat("the program is for ", collective_.rank_count,
                                             " devices, but runs on ",
                                             peers ? peers->rank_count() : 1));
  }
  const DeviceMemory output = context[output_];
  if (exchanges()) return peers->Enqueue(collective_, context[input_], output, context.stream);
  // A byte at a time, which needs neither a kernel nor memory that outlasts the call.
  for (int64_t byte = 0; byte < output.size; ++byte) {
    FERRY_RETURN_IF_ERROR(context.stream.Fill(output.Part(byte, 1),
                                              static_cast<uint8_t>(peers->rank() >> (8 * byte))));
  }
  return absl::OkStatus();
}

bool CollectiveThunk::ToData(StepData& data) const {
  return data.Set(CollectiveStep{collective_, input_, output_});
}

std::unique_ptr<Thunk> CollectiveStep::ToThunk(const StepFrame& frame) const {
  return std::make_unique<CollectiveThunk>(frame.name, collective, input, output);
}

}  // namespace ferry
