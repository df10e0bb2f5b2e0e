/// Passes move and merge ops, so a compiled layer is not cut where the model's
/// was. It is a *segment*: the ops from the first call that came from layer 0
/// up to the first that came from layer 1, or the same number of ops after
/// those. If the two segments are alike, then the first leaves behind just what
/// the second takes, and the second leaves behind the same again. So any number
/// of copies can stand between them.

#include "compiler/fold/Stack.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/SignatureAttrs.h"

#include <spdlog/spdlog.h>

namespace tpuc {
namespace {

/// A value that one of the two segments has for itself.
struct Place {
  int segment;
  /// An argument's place among those of its layer, or else the op's in the
  /// segment.
  size_t position;
  std::optional<unsigned> resultNumber;

  bool isTwinOf(const Place &other) const {
    return position == other.position && resultNumber == other.resultNumber;
  }
};

/// Where the copies of a segment find one of its operands.
struct Source {
  /// Null unless all take the same value.
  Value shared;
  Place place;
  /// -1 for the previous layer, and 1 for the next.
  int distance = 0;
};

bool isOnlyAddress(Operation *op) {
  return isa<kernel::ViewOp, tensor::EmptyOp>(op);
}

class Unfolder {
public:
  Unfolder(const Stack &stack, func::FuncOp entry)
      : stack(stack), entry(entry), block(entry.front()),
        symbols(entry->getParentOp()), last(stack.removed + 1),
        layers(last + 1) {}

  /// These return the obstacle, if there is one.
  StringRef findSegments() {
    sinkAddresses();
    ops = llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
    auto startOf = [&](int64_t layer) -> size_t {
      size_t index = llvm::find_if(ops,
                                   [&](Operation *op) {
                                     return isa<kernel::CallOp>(op) &&
                                            layerOf(op) == layer;
                                   }) -
                     ops.begin();
      while (index > 0 && index < ops.size() && isOnlyAddress(ops[index - 1]))
        --index;
      return index;
    };
    first = startOf(0);
    size_t second = startOf(1);
    if (first >= second || 2 * second - first > ops.size())
      return "the layers' kernels are not in the model's order";
    length = second - first;
    for (int segment : {0, 1}) {
      int64_t layer = segment * last;
      layers[layer].assign(&ops[first + segment * length],
                           &ops[first + segment * length] + length);
      for (auto [position, op] : llvm::enumerate(layers[layer]))
        for (OpResult result : op->getResults())
          places[result] = {segment, position, result.getResultNumber()};
      for (auto [slot, number] : llvm::enumerate(stack.arguments[layer]))
        places[entry.getArgument(number)] = {segment, slot, std::nullopt};
    }
    return "";
  }

  StringRef compareSegments() {
    for (auto [a, b] : llvm::zip(layers[0], layers[last])) {
      if (!doTheSame(a, b))
        return "two equal layers were compiled differently";
      for (auto [x, y] : llvm::zip(a->getOperands(), b->getOperands())) {
        std::optional<Source> source = sourceOf(x, y);
        if (!source)
          return "two equal layers take their operands from different places";
        sources.push_back(*source);
      }
    }
    return "";
  }

  StringRef checkSurroundings() {
    for (auto [index, op] : llvm::enumerate(ops)) {
      bool isBefore = index < first;
      if (!isBefore && index < first + 2 * length)
        continue;
      if (std::optional<int64_t> layer = layerOf(op);
          layer && !isOnlyAddress(op) &&
          !op->hasTrait<OpTrait::ConstantLike>() &&
          (isBefore ? *layer >= 0 : *layer <= 0))
        return "a kernel has moved out of its layer";
      for (Value operand : op->getOperands())
        if (std::optional<Place> place = placeOf(operand);
            place && place->segment == (isBefore ? 1 : 0))
          return "a kernel outside the layers reads from a distant one";
    }
    for (const Shape &numbers :
         ArrayRef(stack.arguments).slice(1, stack.removed))
      for (int64_t number : numbers)
        if (!entry.getArgument(number).use_empty())
          return "an argument of a removed layer has been put to use";
    return findReturned();
  }

  void copyArguments() {
    SignatureAttrs marks(entry);
    for (int64_t layer = 1; layer < last; ++layer) {
      for (auto [own, model] :
           llvm::zip(stack.arguments[layer], stack.arguments[last])) {
        entry.getArgument(own).setType(entry.getArgument(model).getType());
        marks.arguments[own] = renamed(marks.arguments[model],
                                       marks.arguments[own].get(attr::name));
      }
    }
  }

