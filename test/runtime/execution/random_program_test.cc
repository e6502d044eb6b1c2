// Random programs on a few words, so that uses conflict all the time. Each comes with a model of
// what running its steps in turn does.
#include <array>
#include <numeric>
#include <random>

#include "ferry/runtime/checks/printer.h"
#include "ferry/runtime/checks/verifier.h"
#include "ferry/runtime/program/uses.h"
#include "test/runtime/execution/test_programs.h"

namespace ferry {
namespace {

constexpr int64_t kFixedWords = 6;
constexpr int64_t kWords = 64;  // In each space. Rings lie after the fixed words.

struct Model {
  uint64_t& operator[](const PlacedSlice& word) {
    const Slice& slice = word.slice;
    const int64_t turn = slice.rotation.count > 1 ? loops[slice.rotation.loop].run_iteration : 0;
    return memory[slice.allocation][SlotAt(slice, turn).offset / kWord];
  }

  std::vector<Words> memory;
  std::vector<LoopState> loops;
};

struct Code {
  void Add(ThunkPtr thunk, std::function<void(Model&)> effect) {
    thunks.push_back(std::move(thunk));
    effects.push_back(std::move(effect));
  }

  std::function<void(Model&)> Effect() const {
    return [effects = effects](Model& model) {
      for (const auto& effect : effects) effect(model);
    };
  }

  ThunkSequence thunks;
  std::vector<std::function<void(Model&)>> effects;
};

class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed) {
    Code code = Sequence(/*depth=*/0);
    effect = code.Effect();
    program = b_.Build(std::move(code.thunks));
  }

  std::shared_ptr<const Program> program;
  std::function<void(Model&)> effect;

 private:
  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  MemorySpace AnySpace() { return Below(2) == 0 ? kDevice : kHost; }
  PlacedSlice Arena(MemorySpace space) const { return arenas_[static_cast<int>(space)]; }

  PlacedSlice AnyWord(MemorySpace space) {
    if (rings_.empty() || Below(2) == 0) return WordsAt(Arena(space), Below(kFixedWords));
    PlacedSlice word = rings_[Below(std::ssize(rings_))];
    word.space = space;
    word.slice.allocation = Arena(space).slice.allocation;
    return word;
  }

  static bool MayAlias(const PlacedSlice& a, const PlacedSlice& b) {
    for (const Slice& x : SlotsOf(a.slice)) {
      for (const Slice& y : SlotsOf(b.slice)) {
        if (Conflict(Writes(x), Writes(y))) return true;
      }
    }
    return false;
  }

  // The word modulo `limit`.
  static ScalarExprPtr Digit(const PlacedSlice& word, int64_t limit) {
    constexpr ElementType kType = ElementType::kU64;
    return OperationExpr(Opcode::kRemainder, kType,
                         {LoadExpr(word.slice, kType), ConstantExpr(limit, kType)});
  }

  Code Sequence(int depth) {
    Code code;
    for (int64_t left = depth == 0 ? 8 : Below(6); left > 0; --left) {
      const int64_t choice = Below(depth < 3 ? 13 : 10);
      if (choice < 3) {
        AddMix(code);
      } else if (choice < 8) {
        AddCopy(code);
      } else if (choice < 9) {
        AddIndexedLoad(code);
      } else if (choice < 10) {
        AddHostCall(code);
      } else if (choice < 12) {
        AddLoop(code, depth);
      } else {
        AddConditional(code, depth);
      }
    }
    return code;
  }

  void AddMix(Code& code) {
    const PlacedSlice from = AnyWord(kDevice);
    const PlacedSlice into = AnyWord(kDevice);
    code.Add(Mix("mix", from, into), [=](Model& m) { m[into] = Mixed(m[into], m[from]); });
  }

  void AddCopy(Code& code) {
    const PlacedSlice from = AnyWord(AnySpace());
    const PlacedSlice to = AnyWord(AnySpace());
    if (!MayAlias(from, to)) code.Add(Copy("copy", from, to), [=](Model& m) { m[to] = m[from]; });
  }

  void AddIndexedLoad(Code& code) {
    const PlacedSlice table = WordsAt(Arena(kHost), 0, kFixedWords);
    const PlacedSlice index = AnyWord(AnySpace());
    const PlacedSlice to = AnyWord(kDevice);
    code.Add(LoadWord("load", table, Digit(index, kFixedWords), to), [=](Model& m) {
      m[to] = m[WordsAt(table, static_cast<int64_t>(m[index] % kFixedWords))];
    });
  }

