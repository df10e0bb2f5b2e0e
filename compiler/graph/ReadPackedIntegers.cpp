/// PyTorch has no 4-bit tensors, so models keep two weights in a byte, or eight
/// in an int32, and take them apart with masks and shifts:
///
///   w = stack([p & 15, p >> 4], -1).view(n, k)
///
/// That is exactly how a 4-bit tensor lies in memory. So this pass gives such
/// an argument the type i4, and replaces the arithmetic by a view of it. The
/// vector unit then unpacks as it loads, and `w` fuses with its readers.

#include "compiler/analysis/Access.h"
#include "compiler/analysis/BitSources.h"
#include "compiler/analysis/Fences.h"
#include "compiler/analysis/Updates.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/builders/Scalars.h"
#include "compiler/graph/Weights.h"
#include "compiler/ir/Explanations.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/SignatureAttrs.h"

namespace tpuc {
#define GEN_PASS_DEF_READPACKEDINTEGERS
#include "compiler/ir/Passes.h.inc"

namespace {

constexpr int64_t mostFields = 16;

bool isIntegerArgument(Value base) {
  auto type = dyn_cast<IntegerType>(getElementTypeOrSelf(base));
  return isa<BlockArgument>(base) && type && type.getWidth() >= 8 &&
         !isDonated(base);
}

int64_t fieldsIn(Value tensor) {
  return getElementTypeOrSelf(tensor).getIntOrFloatBitWidth() / 4;
}

/// An input of a generic, as views along that generic's iteration dimensions.
struct Source {
  /// If this is set, `views` are those of its inputs.
  linalg::GenericOp producer;
  SmallVector<View, 1> views;

  static std::optional<Source> of(OpOperand &input, ArrayRef<int64_t> extents) {
    std::optional<Access> access = Access::of(input);
    if (!access || !access->isPlain())
      return std::nullopt;
    StridedLayout read = access->layoutOver(extents);
    Source direct = {{}, {View{access->base, read}}};
    Source source = {access->base.getDefiningOp<linalg::GenericOp>()};
    if (!source.producer || !isElementwise(source.producer) ||
        source.producer.hasIndexSemantics() ||
        isFencedBefore(access->base, input.getOwner()) ||
        findOverwriter(source.producer))
      return direct;
    for (OpOperand *its : usedInputsOf(source.producer)) {
      std::optional<View> view = viewThroughResult(read, *its);
      if (!view)
        return direct;
      source.views.push_back(*view);
    }
    return source.readsIntegerArgument() ? source : direct;
  }

  bool readsIntegerArgument() const {
    return llvm::any_of(
        views, [](const View &view) { return isIntegerArgument(view.base); });
  }
};

/// Copies a generic, with the bodies of those producers in it that read an
/// integer argument. Each input of the copy has the shape of its result.
/// Returns null if the copy would read no such argument.
linalg::GenericOp copyWithProducers(linalg::GenericOp generic) {
  Shape extents(generic.getStaticLoopRanges());
  SmallVector<OpOperand *> inputs = usedInputsOf(generic);
  SmallVector<Source> sources;
  for (OpOperand *input : inputs) {
    std::optional<Source> source = Source::of(*input, extents);
    if (!source)
      return {};
    sources.push_back(*source);
  }
  if (llvm::none_of(sources, std::mem_fn(&Source::readsIntegerArgument)))
    return {};

  OpBuilder builder(generic);
  GenericBuilder copy(builder, generic.getLoc(), extents);
  std::map<std::tuple<void *, int64_t, Shape>, size_t> positions;
  auto positionOf = [&](const View &view) {
    auto [entry, isNew] =
        positions.try_emplace({view.base.getAsOpaquePointer(),
                               view.layout.offset, view.layout.strides});
    if (isNew)
      entry->second = copy.addInput(
          createView(builder, generic.getLoc(), view.base, view.layout),
          copy.identity());
    return entry->second;
  };
  for (const Source &source : sources)
    llvm::for_each(source.views, positionOf);
  copy.addFreshOutput(getElementTypeOrSelf(generic.getResult(0)),
                      copy.identity());
  return copy.build([&](OpBuilder &inner, ValueRange elements, ValueRange) {
    SmallVector<Value> arguments(generic->getNumOperands());
    for (auto [input, source] : llvm::zip(inputs, sources)) {
      Value &argument = arguments[input->getOperandNumber()];
      if (!source.producer) {
        argument = elements[positionOf(source.views[0])];
        continue;
      }
      SmallVector<Value> its(source.producer->getNumOperands());
      for (auto [use, view] :
           llvm::zip(usedInputsOf(source.producer), source.views))
        its[use->getOperandNumber()] = elements[positionOf(view)];
      argument = cloneBody(inner, source.producer, its).front();
    }
    return cloneBody(inner, generic, arguments);
  });
}

/// Builds `select(condition, a, b)`. If both sides apply the same op, that is
/// done once, after the choice, so that `select(c, f(x), f(y))` becomes
/// `f(select(c, x, y))`. `built` remembers the pairs that have been met.
Value selectInside(const Scalars &s, Value condition, Value a, Value b,
                   DenseMap<std::pair<Value, Value>, Value> &built) {
  if (Value known = built.lookup({a, b}))
    return known;
  Operation *first = a.getDefiningOp(), *second = b.getDefiningOp();
  if (a == b || !first || !second || first->getName() != second->getName() ||
      first->getNumResults() != 1 || first->getNumRegions() > 0 ||
      first->getOperandTypes() != second->getOperandTypes() ||
      first->getAttrDictionary() != second->getAttrDictionary())
    return built[{a, b}] = s.select(condition, a, b);
  SmallVector<Value> operands;
  for (auto [x, y] : llvm::zip(first->getOperands(), second->getOperands()))
    operands.push_back(selectInside(s, condition, x, y, built));
  Operation *shared = s.builder.clone(*first);
  shared->setOperands(operands);
  return built[{a, b}] = shared->getResult(0);
}

/// A generic that takes an argument's elements apart.
struct Unpacking {
  linalg::GenericOp original, copy;
  /// The input of the copy that reads the argument, and the one value in the
  /// body that makes use of it.
  OpOperand *input;
  Value value;
  bool isSigned;
  /// Which of the argument's fields that value is, at each index.
  StridedLayout fields;

