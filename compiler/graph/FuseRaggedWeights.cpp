/// Moves the arithmetic that makes a ragged product's weights into the product,
/// which then does it only for the groups that have rows. Take
///
///   w[g, k, n] = float(q[g, k, n]) * scale[g, k / 128, n / 128]
///
/// The model writes the divisions as reshapes or repeats, which no strides over
/// [g, k, n] express. With the depth and the columns each split in two, strides
/// do, and the scale's are 0 along the inner halves. So it becomes a modifier
/// of the shape [g, k / 128, n / 128], with repeats of 128.

#include "compiler/analysis/Access.h"
#include "compiler/analysis/Fences.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/graph/Weights.h"
#include "compiler/ir/Explanations.h"
#include "compiler/ir/NumberFormats.h"
#include "compiler/ir/Passes.h"

namespace tpuc {
#define GEN_PASS_DEF_FUSERAGGEDWEIGHTS
#include "compiler/ir/Passes.h.inc"

namespace {

/// Enough for quantized weights, their scales and their zero points.
constexpr size_t mostInputs = 3;
/// How many generics in a row may compute the weights.
constexpr int mostLevels = 3;

/// For the depth and the columns.
using Repeats = std::array<int64_t, 2>;

bool isBroadcast(const StridedLayout &layout) {
  return llvm::any_of(llvm::zip(layout.shape, layout.strides), [](auto dim) {
    return std::get<0>(dim) > 1 && std::get<1>(dim) == 0;
  });
}

/// Which element of `base` each weight needs. The first layout has the shape of
/// the weights, and each one counts the elements of the next.
struct Reading {
  Value base;
  SmallVector<StridedLayout, 2> layouts;

  /// Goes on through `view`, which has as many elements as `base`, and through
  /// any views behind it.
  Reading through(const View &view) const {
    Reading next = {view.base, layouts};
    std::optional<StridedLayout> composed =
        layouts.empty() ? std::nullopt : layouts.back().over(view.layout);
    if (composed)
      next.layouts.back() = *composed;
    else
      next.layouts.push_back(view.layout);
    return view.base.getDefiningOp<kernel::ViewOp>()
               ? next.through(View::of(view.base))
               : next;
  }

  bool repeatsElements() const { return llvm::any_of(layouts, isBroadcast); }

  /// The layout of a modifier that holds these elements, if there is one.
  std::optional<StridedLayout> asModifier(Repeats repeats) const {
    const StridedLayout &fine = layouts.front();
    if (layouts.size() == 1)
      return fine;
    std::optional<StridedLayout> split = {
        {fine.offset, {fine.shape[0]}, {fine.strides[0]}}};
    for (auto [dim, repeat] : llvm::enumerate(repeats)) {
      split->shape.append({ceilDiv(fine.shape[dim + 1], repeat), repeat});
      split->strides.append(
          {fine.strides[dim + 1] * repeat, fine.strides[dim + 1]});
    }
    for (const StridedLayout &layout : llvm::drop_begin(layouts))
      if (split = split->over(layout); !split)
        return std::nullopt;

    StridedLayout modifier = {
        split->offset, {fine.shape[0]}, {split->strides[0]}};
    for (auto [dim, repeat] : llvm::enumerate(repeats)) {
      int64_t count = split->shape[2 * dim + 1];
      int64_t outer = split->strides[2 * dim + 1];
      int64_t inner = split->strides[2 * dim + 2];
      if (inner != 0 && count > 1 && outer != inner * repeat)
        return std::nullopt;
      modifier.shape.push_back(inner == 0 ? count : fine.shape[dim + 1]);
      modifier.strides.push_back(inner == 0 ? outer : inner);
    }
    return modifier;
  }

  /// Views of views, which `assign-layouts` will copy.
  Value createViews(OpBuilder &builder, Location location) const {
    Value tensor = base;
    for (const StridedLayout &layout : llvm::reverse(layouts))
      tensor = createView(builder, location, tensor, layout);
    return tensor;
  }
};

/// The elementwise generics that compute a product's weights, as a tree.
class WeightFusion {
public:
  /// It takes in at most `levels` generics in a row.
  WeightFusion(kernel::RaggedProductOp op, const Fences &fences, int levels)
      : op(op), fences(fences) {
    root = follow(Reading().through(View::of(op.getRhs())), levels);
    order = llvm::to_vector(llvm::seq(inputs.size()));
    std::ranges::stable_partition(
        order, [&](size_t input) { return !inputs[input].repeatsElements(); });
  }

  /// Returns why the fusion cannot be done or would not pay, or "".
  StringRef plan() {
    if (!root.producer)
      return "a barrier, an update or a padding stands between them";
    if (inputs.empty() || inputs.size() > mostInputs ||
        inputs[order[0]].repeatsElements())
      return "they have too many inputs, or none that is as large";
    if (!findRepeats())
      return "strides cannot express how one of their inputs is read";
    Value source = inputs[order[0]].base;
    if (bitsIn(source.getType()) < bitsIn(op.getRhs().getType()))
      return {};
    if (llvm::all_of(inputs,
                     [](const Reading &input) { return isWeight(input.base); }))
      return "the load entry can do that once";
    bool isShared = false;
    forEachUse(root.producer.getResult(0), [&](OpOperand &use) {
      isShared |= !isa<kernel::RaggedProductOp>(use.getOwner());
    });
    if (isShared || source.getDefiningOp<linalg::GenericOp>())
      return "they have to be computed anyway, and their input is no narrower";
    return {};
  }

