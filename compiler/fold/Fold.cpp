#include "compiler/fold/Stack.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/Stablehlo.h"

namespace tpuc {
namespace {

/// Whether each element of the result depends on every operand. If not, a later
/// pass may take the result apart again, and follow one operand alone.
bool mixesOperands(Operation *op) {
  if (op->getNumResults() != 1)
    return false;
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return llvm::all_of(structured.getDpsInputOperands(), [&](OpOperand *use) {
      return structured.payloadUsesValueFromOperand(use);
    });
  return (op->hasTrait<Pointwise>() && !isa<stablehlo::SelectOp>(op)) ||
         isa<stablehlo::DotGeneralOp, stablehlo::ConvolutionOp,
             stablehlo::GatherOp, stablehlo::CustomCallOp, chlo::RaggedDotOp>(
             op);
}

class Folder {
public:
  Folder(func::FuncOp entry, ArrayRef<Operation *> ops, EqualLayers layers,
         Stack &stack)
      : entry(entry), ops(ops), layers(layers), period(layers.period),
        stack(stack) {
    for (auto [index, op] : llvm::enumerate(ops))
      indexOf[op] = static_cast<int64_t>(index);
  }

  /// An argument belongs to the layer that uses it first. The next may use it
  /// too, since a period need not start where the model's own layers do.
  bool findArguments() {
    DenseSet<Value> owned;
    for (int64_t position = 0; position < period; ++position) {
      for (OpOperand &use : opAt(0, position)->getOpOperands()) {
        auto inLayer = [&](int64_t layer) {
          return opAt(layer, position)->getOperand(use.getOperandNumber());
        };
        if (!isa<BlockArgument>(use.get()) || use.get() == inLayer(1) ||
            owned.contains(use.get()) || firstLayerUsing(use.get()) < 0)
          continue;
        for (int64_t layer = 0; layer <= lastLayer(); ++layer) {
          auto argument = cast<BlockArgument>(inLayer(layer));
          if (!owned.insert(argument).second ||
              !isOnlyUsedNear(argument, layer))
            return false;
          slotOf[argument] = {layer, stack.arguments[layer].size()};
          stack.arguments[layer].push_back(argument.getArgNumber());
        }
      }
    }
    return true;
  }

  /// Every layer must take the same of its own and of the previous layer's
  /// values. Integers may not pass from one to the next, since what the
  /// compiler knows of their range in the first layers need not last.
  bool areOperandsAlike() const {
    for (int64_t layer = 1; layer < lastLayer(); ++layer) {
      for (int64_t position = 0; position < period; ++position) {
        for (auto [a, b] :
             llvm::zip(opAt(layer, position)->getOperands(),
                       opAt(layer + 1, position)->getOperands())) {
          if (a == b ? a.getDefiningOp() && layerOf(a.getDefiningOp()) >= 0
                     : !isSameRole(a, b, layer))
            return false;
        }
      }
    }
    return true;
  }

  /// Unfolding repeats only the kernels that lie between two layers. Passes
  /// could merge a chain such as `z = sin(z)` across all layers into one kernel
  /// elsewhere, or into a view or a constant, and its removed steps would be
  /// lost. So every value that varies must depend on an argument of its own
  /// layer or of the one before. Unfolding notices if a use of those moves.
  bool areValuesTiedToTheirLayers() const {
    // The latest layer on whose arguments all of a result's elements depend.
    // Results that are the same in every layer have none.
    DenseMap<Operation *, std::optional<int64_t>> ties;
    auto tieOf = [&](Value value) -> std::optional<int64_t> {
      if (auto slot = slotOf.find(value); slot != slotOf.end())
        return slot->second.first;
      auto known = ties.find(value.getDefiningOp());
      return known == ties.end() ? -1 : known->second;
    };
    for (int64_t layer : {0, 1}) {
      for (int64_t position = 0; position < period; ++position) {
        Operation *op = opAt(layer, position);
        Shape sources;
        for (auto [own, other] : llvm::zip(
                 op->getOperands(), opAt(1 - layer, position)->getOperands()))
          if (std::optional<int64_t> tie = tieOf(own); tie && own != other)
            sources.push_back(*tie);
        std::optional<int64_t> &tie = ties[op];
        if (!sources.empty())
          tie = mixesOperands(op) ? std::ranges::max(sources)
                                  : std::ranges::min(sources);
        if (tie && *tie < layer - 1)
          return false;
      }
    }
    return true;
  }

  bool findResults() {
    Operation *terminator = &entry.front().back();
    findInvariants();
    for (int64_t layer = 0; layer <= lastLayer(); ++layer) {
      SmallVector<std::pair<int64_t, unsigned>> returned;
      for (int64_t position = 0; position < period; ++position) {
        for (OpOperand &use : opAt(layer, position)->getUses()) {
          if (use.getOwner() == terminator) {
            if (isInvariant[position])
              continue;
            returned.emplace_back(position,
                                  cast<OpResult>(use.get()).getResultNumber());
            stack.results[layer].push_back(use.getOperandNumber());
          } else if (layer < lastLayer() &&
                     (layerOf(use.getOwner()) > layer + 1 ||
                      use.getOwner()->getBlock() != &entry.front())) {
            return false;
          }
        }
      }
      if (layer == 0)
        returnedByFirst = returned;
      if (returned != returnedByFirst ||
          !llvm::equal(stack.results[layer], stack.results[0],
                       [&](int64_t a, int64_t b) {
                         return areMarkedAlike(entry.getResultAttrDict(a),
                                               entry.getResultAttrDict(b));
                       }))
        return false;
    }
    return true;
  }

