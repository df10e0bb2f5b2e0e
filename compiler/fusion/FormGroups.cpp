/// Decides which generics share a kernel. Each starts as a group of its own. In
/// program order, a group then takes in the groups that produce its inputs, the
/// one that saves the most first, for as long as the cost model finds the
/// joined kernel faster than the two apart. For example:
///
///   a = matmul(x, w)
///   b = tanh(a)         takes in a, which then never leaves VMEM
///   c = matmul(b, v)    stays apart: a kernel holds one matrix product
///
/// A group's kernel runs where its last member stands, so joining delays the
/// earlier members. That is legal only if nothing needs them in between.

#include "compiler/analysis/Fences.h"
#include "compiler/analysis/Updates.h"
#include "compiler/builders/GenericBuilder.h"
#include "compiler/fusion/Attention.h"
#include "compiler/fusion/BlockSearch.h"
#include "compiler/fusion/GroupRegion.h"
#include "compiler/fusion/Scores.h"
#include "compiler/fusion/WorkKinds.h"
#include "compiler/ir/Explanations.h"
#include "compiler/ir/Locations.h"
#include "compiler/ir/Passes.h"
#include "compiler/ir/Schedule.h"
#include "sim/program/FusionObstacles.h"

#include <fmt/format.h>

namespace tpuc {
#define GEN_PASS_DEF_FORMGROUPS
#include "compiler/ir/Passes.h.inc"

namespace {

namespace obstacle = tpusim::obstacle;
using tpusim::FusionObstacle;

constexpr int64_t maxBuffers = 24;

constexpr FusionObstacle reductionsComeLater = {};

/// A number of cycles, or else the reason why there is none.
struct Estimate {
  double cycles = std::numeric_limits<double>::infinity();
  const FusionObstacle *obstacle = nullptr;
};

class GroupFormer {
public:
  explicit GroupFormer(func::FuncOp entry)
      : target(targetOf(entry)), oneCore(target), schedule(Schedule::of(entry)),
        search(target, 0, plans), searchOnOneCore(oneCore, 0, plans),
        fences(graphsOf(entry)) {
    oneCore.cores = 1;
  }

  /// Attention is one kernel wherever it can be, whatever the cost model says
  /// of its parts, since scores grow with the square of the length.
  void addAttention(linalg::GenericOp first) {
    Members members = findAttention(first, maxGroupMembers);
    if (members.empty() || llvm::any_of(members, [&](Operation *op) {
          return groupOf.contains(op) || op->hasAttr(attr::atLoad);
        }))
      return;
    if (const FusionObstacle *obstacle = estimateJoined(members).obstacle)
      return explain(
          first, "fusion",
          "the attention that starts at " + describe(first) +
              " is not one kernel: " + std::string(obstacle->reason));
    start(members);
  }

  void add(linalg::GenericOp op) {
    if (groupOf.contains(op))
      return;
    size_t own = start({op});
    if (!op->hasAttr(attr::matrix))
      absorbProducers(own, /*withReductions=*/false);
  }

  /// A contraction takes in its epilogue first, and its producers afterwards.
  /// The epilogue gains more, the two may exclude each other, and what a
  /// producer gains depends on where the result goes.
  void addProducersOfContractions() {
    for (size_t group = 0; group < groups.size(); ++group)
      if (usesMxu(groups[group]))
        absorbProducers(group, /*withReductions=*/true);
  }

  /// Finds out why each group is still apart from those that produce its
  /// inputs, and returns the first obstacle of each producer, by its last
  /// member.
  DenseMap<Operation *, StringRef> findObstacles() {
    DenseMap<Operation *, StringRef> obstacles;
    for (size_t consumer = 0; consumer < groups.size(); ++consumer) {
      for (size_t producer : producersOf(consumer)) {
        Estimate saving =
            estimateSaving(consumer, producer, /*withReductions=*/true);
        explainBoundary(consumer, producer, saving);
        if (saving.obstacle)
          obstacles.try_emplace(groups[producer].back(), saving.obstacle->name);
      }
    }
    return obstacles;
  }

  /// The members of the group that ends with `op`, if one does.
  SmallVector<linalg::GenericOp, 2> groupEndingAt(linalg::GenericOp op) const {
    auto found = groupOf.find(op);
    if (found == groupOf.end())
      return {op};
    return groups[found->second].back() == op ? groups[found->second]
                                              : Members();
  }

private:
  using Members = SmallVector<linalg::GenericOp, 2>;

