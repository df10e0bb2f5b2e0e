#include "compiler/import/mosaic/IndexMaps.h"

#include "compiler/builders/GridStep.h"

#include "mlir/Analysis/TopologicalSortUtils.h"

#include <set>

namespace tpuc::mosaic {
namespace {

constexpr int64_t maxEvaluations = 1 << 16;

/// What some values are computed from.
struct Sources {
  Sources(ValueRange values, ArrayRef<int64_t> grid)
      : extents(grid.size(), 1), dims(grid.size()) {
    SmallVector<Value> pending(values);
    while (!pending.empty()) {
      Value value = pending.pop_back_val();
      if (Operation *op = value.getDefiningOp()) {
        isKnown &= isa<arith::ArithDialect>(op->getDialect());
        if (ops.insert(op))
          op->walk([&](Operation *inner) {
            llvm::append_range(pending, inner->getOperands());
          });
        continue;
      }
      size_t dim = cast<BlockArgument>(value).getArgNumber();
      if (!isa<kernel::FuncOp>(value.getParentBlock()->getParentOp()) ||
          dim >= grid.size())
        continue;
      arguments.emplace_back(cast<BlockArgument>(value));
      dims.set(dim);
      extents[dim] = grid[dim];
      isKnown &= grid[dim] > 0;
    }
    isKnown = isKnown && productOf(extents) <= maxEvaluations;
  }

  /// Visits the grid in order, as far as the values change along it. Fails if
  /// they cannot be known.
  bool evaluate(ValueRange values,
                function_ref<void(const Shape &step, const Shape &)> visit) {
    if (!isKnown)
      return false;
    ops = topologicalSort(ops);
    DenseMap<Value, Attribute> known;
    for (int64_t number = 0; number < productOf(extents); ++number) {
      Shape step(delinearize(number, computeSuffixProduct(extents)));
      for (BlockArgument argument : arguments)
        known[argument] =
            IntegerAttr::get(argument.getType(), step[argument.getArgNumber()]);
      for (Operation *op : ops)
        if (!(known[op->getResult(0)] = fold(op, known)))
          return false;
      visit(step, llvm::map_to_vector<6>(values, [&](Value value) {
              return cast<IntegerAttr>(known.at(value)).getInt();
            }));
    }
    return true;
  }

  static Attribute fold(Operation *op,
                        const DenseMap<Value, Attribute> &known) {
    // Folding may rewrite an op in place, and then needs another go.
    OwningOpRef<Operation *> copy = op->clone();
    SmallVector<OpFoldResult> folded;
    while (folded.empty())
      if (failed(copy.get()->fold(
              llvm::map_to_vector(copy.get()->getOperands(),
                                  [&](Value v) { return known.lookup(v); }),
              folded)))
        return {};
    auto same = dyn_cast<Value>(folded[0]);
    Attribute result = same ? known.lookup(same) : cast<Attribute>(folded[0]);
    return isa_and_nonnull<IntegerAttr, FloatAttr>(result) ? result : nullptr;
  }

  llvm::SetVector<Operation *> ops;
  SmallVector<BlockArgument> arguments;
  Shape extents; ///< 1 where they do not depend on the grid.
  llvm::SmallBitVector dims;
  bool isKnown = true;
};

SmallVector<std::string> spellEach(ArrayRef<int64_t> numbers) {
  return llvm::map_to_vector(numbers,
                             [](int64_t n) { return std::to_string(n); });
}

std::string spell(ArrayRef<int64_t> index) {
  return "(" + llvm::join(spellEach(index), ", ") + ")";
}

} // namespace

KernelError IndexMap::error(const Twine &cause) const {
  return {operand.indexMap->getLoc(), cause.str()};
}

Shape IndexMap::limits() const {
  Shape limits;
  for (auto [dim, size] : llvm::enumerate(operand.sizes))
    limits.push_back(operand.countsElements
                         ? operand.padLow[dim] + size + operand.padHigh[dim]
                         : ceilDiv(size, operand.type.getDimSize(dim)));
  return limits;
}

SmallVector<Value> IndexMap::buildPositions(const Scalars &s,
                                            ValueRange gridIndex) const {
  SmallVector<Value> positions;
  for (auto [dim, index, limit] : llvm::enumerate(indices, limits())) {
    auto message = [&](const std::string &given) {
      return ("the index map of " + operand.name +
              " is out of range: dimension " + Twine(dim) + " has " +
              (operand.countsElements ? "elements" : "blocks") + " 0 to " +
              Twine(limit - 1) + ", but it gives " + given)
          .str();
    };
    bool isChecked =
        Sources(index, grid)
            .evaluate(index, [&](const Shape &step, const Shape &given) {
              if (given[0] < 0 || given[0] >= limit)
                throw error(message(std::to_string(given[0])) +
                            atStep(spellEach(step)));
            });
    if (!isChecked)
      checkAtStep(s, index, s.index(limit), message("{}"), {index}, gridIndex);
    positions.push_back(operand.countsElements
                            ? s.add(index, -operand.padLow[dim])
                            : s.mul(index, operand.type.getDimSize(dim)));
  }
  return positions;
}

bool IndexMap::dependsOn(size_t gridDim) const {
  return Sources(indices, grid).dims.test(gridDim);
}

bool IndexMap::checkVisits(bool keeps) const {
  Sources sources(indices, grid);
  // Along a dimension that it ignores, all that follows is done again.
  bool mayRepeat = false;
  for (size_t dim = 0; dim < grid.size() && keeps; ++dim) {
    if (sources.dims.test(dim) || sources.dims.find_next(dim) < 0)
      continue;
    mayRepeat |= ShapedType::isDynamic(grid[dim]);
    if (grid[dim] > 1)
      sources.extents[dim] = 2;
  }

  std::set<Shape> visited;
  Shape current;
  bool isKnown =
      sources.evaluate(indices, [&](const Shape &step, const Shape &block) {
        if (!visited.insert(block).second && block != current && keeps)
          throw error("block " + spell(block) + " of " + operand.name +
                      " comes back" + atStep(spellEach(step)) +
                      ", but what it held is not loaded again; the dimensions "
                      "that it accumulates over must be the grid's last");
        current = block;
      });
  if (!isKnown || operand.alias || operand.countsElements)
    return isKnown && !mayRepeat;
  Shape counts = limits();
  for (int64_t number = 0; number < productOf(counts); ++number)
    if (Shape block(delinearize(number, computeSuffixProduct(counts)));
        !visited.contains(block))
      throw error("block " + spell(block) + " of " + operand.name +
                  " is never written: no step of the grid has it. Extend the "
                  "grid, or alias an input to the output");
  return !mayRepeat;
}

} // namespace tpuc::mosaic
