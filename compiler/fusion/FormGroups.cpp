#include "compiler/analysis/Fences.h"
#include "compiler/analysis/Updates.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/fusion/Attention.h"
#include "compiler/fusion/BlockSearch.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/Schedule.h"

namespace tpuc {
#define GEN_PASS_DEF_FORMGROUPS
#include "compiler/ir/Passes.h.inc"

namespace {

constexpr int64_t maxBuffers = 24;

/// Joins each generic with the groups that produce its inputs, as long as the
/// cost model finds the joined kernel faster than the two apart. A group's
/// kernel will stand where its last member does.
class GroupFormer {
public:
  GroupFormer(const Target &target, func::FuncOp entry)
      : target(target), schedule(Schedule::of(entry)), search(target),
        fences(graphsOf(entry)) {}

  /// Attention is one kernel wherever it can be, whatever the cost model says
  /// of its parts, since scores grow with the square of the length.
  void addAttention(linalg::GenericOp first) {
    Members members = findAttention(first, maxGroupMembers);
    if (members.empty() || !canMoveToLast(members) ||
        llvm::any_of(members,
                     [&](Operation *op) {
                       return groupOf.contains(op) || op->hasAttr(attr::atLoad);
                     }) ||
        !std::isfinite(cyclesOf(members)))
      return;
    start(members);
  }

  void add(linalg::GenericOp op) {
    if (!groupOf.contains(op))
      absorbProducers(start({op}), /*withReductions=*/false);
  }

  /// A contraction takes these in last, since its epilogue gains more.
  void addReducingProducers() {
    for (size_t group = 0; group < groups.size(); ++group)
      if (usesMxu(groups[group]))
        absorbProducers(group, /*withReductions=*/true);
  }

  void mark(Builder &builder) const {
    int64_t number = 0;
    for (const Members &members : groups) {
      for (linalg::GenericOp member : members)
        member->setAttr(attr::group, builder.getI64IntegerAttr(number));
      number += members.empty() ? 0 : 1;
    }
  }

private:
  using Members = SmallVector<linalg::GenericOp, 2>;

  size_t start(const Members &members) {
    for (linalg::GenericOp member : members)
      groupOf[member] = groups.size();
    groups.push_back(members);
    return groups.size() - 1;
  }

  void absorbProducers(size_t own, bool withReductions) {
    while (std::optional<size_t> producer =
               findBestProducer(own, withReductions)) {
      groups[own] = joined(own, *producer);
      for (linalg::GenericOp member : std::exchange(groups[*producer], {}))
        groupOf[member] = own;
    }
  }

  Members joined(size_t a, size_t b) const {
    Members members = groups[a];
    llvm::append_range(members, groups[b]);
    llvm::sort(members, [](linalg::GenericOp x, linalg::GenericOp y) {
      return x->isBeforeInBlock(y);
    });
    return members;
  }

  /// Whether everything else that needs the members' results, or overwrites
  /// their inputs, comes after them. A result must be whole in memory before a
  /// kernel starts to update it, so that kernel cannot be the members' own.
  bool canMoveToLast(const Members &members) const {
    if (fences.standBetween(members.front(), members.back()))
      return false;
    bool movable = llvm::all_of(members, [&](linalg::GenericOp member) {
      Operation *writer = findOverwriter(member);
      return !writer || members.back()->isBeforeInBlock(writer);
    });
    for (linalg::GenericOp member : members)
      for (Value result : member.getResults())
        forEachUse(result, [&](OpOperand &use) {
          Operation *user = members.back()->getBlock()->findAncestorOpInBlock(
              *use.getOwner());
          movable &= overwrites(use)
                         ? members.back()->isBeforeInBlock(performerOf(user))
                         : llvm::is_contained(members, user) ||
                               members.back()->isBeforeInBlock(user);
        });
    return movable;
  }

  static bool usesMxu(const Members &members) {
    return llvm::any_of(
        members, [](Operation *op) { return op->hasAttr(attr::matrix); });
  }

  /// Whether a member goes along a dimension again, with what follows from a
  /// reduction over it.
  static bool makesSecondPass(const Group &group) {
    SmallVector<Shape> reducedDims(group.buffers.size());
    for (const Group::Member &member : group.members) {
      Shape dims = member.dims(), reduced;
      for (int64_t buffer : member.operandBuffers)
        if (buffer >= 0)
          llvm::append_range(reduced, reducedDims[buffer]);
      if (std::ranges::find_first_of(dims, reduced) != dims.end())
        return true;
      llvm::copy_if(dims, std::back_inserter(reduced),
                    [&](int64_t dim) { return group.reduces(member, dim); });
      for (int64_t buffer : member.resultBuffers)
        reducedDims[buffer] = reduced;
    }
    return false;
  }

  double cyclesOf(const Members &members) {
    std::optional<Group> group = Group::of(members);
    if (!group || (!schedule.makesSecondPasses && makesSecondPass(*group)) ||
        std::ssize(group->buffers) >
            std::min(maxBuffers, maxKernelOperands(target)))
      return std::numeric_limits<double>::infinity();
    return search.best(*group).cycles;
  }

  std::optional<size_t> findBestProducer(size_t consumer, bool withReductions) {
    llvm::SmallSetVector<size_t, 4> producers;
    for (linalg::GenericOp member : groups[consumer])
      for (Value operand : member->getOperands())
        if (auto found = groupOf.find(View::of(operand).base.getDefiningOp());
            found != groupOf.end() && found->second != consumer &&
            !findSplat(operand) &&
            found->first->hasAttr(attr::atLoad) ==
                member->hasAttr(attr::atLoad))
          producers.insert(found->second);

    std::optional<size_t> best;
    double bestSaving = 0;
    for (size_t producer : producers) {
      // One contraction to a kernel keeps the counters by layer.
      auto isBarred = [&](linalg::GenericOp member) {
        return member->hasAttr(attr::matrix) ||
               (!withReductions && member.getNumReductionLoops() > 0);
      };
      Members members = joined(consumer, producer);
      if ((usesMxu(groups[consumer]) &&
           llvm::any_of(groups[producer], isBarred)) ||
          members.size() > maxGroupMembers || !canMoveToLast(members))
        continue;
      double together = cyclesOf(members);
      if (!std::isfinite(together))
        continue;
      double saving =
          cyclesOf(groups[consumer]) + cyclesOf(groups[producer]) - together;
      if (saving > bestSaving) {
        best = producer;
        bestSaving = saving;
      }
    }
    return best;
  }

  const Target &target;
  Schedule schedule;
  BlockSearch search;
  Fences fences;
  SmallVector<Members> groups;
  DenseMap<Operation *, size_t> groupOf;
};

struct FormGroups : impl::FormGroupsBase<FormGroups> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp entry = entryOf(getOperation());
    std::optional<Target> target = targetOf(getOperation());
    if (!entry || !target)
      return signalPassFailure();
    if (!fuse)
      return;
    GroupFormer former(*target, entry);
    SmallVector<linalg::GenericOp> generics;
    for (func::FuncOp graph : graphsOf(entry))
      llvm::append_range(generics, graph.getOps<linalg::GenericOp>());
    if (attention)
      for (linalg::GenericOp generic : generics)
        former.addAttention(generic);
    for (linalg::GenericOp generic : generics)
      if (isRegular(generic))
        former.add(generic);
    former.addReducingProducers();
    Builder builder(&getContext());
    former.mark(builder);
  }
};

} // namespace
} // namespace tpuc
