#include "compiler/import/mosaic/MosaicTranslator.h"

#include "compiler/builders/GridStep.h"
#include "compiler/import/stablehlo/SupportedAttributes.h"
#include "compiler/ir/Stablehlo.h"

#include "mlir/IR/Verifier.h"

namespace tpuc::mosaic {

using T = MosaicTranslator;

constexpr KnownAttributes functionAttributes = {
    "sym_name tpu.core_type iteration_bounds dimension_semantics "
    "scalar_prefetch scratch_operands window_params",
    "function_type sym_visibility no_inline"};

const std::map<StringRef, T::Row> &T::rows() {
  static const std::map<StringRef, Row> table = {
      {"arith.constant", {&T::constant, {"value"}}},
      {"cf.assert", {&T::assertion, {"msg"}}},
      {"memref.alloca", {&T::allocate, {"operandSegmentSizes", "alignment"}}},
      {"memref.load", {&T::load, {"", "alignment nontemporal"}}},
      {"memref.store", {&T::store, {"", "alignment nontemporal"}}},
      {"scf.for", {&T::countedLoop}},
      {"scf.if", {&T::branch}},
      {"scf.while", {&T::openLoop}},
      {"tpu.assume_multiple", {&T::identity, {"multiple"}}},
      {"tpu.bitcast", {&T::bitcast}},
      {"tpu.concatenate", {&T::concatenate, {"dimension"}}},
      {"tpu.dynamic_gather", {&T::gather, {"dimensions"}}},
      {"tpu.dynamic_rotate",
       {&T::rotate, {"dimension stride stride_dimension"}}},
      {"tpu.enqueue_dma",
       {&T::startCopy, {"operandSegmentSizes strict_ordering", "priority"}}},
      {"tpu.iota", {&T::iota, {"dimensions"}}},
      {"tpu.iteration_bound", {&T::gridExtent, {"dim"}}},
      {"tpu.matmul",
       {&T::multiply,
        {"dimension_numbers precision transpose_lhs transpose_rhs",
         "transpose_lhs_hint"}}},
      {"tpu.memref_bitcast", {&T::bitcastRef}},
      {"tpu.memref_reshape", {&T::reshapeRef}},
      {"tpu.memref_slice", {&T::sliceRef, {"operandSegmentSizes"}}},
      {"tpu.memref_squeeze", {&T::squeezeRef}},
      {"tpu.reciprocal", {&T::floatFunction, {"", "approx full_range"}}},
      {"tpu.reduce_index", {&T::findExtreme, {"axis kind"}}},
      {"tpu.region", {&T::region}},
      {"tpu.repeat", {&T::concatenate, {"dimension times"}}},
      {"tpu.sem_alloc", {&T::allocate}},
      {"tpu.sem_read", {&T::readSemaphore}},
      {"tpu.sem_signal", {&T::useSemaphore, {"operandSegmentSizes"}}},
      {"tpu.sem_wait", {&T::useSemaphore}},
      {"tpu.strided_load", {&T::load, {"strides"}}},
      {"tpu.strided_store", {&T::store, {"strides"}}},
      {"tpu.trace_start", {&T::ignore, {"", "level message"}}},
      {"tpu.trace_stop", {&T::ignore}},
      {"tpu.transpose", {&T::transpose, {"permutation"}}},
      {"tpu.vector_store", {&T::store, {"operandSegmentSizes strides add"}}},
      {"tpu.wait_dma2",
       {&T::awaitCopy, {"operandSegmentSizes strict_ordering"}}},
      {"tpu.weird", {&T::floatFunction}},
      {"vector.broadcast", {&T::broadcast}},
      {"vector.extract", {&T::extract, {"static_position"}}},
      {"vector.extract_strided_slice", {&T::slice, {"offsets sizes strides"}}},
      {"vector.load", {&T::load, {"", "alignment nontemporal"}}},
      {"vector.multi_reduction", {&T::reduce, {"kind reduction_dims"}}},
      {"vector.shape_cast", {&T::reshape}},
      {"vector.store", {&T::store, {"", "alignment nontemporal"}}},
      {"vector.transpose", {&T::transpose, {"permutation"}}}};
  return table;
}

SmallVector<StringRef> T::operations() {
  return llvm::to_vector(llvm::make_first_range(rows()));
}

void T::bindGridIndex(const MosaicOp &function) {
  function.checkAttributes(function.name() == "func.func" ? functionAttributes
                                                          : KnownAttributes());
  ValueRange arguments = function.body().getArguments();
  function.require(arguments.size() >= gridIndex.size(), "signature");
  for (auto [argument, index] : llvm::zip(arguments, gridIndex)) {
    function.require(argument.getType().isSignlessInteger(32), "signature");
    values.map(argument, s.make<arith::IndexCastOp>(argument.getType(), index));
  }
}

T::Values T::translate(Block &block) {
  for (Operation &op : llvm::drop_end(block))
    translate(MosaicOp(&op));
  MosaicOp last(&block.back());
  if (!llvm::is_contained(
          {"func.return", "scf.yield", "scf.condition", "tpu.yield"},
          last.name()))
    throw last.unsupported(" at the end of a block");
  last.checkAttributes({});
  return llvm::map_to_vector(last->getOperands(),
                             [&](Value given) { return valueOf(last, given); });
}

void T::translate(const MosaicOp &op) {
  Row row = {};
  if (auto known = rows().find(op.name()); known != rows().end())
    row = known->second;
  else if (op.name().starts_with("arith.") || op.name().starts_with("math."))
    row = {&T::arithmetic,
           {op.name().starts_with("arith.cmp") ? "predicate" : "",
            "fastmath overflowFlags isExact nonNeg"}};
  else if (isa_and_nonnull<stablehlo::StablehloDialect, chlo::ChloDialect>(
               op->getDialect()))
    row = {&T::keepStablehlo};
  else
    throw op.unsupported();
  if (row.method != &T::keepStablehlo)
    op.checkAttributes(row.attributes);

  s.location = op->getLoc();
  Values results = (this->*row.method)(op);
  if (op->getNumResults() == 1 && refs.contains(op->getResult(0)))
    return;
  op.require(results.size() == op->getNumResults(), "number of results");
  for (auto [number, result] : llvm::enumerate(results))
    op.require(result.getType() == op.resultType(number), "type");
  values.map(op->getResults(), results);
}

Value T::valueOf(const MosaicOp &op, Value original) const {
  op.require(values.contains(original), "operand");
  return values.lookup(original);
}

Value T::tensor(const MosaicOp &op, size_t operand) const {
  Value found = value(op, operand);
  op.require(isa<RankedTensorType>(found.getType()) &&
                 !getElementTypeOrSelf(found).isUnsignedInteger(),
             "operand");
  return found;
}

Value T::indexOf(const MosaicOp &op, Value original) const {
  Value found = valueOf(op, original);
  op.require(found.getType().isSignlessIntOrIndex(), "index");
  if (found.getType().isIndex())
    return found;
  return s.make<arith::IndexCastOp>(builder.getIndexType(), found);
}

Ref T::refOf(const MosaicOp &op, Value original) const {
  op.require(refs.contains(original), "reference");
  return refs.at(original);
}

RankedTensorType T::resultTensor(const MosaicOp &op) {
  auto type = dyn_cast<RankedTensorType>(op.resultType());
  op.require(type && !type.getElementType().isUnsignedInteger(), "type");
  return type;
}

T::Values T::arithmetic(const MosaicOp &op) {
  OperationState state(s.location, op.name());
  if (!state.name.isRegistered() || op->getNumResults() != 1 ||
      op->getNumOperands() == 0)
    throw op.unsupported();
  for (Value operand : op->getOperands())
    state.addOperands(valueOf(op, operand));
  state.addTypes(op.resultType());
  if (Attribute predicate = op->getAttr("predicate"))
    state.addAttribute("predicate", predicate);
  Operation *created = builder.create(state);
  if (failed(verify(created)))
    throw op.error("");
  // An index that is folded here needs no check at run time.
  Values folded;
  if (!isa<ShapedType>(state.types[0]) &&
      succeeded(builder.tryFold(created, folded)) && !folded.empty())
    return folded;
  return {created->getResult(0)};
}

T::Values T::constant(const MosaicOp &op) {
  Type type = op.resultType();
  auto given = op->getAttrOfType<TypedAttr>("value");
  op.require(given && given.getType() == op->getResult(0).getType() &&
                 !getElementTypeOrSelf(type).isUnsignedInteger(),
             "value");
  if (isa<IntegerAttr, FloatAttr>(given))
    return {s.constant(given)};
  auto dense = dyn_cast<DenseElementsAttr>(given);
  op.require(dense != nullptr, "value");
  // Mosaic's MLIR gives a bool a byte, where ours gives it a bit.
  if (ArrayRef<char> bytes = dense.getRawData();
      dense.getElementType().isInteger(1) && llvm::all_equal(bytes))
    return {s.constant(
        DenseElementsAttr::get(resultTensor(op), bytes.front() != 0))};
  if (!dense.isSplat())
    throw op.unsupported(" with elements that differ");
  return {s.constant(dense.resizeSplat(resultTensor(op)))};
}

T::Values T::keepStablehlo(const MosaicOp &op) {
  if (isa<stablehlo::WhileOp, stablehlo::IfOp, stablehlo::CaseOp,
          stablehlo::CustomCallOp>(op.operator->()) ||
      op->hasTrait<OpTrait::IsTerminator>())
    throw op.unsupported();
  SmallVector<Value> used(op->getOperands());
  visitUsedValuesDefinedAbove(
      op->getRegions(), [&](OpOperand *use) { used.push_back(use->get()); });
  for (Value original : used)
    valueOf(op, original);
  if (op->walk([](Operation *inner) {
          return inner->isRegistered() ? WalkResult::advance()
                                       : WalkResult::interrupt();
        }).wasInterrupted())
    throw op.unsupported(" with such a body");
  if (op->walk([](Operation *inner) -> WalkResult {
          return tpuc::checkAttributes(inner);
        }).wasInterrupted())
    throw op.error("");
  return builder.clone(*op.operator->(), values)->getResults();
}

T::Values T::identity(const MosaicOp &op) { return {value(op, 0)}; }

/// For marks that only JAX's profiler reads.
// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
T::Values T::ignore(const MosaicOp & /*op*/) { return {}; }

T::Values T::assertion(const MosaicOp &op) {
  Value holds = value(op, 0);
  auto message = op->getAttrOfType<StringAttr>("msg");
  op.require(holds.getType().isSignlessInteger(1) && message, "condition");
  checkAtStep(s, s.select(holds, s.index(0), s.index(1)), s.index(1),
              "the check '" + message.str() + "' fails", {}, gridIndex);
  return {};
}

T::Values T::gridExtent(const MosaicOp &op) {
  size_t dim = op.integer("dim");
  ArrayRef<int64_t> grid = resources.function.getGrid();
  op.require(dim < grid.size(), "dimension");
  if (!ShapedType::isDynamic(grid[dim]))
    return {s.constant(builder.getI32IntegerAttr(static_cast<int>(grid[dim])))};
  // Both regions take the extents right after the index.
  Block *entry = gridIndex.front().getParentBlock();
  Value block =
      entry->getArgument(grid.size() + llvm::count_if(grid.take_front(dim),
                                                      ShapedType::isDynamic));
  return {
      s.make<memref::LoadOp>(Ref::ofBlock(s, "", block).part(s), ValueRange())};
}

} // namespace tpuc::mosaic