  void apply() {
    for (Operation *op : ops.slice(layers.first, layers.end - layers.first))
      stack.locations.push_back(op->getLoc());
    entry.getAllResultAttrs(stack.resultMarks);

    for (int64_t position = 0; position < period; ++position)
      for (OpOperand &use : opAt(lastLayer(), position)->getOpOperands())
        use.set(withoutRemoved(use.get()));
    for (OpOperand &use : entry.front().back().getOpOperands())
      if (auto result = dyn_cast<OpResult>(use.get()))
        if (int64_t layer = layerOf(result.getOwner());
            layer >= 1 && layer <= stack.removed)
          use.set(
              ops[indexOf.at(result.getOwner()) - layer * period]->getResult(
                  result.getResultNumber()));
    llvm::BitVector gone(entry.getNumResults());
    for (const Shape &numbers : ArrayRef(stack.results).slice(1, stack.removed))
      for (int64_t number : numbers)
        gone.set(number);
    entry.front().back().eraseOperands(gone);
    (void)entry.eraseResults(gone);

    for (int64_t index = layers.end; index-- > layers.first;) {
      int64_t layer = (index - layers.first) / period - 1;
      if (layer >= 1 && layer <= stack.removed) {
        ops[index]->erase();
        continue;
      }
      LayerTag tag = {stack.number, layer - (layer > 0 ? stack.removed : 0),
                      (index - layers.first) % period,
                      layer == lastLayer() ? 1 + stack.removed : 1};
      ops[index]->setLoc(tag.attachTo(ops[index]->getLoc()));
    }
  }

private:
  int64_t lastLayer() const { return stack.removed + 1; }
  Operation *opAt(int64_t layer, int64_t position) const {
    return ops[layers.first + (layer + 1) * period + position];
  }
  /// All before layer 0 counts as -1.
  int64_t layerOf(Operation *op) const {
    Operation *outer = func::FuncOp(entry).front().findAncestorOpInBlock(*op);
    return std::max<int64_t>(indexOf.at(outer) - layers.first, 0) / period - 1;
  }

  /// Some ops give the same value in every layer, such as a cache's new length.
  /// All their results stay, since later passes compute them together.
  void findInvariants() {
    for (int64_t position = 0; position < period; ++position) {
      Operation *op = opAt(1, position);
      isInvariant.push_back(
          isMemoryEffectFree(op) &&
          llvm::equal(
              op->getOperands(), opAt(0, position)->getOperands(),
              [&](Value a, Value b) {
                Operation *source = a.getDefiningOp();
                return a == b ||
                       (source && layerOf(source) == 1 &&
                        isInvariant[(indexOf.at(source) - layers.first) %
                                    period]);
              }));
    }
  }

  int64_t firstLayerUsing(Value argument) const {
    int64_t first = INT64_MAX;
    for (Operation *user : argument.getUsers())
      first = std::min(first, layerOf(user));
    return first;
  }

  bool isOnlyUsedNear(Value argument, int64_t layer) const {
    return llvm::all_of(argument.getUsers(), [&](Operation *user) {
      return !isa<func::ReturnOp>(user) && user->getParentOp() == entry &&
             (layerOf(user) == layer || layerOf(user) == layer + 1);
    });
  }

  /// `a` is an operand in `layer`, and `b` is the same operand in the next.
  bool isSameRole(Value a, Value b, int64_t layer) const {
    if (Operation *op = a.getDefiningOp())
      return layerOf(op) == layer || (layerOf(op) == layer - 1 &&
                                      isa<FloatType>(getElementTypeOrSelf(a)));
    auto x = slotOf.find(a), y = slotOf.find(b);
    return x != slotOf.end() && y != slotOf.end() &&
           y->second == std::pair(x->second.first + 1, x->second.second);
  }

  /// What the last layer takes from the one before, it now takes from layer 0.
  Value withoutRemoved(Value value) {
    if (auto result = dyn_cast<OpResult>(value))
      return layerOf(result.getOwner()) == stack.removed
                 ? ops[indexOf.at(result.getOwner()) - stack.removed * period]
                       ->getResult(result.getResultNumber())
                 : value;
    auto slot = slotOf.find(value);
    return slot != slotOf.end() && slot->second.first == stack.removed
               ? entry.getArgument(stack.arguments[0][slot->second.second])
               : value;
  }

  func::FuncOp entry;
  ArrayRef<Operation *> ops;
  EqualLayers layers;
  int64_t period;
  Stack &stack;
  DenseMap<Operation *, int64_t> indexOf;
  /// The layer of an argument, and its place among that layer's.
  DenseMap<Value, std::pair<int64_t, size_t>> slotOf;
  SmallVector<std::pair<int64_t, unsigned>> returnedByFirst;
  /// By position.
  std::vector<bool> isInvariant;
};

} // namespace

std::optional<Stack> Stack::fold(func::FuncOp entry, ArrayRef<Operation *> ops,
                                 EqualLayers layers, int64_t number) {
  // Three periods and a quarter are left, or up to one more.
  Stack stack = {number, layers.period,
                 (4 * (layers.end - layers.first) / layers.period - 13) / 4};
  stack.arguments.resize(stack.removed + 2);
  stack.results.resize(stack.removed + 2);
  Folder folder(entry, ops, layers, stack);
  if (!folder.findArguments() || !folder.areOperandsAlike() ||
      !folder.areValuesTiedToTheirLayers() || !folder.findResults())
    return std::nullopt;
  folder.apply();
  return stack;
}

Location Stack::relocate(Location location, int64_t shift) const {
  return LayerTag::replaceIn(
      location, [&](LayerTag tag, FusedLoc tagged) -> Location {
        if (tag.stack != number)
          return tagged;
        int64_t index = (tag.layer + shift + 1) * period + tag.position;
        return index >= 0 && index < std::ssize(locations)
                   ? locations[index]
                   : tagged.getLocations()[0];
      });
}

} // namespace tpuc
