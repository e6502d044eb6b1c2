#include "ferry/passes/pipeline.h"

#include <utility>

#include "ferry/ir/verifier.h"
#include "ferry/passes/phase_checks.h"

namespace ferry {

Pipeline DefaultPipeline() {
  Pipeline p;
  const auto simplify = [&p] {
    p.Repeat(
        {"simplify-tuples", "simplify-algebra", "fold-constants", "simplify-loops", "cse", "dce"});
  };

  p.Add("number-ranks");
  p.Add("import-attention");

  // A scan's slices sit in callees that several sites share, so placement needs them inlined.
  p.Add("convert-placement");
  p.Add("inline-calls");
  p.Add("flatten-state");
  p.Repeat({"simplify-tuples", "dce"});
  p.EndPhase("normalize", CheckNormalized);

  p.Add("legalize-host-copies");
  p.Add("host-offloader");
  p.Add("outline-host-compute");
  p.Add("normalize-layouts");
  p.Require(VerifyMemorySpaces);
  p.Add("flatten-state");
  p.EndPhase("place", CheckPlaced);

  for (Pass& pass : ExpandPasses()) p.Add(std::move(pass));
  simplify();
  p.Add("fuse-attention");
  simplify();
  p.Add("sink-dequantization");
  p.Add("scan-in-place");
  p.Add("narrow-updates");
  p.EndPhase("expand", CheckExpanded);

  // Before fusion, which then treats tiles and replays as any other arithmetic.
  p.Add("apply-plan");
  p.Add("replay-residuals");
  p.EndPhase("plan", CheckPlanned);

  p.Add("rewrite-attention");
  for (Pass& pass : LibraryPasses()) p.Add(std::move(pass));
  p.Add("expand-complex");  // For the arithmetic around library calls.
  simplify();
  p.Add("fuse-epilogues");
  p.Add("fuse");
  p.EndPhase("fuse", CheckFused);

  // No CSE from here on: it would merge an unrolled recomputation with its forward pass.
  p.Add("unroll-loops");
  p.Add("split-host-calls");
  p.Add("stream-updates");
  p.Add("forward-slices");
  p.Add("keep-on-device");

  p.Add("schedule");
  p.Add("insert-copies");
  p.Add("offload-stacks");
  p.Add("evict-values");
  p.Add("pipeline-loops");
  p.Add("async-transfers");
  p.Add("hide-latency");
  p.Add("insert-copies");  // In case a transfer that moved got in the way of an update in place.
  p.EndPhase("schedule", CheckScheduled);
  return p;
}

}  // namespace ferry
