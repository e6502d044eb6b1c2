// The fields of all that a saved program holds, in the file's order. Changing a line here makes a
// new format version. A struct that gains a member fails to compile until its line has it too.
// clang-format off
FERRY_FIELDS(Rotation, loop, count, stride)
FERRY_FIELDS(Slice, allocation, offset, size, rotation)
FERRY_FIELDS(PlacedSlice, slice, space)
FERRY_FIELDS(BufferUse, slice, kind)
FERRY_FIELDS(Resource, order)
FERRY_FIELDS(ResourceUse, resource, writes)
FERRY_FIELDS(Allocation, space, size, argument, result, constants)
FERRY_FIELDS(LaunchDimensions, blocks, threads)
FERRY_FIELDS(KernelLaunch, kernel, dimensions)
FERRY_FIELDS(ScalarExpr, kind, type, value, slice, opcode, comparison, operands)
FERRY_FIELDS(ArrayBox, array_dims, sizes, strides, starts, element_bytes)
FERRY_FIELDS(LoopKernel, name, regions, outer_loops)
FERRY_FIELDS(CustomCallThunk::Array, shape, slice)
FERRY_FIELDS(CustomCallThunk::Call, target, config, operands, results, has_side_effect)
FERRY_FIELDS(HostOperand, shape, slice, staging)
FERRY_FIELDS(HostCall, program, arguments, results, completion)

FERRY_FIELDS(GemmMatrix, transposed, leading, batch_stride, outer_stride)
FERRY_FIELDS(GemmDescriptor, input_type, output_type, m, n, k, batch, outer, a, b, c, allow_tf32,
             has_addend, has_bias, activation)
FERRY_FIELDS(GemmSlices, a, b, c, scratch, addend, bias)
FERRY_FIELDS(GroupedGemmDescriptor, whole, cut, groups, group_stride)
FERRY_FIELDS(GroupedGemmSlices, a, b, sizes, c, scratch)
FERRY_FIELDS(Band, lowest, highest)
FERRY_FIELDS(HeadStrides, batch, head, position)
FERRY_FIELDS(ScoreStrides, batch, head, query, key)
FERRY_FIELDS(AttentionDescriptor, type, is_gradient, batch, heads, key_heads, queries, keys,
             head_size, value_size, query, key, value, output, scale, band, hidden_score, bias,
             bias_type, mask, has_offsets, has_bias_gradient)
FERRY_FIELDS(AttentionOperands<Slice>, query, key, value, bias, mask, offsets, output, statistics,
             output_gradient)
FERRY_FIELDS(ConvolutionAxis, inputs, outputs, taps, stride, dilation, padding)
FERRY_FIELDS(ConvolutionDescriptor, kind, type, result_type, images, groups, input_features,
             output_features, axes, kernel_outputs_last, allow_tf32)
FERRY_FIELDS(TriangularSolveDescriptor, type, m, n, batch, left_side, lower, unit_diagonal,
             transpose, conjugate)
FERRY_FIELDS(CholeskyDescriptor, type, n, batch, lower)
FERRY_FIELDS(CollectiveDescriptor, kind, type, reduction, rank_count, groups)
FERRY_FIELDS(FftDescriptor, type, lengths, batch)
FERRY_FIELDS(LapackDescriptor, routine, type, batch, m, n, reflectors, reflector_columns,
             has_square_vectors, vectors, left_vectors, triangle, side, operation, diagonal)

#define FERRY_STEP FERRY_FIELDS
#include "ferry/runtime/program/steps/step_kinds.def"
FERRY_FIELDS(StepData, name, resources, kind, bodies)
// clang-format on
#undef FERRY_FIELDS
