#include "compiler/analysis/Tracer.h"

#include "compiler/analysis/Access.h"
#include "compiler/analysis/Reductions.h"
#include "compiler/analysis/Stacks.h"
#include "compiler/builders/GenericBuilder.h"

#include "llvm/Support/SaveAndRestore.h"

namespace tpuc {

using Kind = Fact::Kind;

/// A tracer gives up on what lies further back than this, in values.
static constexpr int maxDepth = 400;
static constexpr int64_t maxSteps = 8000;
/// The scalar unit reads a symbol's elements one by one.
static constexpr int64_t maxSymbolElements = 512;

static Cases unknownCases() { return CaseRules::always({}); }

static bool isWideInteger(Type type) {
  return type.isIntOrIndex() && !type.isInteger(1);
}

static bool canHoldSymbol(Type type) {
  return type.isIndex() || type.isInteger(32) || type.isInteger(64);
}

static bool hasUnknown(const Cases &cases) {
  return llvm::any_of(cases, [](const Case &next) {
    return next.fact.kind == Kind::Unknown || !next.isCertain;
  });
}

/// Whether the scan only adds up the elements of its one input, from zero.
static bool isRunningSum(kernel::ScanOp scan) {
  ArrayAttr initial = scan.getInitialAttr();
  Block &combiner = scan.getCombiner().front();
  Operation *sum = combiner.back().getOperand(0).getDefiningOp();
  return scan.getSources() == ArrayRef<int64_t>{0} &&
         isa_and_nonnull<arith::AddIOp, arith::AddFOp>(sum) &&
         std::ranges::is_permutation(
             SmallVector<Value>(sum->getOperands()),
             SmallVector<Value>(combiner.getArguments())) &&
         (!initial || Fact::of(initial[0]).isZero());
}

static Linear positionOf(ArrayRef<Linear> index, ArrayRef<int64_t> strides) {
  Linear position;
  for (auto [along, stride] : llvm::zip(index, strides))
    position = position + along * stride;
  return position;
}

Tracer::Tracer(ArrayRef<int64_t> extents, BandedMatrices *matrices)
    : extents(extents), matrices(matrices) {
  for (int64_t extent : extents)
    rules.space.addVariable({0, extent - 1});
}

void Tracer::allowSymbols(ArrayRef<int64_t> dims,
                          function_ref<bool(Value)> available) {
  symbolDims = Shape(dims);
  isAvailable = available;
}

SmallVector<Linear> Tracer::ownIndex() const {
  SmallVector<Linear> index;
  for (auto [dim, extent] : llvm::enumerate(extents))
    index.push_back(extent > 1 ? Linear::variable(dim) : 0);
  return index;
}

Cases Tracer::remember(Value value, ArrayRef<Linear> index,
                       function_ref<Cases()> compute) {
  Key key = {value.getAsOpaquePointer(), SmallVector<Linear>(index)};
  if (auto found = known.find(key); found != known.end())
    return found->second;
  llvm::SaveAndRestore deeper(shared->depth, shared->depth + 1);
  if (shared->depth > maxDepth || ++shared->steps > maxSteps)
    return unknownCases();
  Cases cases = compute();
  known.emplace(std::move(key), cases);
  return cases;
}

Cases Tracer::valueIn(linalg::GenericOp generic, ArrayRef<Linear> index,
                      Value value) {
  return remember(value, index,
                  [&] { return computeValue(generic, index, value); });
}

Cases Tracer::computeValue(linalg::GenericOp generic, ArrayRef<Linear> index,
                           Value value) {
  if (value.getParentBlock() != generic.getBody())
    return unknownCases();
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    OpOperand *operand = generic.getMatchingOpOperand(argument);
    if (generic.isDpsInit(operand) || generic.isScalar(operand))
      return unknownCases();
    SmallVector<Linear> read;
    for (AffineExpr along :
         generic.getMatchingIndexingMap(operand).getResults()) {
      std::optional<LinearIndex> linear = LinearIndex::of(along, index.size());
      if (!linear)
        return unknownCases();
      read.push_back(positionOf(index, linear->coefficients) +
                     linear->constant);
    }
    return element(operand->get(), read);
  }

  Operation *op = value.getDefiningOp();
  if (auto along = dyn_cast<linalg::IndexOp>(op))
    return CaseRules::always(Fact::ofInteger(index[along.getDim()]));
  if (op->getNumResults() != 1 || isa<tensor::ExtractOp>(op))
    return unknownCases();
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return valueIn(generic, index, operand);
  });
  return orComputed(rules.apply(op, operands), op, operands);
}