  void copySegments() {
    OpBuilder builder(layers[last].front());
    for (int64_t layer = 1; layer < last; ++layer) {
      for (auto [op, followed] : llvm::zip(layers[last], layers[0])) {
        layers[layer].push_back(builder.clone(*op));
        // Like the first segment, each copy has an equal layer after it.
        if (auto call = dyn_cast<kernel::CallOp>(layers[layer].back()))
          call.setWorkAttr(cast<kernel::CallOp>(followed).getWorkAttr());
      }
    }
    for (int64_t layer = 0; layer <= last; ++layer) {
      const Source *source = sources.begin();
      for (Operation *op : layers[layer])
        for (OpOperand &operand : op->getOpOperands())
          if (Value value = valueIn(layer, *source++))
            operand.set(value);
    }
  }

  void copyResults() {
    SmallVector<DictionaryAttr> marks = stack.resultMarks;
    for (auto [number, folded] : llvm::enumerate(foldedNumbers))
      if (folded >= 0)
        marks[number] = entry.getResultAttrDict(folded);
    for (int64_t layer = 0; layer <= last; ++layer) {
      for (auto [own, model, source] : llvm::zip(
               stack.results[layer], stack.results[last], resultSources)) {
        if (Value value = valueIn(layer, source))
          returned[own] = value;
        marks[own] = renamed(marks[model], marks[own].get(attr::name))
                         .getDictionary(entry.getContext());
      }
    }
    block.back().setOperands(returned);
    updateSignature(entry);
    entry.setAllResultAttrs(marks);
  }

  LogicalResult
  relabel(function_ref<LogicalResult(kernel::CallOp, int64_t)> rename) {
    // The shift is from the op's tag to its layer in the whole model.
    auto move = [&](Operation *op, int64_t shift) {
      op->setLoc(stack.relocate(op->getLoc(), shift));
      auto call = dyn_cast<kernel::CallOp>(op);
      if (call && call.getChannel() != 0)
        call.setChannel(call.getChannel() + shift * channelsEach.value_or(0));
      return !call || succeeded(rename(call, shift));
    };
    bool isNamed = true;
    for (auto [index, op] : llvm::enumerate(ops))
      isNamed &= move(op, index < first + length ? 0 : stack.removed);
    for (int64_t layer = 1; layer < last; ++layer)
      for (Operation *op : layers[layer])
        isNamed &= move(op, layer - 1);
    return success(isNamed);
  }

private:
  /// Some passes put these at the start of the block, where they would belong
  /// to no segment.
  void sinkAddresses() {
    DenseSet<Operation *> placed;
    for (Operation *user : llvm::to_vector(llvm::make_pointer_range(block))) {
      if (isOnlyAddress(user))
        continue;
      for (Value operand : user->getOperands()) {
        Operation *next = user;
        for (Operation *op = operand.getDefiningOp();
             op && isOnlyAddress(op) && placed.insert(op).second;
             op = op->getNumOperands() == 1 ? op->getOperand(0).getDefiningOp()
                                            : nullptr)
          op->moveBefore(std::exchange(next, op));
      }
    }
  }

  std::optional<int64_t> layerOf(Operation *op) const {
    std::optional<LayerTag> tag = LayerTag::of(op->getLoc());
    return tag && tag->stack == stack.number ? std::optional(tag->layer)
                                             : std::nullopt;
  }

  std::optional<Place> placeOf(Value value) const {
    auto found = places.find(value);
    return found == places.end() ? std::nullopt : std::optional(found->second);
  }

  bool doTheSame(Operation *a, Operation *b) {
    if (a->getName() != b->getName() || a->getNumRegions() > 0 ||
        isa<kernel::ControlOp>(a) ||
        a->getResultTypes() != b->getResultTypes() ||
        a->getOperandTypes() != b->getOperandTypes())
      return false;
    auto x = dyn_cast<kernel::CallOp>(a), y = dyn_cast<kernel::CallOp>(b);
    if (!x)
      return a->getAttrDictionary() == b->getAttrDictionary();
    if (x.getChannel() != 0 || y.getChannel() != 0) {
      int64_t step = y.getChannel() - x.getChannel();
      if (step <= 0 ||
          std::exchange(channelsEach, step).value_or(step) != step ||
          y.getChannel() + last * step > tpusim::iciSemaphoreCount / 2)
        return false;
    }
    auto attributesOf = [](Operation *op) {
      NamedAttrList list(op->getAttrDictionary());
      // The second segment's work may have no reader to be fused with.
      for (StringRef name : {"callee", "label", "channel", "sym_name", "work"})
        list.erase(name);
      return list;
    };
    Operation *f = symbols.lookup(x.getCallee()),
              *g = symbols.lookup(y.getCallee());
    return attributesOf(a) == attributesOf(b) &&
           attributesOf(f) == attributesOf(g) && haveEqualRegions(f, g);
  }

