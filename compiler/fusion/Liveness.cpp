#include "compiler/fusion/Liveness.h"

#include "compiler/analysis/Updates.h"
#include "compiler/fusion/Group.h"
#include "compiler/fusion/Scores.h"
#include "compiler/ir/Schedule.h"
#include "sim/cost/MatrixUnitSpec.h"

#include <random>

namespace tpuc {
namespace {

/// Each symbol takes one of the kernel's operands.
constexpr int64_t maxSymbols = 6;

bool uses(const IndexSpace &space, ArrayRef<Linear> values, size_t variable) {
  return llvm::any_of(values, [&](const Linear &value) {
    return space.dependsOn(value, variable);
  });
}

bool anyUses(const IndexSpace &space, ArrayRef<IndexSet> sets,
             size_t variable) {
  return llvm::any_of(
      sets, [&](const IndexSet &set) { return uses(space, set, variable); });
}

/// Whether the group's kernel could read the tensor from memory.
bool isAvailableTo(const Group &group, Value tensor) {
  Operation *producer = tensor.getDefiningOp();
  if (producer &&
      (isa<kernel::GroupOp>(producer->getParentOp()) ||
       isa<tensor::PadOp, tensor::EmptyOp>(producer) ||
       llvm::any_of(group.members, [&](const Group::Member &member) {
         return member.op == producer;
       })))
    return false;
  Operation *last = group.members.front().op;
  for (const Group::Member &member : group.members)
    last = last->isBeforeInBlock(member.op) ? member.op : last;
  Block &graph = *tensor.getParentBlock();
  Operation *kernel = graph.findAncestorOpInBlock(*last);
  bool isIntact = kernel != nullptr;
  forEachUse(tensor, [&](OpOperand &use) {
    if (isIntact && overwrites(use))
      isIntact = kernel->isBeforeInBlock(
          graph.findAncestorOpInBlock(*performerOf(use.getOwner())));
  });
  return isIntact;
}

/// Finds the liveness along one dimension, from the cases of the terms that are
/// reduced along it.
class LivenessFinder {
public:
  LivenessFinder(const Group &group, int64_t dim, int64_t unit)
      : group(group), tracer(group.extents) {
    live.dim = dim;
    live.extent = group.extents[dim];
    live.unit = unit;
  }

  void allowSymbols(function_ref<bool(Value)> isAvailable) {
    Shape dims(llvm::to_vector(llvm::seq<int64_t>(group.extents.size())));
    llvm::erase(dims, live.dim);
    tracer.allowSymbols(dims, isAvailable);
  }

  std::optional<Liveness> run() && {
    for (auto [number, member] : llvm::enumerate(group.members))
      if (group.reduces(member, live.dim) && !addLiveTerms(number))
        return std::nullopt;
    space.dropContained(live.sets);
    if (live.sets.empty())
      return std::nullopt;
    plain = largestOf(live.sets);
    live.plain = isolated(plain);
    bool isPlainExact = live.plain.size() == plain.size();
    for (IndexSet &set : live.sets)
      set = isolated(set);
    space.dropContained(live.sets);
    if (!anyUses(space, live.sets, live.dim) ||
        llvm::any_of(merged, [&](size_t variable) { return isUsed(variable); }))
      return std::nullopt;
    live.space = space;
    live.limits = tracer.rules.limits;
    if (std::isinf(live.limits.least))
      live.checkedMaximum.reset();
    keepUsedSymbols();
    if (std::ssize(live.symbols) > maxSymbols || !hasOneSpanForEachResult())
      return std::nullopt;
    for (const Group::Member &member : group.members)
      if (isPlainExact && !member.usesMxu() &&
          llvm::is_contained(member.dims(), live.dim))
        findPlainValues(member);
    return std::move(live);
  }

private:
  bool isUsed(size_t variable) const {
    return anyUses(space, live.sets, variable) ||
           uses(space, live.plain, variable) ||
           uses(space, live.checkedRows, variable);
  }

