// From a module to a program: the passes, lowering to thunks, and code generation.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ferry/codegen/kernel_compiler.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"
#include "ferry/passes/pipeline.h"
#include "ferry/passes/planning/plan.h"
#include "ferry/runtime/program/program.h"

namespace ferry {

class Compiler {
 public:
  explicit Compiler(CompileOptions options) : options_(std::move(options)) {}

  const CompileOptions& options() const { return options_; }
  // Host computations go through it too, as modules of their own.
  Pipeline& pipeline() { return pipeline_; }
  void set_observer(PassObserver observer) { observer_ = std::move(observer); }
  // Keeps compiled kernels there. By default nothing is cached.
  void set_cache_folder(std::string folder) { cache_folder_ = std::move(folder); }

  // Thunks whose kernels are not compiled yet. It refers to the module that it was lowered from.
  struct Lowered {
    Program program;
    std::unique_ptr<KernelCompiler> kernels;
    Plan plan;
  };
  struct Compiled {
    std::shared_ptr<const Program> program;
    bool cache_hit = false;
    Plan plan;
  };

  // Each goes one stage further than the one before. They rewrite `module` and add its warnings.
  // The result fits the memory limits; see api/search/fitter.h.
  absl::Status Optimize(Module& module) const;
  absl::StatusOr<Lowered> Lower(Module& module) const;
  absl::StatusOr<Compiled> Compile(Module& module) const;

 private:
  Compiler ForHost() const;
  // Runs the pipeline, with a plan if the limits or the computer's size call for one.
  absl::StatusOr<Plan> Fit(Module& module) const;
  // Thunks that tell the footprint of an optimized module, and that cannot run.
  absl::StatusOr<Program> LowerForSize(const Module& module, const CompileOptions& options) const;

  CompileOptions options_;
  Pipeline pipeline_ = DefaultPipeline();
  PassObserver observer_;
  std::string cache_folder_;
};

}  // namespace ferry