  void AddHostCall(Code& code) {
    const PlacedSlice into = AnyWord(AnySpace());
    const PlacedSlice from = AnyWord(AnySpace());
    if (MayAlias(into, from)) return;
    const HostOperand updated = b_.Operand(into);
    const auto call =
        std::make_shared<HostCall>(HostCall{callee_, {updated, b_.Operand(from)}, {updated}});
    code.Add(Start("start", call), [=](Model& m) { m[into] = Mixed(m[into], m[from]); });
    if (const PlacedSlice other = AnyWord(kDevice);
        !MayAlias(other, into) && !MayAlias(other, from)) {
      code.Add(Mix("meanwhile", other, other),
               [=](Model& m) { m[other] = Mixed(m[other], m[other]); });
    }
    code.thunks.push_back(Done("done", call));
  }

  // Most rings have words of their own; the others overlap fixed words or other rings.
  void AddRings(int32_t loop) {
    const int64_t length = 2 + Below(2);
    for (int64_t left = Below(3); left > 0; --left) {
      const bool is_apart = Below(5) != 0 && next_ring_ + length <= kWords;
      const int64_t first = is_apart ? std::exchange(next_ring_, next_ring_ + length)
                                     : Below(next_ring_ - length + 1);
      rings_.push_back(Ring(WordsAt(Arena(kDevice), first, length), loop));
    }
  }

  void AddLoop(Code& code, int depth) {
    const int32_t loop = b_.NewLoop();
    const int64_t most = Below(6);
    const bool is_counted = Below(3) != 0;
    Code condition = is_counted ? Code() : Sequence(depth + 2);
    const PlacedSlice flag = AnyWord(AnySpace());
    const size_t outer_rings = rings_.size();
    AddRings(loop);
    Code body = Sequence(depth + 1);
    rings_.resize(outer_rings);

    auto run = [=, test = condition.Effect(), step = body.Effect()](Model& m) {
      for (int64_t i = 0; test(m), i < most && (is_counted || m[flag] % 4 != 0); ++i) {
        step(m);
        ++m.loops[loop].run_iteration;
      }
    };
    if (is_counted) return code.Add(Repeat(loop, most, std::move(body.thunks)), run);
    const ScalarExprPtr predicate =
        OperationExpr(Opcode::kAnd, ElementType::kPred,
                      {CompareExpr(Comparison::kLt, IterationExpr(loop), ConstantExpr(most)),
                       OperationExpr(Opcode::kConvert, ElementType::kPred, {Digit(flag, 4)})});
    code.Add(std::make_unique<WhileThunk>("while", loop, std::move(condition.thunks), predicate,
                                          std::move(body.thunks)),
             run);
  }

  void AddConditional(Code& code, int depth) {
    const PlacedSlice index = AnyWord(AnySpace());
    const int64_t count = 2 + Below(2);
    std::vector<ThunkSequence> branches;
    std::vector<std::function<void(Model&)>> effects;
    for (int64_t i = 0; i < count; ++i) {
      Code branch = Sequence(depth + 1);
      effects.push_back(branch.Effect());
      branches.push_back(std::move(branch.thunks));
    }
    code.Add(std::make_unique<ConditionalThunk>("choose", Digit(index, count), std::move(branches)),
             [=](Model& m) { effects[m[index] % count](m); });
  }

  std::mt19937_64 random_;
  ProgramBuilder b_;
  const std::array<PlacedSlice, 2> arenas_ = {b_.Donated(kWords), b_.Donated(kWords, kHost)};
  const std::shared_ptr<const Program> callee_ = HostMixProgram(1);
  std::vector<PlacedSlice> rings_;  // Of the enclosing loops.
  int64_t next_ring_ = kFixedWords;
};

using RandomPrograms = ExecutionTest;

TEST_F(RandomPrograms, HaveWaitsThatTheVerifierAccepts) {
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    const Generator generated(seed);
    ASSERT_THAT(VerifyProgram(*generated.program), Succeeds()) << Print(*generated.program);
  }
}

TEST_F(RandomPrograms, GiveWhatTheirStepsInTurnWould) {
  std::vector<Words> arguments(2, Words(kWords));
  std::iota(arguments[0].begin(), arguments[0].end(), 100);
  std::iota(arguments[1].begin(), arguments[1].end(), 201);
  for (uint64_t seed = 0; seed < 150; ++seed) {
    const Generator generated(seed);
    SCOPED_TRACE(Print(*generated.program));
    Model model{arguments, std::vector<LoopState>(generated.program->loop_count)};
    generated.effect(model);
    const auto executable = Load(generated.program);
    for (const RunOptions& options : {RunOptions{}, {.shuffle = seed}, {.check_uses = true}}) {
      ASSERT_EQ(ValueOf(TryRun(*executable, arguments, options)), model.memory);
    }
  }
}

}  // namespace
}  // namespace ferry
