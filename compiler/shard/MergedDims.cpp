#include "compiler/shard/MergedDims.h"

#include "compiler/builders/StablehloBuilder.h"
#include "compiler/ir/Passes.h"
#include "compiler/shard/Annotations.h"
#include "compiler/shard/Rules.h"

#include "llvm/ADT/EquivalenceClasses.h"

namespace tpuc::shard {
namespace {

using namespace stablehlo;
using Dim = std::pair<Value, int64_t>;

/// Returns the consecutive sizes in `other` whose product is dimension `dim` of
/// `shape`, or nothing unless there are at least two.
Shape findParts(ArrayRef<int64_t> shape, int64_t dim, ArrayRef<int64_t> other) {
  int64_t first = productOf(shape.take_front(dim)), before = 1;
  Shape parts;
  for (int64_t extent : other) {
    if (extent > 1 && before == first * productOf(parts) &&
        productOf(parts) < shape[dim])
      parts.push_back(extent);
    before *= extent;
  }
  return parts.size() > 1 && productOf(parts) == shape[dim] ? parts : Shape();
}

/// Collects the dimensions that ops tie together into equivalence classes. A
/// reshape proposes how to split a class, and the class is split if every op
/// that touches it can be rewritten.
class DimSplitter {
public:
  void run(func::FuncOp entry) {
    SmallVector<Operation *> ops;
    entry.walk([&](Operation *op) {
      if (canSplit(op))
        ops.push_back(op);
    });
    llvm::for_each(ops, [&](Operation *op) { join(op); });
    splittable.insert_range(ops);
    for (const auto &[dim, parts] : proposals)
      partsOfClass.try_emplace(classes.getOrInsertLeaderValue(dim), parts);
    for (Dim dim : pinned)
      partsOfClass.erase(classes.getOrInsertLeaderValue(dim));
    for (Operation *op : ops)
      for (Value value : tensorsOf(op))
        keepIfSeenByOthers(value);
    if (partsOfClass.empty())
      return;

    llvm::for_each(ops, [&](Operation *op) { renumber(op); });
    for (Operation *op : ops) {
      for (Value result : op->getResults())
        result.setType(
            StablehloBuilder::typeOf(result).clone(splitShapeOf(result)));
      if (auto constant = dyn_cast<ConstantOp>(op))
        constant.setValueAttr(
            cast<DenseElementsAttr>(constant.getValue())
                .resizeSplat(StablehloBuilder::typeOf(constant)));
    }
  }

private:
  static bool canSplit(Operation *op) {
    auto isStatic = [](Type type) {
      return isa<RankedTensorType>(type) &&
             cast<ShapedType>(type).hasStaticShape();
    };
    auto constant = dyn_cast<ConstantOp>(op);
    return (op->hasTrait<Pointwise>() ||
            isa<BroadcastInDimOp, DotGeneralOp, ReduceOp, ReshapeOp,
                TransposeOp>(op) ||
            (constant && isa<SplatElementsAttr>(constant.getValue()))) &&
           !isa<MapOp>(op) && !op->hasAttr(shardingAttribute) &&
           llvm::all_of(op->getOperandTypes(), isStatic) &&
           llvm::all_of(op->getResultTypes(), isStatic);
  }

  void join(Operation *op) {
    Rule rule = Rule::of(op);
    SmallVector<Value> tensors = tensorsOf(op);
    SmallVector<std::optional<Dim>> firstOf(rule.factors.size());
    for (auto [tensor, value] : llvm::enumerate(tensors)) {
      for (auto [number, factor] : llvm::enumerate(rule.ties[tensor])) {
        Dim dim = {value, number};
        if (factor >= 0 && !rule.factors[factor].mustDivide) {
          classes.unionSets(dim, firstOf[factor].value_or(dim));
          firstOf[factor] = dim;
        } else if (!isa<ReshapeOp>(op)) {
          pinned.push_back(dim);
        } else if (Shape parts = findParts(shapeOf(value), dim.second,
                                           shapeOf(tensors[1 - tensor]));
                   !parts.empty()) {
          proposals.emplace_back(dim, parts);
        }
      }
    }
  }

