// Runs generated kernels on literals, without the runtime.
#pragma once

#include <gtest/gtest.h>

#include <string_view>
#include <vector>

#include "ferry/codegen/backends/images.h"
#include "ferry/codegen/mlir/kernel_builder.h"
#include "ferry/ir/literal.h"
#include "ferry/support/status.h"
#include "ferry/support/thread_pool.h"

namespace ferry::harness {

template <typename T>
T OrDie(absl::StatusOr<T> result) {
  EXPECT_TRUE(result.ok()) << result.status();
  FERRY_CHECK(result.ok());
  return *std::move(result);
}

inline Target TargetNamed(std::string_view name) { return OrDie(Target::FromName(name)); }

inline std::vector<KernelImage> Compile(KernelBuilder& b) {
  EXPECT_TRUE(b.status().ok()) << b.status();
  const auto backend = MakeBackend(b.target());
  return OrDie(FinishImages(*backend, OrDie(CompileImages(*backend, b))));
}

// The same literal may be passed more than once.
inline void Launch(const std::vector<KernelImage>& images, const KernelLaunch& launch,
                   const std::vector<Literal*>& buffers) {
  std::vector<void*> pointers;
  std::vector<void*> arguments;
  pointers.reserve(buffers.size());
  arguments.reserve(buffers.size());
  for (Literal* buffer : buffers) {
    arguments.push_back(&pointers.emplace_back(buffer->mutable_bytes().data()));
  }
  for (const KernelImage& image : images) {
    const auto name = std::ranges::find(image.names, launch.kernel);
    if (name == image.names.end()) continue;
    ParallelFor(launch.dimensions.blocks, [&](int64_t begin, int64_t end) {
      image.functions[name - image.names.begin()](arguments.data(), begin, end);
    });
    return;
  }
  FAIL() << "no image has " << launch.kernel;
}

}  // namespace ferry::harness