  /// The bounds of `set` that can be solved for the live dimension.
  IndexSet isolated(const IndexSet &set) {
    IndexSet bounds;
    for (const Linear &bound : set)
      if (std::optional<Linear> solvable = space.isolate(bound, live.dim))
        bounds.push_back(*solvable);
    return bounds;
  }

  /// An iteration dimension that the group has merged with another is not
  /// linear in the group's dimensions, so it gets a variable of its own.
  SmallVector<Linear> indexOf(const Group::Member &member) {
    SmallVector<Linear> indices;
    for (auto [dims, loopExtent] :
         llvm::zip_equal(member.groupDims, loopExtentsOf(member))) {
      Linear &index = indices.emplace_back();
      int64_t covered = 1;
      for (int64_t dim : dims) {
        index = index * group.extents[dim] + Linear::variable(dim);
        covered *= group.extents[dim];
      }
      if (covered != loopExtent) {
        merged.push_back(space.addVariable({0, loopExtent - 1}));
        index = Linear::variable(merged.back());
      }
    }
    return indices;
  }

  static Shape loopExtentsOf(const Group::Member &member) {
    return Shape(linalg::GenericOp(member.op).getStaticLoopRanges());
  }

  /// Adds the elements at which a term may change the member's result.
  bool addLiveTerms(size_t number) {
    linalg::GenericOp op = group.members[number].op;
    std::optional<Combiner> combiner =
        op.getNumResults() == 1 ? Combiner::of(op, 0) : std::nullopt;
    bool isMaximum = combiner && isa<arith::MaximumFOp>(combiner->operation);
    if (!combiner || (!isMaximum && combiner->op != AluOp::Add))
      return false;
    SmallVector<Linear> index = indexOf(group.members[number]);
    Cases terms = tracer.valueIn(op, index, combiner->value);
    if (isMaximum) {
      AffineMap map = op.getIndexingMapsArray().back();
      Cases peaks = tracer.element(
          op.getResult(0),
          llvm::map_to_vector(llvm::seq(map.getNumResults()), [&](unsigned i) {
            return index[map.getDimPosition(i)];
          }));
      terms = tracer.rules.subtract(terms, peaks);
      noteRowsWithPeaks(number, peaks);
    }
    for (const Case &term : terms)
      if (!(isMaximum ? term.fact.vanishes() : term.fact.isZero()))
        live.sets.push_back(term.where);
    return true;
  }

  void noteRowsWithPeaks(size_t member, const Cases &peaks) {
    SmallVector<IndexSet> rows;
    for (const Case &peak : peaks)
      if (peak.fact.kind == Fact::Kind::Peak)
        rows.push_back(peak.where);
    if (rows.empty())
      return;
    live.checkedMaximum = member;
    live.checkedRows = largestOf(rows);
  }

  /// At a random point. A symbol is taken for an index of `dim`.
  int64_t valueAt(const Linear &value, int sample) const {
    std::minstd_rand random(sample * 7919 + 1);
    int64_t sum = value.constant;
    for (auto [variable, factor] : llvm::enumerate(value.coefficients())) {
      int64_t drawn = static_cast<int64_t>(random()) %
                      (variable < group.extents.size() ? group.extents[variable]
                                                       : live.extent);
      if (const auto *quotient = space.findQuotient(variable))
        drawn = valueAt(quotient->dividend, sample) / quotient->divisor;
      sum += factor * drawn;
    }
    return sum;
  }

  /// Judges by some random points.
  IndexSet largestOf(ArrayRef<IndexSet> sets) const {
    return *std::ranges::max_element(sets, {}, [&](const IndexSet &set) {
      constexpr int samples = 256;
      int count = 0;
      for (int sample = 0; sample < samples; ++sample)
        count += llvm::all_of(set, [&](const Linear &bound) {
          return valueAt(bound, sample) >= 0;
        });
      return count;
    });
  }

  void keepUsedSymbols() {
    for (const Symbol &symbol : llvm::reverse(tracer.symbols))
      if (isUsed(symbol.variable) ||
          llvm::any_of(live.symbols, [&](const Symbol &later) {
            return uses(space, later.arguments, symbol.variable);
          }))
        live.symbols.insert(live.symbols.begin(), symbol);
  }

