#include "compiler/shard/Strips.h"

#include "compiler/builders/StablehloBuilder.h"
#include "compiler/collectives/ProcessGrid.h"
#include "sim/cost/MatrixUnitSpec.h"

#include <deque>

namespace tpuc::shard {

using namespace stablehlo;

static int64_t attributeOf(Operation *op, StringRef name) {
  auto number = op->getAttrOfType<IntegerAttr>(name);
  return number ? number.getInt() : -1;
}

/// The number of groups that a collective adds to a dimension of its operand
/// and of its result, because it scatters or gathers along that dimension.
static std::array<int64_t, 2> chipsAlong(Operation *op, int64_t dim) {
  auto along = [&](StringRef name, StringRef other) {
    return attributeOf(op, name) == dim || attributeOf(op, other) == dim
               ? groupSizeOf(op)
               : 1;
  };
  return {along("scatter_dimension", "split_dimension"),
          along("all_gather_dim", "concat_dimension")};
}

/// The cut that selects the same elements, in row-major order, in another
/// shape.
static Cut reshaped(Cut cut, ArrayRef<int64_t> from, ArrayRef<int64_t> to,
                    int64_t count) {
  int64_t groups = productOf(from.take_front(cut.dim)) * cut.groups;
  for (auto [dim, extent] : llvm::enumerate(to)) {
    if (extent % (groups * count) == 0)
      return {static_cast<int64_t>(dim), groups};
    if (groups % extent != 0)
      break;
    groups /= extent;
  }
  return {};
}

/// Whether the op is a batched product with one tensor that is far larger than
/// the other two, as the scores of attention are. Fusion keeps such a tensor
/// out of memory, and cutting anything but the batch would stand in its way.
static bool hasScores(Operation *op) {
  auto dot = dyn_cast<DotGeneralOp>(op);
  if (!dot ||
      dot.getDotDimensionNumbers().list("lhs_batching_dimensions").empty())
    return false;
  int64_t all = 0, largest = 0;
  for (Value tensor : tensorsOf(op)) {
    all += productOf(shapeOf(tensor));
    largest = std::max(largest, productOf(shapeOf(tensor)));
  }
  return largest > all - largest;
}

/// The rows or columns that one operand of a product gives to the result.
static int64_t freeExtentOf(const Rule &rule, size_t operand) {
  int64_t extent = 1;
  for (int64_t factor : rule.ties[operand])
    if (factor >= 0 && !llvm::is_contained(rule.ties[1 - operand], factor))
      extent *= rule.factors[factor].size;
  return extent;
}

static bool isAnchor(Operation *op) {
  return isCollective(op) || isContraction(op);
}

/// How all of an op's tensors are cut if one of them is, provided that the op
/// can then run strip by strip.
std::optional<Strips::Cuts> Strips::follow(Operation *op, size_t tensor,
                                           Cut cut) const {
  SmallVector<Value> tensors = tensorsOf(op);
  Cuts all(tensors.size());
  if (op->getNumResults() == 0 || inputsOf(op).size() > op->getNumOperands())
    return std::nullopt;
  if (isa<AllGatherOp, AllReduceOp, AllToAllOp, CollectivePermuteOp,
          ReduceScatterOp>(op)) {
    std::array<int64_t, 2> chips = chipsAlong(op, cut.dim);
    if (tensors.size() != 2 || cut.groups % chips[tensor] != 0)
      return std::nullopt;
    for (size_t side : {0, 1})
      all[side] = {cut.dim, cut.groups / chips[tensor] * chips[side]};
  } else if (isa<ReshapeOp>(op)) {
    all[tensor] = cut;
    all[1 - tensor] = reshaped(cut, shapeOf(tensors[tensor]),
                               shapeOf(tensors[1 - tensor]), count);
    if (!all[1 - tensor])
      return std::nullopt;
  } else if (op->hasTrait<Pointwise>() ||
             isa<BroadcastInDimOp, ConcatenateOp, ConvolutionOp, DotGeneralOp,
                 PadOp, ReduceOp, ReverseOp, SliceOp, TransposeOp>(op)) {
    const Rule &rule = costs.ruleOf(op);
    int64_t factor = rule.ties[tensor][cut.dim];
    if (factor < 0 || rule.factors[factor].reduces ||
        rule.factors[factor].mustDivide)
      return std::nullopt;
    for (auto [own, ties] : llvm::zip(all, rule.ties))
      if (const auto *dim = llvm::find(ties, factor); dim != ties.end())
        own = {dim - ties.begin(), cut.groups};
    // A narrow strip would leave the MXUs waiting for their tiles or, if they
    // are small, for the scalar unit.
    int64_t least = std::max<int64_t>(
        2 * tpusim::MatrixUnitSpec(costs.target).alignment(), 64);
    if (isContraction(op) && !(all[0] && all[1]) &&
        (hasScores(op) || freeExtentOf(rule, all[0] ? 0 : 1) < least * count))
      return std::nullopt;
  } else {
    return std::nullopt;
  }
  for (auto [i, own] : llvm::enumerate(all)) {
    ArrayRef<int64_t> shape = shapeOf(tensors[i]);
    if (own ? own.dim >= std::ssize(shape) || productOf(shape) == 0 ||
                  shape[own.dim] % (own.groups * count) != 0
            : i >= op->getNumOperands())
      return std::nullopt;
  }
  return all;
}

Strips::Strips(TaskCosts &costs, Operation *collective, int64_t dim,
               int64_t count, int64_t reach)
    : costs(costs), count(count) {
  if (std::optional<Cuts> first =
          follow(collective, 0, {dim, chipsAlong(collective, dim)[0]}))
    grow(collective, *first, reach);
  ordered = llvm::to_vector(llvm::make_first_range(cuts));
  llvm::sort(ordered, std::mem_fn(&Operation::isBeforeInBlock));
  trim();
  if (llvm::none_of(ordered, isContraction))
    ordered.clear();
}

/// Spreads the cut breadth first, to both producers and users. The first cut
/// that reaches an op is the one that it gets.
void Strips::grow(Operation *collective, Cuts first, int64_t reach) {
  cuts[collective] = std::move(first);
  // Each member comes with the number of products since the last collective.
  std::deque<std::pair<Operation *, int64_t>> pending = {{collective, 0}};
  for (; !pending.empty(); pending.pop_front()) {
    auto [member, products] = pending.front();
    auto offer = [&](Operation *op, size_t tensor, Cut cut) {
      if (!op || op->getBlock() != member->getBlock() || cuts.contains(op) ||
          (isContraction(op) && products == reach))
        return;
      if (std::optional<Cuts> own = follow(op, tensor, cut)) {
        cuts[op] = std::move(*own);
        pending.emplace_back(
            op, isCollective(op) ? 0 : products + (isContraction(op) ? 1 : 0));
      }
    };
    for (auto [i, tensor] : llvm::enumerate(tensorsOf(member))) {
      Cut cut = cuts[member][i];
      if (!cut)
        continue;
      if (auto result = dyn_cast<OpResult>(tensor))
        offer(result.getOwner(),
              result.getOwner()->getNumOperands() + result.getResultNumber(),
              cut);
      if (i >= member->getNumOperands())
        for (OpOperand &use : tensor.getUses())
          offer(use.getOwner(), use.getOperandNumber(), cut);
    }
  }
}

/// Drops the ops at the fringe that gain nothing from strips. Those are the ops
/// before the first product or collective, and at the other end the views and
/// the ops that would make the joined tensor larger.
void Strips::trim() {
  for (Operation *op : ordered)
    if (!isAnchor(op) &&
        llvm::none_of(op->getOpOperands(),
                      [&](OpOperand &use) { return passesStrips(use); }))
      cuts.erase(op);
  for (Operation *op : llvm::reverse(ordered)) {
    if (!cuts.contains(op) || isAnchor(op) ||
        llvm::any_of(op->getUses(),
                     [&](OpOperand &use) { return passesStrips(use); }))
      continue;
    int64_t bytes = 0;
    for (OpOperand &use : op->getOpOperands())
      bytes += passesStrips(use) ? byteSizeOf(use.get()) : 0;
    if (isa<ReshapeOp, SliceOp, TransposeOp>(op) ||
        byteSizeOf(op->getResult(0)) > bytes)
      cuts.erase(op);
  }
  llvm::erase_if(ordered, [&](Operation *op) { return !cuts.contains(op); });
}

Cut Strips::cutOf(Value value) const {
  auto known = cuts.find(value.getDefiningOp());
  if (known == cuts.end())
    return {};
  return known->second[known->first->getNumOperands() +
                       cast<OpResult>(value).getResultNumber()];
}

bool Strips::passesStrips(OpOperand &use) const {
  auto user = cuts.find(use.getOwner());
  Cut cut = cutOf(use.get());
  return cut && user != cuts.end() &&
         user->second[use.getOperandNumber()] == cut;
}

bool Strips::isJoined(Value result) const {
  return !llvm::all_of(result.getUses(),
                       [&](OpOperand &use) { return passesStrips(use); });
}

Shape Strips::stripShapeOf(Value tensor, Cut cut) const {
  Shape shape(shapeOf(tensor));
  if (cut)
    shape[cut.dim] /= count;
  return shape;
}

/// Members run in stages. A stage is some products, and the collectives and
/// other ops up to the next product. It runs for one strip after the other, so
/// that the first strip's collective starts as early as it can. A stage also
/// ends where some op needs one of its results whole.
void Strips::walk(ArrayRef<Operation *> ops, const Visitor &visitor) const {
  llvm::SetVector<Operation *> stage;
  bool communicates = false;
  auto endStage = [&](Operation *next) {
    for (int64_t strip = 0; strip < count; ++strip)
      for (Operation *member : stage)
        visitor.strip(member, strip, next);
    for (Operation *member : stage.takeVector())
      for (Value result : member->getResults())
        if (isJoined(result))
          visitor.join(result, next);
    communicates = false;
  };
  for (Operation *op : ops) {
    bool isMember = cuts.contains(op), needsWhole = false;
    for (auto [i, input] : llvm::enumerate(inputsOf(op)))
      needsWhole |= stage.contains(input.getDefiningOp()) &&
                    !(isMember && passesStrips(op->getOpOperand(i)));
    if (needsWhole || isa<OptimizationBarrierOp>(op) ||
        (isMember && communicates && isContraction(op)))
      endStage(op);
    if (!isMember) {
      visitor.other(op);
      continue;
    }
    stage.insert(op);
    communicates |= isCollective(op);
    if (op == ordered.back())
      endStage(op->getNextNode());
  }
}

std::vector<Task> Strips::tasksOf(ArrayRef<Operation *> ops) const {
  constexpr int64_t whole = -1;
  // The scalar unit's time to call a kernel, and to queue its first commands.
  constexpr double callCycles = 200;
  const Target &target = costs.target;
  std::vector<Task> tasks;
  DenseMap<std::pair<Operation *, int64_t>, size_t> numbers;
  DenseMap<Value, size_t> joins;
  auto add = [&](Task task) {
    tasks.push_back(std::move(task));
    return tasks.size() - 1;
  };
  auto needWhole = [&](Task &task, Value value) {
    if (auto join = joins.find(value); join != joins.end())
      task.needs.push_back(join->second);
    else if (auto known = numbers.find({value.getDefiningOp(), whole});
             known != numbers.end())
      task.needs.push_back(known->second);
  };
  auto addStrip = [&](Operation *member, int64_t strip, Operation *) {
    const Cuts &own = cuts.at(member);
    SmallVector<Shape, 3> shapes;
    for (auto [tensor, cut] : llvm::zip(tensorsOf(member), own))
      shapes.push_back(stripShapeOf(tensor, cut));
    Task task = costs.taskOf(member, shapes);
    task.cycles += isAnchor(member) && strip > 0
                       ? callCycles + kernelStartCyclesOf(target)
                       : 0;
    for (auto [use, cut] : llvm::zip(member->getOpOperands(), own)) {
      Value operand = use.get();
      Operation *producer = operand.getDefiningOp();
      if (passesStrips(use)) {
        task.needs.push_back(numbers.at({producer, strip}));
        continue;
      }
      // A strip is copied out of its tensor unless strides can express it, and
      // a collective takes only whole tensors. An operand that all strips share
      // is stored, although it might have been fused into a single product.
      bool isCopied = cut ? !isa_and_nonnull<BroadcastInDimOp>(producer) &&
                                (cut.groups > 1 || isCollective(member))
                          : isContraction(member) && producer &&
                                producer->hasOneUse() &&
                                producer->hasTrait<Pointwise>();
      Task copy = {isCopied ? copyCyclesOf(target, byteSizeOf(operand) / count)
                            : 0};
      needWhole(isCopied ? copy : task, operand);
      if (isCopied)
        task.needs.push_back(add(copy));
    }
    numbers[{member, strip}] = add(task);
  };
  // A kernel can write its strip straight into the joined tensor, which may
  // then not be fused with its users. The result of a collective is copied.
  auto addJoin = [&](Value result, Operation *) {
    Operation *member = result.getDefiningOp();
    Task joined;
    for (int64_t strip = 0; strip < count; ++strip)
      joined.needs.push_back(
          add({copyCyclesOf(target, byteSizeOf(result) / count) /
                   (isCollective(member) ? 1 : 2),
               false,
               {numbers.at({member, strip})}}));
    joins[result] = add(joined);
  };
  auto addOther = [&](Operation *op) {
    Task task = costs.taskOf(op);
    for (Value input : inputsOf(op))
      needWhole(task, input);
    numbers[{op, whole}] = add(task);
  };
  walk(ops, {addStrip, addJoin, addOther});
  return tasks;
}

void Strips::rewrite() const {
  std::map<std::tuple<void *, Cut, int64_t>, Value> strips;
  DenseMap<Value, Value> joins;
  auto withGroups = [](StablehloBuilder &at, Value tensor, Cut cut) {
    Shape shape(shapeOf(tensor));
    shape[cut.dim] /= cut.groups;
    shape.insert(shape.begin() + cut.dim, cut.groups);
    return at.reshape(tensor, shape);
  };
  std::function<void(Operation *, const Cuts &, int64_t, Operation *)> clone;
  auto stripOf = [&](Value tensor, Cut cut, int64_t strip, Operation *next) {
    Value all = joins.lookup_or(tensor, tensor);
    if (!cut)
      return all;
    Value &known = strips[{tensor.getAsOpaquePointer(), cut, strip}];
    // A smaller broadcast costs nothing, whereas a slice might be copied.
    if (auto broadcast = tensor.getDefiningOp<BroadcastInDimOp>();
        !known && broadcast && !cuts.contains(broadcast))
      if (std::optional<Cuts> own = follow(broadcast, 1, cut))
        clone(broadcast, *own, strip, next);
    if (known)
      return known;
    StablehloBuilder at(next);
    at.location = tensor.getLoc();
    int64_t size = shapeOf(all)[cut.dim] / cut.groups / count;
    return known = at.reshape(at.slice(withGroups(at, all, cut), cut.dim + 1,
                                       strip * size, (strip + 1) * size),
                              stripShapeOf(all, cut));
  };
  clone = [&](Operation *op, const Cuts &own, int64_t strip, Operation *next) {
    SmallVector<Value> operands;
    for (auto [operand, cut] : llvm::zip(op->getOperands(), own))
      operands.push_back(stripOf(operand, cut, strip, next));
    Operation *copy = OpBuilder(next).clone(*op);
    copy->setOperands(operands);
    for (auto [old, result, cut] :
         llvm::zip(op->getResults(), copy->getResults(),
                   ArrayRef(own).drop_front(operands.size()))) {
      result.setType(
          StablehloBuilder::typeOf(old).clone(stripShapeOf(old, cut)));
      strips[{old.getAsOpaquePointer(), cut, strip}] = result;
    }
    if (auto slice = dyn_cast<SliceOp>(copy)) {
      Shape limits(slice.getLimitIndices());
      limits[own.front().dim] /= count;
      slice.setLimitIndices(limits);
    }
  };
  auto addStrip = [&](Operation *member, int64_t strip, Operation *next) {
    clone(member, cuts.at(member), strip, next);
  };
  auto addJoin = [&](Value result, Operation *next) {
    StablehloBuilder at(result.getDefiningOp());
    at.builder.setInsertionPoint(next);
    Cut cut = cutOf(result);
    SmallVector<Value> parts;
    for (int64_t strip = 0; strip < count; ++strip)
      parts.push_back(withGroups(at, stripOf(result, cut, strip, next), cut));
    joins[result] =
        at.reshape(concatenate(at, parts, cut.dim + 1), shapeOf(result));
  };
  SmallVector<Operation *> ops = {ordered.front()};
  while (ops.back() != ordered.back())
    ops.push_back(ops.back()->getNextNode());
  walk(ops, {addStrip, addJoin, [](Operation *) {}});
  for (Operation *member : llvm::reverse(ordered)) {
    for (Value result : member->getResults())
      if (Value joined = joins.lookup(result))
        result.replaceAllUsesWith(joined);
    costs.forget(member);
    member->erase();
  }
}

} // namespace tpuc::shard
