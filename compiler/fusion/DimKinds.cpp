#include "compiler/fusion/DimKinds.h"

#include "compiler/builders/GenericBuilder.h"
#include "compiler/ir/NumberFormats.h"

namespace tpuc {
namespace {

using Members = SmallVector<size_t, 3>;

/// Which members need, directly or not, the results of `roots`.
llvm::SmallBitVector dependentsOf(const Group &group, ArrayRef<size_t> roots) {
  llvm::SmallBitVector depends(group.members.size());
  Shape tainted;
  for (auto [i, member] : llvm::enumerate(group.members)) {
    depends[i] = llvm::any_of(member.operandBuffers, [&](int64_t buffer) {
      return llvm::is_contained(tainted, buffer);
    });
    if (depends[i] || llvm::is_contained(roots, i))
      llvm::append_range(tainted, member.resultBuffers);
  }
  return depends;
}

/// Shows that the sums after a maximum `m` of `x` are linear in `exp(x - m)`,
/// and that nothing else keeps a trace of `m`.
class SoftmaxProof {
public:
  SoftmaxProof(const Group &group, size_t maximum, ArrayRef<size_t> sums)
      : group(group), maximum(group.members[maximum]), sums(sums),
        terms(group.buffers.size(), Term::Unrelated) {}

  bool holds(const llvm::SmallBitVector &toCheck) {
    linalg::GenericOp op = maximum.op;
    std::optional<Combiner> combiner =
        op.getNumResults() == 1 ? Combiner::of(op, 0) : std::nullopt;
    if (!combiner || !isa<arith::MaximumFOp>(combiner->operation) ||
        !isFloor(findSplat(op.getOutputs()[0])))
      return false;
    scores = bufferBehind(maximum, combiner->value);
    terms[maximum.resultBuffers[0]] = Term::Peak;
    return scores >= 0 &&
           llvm::all_of(toCheck.set_bits(), [&](size_t i) { return check(i); });
  }

private:
  enum class Term { Unrelated, Peak, Shifted, Weight, Other };

  /// Whether no finite score is below it.
  bool isFloor(Attribute constant) const {
    auto number = dyn_cast_or_null<FloatAttr>(constant);
    return number &&
           number.getValueAsDouble() <=
               lowestOf(group.buffers[maximum.resultBuffers[0]].element);
  }

  static int64_t bufferBehind(const Group::Member &member, Value value) {
    if (auto widened = value.getDefiningOp<arith::ExtFOp>())
      value = widened.getIn();
    auto argument = dyn_cast<BlockArgument>(value);
    return argument ? member.operandBuffers[argument.getArgNumber()] : -1;
  }

  Term termOf(const Group::Member &member, Operation &op,
              ArrayRef<Term> operands) const {
    using enum Term;
    if (op.getNumRegions() > 0)
      return Other;
    if (llvm::all_of(operands, [](Term term) { return term == Unrelated; }))
      return Unrelated;
    if (isa<arith::ExtFOp>(op) ||
        (isa<arith::TruncFOp>(op) && operands[0] != Peak))
      return operands[0];
    if (isa<math::ExpOp>(op) && operands[0] == Shifted)
      return Weight;
    if (isa<arith::SubFOp>(op) && operands[1] == Peak &&
        bufferBehind(member, op.getOperand(0)) == scores)
      return Shifted;
    for (int side : {0, 1}) {
      Attribute other;
      if (isa<arith::MaximumFOp>(op) && operands[side] == Peak &&
          matchPattern(op.getOperand(1 - side), m_Constant(&other)) &&
          isFloor(other))
        return Peak;
      if (isa<arith::MulFOp>(op) && operands[side] == Weight &&
          operands[1 - side] == Unrelated)
        return Weight;
    }
    return Other;
  }

  bool check(size_t index) {
    const Group::Member &member = group.members[index];
    linalg::GenericOp op = member.op;
    if (op.getNumResults() != 1)
      return false;
    DenseMap<Value, Term> known;
    for (auto [argument, buffer] :
         llvm::zip(op.getBody()->getArguments(), member.operandBuffers))
      known[argument] = buffer < 0 ? Term::Unrelated : terms[buffer];
    for (Operation &scalar : op.getBody()->without_terminator()) {
      Term term =
          termOf(member, scalar,
                 llvm::map_to_vector(scalar.getOperands(),
                                     [&](Value v) { return known.lookup(v); }));
      for (Value result : scalar.getResults())
        known[result] = term;
    }

    const Group::Buffer &result = group.buffers[member.resultBuffers[0]];
    if (!llvm::is_contained(sums, index)) {
      terms[member.resultBuffers[0]] =
          known.lookup(op.getBody()->getTerminator()->getOperand(0));
      return !result.stored && op.getNumReductionLoops() == 0;
    }
    std::optional<Combiner> sum = Combiner::of(op, 0);
    TypedAttr start = findSplat(op.getOutputs()[0]);
    return sum && sum->op == AluOp::Add && result.element.isF32() &&
           known.lookup(sum->value) == Term::Weight && start &&
           matchPattern(start, m_AnyZeroFloat()) &&
           llvm::all_of(group.buffers[maximum.resultBuffers[0]].access.axes,
                        [&](const Axis &axis) {
                          return result.access.uses(axis.iterDim());
                        });
  }