  static std::string describe(Operation *op) {
    return SourcePlace::of(op->getLoc()).describe();
  }

  /// A group goes by the member after which its kernel will be named.
  void explainBoundary(size_t consumer, size_t producer, Estimate saving) {
    Operation *anchor = anchorOf(groups[consumer]);
    if (!wantsExplanations(anchor))
      return;
    std::string reason =
        saving.obstacle ? std::string(saving.obstacle->reason)
        : saving.cycles > 0
            ? "it would gain only with the groups that were formed afterwards"
            : fmt::format("the cost model expects one kernel to take {:.0f} "
                          "cycles more than two",
                          std::abs(saving.cycles));
    explain(anchor, "fusion",
            describe(anchorOf(groups[producer])) + " is not fused into " +
                describe(anchor) + ": " + reason);
  }

  size_t start(const Members &members) {
    for (linalg::GenericOp member : members)
      groupOf[member] = groups.size();
    groups.push_back(members);
    return groups.size() - 1;
  }

  void absorbProducers(size_t own, bool withReductions) {
    while (true) {
      SmallVector<size_t, 2> producers = findBestProducers(own, withReductions);
      if (producers.empty())
        return;
      groups[own] = joined(own, producers);
      for (size_t producer : producers)
        for (linalg::GenericOp member : std::exchange(groups[producer], {}))
          groupOf[member] = own;
    }
  }

  Members joined(size_t consumer, ArrayRef<size_t> producers) const {
    Members members = groups[consumer];
    for (size_t producer : producers)
      llvm::append_range(members, groups[producer]);
    llvm::sort(members, [](linalg::GenericOp x, linalg::GenericOp y) {
      return x->isBeforeInBlock(y);
    });
    return members;
  }

