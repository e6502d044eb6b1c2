// Freestanding CUDA: compiled by Clang alone, without the toolkit.

extern "C" __attribute__((global)) void ferry_make_batch_pointers(char* base, long stride_bytes,
                                                                  long count, char** out) {
  const long block = __nvvm_read_ptx_sreg_ctaid_x();
  const long i = block * __nvvm_read_ptx_sreg_ntid_x() + __nvvm_read_ptx_sreg_tid_x();
  if (i < count) out[i] = base + i * stride_bytes;
}
