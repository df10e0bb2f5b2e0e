#include "compiler/ir/Limits.h"
#include "compiler/ir/Machine.h"
#include "compiler/ir/Stablehlo.h"
#include "sim/program/FusionObstacles.h"
#include "sim/target/TargetFile.h"
#include "tpusim/Error.h"

namespace tpuc {
namespace {

using namespace kernel;

/// What an attribute can stand on, as bits.
enum Holder {
  Module = 1,
  Function = 2,
  Argument = 4,
  Result = 8,
  LinalgOp = 16,
  GatherOrScatter = 32,
  Barrier = 64,
  OtherOp = 128
};

struct Rule {
  StringRef name;
  int holders;
  bool (*accepts)(Attribute);
  StringRef expected;
};

template <typename Attr>
bool is(Attribute value) {
  return isa<Attr>(value);
}

bool isPassCount(Attribute value) {
  auto count = dyn_cast<IntegerAttr>(value);
  return count && count.getType().isSignlessInteger() &&
         llvm::is_contained({1, 3, 6}, count.getValue());
}

bool isTensorType(Attribute value) {
  auto type = dyn_cast<TypeAttr>(value);
  return type && isa<RankedTensorType>(type.getValue());
}

// clang-format off
constexpr Rule rules[] = {
  {attr::machine, Module, is<MachineAttr>, "a #kernel.machine on the module"},
  {attr::schedule, Module, is<ScheduleAttr>, "a #kernel.schedule on the module"},
  {attr::sharding, Argument | Result, is<ShardingAttr>, "a #kernel.sharding on an argument or a result"},
  {attr::layout, Argument | Result | Barrier, is<LayoutAttr>, "a #kernel.layout on an argument, a result or a barrier"},
  {attr::dump, Module, is<UnitAttr>, "a flag on the module"},
  {attr::declaredType, Argument, isTensorType, "a tensor type on an argument"},
  {attr::matrix, LinalgOp, is<UnitAttr>, "a flag on a linalg op"},
  {attr::atLoad, LinalgOp, is<UnitAttr>, "a flag on a linalg op"},
  {attr::stretch, Function, is<UnitAttr>, "a flag on a function"},
  {attr::buffers, Function, is<BuffersAttr>, "a #kernel.buffers on a function"},
  {attr::tier, Function, is<TierAttr>, "a #kernel.tier on a function"},
  {attr::name, Argument | Result, is<StringAttr>, "a string on an argument or a result"},
  {attr::isUnsigned, Argument | Result, is<UnitAttr>, "a flag on an argument or a result"},
  {attr::weight, Argument, is<UnitAttr>, "a flag on an argument"},
  {attr::donated, Argument, is<UnitAttr>, "a flag on an argument"},
  {attr::passes, Module | LinalgOp, isPassCount, "1, 3 or 6, on the module or a linalg op"},
  {attr::indexLimits, GatherOrScatter, is<DenseI64ArrayAttr>, "an array<i64> on a gather or a scatter"},
};
// clang-format on

LogicalResult check(Operation *op, Holder holder, NamedAttribute given) {
  StringRef name = given.getName();
  const Rule *rule =
      llvm::find_if(rules, [&](const Rule &each) { return each.name == name; });
  if (rule == std::end(rules))
    return emitError(op->getLoc(), "unsupported attribute '")
           << name << "' of '" << op->getName() << "'";
  if ((rule->holders & holder) == 0 || !rule->accepts(given.getValue()))
    return emitError(op->getLoc(), "the attribute '")
           << name << "' must be " << rule->expected;
  return success();
}

LogicalResult check(Operation *op, NamedAttribute given) {
  return check(op,
               isa<ModuleOp>(op)                           ? Module
               : isa<func::FuncOp>(op)                     ? Function
               : isa<linalg::LinalgOp>(op)                 ? LinalgOp
               : isa<stablehlo::OptimizationBarrierOp>(op) ? Barrier
               : isa<stablehlo::GatherOp, stablehlo::ScatterOp>(op)
                   ? GatherOrScatter
                   : OtherOp,
               given);
}

} // namespace

LogicalResult KernelDialect::verifyOperationAttribute(Operation *op,
                                                      NamedAttribute given) {
  return check(op, given);
}
LogicalResult KernelDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                      unsigned,
                                                      NamedAttribute given) {
  return check(op, Argument, given);
}
LogicalResult KernelDialect::verifyRegionResultAttribute(Operation *op,
                                                         unsigned, unsigned,
                                                         NamedAttribute given) {
  return check(op, Result, given);
}

/// Mosaic's ops are not registered. They have attributes of Mosaic's own `tpu`
/// dialect, which their importer checks.
LogicalResult attr::Tpu::verifyOperationAttribute(Operation *op,
                                                  NamedAttribute given) {
  return op->isRegistered() ? check(op, given) : success();
}
LogicalResult attr::Tpu::verifyRegionArgAttribute(Operation *op, unsigned,
                                                  unsigned,
                                                  NamedAttribute given) {
  return check(op, Argument, given);
}
LogicalResult attr::Tpu::verifyRegionResultAttribute(Operation *op, unsigned,
                                                     unsigned,
                                                     NamedAttribute given) {
  return check(op, Result, given);
}

