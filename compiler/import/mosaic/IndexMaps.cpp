#include "compiler/import/mosaic/IndexMaps.h"

#include "compiler/analysis/ConstantFolder.h"
#include "compiler/builders/GridStep.h"

#include <set>

namespace tpuc::mosaic {
namespace {

constexpr int64_t maxEvaluations = 1 << 16;

/// The dimensions of the grid that some values depend on, and whether the
/// values can be computed at compile time.
struct Sources {
  Sources(ValueRange values, ArrayRef<int64_t> grid)
      : extents(grid.size(), 1), dims(grid.size()) {
    SmallVector<Value> pending(values);
    DenseSet<Operation *> seen;
    while (!pending.empty()) {
      Value value = pending.pop_back_val();
      if (Operation *op = value.getDefiningOp()) {
        isKnown &= isa<arith::ArithDialect>(op->getDialect());
        if (seen.insert(op).second)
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
    for (int64_t number = 0; number < productOf(extents); ++number) {
      Shape step(delinearize(number, computeSuffixProduct(extents)));
      ConstantFolder folder;
      for (BlockArgument argument : arguments)
        folder.assume(argument,
                      IntegerAttr::get(argument.getType(),
                                       step[argument.getArgNumber()]));
      Shape results;
      for (Value value : values) {
        std::optional<int64_t> result = folder.integer(value);
        if (!result)
          return false;
        results.push_back(*result);
      }
      visit(step, results);
    }
    return true;
  }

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
  // If the map ignores a dimension of the grid, the blocks along all later
  // dimensions are visited again. Two steps along it are enough to show that.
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