  const Group &group;
  const Group::Member &maximum;
  ArrayRef<size_t> sums;
  SmallVector<Term> terms; ///< By buffer.
  int64_t scores = -1;
};

/// Dimensions that the same members reduce, and how they can be accumulated.
struct Accumulation {
  Shape dims;
  int64_t trips = 1;
  llvm::SmallBitVector isEpilogue;
  std::optional<Group::RunningMax> runningMax;
};

std::optional<Accumulation> accumulationOf(const Group &group, int64_t dim,
                                           ArrayRef<size_t> roots) {
  auto lackDim = [&](const llvm::SmallBitVector &members) {
    return llvm::none_of(members.set_bits(), [&](size_t i) {
      return llvm::is_contained(group.members[i].dims(), dim);
    });
  };
  if (roots.size() > 1 && llvm::any_of(roots, [&](size_t root) {
        return reducesInOrder(group.members[root].op);
      }))
    return std::nullopt;
  if (llvm::SmallBitVector later = dependentsOf(group, roots); lackDim(later))
    return Accumulation{.isEpilogue = later};

  ArrayRef<size_t> sums = roots.drop_front();
  llvm::SmallBitVector later = dependentsOf(group, sums);
  llvm::SmallBitVector between = dependentsOf(group, roots.front());
  between.reset(later);
  if (sums.empty() ||
      llvm::none_of(group.members, std::mem_fn(&Group::Member::usesMxu)) ||
      !llvm::all_of(sums, [&](size_t sum) { return between.test(sum); }) ||
      !lackDim(later) || !SoftmaxProof(group, roots[0], sums).holds(between))
    return std::nullopt;
  Group::RunningMax running = {roots.front()};
  for (size_t sum : sums)
    running.sums.push_back(group.members[sum].resultBuffers[0]);
  return Accumulation{.isEpilogue = later, .runningMax = running};
}

/// Whether the reductions `roots` can go on from block to block in the epilogue
/// of `inner`. No member may need their results, and no stored block may recur.
bool canFold(const Group &group, ArrayRef<size_t> roots,
             const Accumulation &outer, const Accumulation &inner) {
  auto recurs = [&](const Group::Buffer &buffer) {
    auto isUsed = [&](int64_t dim) { return buffer.access.uses(dim); };
    return buffer.stored && llvm::any_of(inner.dims, isUsed) &&
           !llvm::all_of(outer.dims, isUsed);
  };
  return !inner.runningMax && !outer.runningMax && outer.isEpilogue.none() &&
         llvm::all_of(roots,
                      [&](size_t root) {
                        return inner.isEpilogue.test(root) &&
                               !reducesInOrder(group.members[root].op);
                      }) &&
         llvm::none_of(group.buffers, recurs);
}

} // namespace

void classifyDims(Group &group) {
  std::map<Members, Accumulation> byRoots;
  for (int64_t dim = 0; dim < std::ssize(group.extents); ++dim) {
    Members roots;
    for (auto [i, member] : llvm::enumerate(group.members))
      if (group.reduces(member, dim))
        roots.push_back(i);
    // A member without a dimension is computed again for each of its blocks,
    // which a stored result must not be.
    bool repeatsStore =
        llvm::any_of(group.buffers, [&](const Group::Buffer &buffer) {
          return buffer.stored && !buffer.access.uses(dim);
        });
    group.kinds.push_back(roots.empty() && !repeatsStore
                              ? Group::DimKind::Parallel
                              : Group::DimKind::Whole);
    std::optional<Accumulation> possible =
        roots.empty() ? std::nullopt : accumulationOf(group, dim, roots);
    if (!possible)
      continue;
    Accumulation &known = byRoots.try_emplace(roots, *possible).first->second;
    if (known.isEpilogue != possible->isEpilogue)
      continue;
    known.dims.push_back(dim);
    known.trips *= group.extents[dim];
  }
  if (byRoots.empty())
    return;

  const Accumulation *chosen =
      &std::ranges::max_element(byRoots, {}, [](const auto &entry) {
         return entry.second.trips;
       })->second;
  int64_t mostTrips = chosen->trips;
  ArrayRef<int64_t> folded;
  for (const auto &[roots, outer] : byRoots)
    for (const auto &[products, inner] : byRoots)
      if (group.members[products[0]].usesMxu() &&
          inner.trips * outer.trips > mostTrips &&
          canFold(group, roots, outer, inner)) {
        chosen = &inner;
        folded = outer.dims;
        mostTrips = inner.trips * outer.trips;
      }
  for (int64_t dim : folded)
    group.kinds[dim] = Group::DimKind::Folded;

  const Accumulation &best = *chosen;
  for (int64_t dim : best.dims)
    group.kinds[dim] = Group::DimKind::Accumulated;
  for (size_t member : best.isEpilogue.set_bits())
    group.members[member].isEpilogue = true;
  group.runningMax = best.runningMax;
  if (!group.runningMax)
    return;
  // The epilogue goes last, so that its work on the rows' sums does not part
  // the loop that computes the weights.
  Operation *maximum = group.members[group.runningMax->member].op;
  std::ranges::stable_partition(
      group.members, std::not_fn(std::mem_fn(&Group::Member::isEpilogue)));
  group.runningMax->member =
      llvm::find_if(group.members,
                    [&](const Group::Member &m) { return m.op == maximum; }) -
      group.members.begin();
  int64_t peak = group.members[group.runningMax->member].resultBuffers[0];
  if (group.buffers[peak].stored) {
    group.runningMax->stored = std::ssize(group.buffers);
    group.buffers.push_back(group.buffers[peak]);
    group.buffers[peak].stored = group.buffers[peak].isResident = false;
    group.buffers[peak].update = nullptr;
  }
  Group::Buffer correction = group.buffers[peak];
  correction.element = Float32Type::get(correction.element.getContext());
  group.runningMax->correction = std::ssize(group.buffers);
  group.buffers.push_back(correction);
}

} // namespace tpuc
