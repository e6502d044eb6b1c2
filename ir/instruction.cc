#include "ferry/ir/instruction.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ferry/ir/module.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

constexpr size_t kMaxSearchedUsers = 16;
constexpr std::string_view kComputeType = "_xla_compute_type";

bool DeclaresSideEffect(const Instruction& instruction) {
  return instruction.Is(Opcode::kCustomCall) ? instruction.attrs<CustomCallAttrs>().has_side_effect
                                             : instruction.Has(kHasEffect);
}

}  // namespace

struct Instruction::UserIndex : absl::flat_hash_map<const Instruction*, int64_t> {};

Instruction::Instruction(Computation* parent, int64_t id, Opcode opcode, Shape shape,
                         Attributes attributes)
    : opcode_(opcode),
      parent_(parent),
      id_(id),
      shape_(std::move(shape)),
      attributes_(std::move(attributes)) {}

Instruction::~Instruction() = default;

bool Instruction::IsCustomCall(std::string_view target) const {
  return Is(Opcode::kCustomCall) && attrs<CustomCallAttrs>().target == target;
}

Module& Instruction::module() const { return parent_->module(); }

bool Instruction::is_root() const { return parent_->root() == this; }

int64_t Instruction::FindUser(const Instruction* user) const {
  if (user_index_ == nullptr) return std::ranges::find(users_, user) - users_.begin();
  const auto found = user_index_->find(user);
  return found == user_index_->end() ? std::ssize(users_) : found->second;
}

void Instruction::NoteInput(const Instruction& input) {
  if (input.slot_ >= slot_) parent_->is_in_post_order_ = false;
}

void Instruction::SetCallees(std::vector<Computation*> callees) {
  if (callees.empty() != callees_.empty()) parent_->callers_.reset();
  callees_ = std::move(callees);
}

void Instruction::AddUse(Instruction* user) {
  FERRY_CHECK(!removed_ && user->parent_ == parent_);
  user->NoteInput(*this);
  if (const int64_t at = FindUser(user); at < users_.size()) {
    ++use_counts_[at];
    return;
  }
  users_.push_back(user);
  use_counts_.push_back(1);
  if (user_index_ != nullptr) {
    user_index_->emplace(user, users_.size() - 1);
  } else if (users_.size() > kMaxSearchedUsers) {
    user_index_ = std::make_unique<UserIndex>();
    for (int64_t i = 0; i < users_.size(); ++i) user_index_->emplace(users_[i], i);
  }
}

void Instruction::RemoveUse(Instruction* user) {
  const int64_t at = FindUser(user);
  if (--use_counts_[at] > 0) return;
  if (user_index_ != nullptr) {
    (*user_index_)[users_.back()] = at;
    user_index_->erase(user);
  }
  users_[at] = users_.back();
  use_counts_[at] = use_counts_.back();
  users_.pop_back();
  use_counts_.pop_back();
}

void Instruction::SetOperand(int64_t i, Instruction* operand) {
  operand->AddUse(this);
  std::exchange(operands_[i], operand)->RemoveUse(this);
}

void Instruction::SetOperands(InstructionSpan operands) {
  for (Instruction* operand : operands) operand->AddUse(this);
  for (Instruction* operand : operands_) operand->RemoveUse(this);
  operands_ = Instructions(operands.begin(), operands.end());
}

void Instruction::ReplaceOperand(const Instruction* from, Instruction* to) {
  for (int64_t i = 0; i < operand_count(); ++i) {
    if (operands_[i] == from) SetOperand(i, to);
  }
}

void Instruction::ReplaceAllUsesWith(Instruction* replacement) {
  for (Instruction* user : Instructions(users_)) {
    if (user != replacement) user->ReplaceOperand(this, replacement);
  }
  if (is_root()) parent_->set_root(replacement);
}

void Instruction::AddControlPredecessor(Instruction* predecessor) {
  if (std::ranges::find(control_predecessors_, predecessor) != control_predecessors_.end()) return;
  NoteInput(*predecessor);
  control_predecessors_.push_back(predecessor);
  predecessor->control_successors_.push_back(this);
}

void Instruction::DropControlDependencies() {
  for (Instruction* other : control_predecessors_) std::erase(other->control_successors_, this);
  for (Instruction* other : control_successors_) std::erase(other->control_predecessors_, this);
  control_predecessors_.clear();
  control_successors_.clear();
}

bool Instruction::HasSideEffect() const {
  if (DeclaresSideEffect(*this)) return true;
  if (callees_.empty() || Is(Opcode::kFusion)) return false;
  std::vector<Computation*> pending = callees_;
  absl::flat_hash_set<const Computation*> seen;
  while (!pending.empty()) {
    const Computation* computation = pending.back();
    pending.pop_back();
    if (!seen.insert(computation).second) continue;
    for (const Instruction* inner : computation->instructions()) {
      if (DeclaresSideEffect(*inner)) return true;
      pending.insert(pending.end(), inner->callees_.begin(), inner->callees_.end());
    }
  }
  return false;
}

std::optional<std::string_view> Instruction::FrontendAttribute(std::string_view name) const {
  const auto found = std::ranges::find(frontend_attributes_, name, &RawAttribute::name);
  if (found == frontend_attributes_.end()) return std::nullopt;
  const std::string_view value = found->value;
  return value.starts_with('"') ? value.substr(1, value.size() - 2) : value;
}

void Instruction::SetFrontendAttribute(std::string_view name, std::string_view value) {
  EraseFrontendAttribute(name);
  frontend_attributes_.push_back({std::string(name), '"' + std::string(value) + '"'});
}

void Instruction::EraseFrontendAttribute(std::string_view name) {
  std::erase_if(frontend_attributes_, [&](const RawAttribute& it) { return it.name == name; });
}

bool Instruction::is_host_compute() const { return FrontendAttribute(kComputeType) == "host"; }

void Instruction::set_host_compute(bool on_host) {
  if (on_host) {
    SetFrontendAttribute(kComputeType, "host");
  } else {
    EraseFrontendAttribute(kComputeType);
  }
}

const Metadata& Instruction::metadata() const {
  static const auto* const kNone = new Metadata;
  return metadata_ != nullptr ? *metadata_ : *kNone;
}

void Instruction::set_metadata(Metadata metadata) {
  metadata_ = std::make_shared<const Metadata>(std::move(metadata));
}

void Instruction::InheritOrigin(const Instruction& origin) {
  location_ = origin.location_;
  metadata_ = origin.metadata_;
}

}  // namespace ferry