  void keepIfSeenByOthers(Value value) {
    auto isOurs = [&](Operation *op) { return splittable.contains(op); };
    if (!isOurs(value.getDefiningOp()) ||
        !llvm::all_of(value.getUsers(), isOurs))
      for (int64_t dim = 0; dim < std::ssize(shapeOf(value)); ++dim)
        partsOfClass.erase(classes.getOrInsertLeaderValue({value, dim}));
  }

  Shape partsOf(Value value, int64_t dim) {
    return partsOfClass.lookup_or(classes.getOrInsertLeaderValue({value, dim}),
                                  Shape{shapeOf(value)[dim]});
  }

  Shape splitShapeOf(Value value) {
    Shape shape;
    for (int64_t dim = 0; dim < std::ssize(shapeOf(value)); ++dim)
      shape.append(partsOf(value, dim));
    return shape;
  }

  /// Maps dimension numbers of `value` to the numbers that they have after the
  /// split.
  Shape renumbered(Value value, ArrayRef<int64_t> dims) {
    Shape numbers;
    for (int64_t dim : dims) {
      if (dim < 0 || dim >= std::ssize(shapeOf(value)))
        return {-1};
      int64_t first = 0;
      for (int64_t earlier = 0; earlier < dim; ++earlier)
        first += std::ssize(partsOf(value, earlier));
      numbers.append(StablehloBuilder::range(
          first, first + std::ssize(partsOf(value, dim))));
    }
    return numbers;
  }

  void renumber(Operation *op) {
    Value input = op->getNumOperands() > 0 ? op->getOperand(0) : nullptr;
    if (auto transpose = dyn_cast<TransposeOp>(op)) {
      transpose.setPermutation(renumbered(input, transpose.getPermutation()));
    } else if (auto reduce = dyn_cast<ReduceOp>(op); reduce && input) {
      reduce.setDimensions(renumbered(input, reduce.getDimensions()));
    } else if (auto broadcast = dyn_cast<BroadcastInDimOp>(op)) {
      Shape dims;
      for (auto [extent, dim] : llvm::zip_longest(
               shapeOf(input), broadcast.getBroadcastDimensions())) {
        Shape numbers = renumbered(broadcast, extent ? dim.value_or(-1) : -1);
        llvm::append_range(dims, ArrayRef(numbers).take_front(
                                     extent == 1 ? 1 : numbers.size()));
      }
      broadcast.setBroadcastDimensions(dims);
    } else if (auto dot = dyn_cast<DotGeneralOp>(op)) {
      RecordAttr numbers = dot.getDotDimensionNumbers();
      StablehloBuilder at(op);
      SmallVector<NamedAttribute> fields;
      for (NamedAttribute field : numbers.getFields())
        fields.push_back(at.list(
            field.getName(),
            renumbered(op->getOperand(
                           field.getName().strref().starts_with("lhs") ? 0 : 1),
                       numbers.list(field.getName()))));
      dot.setDotDimensionNumbersAttr(
          RecordAttr::get(op->getContext(), numbers.getKind(),
                          at.builder.getDictionaryAttr(fields)));
    }
  }

  llvm::EquivalenceClasses<Dim> classes;
  DenseSet<Operation *> splittable;
  SmallVector<std::pair<Dim, Shape>> proposals;
  /// Dimensions that some op does not allow to be split.
  SmallVector<Dim> pinned;
  DenseMap<Dim, Shape> partsOfClass;
};

/// Folds each chain of reshapes into one. The middle of a chain may merge
/// dimensions that are separate at both of its ends. Equal reshapes become one,
/// so that their users can share a resharded copy.
void foldReshapes(func::FuncOp entry) {
  DenseMap<std::tuple<Value, Type, Block *>, Value> known;
  entry.walk([&](ReshapeOp reshape) {
    if (auto inner = reshape.getOperand().getDefiningOp<ReshapeOp>();
        inner && !inner->hasAttr(shardingAttribute))
      reshape->setOperand(0, inner.getOperand());
    if (reshape->hasAttr(shardingAttribute))
      return;
    auto [first, isNew] = known.try_emplace(
        {reshape.getOperand(), reshape.getType(), reshape->getBlock()},
        reshape);
    if (!isNew)
      reshape.replaceAllUsesWith(first->second);
  });
  eraseDeadOpsIn(entry.getBody());
}

} // namespace

void splitMergedDims(func::FuncOp entry) {
  foldReshapes(entry);
  DimSplitter().run(entry);
}

} // namespace tpuc::shard