Attribute MachineAttr::parse(AsmParser &parser, Type /*type*/) {
  std::string toml, topology = "1";
  if (parser.parseLess() || parser.parseString(&toml) ||
      (succeeded(parser.parseOptionalComma()) &&
       parser.parseString(&topology)) ||
      parser.parseGreater())
    return {};
  try {
    Target target = tpusim::parseTarget(toml, "#kernel.machine");
    return machineAttr(parser.getContext(), target,
                       Topology::parse(topology, target));
  } catch (const tpusim::Error &error) {
    parser.emitError(parser.getNameLoc(), error.what());
    return {};
  }
}

void MachineAttr::print(AsmPrinter &printer) const {
  printer << '<';
  printer.printString(printTargetBriefly(getMachine()->target));
  if (getMachine()->topology.chips() > 1)
    printer << ", \"" << getMachine()->topology.str() << '"';
  printer << '>';
}

LogicalResult ShardingAttr::verify(function_ref<InFlightDiagnostic()> error,
                                   DenseI64ArrayAttr wholeShape,
                                   DenseI64ArrayAttr splits,
                                   StringAttr /*parallelism*/) {
  for (int64_t i = 0; i < splits.size(); i += 3)
    if (i + 3 > splits.size() || splits[i] < 0 ||
        splits[i] >= wholeShape.size() || wholeShape[splits[i]] < 0 ||
        splits[i + 1] < 1 || splits[i + 2] < 0)
      return error() << "each split needs a dimension, a stride and a count";
  return success();
}

LogicalResult LayoutAttr::verify(function_ref<InFlightDiagnostic()> error,
                                 DenseI64ArrayAttr order, int64_t tileRows,
                                 int64_t tileColumns, int64_t space,
                                 bool /*inBackground*/) {
  if (!isPermutationVector(order))
    return error() << "the order must name each dimension once";
  if (tileRows < 1 || tileRows > maxTileRows || tileColumns < 1 ||
      tileColumns > maxTileColumns)
    return error() << "a tile has 1 to " << maxTileRows << " rows, and 1 to "
                   << maxTileColumns << " columns";
  if (space < -1 || space >= static_cast<int64_t>(Space::Host) ||
      space == static_cast<int64_t>(Space::Smem))
    return error() << "a tensor lies in HBM, VMEM or CMEM";
  return success();
}

LogicalResult BlockingAttr::verify(function_ref<InFlightDiagnostic()> error,
                                   DenseI64ArrayAttr sizes,
                                   DenseI64ArrayAttr order, int64_t slicedDim,
                                   int64_t sliceSize, bool /*deep*/,
                                   int64_t liveDim) {
  if (order.size() != sizes.size() || !isPermutationVector(order))
    return error() << "the order must name each dimension once";
  if (llvm::any_of(sizes.asArrayRef(), [](int64_t size) { return size < 1; }))
    return error() << "block sizes must be positive";
  if (slicedDim >= 0 && (slicedDim >= sizes.size() || sliceSize < 1 ||
                         sliceSize >= sizes[slicedDim]))
    return error() << "a slice must be a part of the block's dimension";
  if (liveDim < -1 || liveDim >= sizes.size())
    return error() << "the live dimension must be one of the block's";
  return success();
}

LogicalResult ExchangeAttr::verify(function_ref<InFlightDiagnostic()> error,
                                   Pattern, DenseI64ArrayAttr chips,
                                   int64_t count, int64_t sourceDim,
                                   int64_t destDim, bool inRings, Type,
                                   StringAttr combiner, bool) {
  if (count < 1 || chips.size() % count != 0 ||
      std::min(sourceDim, destDim) < -1)
    return error()
           << "the chips must form whole groups, and a dimension is -1 or more";
  if (combiner && !(inRings && tpu::parseName<AluOp>(combiner)))
    return error()
           << "only rings have a combiner, which names an ALU operation";
  return success();
}

LogicalResult WorkAttr::verify(function_ref<InFlightDiagnostic()> error,
                               StringRef kind, DenseI64ArrayAttr product,
                               bool /*rearranges*/, StringRef unfused) {
  if (!llvm::is_contained(tpusim::workKindNames, std::string_view(kind)))
    return error() << "there is no kind of work '" << kind << "'";
  if (product && product.size() != 4)
    return error() << "a product has batches, rows, a depth and columns";
  if (!unfused.empty() && !tpusim::obstacle::named(unfused))
    return error() << "there is no obstacle to fusion '" << unfused << "'";
  return success();
}

LogicalResult UseAttr::verify(function_ref<InFlightDiagnostic()> error,
                              StringRef way, int64_t /*bytes*/,
                              StringAttr buffer, int64_t temporary, Type type,
                              bool /*onChip*/, int64_t /*bytesAtPeak*/) {
  if (!llvm::is_contained(tpusim::wayNames, std::string_view(way)))
    return error() << "there is no way '" << way << "' to use a tensor";
  if (!buffer && (temporary < 0 || !isa_and_present<RankedTensorType>(type)))
    return error() << "it needs a buffer, or a temporary and its type";
  return success();
}

LogicalResult TierAttr::verify(function_ref<InFlightDiagnostic()> error,
                               StringRef unit, StringRef /*reason*/) {
  if (!llvm::is_contained(tpusim::tierNames, std::string_view(unit)))
    return error() << "there is no tier '" << unit << "'";
  return success();
}

} // namespace tpuc