  void apply() {
    OpBuilder builder(op);
    Location location = op.getLoc();
    auto tensors = llvm::map_to_vector(order, [&](size_t number) {
      const Reading &input = inputs[number];
      return input.repeatsElements() ? createView(builder, location, input.base,
                                                  *input.asModifier(repeats))
                                     : input.createViews(builder, location);
    });
    op.getRhsMutable().set(tensors[0]);
    op.getModifiersMutable().assign(ArrayRef(tensors).drop_front());
    if (repeats != Repeats{1, 1})
      op.setRepeats(ArrayRef<int64_t>(repeats));
    Block *body = builder.createBlock(&op.getWeight());
    SmallVector<Value> elements(inputs.size());
    for (size_t input : order)
      elements[input] =
          body->addArgument(getElementTypeOrSelf(inputs[input].base), location);
    kernel::WeightOp::create(builder, location, build(builder, root, elements));
  }

private:
  /// A generic with a term for each input that it uses, or one of `inputs`.
  struct Term {
    linalg::GenericOp producer;
    std::vector<Term> operands;
    size_t input = 0;
  };

  /// An op on scales would be repeated for each weight, so it stays outside,
  /// unless it only widens them.
  bool canTakeIn(linalg::GenericOp producer, const Reading &reading) const {
    if (!producer || !isElementwise(producer) || producer.hasIndexSemantics() ||
        (reading.repeatsElements() && !onlyWidens(producer)) ||
        isFencedBefore(reading.base, op) || fences.standBetween(producer, op))
      return false;
    Operation *writer = findOverwriter(producer);
    return (!writer || op->isBeforeInBlock(writer)) &&
           llvm::none_of(usedInputsOf(producer), [](OpOperand *input) {
             return Access::of(*input)->padding;
           });
  }

  Term follow(const Reading &reading, int levels) {
    auto producer = reading.base.getDefiningOp<linalg::GenericOp>();
    if (levels == 0 || !canTakeIn(producer, reading)) {
      inputs.push_back(reading);
      return {.input = inputs.size() - 1};
    }
    Term term = {producer};
    auto whole = StridedLayout::rowMajor(shapeOf(reading.base));
    for (OpOperand *input : usedInputsOf(producer))
      term.operands.push_back(follow(
          reading.through(*viewThroughResult(whole, *input)), levels - 1));
    return term;
  }

  /// A repeat can only be the extent of a dimension that is broadcast.
  bool findRepeats() {
    std::set<int64_t> candidates = {1};
    for (const Reading &input : inputs)
      for (const StridedLayout &layout : llvm::drop_begin(input.layouts))
        for (auto [extent, stride] : llvm::zip(layout.shape, layout.strides))
          if (stride == 0)
            candidates.insert(extent);
    for (int64_t depth : candidates) {
      for (int64_t columns : candidates) {
        repeats = {depth, columns};
        if (llvm::all_of(inputs, [&](const Reading &input) {
              return !input.repeatsElements() || input.asModifier(repeats);
            }))
          return true;
      }
    }
    return false;
  }

  static Value build(OpBuilder &builder, const Term &term,
                     ArrayRef<Value> elements) {
    if (!term.producer)
      return elements[term.input];
    SmallVector<Value> arguments(term.producer->getNumOperands());
    for (auto [input, operand] :
         llvm::zip(usedInputsOf(term.producer), term.operands))
      arguments[input->getOperandNumber()] = build(builder, operand, elements);
    return cloneBody(builder, term.producer, arguments)[0];
  }

  kernel::RaggedProductOp op;
  const Fences &fences;
  Term root;
  SmallVector<Reading, mostInputs> inputs;
  /// The numbers of the inputs, with those as large as the weights first.
  SmallVector<size_t> order;
  Repeats repeats = {1, 1};
};

void fuseWeights(kernel::RaggedProductOp op, const Fences &fences) {
  auto producer = originOf(op.getRhs()).getDefiningOp<linalg::GenericOp>();
  if (op.hasRaggedDepth() || !op.getWeight().empty() || !producer ||
      !isElementwise(producer) || producer.hasIndexSemantics())
    return;
  StringRef obstacle;
  for (int levels = mostLevels; levels > 0; --levels) {
    WeightFusion fusion(op, fences, levels);
    StringRef found = fusion.plan();
    if (found.empty())
      return fusion.apply();
    obstacle = obstacle.empty() ? found : obstacle;
  }
  explain(op, "fusion",
          "the weights of all groups of a ragged product are computed before "
          "it: " +
              obstacle);
}

struct FuseRaggedWeights : impl::FuseRaggedWeightsBase<FuseRaggedWeights> {
  void runOnEntry(func::FuncOp entry) override {
    for (func::FuncOp graph : graphsOf(entry)) {
      Fences fences(graph);
      for (auto op : graph.getOps<kernel::RaggedProductOp>())
        fuseWeights(op, fences);
      eraseDeadOps(graph.front());
    }
  }
};

} // namespace
} // namespace tpuc
