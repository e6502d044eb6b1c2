// Freestanding HIP: compiled by Clang alone, without ROCm.

extern "C" __attribute__((global)) void ferry_make_batch_pointers(char* base, long stride_bytes,
                                                                  long count, char** out) {
  const long block = __builtin_amdgcn_workgroup_id_x();
  const long i = block * __builtin_amdgcn_workgroup_size_x() + __builtin_amdgcn_workitem_id_x();
  if (i < count) out[i] = base + i * stride_bytes;
}
