// Freestanding CUDA: compiled by Clang alone, without the toolkit.

extern "C" __attribute__((global)) void ferry_make_gemm_pointers(
    char** table, long count, long batch,  //
    char* a, long a_batch_stride, long a_outer_stride, char* b, long b_batch_stride,
    long b_outer_stride, char* c, long c_batch_stride, long c_outer_stride) {
  const long block = __nvvm_read_ptx_sreg_ctaid_x();
  const long i = block * __nvvm_read_ptx_sreg_ntid_x() + __nvvm_read_ptx_sreg_tid_x();
  if (i >= count) return;
  const long group = i / batch;
  const long member = i % batch;
  table[i] = a + group * a_outer_stride + member * a_batch_stride;
  table[count + i] = b + group * b_outer_stride + member * b_batch_stride;
  table[2 * count + i] = c + group * c_outer_stride + member * c_batch_stride;
}
