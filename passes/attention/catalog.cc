#include "ferry/passes/attention/fuse_attention.h"
#include "ferry/passes/attention/import_attention.h"
#include "ferry/passes/attention/rewrite_attention.h"
#include "ferry/passes/pass.h"

namespace ferry {

std::vector<Pass> AttentionPasses() {
  return {
      {"import-attention", "Turn cuDNN's attention calls into operations", ImportAttention},
      {"fuse-attention", "Recognise attention and its gradient by their algebra", FuseAttention},
      {"rewrite-attention", "Turn attention that no library takes into a loop over blocks",
       RewriteAttention},
  };
}

}  // namespace ferry
