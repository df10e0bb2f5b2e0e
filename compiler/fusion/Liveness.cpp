#include "compiler/fusion/Liveness.h"

#include "compiler/analysis/Updates.h"
#include "compiler/fusion/Group.h"
#include "compiler/ir/Explanations.h"
#include "compiler/ir/Schedule.h"
#include "sim/cost/MatrixUnitSpec.h"

#include <random>

namespace tpuc {
namespace {

/// Fetching the symbols delays a kernel, which pays only if a dimension has at
/// least this many units to skip among.
constexpr int64_t leastUnitsForSymbols = 4;
/// Each symbol takes one of the kernel's operands.
constexpr int64_t maxSymbols = 6;

bool uses(ArrayRef<Linear> values, size_t variable) {
  return llvm::any_of(values, [&](const Linear &value) {
    return value.coefficientOf(variable) != 0;
  });
}

bool anyUses(ArrayRef<IndexSet> sets, size_t variable) {
  return llvm::any_of(sets,
                      [&](const IndexSet &set) { return uses(set, variable); });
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
  Operation *last = group.members.back().op;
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
    tracer.rules.space.dropContained(live.sets);
    auto isUsed = [&](size_t variable) {
      return anyUses(live.sets, variable) || uses(live.checkedRows, variable);
    };
    if (!anyUses(live.sets, live.dim) || llvm::any_of(merged, isUsed))
      return std::nullopt;
    live.limits = tracer.rules.limits;
    if (std::isinf(live.limits.least))
      live.checkedMaximum.reset();
    live.plain = largestOf(live.sets);
    keepUsedSymbols();
    if (std::ssize(live.symbols) > maxSymbols || !hasOneSpanForEachResult())
      return std::nullopt;
    for (const Group::Member &member : group.members)
      if (!member.usesMxu() && llvm::is_contained(member.dims(), live.dim))
        findPlainValues(member);
    return std::move(live);
  }

private:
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
        merged.push_back(tracer.rules.space.addVariable({0, loopExtent - 1}));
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

  /// Judges by some random points. A symbol is taken for an index of `dim`.
  IndexSet largestOf(ArrayRef<IndexSet> sets) const {
    return *std::ranges::max_element(sets, {}, [&](const IndexSet &set) {
      constexpr int samples = 256;
      int count = 0;
      for (int sample = 0; sample < samples; ++sample)
        count += llvm::all_of(set, [&](const Linear &bound) {
          std::minstd_rand random(sample * 7919 + 1);
          int64_t sum = bound.constant;
          for (auto [dim, factor] : llvm::enumerate(bound.coefficients()))
            sum += factor * (static_cast<int64_t>(random()) %
                             (dim < group.extents.size() ? group.extents[dim]
                                                         : live.extent));
          return sum >= 0;
        });
      return count;
    });
  }

  void keepUsedSymbols() {
    for (const Symbol &symbol : llvm::reverse(tracer.symbols))
      if (anyUses(live.sets, symbol.variable) ||
          uses(live.checkedRows, symbol.variable) ||
          llvm::any_of(live.symbols, [&](const Symbol &later) {
            return uses(later.arguments, symbol.variable);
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
      tracer.rules.appendWithin(within, live.plain,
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
  Liveness live;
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
  varying->setsWithoutSymbols =
      fixed ? fixed->sets : SmallVector<IndexSet>{IndexSet()};
  return varying;
}

template <typename Op>
bool hasOp(const Group &group) {
  return llvm::any_of(group.members, [](const Group::Member &member) {
    return !member.op->getRegion(0).getOps<Op>().empty();
  });
}

bool maySkip(const Group &group) {
  return llvm::any_of(group.members, std::mem_fn(&Group::Member::usesMxu)) &&
         hasOp<math::ExpOp>(group) &&
         Schedule::of(group.members.front().op).skipsMaskedBlocks;
}

} // namespace

void explainNoSkipping(kernel::GroupOp op, const Group &group) {
  if (!maySkip(group) ||
      llvm::count_if(group.members, std::mem_fn(&Group::Member::usesMxu)) < 2)
    return;
  explain(op, "skipping",
          "'" + op.getLabel() + "' skips no blocks: " +
              (group.live
                   ? "the cost model expects no gain"
                   : "its keys are few, or no mask of indices and positions is "
                     "certain to hide any. A finite mask value hides nothing "
                     "from a row that data may mask altogether"));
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
  return anyUses(sets, other) || anyUses(setsWithoutSymbols, other) ||
         uses(checkedRows, other) || llvm::is_contained(symbolDims(), other);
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

std::string Liveness::signature() const {
  std::string text;
  llvm::raw_string_ostream out(text);
  auto print = [&](ArrayRef<Linear> values) {
    for (const Linear &value : values)
      llvm::interleave(value.coefficients(),
                       out << '[' << value.constant << ':', ",");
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
