/// The attributes that Mosaic's ops may have. Any other is refused, since it
/// could change what its op does.

#include "compiler/import/mosaic/MosaicKernel.h"

namespace tpuc::mosaic {
namespace {

/// Both are lists of names, with spaces between them.
struct KnownAttributes {
  StringRef obeyed;
  /// Promises, hints and permissions. What we do is right with or without them.
  StringRef harmless;
};

/// An op that is not listed has none.
const std::map<StringRef, KnownAttributes> knownAttributes = {
    {"arith.constant", {"value"}},
    {"builtin.module", {"stable_mosaic.version", "sym_name"}},
    {"cf.assert", {"msg"}},
    {"func.func",
     {"sym_name tpu.core_type iteration_bounds dimension_semantics "
      "scalar_prefetch scratch_operands window_params",
      "function_type sym_visibility no_inline"}},
    {"memref.alloca", {"operandSegmentSizes", "alignment"}},
    {"memref.load", {"", "alignment nontemporal"}},
    {"memref.store", {"", "alignment nontemporal"}},
    {"tpu.assume_multiple", {"multiple"}},
    {"tpu.concatenate", {"dimension"}},
    {"tpu.dynamic_gather", {"dimensions"}},
    {"tpu.dynamic_rotate", {"dimension stride stride_dimension"}},
    {"tpu.enqueue_dma", {"operandSegmentSizes strict_ordering", "priority"}},
    {"tpu.iota", {"dimensions"}},
    {"tpu.iteration_bound", {"dim"}},
    {"tpu.matmul",
     {"dimension_numbers precision transpose_lhs transpose_rhs",
      "transpose_lhs_hint"}},
    {"tpu.memref_slice", {"operandSegmentSizes"}},
    {"tpu.reciprocal", {"", "approx full_range"}},
    {"tpu.reduce_index", {"axis kind"}},
    {"tpu.repeat", {"dimension times"}},
    {"tpu.sem_signal", {"operandSegmentSizes"}},
    {"tpu.strided_load", {"strides"}},
    {"tpu.strided_store", {"strides"}},
    {"tpu.trace_start", {"", "level message"}},
    {"tpu.transpose", {"permutation"}},
    {"tpu.vector_store", {"operandSegmentSizes strides add"}},
    {"tpu.wait_dma2", {"operandSegmentSizes strict_ordering"}},
    {"vector.extract", {"static_position"}},
    {"vector.extract_strided_slice", {"offsets sizes strides"}},
    {"vector.load", {"", "alignment nontemporal"}},
    {"vector.multi_reduction", {"kind reduction_dims"}},
    {"vector.store", {"", "alignment nontemporal"}},
    {"vector.transpose", {"permutation"}}};

KnownAttributes knownAttributesOf(StringRef op) {
  if (auto row = knownAttributes.find(op); row != knownAttributes.end())
    return row->second;
  if (op.starts_with("arith.") || op.starts_with("math."))
    return {op.starts_with("arith.cmp") ? "predicate" : "",
            "fastmath overflowFlags isExact nonNeg"};
  return {};
}

} // namespace

void MosaicOp::checkAttributes() const {
  auto [obeyed, harmless] = knownAttributesOf(name());
  for (NamedAttribute attribute : op->getAttrDictionary())
    if (StringRef given = attribute.getName().strref();
        !isAmong(given, obeyed) && !isAmong(given, harmless))
      throw unsupportedAttribute(given);
}

} // namespace tpuc::mosaic