  static std::optional<Unpacking> of(linalg::GenericOp generic);

  BlockArgument argument() const {
    return cast<BlockArgument>(View::of(input->get()).base);
  }
};

/// Whether `element` reaches the body's result only by way of `value`.
bool isOnlyUsedBy(Value element, Value value) {
  DenseSet<Value> reached = {element};
  for (Operation &op : *element.getParentBlock()) {
    if (&op == value.getDefiningOp() ||
        llvm::none_of(op.getOperands(),
                      [&](Value v) { return reached.contains(v); }))
      continue;
    if (op.getNumResults() == 0)
      return false;
    reached.insert_range(op.getResults());
  }
  return true;
}

std::optional<Unpacking> findField(linalg::GenericOp copy, OpOperand &input,
                                   unsigned iterDim) {
  Shape extents(copy.getStaticLoopRanges());
  BlockArgument element = copy.getMatchingBlockArgument(&input);
  for (Operation &op : llvm::reverse(copy.getBody()->without_terminator())) {
    std::optional<Field> field =
        Field::of(op.getResult(0), element, iterDim, extents[iterDim]);
    if (!field || field->step == 0 || !isOnlyUsedBy(element, op.getResult(0)))
      continue;
    StridedLayout layout = View::of(input.get()).layout;
    for (int64_t &stride : layout.strides)
      stride *= fieldsIn(input.get());
    layout.offset = layout.offset * fieldsIn(input.get()) + field->first;
    layout.strides[iterDim] += field->step;
    return Unpacking{{},    copy, &input, op.getResult(0), field->isSigned,
                     layout};
  }
  return std::nullopt;
}

std::optional<Unpacking> Unpacking::of(linalg::GenericOp generic) {
  Shape extents(generic.getStaticLoopRanges());
  llvm::SmallSetVector<unsigned, 2> shortDims;
  for (auto index : generic.getBody()->getOps<linalg::IndexOp>())
    if (extents[index.getDim()] <= mostFields)
      shortDims.insert(index.getDim());
  if (shortDims.empty() || !isElementwise(generic) ||
      !generic.getIndexingMapsArray().back().isIdentity())
    return std::nullopt;
  linalg::GenericOp copy = copyWithProducers(generic);
  if (!copy ||
      llvm::any_of(copy.getBody()->without_terminator(), [](Operation &op) {
        return op.getNumRegions() > 0 || op.getNumResults() == 0;
      }))
    return std::nullopt;

  for (auto select :
       llvm::to_vector(copy.getBody()->getOps<arith::SelectOp>())) {
    OpBuilder builder(select);
    DenseMap<std::pair<Value, Value>, Value> built;
    select.replaceAllUsesWith(
        selectInside(Scalars(builder, select.getLoc()), select.getCondition(),
                     select.getTrueValue(), select.getFalseValue(), built));
  }
  eraseDeadOps(*copy.getBody());
  for (OpOperand *input : usedInputsOf(copy)) {
    if (!isIntegerArgument(View::of(input->get()).base))
      continue;
    for (unsigned iterDim : shortDims) {
      if (std::optional<Unpacking> found = findField(copy, *input, iterDim)) {
        found->original = generic;
        return found;
      }
    }
  }
  return std::nullopt;
}

StridedLayout withoutUnitDims(const StridedLayout &layout) {
  StridedLayout squeezed = {layout.offset};
  for (auto [size, stride] : llvm::zip(layout.shape, layout.strides)) {
    if (size == 1)
      continue;
    squeezed.shape.push_back(size);
    squeezed.strides.push_back(stride);
  }
  return squeezed;
}

/// Why an argument must keep its type, or "".
StringRef findObstacle(BlockArgument argument, ArrayRef<Unpacking> unpackings) {
  auto isReplaced = [&](OpOperand &use) {
    return llvm::any_of(unpackings, [&](const Unpacking &unpacking) {
      return &use == unpacking.input || use.getOwner() == unpacking.original;
    });
  };
  bool isOnlyUnpacked = true;
  forEachUse(argument, [&](OpOperand &use) {
    auto producer = dyn_cast<linalg::GenericOp>(use.getOwner());
    if (isReplaced(use))
      return;
    isOnlyUnpacked &= producer && producer.getNumResults() == 1 &&
                      llvm::none_of(unpackings, [&](const Unpacking &u) {
                        return u.copy == producer;
                      });
    if (isOnlyUnpacked)
      forEachUse(producer.getResult(0),
                 [&](OpOperand &next) { isOnlyUnpacked &= isReplaced(next); });
  });
  if (!isOnlyUnpacked)
    return "it is also used whole";
  // The load entry can put a weight's fields into any order.
  bool isInOrder = llvm::all_of(unpackings, [](const Unpacking &unpacking) {
    StridedLayout fields = withoutUnitDims(unpacking.fields);
    return fields.strides.back() == 1 ||
           (fields.strides.back() == -1 && fields.shape.back() == 2);
  });
  if (!isInOrder && !isWeight(argument))
    return "it is no weight, and its fields do not follow each other along the "
           "last dimension";
  return {};
}

/// Makes the copy read the argument, which has its new type, and puts it in the
/// place of the original.
void apply(const Unpacking &unpacking, BlockArgument argument) {
  linalg::GenericOp copy = unpacking.copy;
  OpBuilder builder(copy);
  Location location = copy.getLoc();
  Value fields = createView(builder, location, argument, unpacking.fields);
  unpacking.input->set(fields);
  Value element = copy.getMatchingBlockArgument(unpacking.input);
  element.setType(builder.getI4Type());
  OpBuilder inner = OpBuilder::atBlockBegin(copy.getBody());
  Value value = unpacking.value;
  if (value.getType() != element.getType() && unpacking.isSigned)
    element = arith::ExtSIOp::create(inner, location, value.getType(), element);
  else if (value.getType() != element.getType())
    element = arith::ExtUIOp::create(inner, location, value.getType(), element);
  value.replaceAllUsesWith(element);
  eraseDeadOps(*copy.getBody());

  // Over one flat dimension, it can fuse into a reader of any shape.
  Value result = copy.getResult(0);
  if (usedInputsOf(copy).size() == 1 && !copy.hasIndexSemantics()) {
    int64_t count = productOf(shapeOf(result));
    fields = createView(builder, location, argument,
                        withoutUnitDims(unpacking.fields));
    Value flat = createMap(
        builder, location, count, getElementTypeOrSelf(result),
        createReshape(builder, location, fields, count),
        [&](OpBuilder &body, ValueRange x) {
          return cloneBody(body, copy,
                           SmallVector<Value>(copy->getNumOperands(), x[0]))
              .front();
        });
    result = createReshape(builder, location, flat, shapeOf(result));
  }
  unpacking.original->getResult(0).replaceAllUsesWith(result);
}

struct ReadPackedIntegers : impl::ReadPackedIntegersBase<ReadPackedIntegers> {
  void runOnEntry(func::FuncOp entry) override {
    llvm::MapVector<BlockArgument, SmallVector<Unpacking, 1>> byArgument;
    for (auto generic : llvm::to_vector(entry.getOps<linalg::GenericOp>()))
      if (std::optional<Unpacking> unpacking = Unpacking::of(generic))
        byArgument[unpacking->argument()].push_back(*unpacking);
    byArgument.remove_if([&](auto &pair) {
      StringRef obstacle = findObstacle(pair.first, pair.second);
      if (!obstacle.empty())
        explain(pair.second.front().original, "types",
                "an argument that is unpacked by hand is not read as 4-bit "
                "integers: " +
                    obstacle);
      return !obstacle.empty();
    });

    SignatureAttrs marks(entry);
    for (auto &[argument, unpackings] : byArgument) {
      Shape shape(shapeOf(argument));
      shape.push_back(fieldsIn(argument));
      marks.arguments[argument.getArgNumber()].set(
          attr::declaredType, TypeAttr::get(argument.getType()));
      argument.setType(
          RankedTensorType::get(shape, IntegerType::get(&getContext(), 4)));
      for (const Unpacking &unpacking : unpackings)
        apply(unpacking, argument);
    }
    eraseDeadOps(entry.front());
    updateSignature(entry);
  }
};

} // namespace
} // namespace tpuc