Cases Tracer::element(Value tensor, ArrayRef<Linear> index) {
  if (auto view = tensor.getDefiningOp<kernel::ViewOp>())
    return elementAt(view.getSource(), positionOf(index, view.getStrides()) +
                                           view.getOffsetAttr().getInt());
  // Asking once for each tensor keeps a running sum of zeros from being
  // followed along every path through its stages.
  if (isWideInteger(getElementTypeOrSelf(tensor)))
    if (Fact fact = uniformFactOf(tensor); fact.kind != Kind::Unknown)
      return CaseRules::always(fact);
  return remember(tensor, index, [&] {
    return orLoaded(computeElement(kernel::lookIntoGroup(tensor), index),
                    tensor,
                    positionOf(index, computeSuffixProduct(shapeOf(tensor))));
  });
}

Cases Tracer::elementAt(Value tensor, const Linear &position) {
  if (auto index = rules.space.delinearize(position, shapeOf(tensor)))
    return element(tensor, *index);
  return orLoaded(CaseRules::always(uniformFactOf(tensor)), tensor, position);
}

/// What holds for every element of a tensor, such as that it is zero or a
/// score.
Fact Tracer::uniformFactOf(Value tensor) {
  if (!tensor.getDefiningOp() || productOf(shapeOf(tensor)) == 0)
    return {};
  if (auto found = shared->uniformFacts.find(tensor);
      found != shared->uniformFacts.end())
    return found->second;
  Tracer whole(shapeOf(tensor));
  whole.shared = shared;
  SmallVector<Linear> index = whole.ownIndex();
  Cases cases = whole.remember(tensor, index, [&] {
    return whole.computeElement(kernel::lookIntoGroup(tensor), index);
  });
  bool isUniform = cases.size() == 1 && cases[0].fact.integer.isConstant();
  Fact fact = isUniform ? cases[0].fact : Fact();
  if (cases.size() == 1 && cases[0].fact.kind == Kind::Whole)
    fact = Fact::ofScore(cases[0].fact.integer, whole.rules.space);
  return shared->uniformFacts[tensor] = fact;
}

Cases Tracer::computeElement(Value tensor, ArrayRef<Linear> index) {
  if (DenseElementsAttr values; matchPattern(tensor, m_Constant(&values)))
    return ofConstant(values, index);
  Operation *op = tensor.getDefiningOp();
  if (!op)
    return unknownCases();
  return llvm::TypeSwitch<Operation *, Cases>(op)
      .Case([&](linalg::GenericOp generic) {
        return ofResult(generic, cast<OpResult>(tensor), index);
      })
      .Case([&](kernel::ViewOp) { return element(tensor, index); })
      .Case([&](kernel::UpdateOp update) { return ofUpdate(update, index); })
      .Case([&](kernel::GatherOp gather) { return ofGather(gather, index); })
      .Case([&](kernel::ScanOp scan) { return ofScan(scan, index); })
      .Case([&](tensor::PadOp pad) {
        SmallVector<Linear> inner;
        for (auto [along, low] : llvm::zip(index, pad.getStaticLow()))
          inner.push_back(along - low);
        Attribute padding;
        if (Value constant = pad.getConstantPaddingValue())
          matchPattern(constant, m_Constant(&padding));
        return ofBox(
            inner, shapeOf(pad.getSource()),
            [&] { return element(pad.getSource(), inner); },
            [&] { return CaseRules::always(Fact::of(padding)); });
      })
      .Default([](Operation *) { return unknownCases(); });
}

Cases Tracer::ofConstant(DenseElementsAttr values, ArrayRef<Linear> index) {
  if (values.isSplat())
    return CaseRules::always(Fact::of(values.getSplatValue<Attribute>()));
  Cases bands;
  if (matrices)
    rules.appendWithin(bands, {}, matrices->casesOf(values, index));
  return bands.empty() ? CaseRules::always(factOfProgression(values, index))
                       : bands;
}