  /// A result along `dim` cannot be summed up from parts whose spans differ.
  bool hasOneSpanForEachResult() const {
    return llvm::none_of(group.members, [&](const Group::Member &member) {
      return group.buffers[member.resultBuffers[0]].access.uses(live.dim) &&
             llvm::any_of(member.dims(), [&](int64_t dim) {
               return group.reduces(member, dim) && live.dependsOn(dim);
             });
    });
  }

  void findPlainValues(const Group::Member &member) {
    linalg::GenericOp op = member.op;
    if (llvm::any_of(*op.getBody(), [](Operation &inner) {
          return inner.getNumRegions() > 0;
        }))
      return;
    SmallVector<Linear> index = indexOf(member);
    auto factOf = [&](Value value) {
      Cases within;
      tracer.rules.appendWithin(within, plain,
                                tracer.valueIn(op, index, value));
      within = CaseRules::simplified(within);
      return within.size() == 1 && !matchPattern(value, m_Constant())
                 ? within[0].fact
                 : Fact();
    };
    for (Operation &inner : op.getBody()->without_terminator()) {
      if (auto select = dyn_cast<arith::SelectOp>(inner)) {
        if (Fact fact = factOf(select.getCondition());
            fact.kind == Fact::Kind::Integer)
          live.plainValues[select] = select.getOperand(fact.isZero() ? 2 : 1);
      } else if (isa<arith::AddFOp>(inner)) {
        for (int side : {0, 1})
          if (factOf(inner.getOperand(side)) == Fact::ofReal(0))
            live.plainValues[inner.getResult(0)] = inner.getOperand(1 - side);
      } else if (isa<arith::CmpIOp>(inner)) {
        Value result = inner.getResult(0);
        if (TypedAttr constant = factOf(result).asConstant(result.getType()))
          live.plainValues[result] = constant;
      }
    }
  }