  /// From an operand in the first segment, and the same one in the second.
  std::optional<Source> sourceOf(Value a, Value b) const {
    std::optional<Place> x = placeOf(a), y = placeOf(b);
    if (a == b)
      return x ? std::nullopt : std::optional(Source{a});
    if (x && y)
      return x->segment == 0 && y->segment == 1 && x->isTwinOf(*y)
                 ? std::optional(Source{nullptr, *x})
                 : std::nullopt;
    if (y && y->segment == 0)
      return Source{nullptr, *y, -1};
    if (x && x->segment == 1)
      return Source{nullptr, *x, 1};
    return std::nullopt;
  }

  /// Null where the operand lies outside the segments, and so stays as it is.
  Value valueIn(int64_t layer, const Source &source) {
    layer += source.distance;
    if (source.shared || layer < 0 || layer > last)
      return source.shared;
    const Place &place = source.place;
    return place.resultNumber
               ? Value(layers[layer][place.position]->getResult(
                     *place.resultNumber))
               : entry.getArgument(stack.arguments[layer][place.position]);
  }

  StringRef findReturned() {
    foldedNumbers.assign(stack.resultMarks.size(), 0);
    for (const Shape &numbers : ArrayRef(stack.results).slice(1, stack.removed))
      for (int64_t number : numbers)
        foldedNumbers[number] = -1;
    int64_t count = 0;
    for (int64_t &folded : foldedNumbers) {
      folded = folded < 0 ? folded : count++;
      returned.push_back(folded < 0 ? Value()
                                    : block.back().getOperand(folded));
    }
    for (auto [a, b] : llvm::zip(stack.results[0], stack.results[last])) {
      std::optional<Source> source = sourceOf(returned[a], returned[b]);
      if (!source || source->shared ||
          !areMarkedAlike(entry.getResultAttrDict(foldedNumbers[a]),
                          entry.getResultAttrDict(foldedNumbers[b])))
        return "two equal layers make their results in different places";
      resultSources.push_back(*source);
    }
    for (auto [a, b] : llvm::zip(stack.arguments[0], stack.arguments[last]))
      if (!areMarkedAlike(entry.getArgAttrDict(a), entry.getArgAttrDict(b)))
        return "two equal layers store their arguments differently";
    return "";
  }

  static NamedAttrList renamed(NamedAttrList marks, Attribute name) {
    marks.set(attr::name, name);
    return marks;
  }

  const Stack &stack;
  func::FuncOp entry;
  Block &block;
  SymbolTable symbols;
  /// The layer of the second segment.
  int64_t last;
  /// As they were before any copy.
  SmallVector<Operation *> ops;
  size_t first = 0, length = 0;
  /// The segment of each layer.
  std::vector<SmallVector<Operation *>> layers;
  DenseMap<Value, Place> places;
  /// For all operands of a segment in order, and for a layer's results.
  SmallVector<Source> sources, resultSources;
  /// By how much the semaphores of collectives advance in a layer.
  std::optional<int64_t> channelsEach;
  /// For each result of the whole model.
  Shape foldedNumbers;
  SmallVector<Value> returned;
};

} // namespace

LogicalResult Stack::unfold(
    func::FuncOp entry,
    function_ref<LogicalResult(kernel::CallOp, int64_t)> rename) const {
  Unfolder unfolder(*this, entry);
  for (auto check : {&Unfolder::findSegments, &Unfolder::compareSegments,
                     &Unfolder::checkSurroundings}) {
    if (StringRef obstacle = (unfolder.*check)(); !obstacle.empty()) {
      spdlog::debug("all layers are compiled, since {}", obstacle.str());
      return failure();
    }
  }
  unfolder.copyArguments();
  unfolder.copySegments();
  unfolder.copyResults();
  return unfolder.relabel(rename);
}

} // namespace tpuc