  /// Whether everything else that needs the members' results, or overwrites
  /// their inputs, comes after them. A result must be whole in memory before a
  /// kernel starts to update it, so that kernel cannot be the members' own.
  bool canMoveToLast(const Members &members) const {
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

  /// Whether a member runs along a dimension with a value that was reduced over
  /// that dimension, as when a softmax divides a row by the row's sum.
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

  /// Whether a product has a reduction beside it that is not of its result.
  static bool reducesBesideProduct(const Members &members) {
    llvm::SmallPtrSet<Operation *, 8> fromProduct;
    bool found = false;
    for (linalg::GenericOp member : members) {
      if (member->hasAttr(attr::matrix) ||
          llvm::any_of(member->getOperands(), [&](Value operand) {
            return fromProduct.contains(originOf(operand).getDefiningOp());
          }))
        fromProduct.insert(member);
      else
        found |= member.getNumReductionLoops() > 0;
    }
    return found && !fromProduct.empty();
  }

  /// A kernel of attention has both products, or one with the softmax.
  static bool isOfAttention(const Members &members) {
    auto products = llvm::count_if(
        members, [](Operation *op) { return op->hasAttr(attr::matrix); });
    ArrayRef<linalg::GenericOp> ops = members;
    return products > 1 || (products == 1 && anyHasOp<math::ExpOp>(ops) &&
                            anyHasOp<arith::MaximumFOp>(ops));
  }

  Estimate estimate(const Members &members) {
    std::optional<Group> group = Group::of(members);
    if (!group)
      return {.obstacle = &obstacle::access};
    bool isAttention = schedule.fusesAttention && isOfAttention(members);
    if (!isAttention && !schedule.reducesBesideProducts &&
        reducesBesideProduct(members))
      return {.obstacle = &obstacle::besideProduct};
    if (!isAttention && !schedule.obeysDump && !schedule.makesSecondPasses &&
        makesSecondPass(*group))
      return {.obstacle = &obstacle::secondPass};
    if (std::ssize(group->buffers) >
        std::min(maxBuffers, maxKernelOperands(target)))
      return {.obstacle = &obstacle::operands};
    const BlockSearch::Result &best = search.best(*group);
    // `choose-blocks` has yet to decide on how many cores the kernel runs.
    double cycles =
        target.cores > 1
            ? std::midpoint(best.cycles, searchOnOneCore.best(*group).cycles)
            : best.cycles;
    return {cycles, best.fits() ? nullptr : &obstacle::noBlocks};
  }

  Estimate estimateJoined(const Members &members) {
    if (members.size() > maxGroupMembers)
      return {.obstacle = &obstacle::operations};
    if (fences.standBetween(members.front(), members.back()))
      return {.obstacle = &obstacle::barrier};
    if (!canMoveToLast(members))
      return {.obstacle = &obstacle::neededBetween};
    return estimate(members);
  }

  Estimate estimateSaving(size_t consumer, size_t producer,
                          bool withReductions) {
    if (usesMxu(groups[consumer])) {
      // This keeps the counters by layer.
      if (usesMxu(groups[producer]))
        return {.obstacle = &obstacle::twoProducts};
      if (!withReductions &&
          llvm::any_of(groups[producer], [](linalg::GenericOp op) {
            return op.getNumReductionLoops() > 0;
          }))
        return {.obstacle = &reductionsComeLater};
    }
    Estimate together = estimateJoined(joined(consumer, producer));
    if (together.obstacle)
      return together;
    // In a dump, what no fence separates is one fusion.
    if (schedule.obeysDump)
      return {1};
    return {estimate(groups[consumer]).cycles +
            estimate(groups[producer]).cycles - together.cycles};
  }

  /// The groups that compute the inputs of one.
  llvm::SmallSetVector<size_t, 4> producersOf(size_t consumer) const {
    llvm::SmallSetVector<size_t, 4> producers;
    for (linalg::GenericOp member : groups[consumer])
      for (Value operand : member->getOperands())
        if (auto found = groupOf.find(View::of(operand).base.getDefiningOp());
            found != groupOf.end() && found->second != consumer &&
            !findSplat(operand) &&
            found->first->hasAttr(attr::atLoad) ==
                member->hasAttr(attr::atLoad))
          producers.insert(found->second);
    return producers;
  }

  bool shareAnInput(size_t a, size_t b) const {
    DenseSet<Value> inputs;
    for (linalg::GenericOp member : groups[a])
      for (OpOperand *input : usedInputsOf(member))
        inputs.insert(originOf(input->get()));
    return llvm::any_of(groups[b], [&](linalg::GenericOp member) {
      return llvm::any_of(usedInputsOf(member), [&](OpOperand *input) {
        return inputs.contains(originOf(input->get()));
      });
    });
  }

  /// The producer that saves the most. If none saves anything, two that read
  /// the same tensor may do so together, since they then load it once.
  SmallVector<size_t, 2> findBestProducers(size_t consumer,
                                           bool withReductions) {
    SmallVector<size_t, 2> best, unprofitable;
    double bestSaving = 0;
    for (size_t producer : producersOf(consumer)) {
      Estimate saving = estimateSaving(consumer, producer, withReductions);
      if (saving.obstacle)
        continue;
      if (saving.cycles > bestSaving) {
        best = {producer};
        bestSaving = saving.cycles;
      } else if (!usesMxu(groups[producer])) {
        unprofitable.push_back(producer);
      }
    }
    if (!best.empty())
      return best;
    for (auto [number, first] : llvm::enumerate(unprofitable))
      for (size_t second : ArrayRef(unprofitable).take_front(number))
        if (shareAnInput(first, second) &&
            estimateJoined(joined(consumer, {first, second})).cycles <
                estimate(groups[consumer]).cycles +
                    estimate(groups[first]).cycles +
                    estimate(groups[second]).cycles)
          return {first, second};
    return {};
  }

  const Target &target;
  Target oneCore;
  Schedule schedule;
  std::shared_ptr<LoopPlans> plans = std::make_shared<LoopPlans>();
  BlockSearch search, searchOnOneCore;
  Fences fences;
  SmallVector<Members> groups;
  DenseMap<Operation *, size_t> groupOf;
};

struct FormGroups : impl::FormGroupsBase<FormGroups> {
  using Base::Base;

  void runOnEntry(func::FuncOp entry) override {
    GroupFormer former(entry);
    auto generics = opsInGraphs<linalg::GenericOp>(entry);
    if (fuse) {
      if (attention)
        for (linalg::GenericOp generic : generics)
          former.addAttention(generic);
      for (linalg::GenericOp generic : generics)
        if (isRegular(generic))
          former.add(generic);
      former.addProducersOfContractions();
    } else {
      explain(entry, "fusion", "nothing is fused: fusion is switched off");
    }
    DenseMap<Operation *, StringRef> obstacles = former.findObstacles();
    WorkKinds kinds(entry);
    for (linalg::GenericOp generic : generics)
      if (auto members = former.groupEndingAt(generic); !members.empty())
        moveIntoGroup(
            members,
            kinds.describe(members,
                           fuse ? obstacles.lookup(generic)
                                : StringRef(obstacle::switchedOff.name)));
  }
};

} // namespace
} // namespace tpuc