  const Group &group;
  Tracer tracer;
  IndexSpace &space = tracer.rules.space;
  Liveness live;
  /// The plain part as the tracer describes it, with its quotients.
  IndexSet plain;
  SmallVector<size_t> merged;
};

/// Whether leaving out a part of the dimension would show only in reductions.
bool canShorten(const Group &group, int64_t dim) {
  return (group.kinds[dim] == Group::DimKind::Accumulated ||
          group.kinds[dim] == Group::DimKind::Whole) &&
         llvm::all_of(group.buffers, [&](const Group::Buffer &buffer) {
           return !buffer.access.uses(dim) ||
                  (!buffer.stored && !buffer.access.padding &&
                   buffer.access.plainAxisOf(dim));
         });
}

/// Two spaces have the same indices, but each numbers its own quotients.
Linear translate(const Linear &value, const IndexSpace &from, IndexSpace &to) {
  Linear sum = value.constant;
  for (auto [variable, factor] : llvm::enumerate(value.coefficients())) {
    const auto *quotient = factor != 0 ? from.findQuotient(variable) : nullptr;
    sum = sum + (quotient ? to.divide(translate(quotient->dividend, from, to),
                                      quotient->divisor)
                          : Linear::variable(variable)) *
                    factor;
  }
  return sum;
}

std::optional<Liveness> findAlong(const Group &group, int64_t dim,
                                  const Target &target) {
  int64_t unit = spanUnitOf(target);
  if (group.extents[dim] <= unit || !canShorten(group, dim))
    return std::nullopt;
  std::optional<Liveness> fixed = LivenessFinder(group, dim, unit).run();
  if (group.extents[dim] < leastUnitsForSymbols * unit ||
      std::ssize(group.buffers) + maxSymbols > maxKernelOperands(target))
    return fixed;

  LivenessFinder finder(group, dim, unit);
  auto isAvailable = [&](Value tensor) { return isAvailableTo(group, tensor); };
  finder.allowSymbols(isAvailable);
  std::optional<Liveness> varying = std::move(finder).run();
  if (!varying || varying->symbols.empty())
    return fixed;
  varying->setsWithoutSymbols = {IndexSet()};
  if (fixed) {
    varying->setsWithoutSymbols = fixed->sets;
    for (IndexSet &set : varying->setsWithoutSymbols)
      for (Linear &bound : set)
        bound = translate(bound, fixed->space, varying->space);
  }
  return varying;
}

} // namespace

bool maySkip(const Group &group) {
  return llvm::any_of(group.members, std::mem_fn(&Group::Member::usesMxu)) &&
         anyHasOp<math::ExpOp>(
             llvm::map_range(group.members, std::mem_fn(&Group::Member::op))) &&
         Schedule::of(group.members.front().op).skipsMaskedBlocks;
}

int64_t spanUnitOf(const Target &target) {
  return std::max(target.vector.lanes,
                  tpusim::MatrixUnitSpec(target).alignment());
}

std::optional<Liveness> Liveness::of(const Group &group) {
  Operation *first = group.members.front().op;
  if (!maySkip(group))
    return std::nullopt;
  std::optional<Liveness> longest;
  for (auto [dim, extent] : llvm::enumerate(group.extents))
    if (!longest || extent > longest->extent)
      if (auto found =
              findAlong(group, static_cast<int64_t>(dim), targetOf(first)))
        longest = std::move(found);
  return longest;
}

bool Liveness::dependsOn(int64_t other) const {
  return anyUses(space, sets, other) ||
         anyUses(space, setsWithoutSymbols, other) ||
         uses(space, plain, other) || uses(space, checkedRows, other) ||
         llvm::is_contained(symbolDims(), other);
}

Shape Liveness::symbolDims() const {
  Shape dims;
  for (const Symbol &symbol : symbols)
    if (symbol.tensor)
      for (auto [other, stride] :
           llvm::enumerate(symbol.arguments[0].coefficients()))
        if (stride != 0 && !llvm::is_contained(dims, other))
          dims.push_back(static_cast<int64_t>(other));
  return dims;
}

bool Liveness::hasPlainBody(linalg::GenericOp member) const {
  return llvm::any_of(plainValues.keys(), [&](Value value) {
    return value.getParentBlock() == member.getBody();
  });
}

SmallVector<Operation *> Liveness::plainOpsOf(linalg::GenericOp member) const {
  DenseSet<Value> needed;
  SmallVector<Operation *> ops;
  for (Operation &op : llvm::reverse(*member.getBody())) {
    auto isNeeded = [&](Value value) { return needed.contains(value); };
    if (op.getNumResults() > 0 && llvm::none_of(op.getResults(), isNeeded))
      continue;
    OpFoldResult replacement =
        op.getNumResults() == 1 ? plainValues.lookup(op.getResult(0)) : nullptr;
    if (auto other = dyn_cast_if_present<Value>(replacement))
      needed.insert(other);
    if (replacement)
      continue;
    needed.insert_range(op.getOperands());
    if (!op.hasTrait<OpTrait::IsTerminator>())
      ops.push_back(&op);
  }
  std::ranges::reverse(ops);
  return ops;
}

static void printLinear(raw_ostream &out, const Linear &value,
                        const IndexSpace &space) {
  out << '[' << value.constant;
  for (auto [variable, factor] : llvm::enumerate(value.coefficients())) {
    out << ',' << factor;
    if (const auto *quotient = space.findQuotient(variable); quotient && factor)
      printLinear(out << '/' << quotient->divisor, quotient->dividend, space);
  }
  out << ']';
}

std::string Liveness::signature() const {
  std::string text;
  llvm::raw_string_ostream out(text);
  auto print = [&](ArrayRef<Linear> values) {
    for (const Linear &value : values)
      printLinear(out, value, space);
    out << '|';
  };
  out << dim << ' ' << plainValues.size();
  for (const IndexSet &set :
       llvm::concat<const IndexSet>(sets, setsWithoutSymbols))
    print(set);
  for (const Symbol &symbol : symbols)
    print(symbol.arguments);
  return text;
}

} // namespace tpuc