Cases Tracer::ofResult(linalg::GenericOp generic, OpResult result,
                       ArrayRef<Linear> index) {
  if (generic->hasAttr(attr::matrix) &&
      isa<FloatType>(getElementTypeOrSelf(result)))
    return CaseRules::always({Kind::Score});
  AffineMap map = generic.getIndexingMapMatchingResult(result);
  if (!map.isProjectedPermutation())
    return unknownCases();
  unsigned number = result.getResultNumber();
  SmallVector<Linear> inner(generic.getNumLoops());
  for (auto [dim, along] : llvm::enumerate(index))
    inner[map.getDimPosition(dim)] = along;
  if (map.isPermutation())
    return valueIn(generic, inner,
                   generic.getBody()->back().getOperand(number));

  std::optional<Combiner> combiner = Combiner::of(generic, number);
  bool isMaximum = combiner && isa<arith::MaximumFOp>(combiner->operation);
  TypedAttr start = findSplat(generic.getOutputs()[number]);
  if (!isMaximum && !(combiner && isa<arith::AddIOp>(combiner->operation) &&
                      Fact::of(start).isZero()))
    return unknownCases();
  SmallVector<size_t> reduced;
  for (auto [dim, extent] : llvm::enumerate(generic.getStaticLoopRanges())) {
    if (map.isFunctionOfDim(dim) || extent == 1)
      continue;
    reduced.push_back(rules.space.addVariable({0, extent - 1}));
    inner[dim] = Linear::variable(reduced.back());
  }
  Cases terms = valueIn(generic, inner, combiner->value);
  if (isMaximum)
    return ofMaximum(terms, reduced);
  return terms.size() == 1 && terms[0].fact.isZero() ? terms : unknownCases();
}

/// A maximum is a peak in the rows that are certain to have an ordinary score.
Cases Tracer::ofMaximum(const Cases &terms, ArrayRef<size_t> reduced) {
  SmallVector<IndexSet> rows;
  for (const Case &term : terms) {
    std::optional<IndexSet> set;
    if (term.isCertain &&
        (term.fact.kind == Kind::Score || term.fact.kind == Kind::Whole))
      set = term.where;
    for (size_t variable : reduced)
      set = set ? rules.space.project(*set, variable) : set;
    if (set)
      rows.push_back(*set);
  }
  rules.space.dropContained(rows);
  Cases cases;
  for (const IndexSet &set : rows)
    cases.push_back({set, {Kind::Peak}});
  for (const IndexSet &set : rules.space.complement(rows))
    cases.push_back({set, {}});
  return CaseRules::simplified(cases);
}

/// The cases of `inside` where `index` lies within `shape`, and else those of
/// `outside`. Each is asked for only if it is needed.
Cases Tracer::ofBox(ArrayRef<Linear> index, ArrayRef<int64_t> shape,
                    function_ref<Cases()> inside,
                    function_ref<Cases()> outside) {
  IndexSet bounds;
  for (auto [along, extent] : llvm::zip(index, shape))
    bounds.append({along, Linear(extent - 1) - along});
  std::optional<IndexSet> box = rules.space.intersect({}, bounds);
  if (!box)
    return outside();
  Cases cases;
  rules.appendWithin(cases, *box, inside());
  for (const IndexSet &rest : rules.space.complement(*box))
    rules.appendWithin(cases, rest, outside());
  return CaseRules::simplified(cases);
}

/// This follows only an update of a box of its destination, as the parts of a
/// concatenation are.
Cases Tracer::ofUpdate(kernel::UpdateOp update, ArrayRef<Linear> index) {
  ArrayRef<int64_t> whole = shapeOf(update), part = shapeOf(update.getValue());
  Shape strides(computeSuffixProduct(whole)), box(whole.size(), 1);
  SmallVector<int64_t> start =
      delinearize(update.getOffsetAttr().getInt(), strides);
  SmallVector<Linear> shifted, inner(part.size());
  for (auto [along, first] : llvm::zip(index, start))
    shifted.push_back(along - first);
  for (auto [size, stride, along] :
       llvm::zip(part, update.getStrides(), inner)) {
    if (size == 1)
      continue;
    // Dimensions of extent 1 have the stride of the one before them.
    size_t dim = llvm::find(strides, stride) - strides.begin();
    if (dim == whole.size() || box[dim] > 1 || start[dim] + size > whole[dim])
      return unknownCases();
    box[dim] = size;
    along = shifted[dim];
  }
  return ofBox(
      shifted, box, [&] { return element(update.getValue(), inner); },
      [&] { return element(update.getDest(), index); });
}

/// A running sum of equal whole numbers counts. Hugging Face's models compute
/// their positions and masks with such sums.
Cases Tracer::ofScan(kernel::ScanOp scan, ArrayRef<Linear> index) {
  if (!isRunningSum(scan))
    return unknownCases();
  Value input = scan.getInputs()[0], sums = scan.getResult(0);
  Type type = getElementTypeOrSelf(sums);
  Fact term = uniformFactOf(View::of(input).base);
  int64_t length = shapeOf(input)[1];
  Linear count = scan.getReverse() ? Linear(length) - index[1] : index[1] + 1;
  if (shapeOf(sums)[1] != length)
    count = length;
  if (isWideInteger(type) && term.isZero())
    return CaseRules::always(term);
  if (canHoldSymbol(type) && term == Fact::ofInteger(1) && length <= INT32_MAX)
    return CaseRules::always(Fact::ofInteger(count));
  // Every partial sum must be exact, and not only the one that is asked for.
  if (term == Fact::ofReal(1) &&
      Fact::ofWhole(length, type, rules.space).kind == Kind::Real)
    return CaseRules::always(Fact::ofWhole(count, type, rules.space));
  return unknownCases();
}

Cases Tracer::ofGather(kernel::GatherOp gather, ArrayRef<Linear> index) {
  // What is known of a loop's slice is so whichever trip wrote it.
  if (isa<FloatType>(getElementTypeOrSelf(gather)))
    if (kernel::ScatterOp writer = findWriterOf(gather))
      return elementAt(writer.getSlices(),
                       positionOf(index.drop_front(), gather.getStrides()));
  Cases offset = element(gather.getOffsets(), index.front());
  if (offset.size() != 1 || offset[0].fact.kind != Kind::Integer)
    return unknownCases();
  Linear position = offset[0].fact.integer +
                    positionOf(index.drop_front(), gather.getStrides());
  auto [least, most] = rules.space.boundsOf(position);
  return least >= 0 && most < productOf(shapeOf(gather.getSource()))
             ? elementAt(gather.getSource(), position)
             : unknownCases();
}

/// Where `cases` know too little, this takes the element for data. An integer
/// may then be a symbol.
Cases Tracer::orLoaded(Cases cases, Value tensor, const Linear &position) {
  Type type = getElementTypeOrSelf(tensor);
  if (!isAvailable || !canHoldSymbol(type) || !hasUnknown(cases))
    return cases;
  int64_t elements = 1;
  for (auto [variable, stride] : llvm::enumerate(position.coefficients())) {
    if (stride == 0)
      continue;
    if (stride < 0 || !llvm::is_contained(symbolDims, variable))
      return cases;
    elements *= extents[variable];
  }
  auto [least, most] = rules.space.boundsOf(position);
  if (elements > maxSymbolElements || least < 0 ||
      most >= productOf(shapeOf(tensor)) || !isAvailable(tensor))
    return cases;
  return addSymbol({.tensor = tensor, .arguments = {position}});
}

/// Makes a symbol of what an op that is not linear computes from symbols, as in
/// `position % length`.
Cases Tracer::orComputed(Cases cases, Operation *op, ArrayRef<Cases> operands) {
  Type type = op->getResult(0).getType();
  if (symbols.empty() || !canHoldSymbol(type) || !hasUnknown(cases) ||
      !isa<arith::ArithDialect>(op->getDialect()) || operands.empty())
    return cases;
  Symbol symbol = {.op = op};
  for (const Cases &operand : operands) {
    if (operand.size() != 1 || operand[0].fact.kind != Kind::Integer)
      return cases;
    symbol.arguments.push_back(operand[0].fact.integer);
    for (auto [variable, factor] :
         llvm::enumerate(symbol.arguments.back().coefficients()))
      if (factor != 0 && !isSymbol(variable))
        return cases;
  }
  return addSymbol(symbol);
}

bool Tracer::isSymbol(size_t variable) const {
  return llvm::any_of(symbols, [&](const Symbol &symbol) {
    return symbol.variable == variable;
  });
}

Cases Tracer::addSymbol(Symbol symbol) {
  const Symbol *same = llvm::find_if(symbols, [&](const Symbol &other) {
    return std::tie(other.tensor, other.op, other.arguments) ==
           std::tie(symbol.tensor, symbol.op, symbol.arguments);
  });
  if (same == symbols.end()) {
    symbol.variable =
        rules.space.addVariable({-Symbol::maxMagnitude, Symbol::maxMagnitude});
    same = &symbols.emplace_back(std::move(symbol));
  }
  return CaseRules::always(Fact::ofInteger(Linear::variable(same->variable)));
}

} // namespace tpuc
