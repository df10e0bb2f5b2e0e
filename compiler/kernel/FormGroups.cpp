#include "compiler/Passes.h"
#include "compiler/graph/GenericBuilder.h"
#include "compiler/kernel/BlockSearch.h"

namespace tpuc {
#define GEN_PASS_DEF_FORMGROUPS
#include "compiler/Passes.h.inc"

namespace {

constexpr size_t maxMembers = 16;
constexpr int64_t maxBuffers = 24;

/// Joins each generic with the groups that produce its inputs, as long as the
/// cost model finds the joined kernel faster than the two apart. A group's
/// kernel will stand where its last member does.
class GroupFormer {
public:
  GroupFormer(const Target &target, bool fusesAttention)
      : target(target), search(target), fusesAttention(fusesAttention) {}

  void add(linalg::GenericOp op) {
    size_t own = groups.size();
    groups.push_back({op});
    groupOf[op] = own;
    while (std::optional<size_t> producer = findBestProducer(own)) {
      groups[own] = joined(own, *producer);
      for (linalg::GenericOp member : std::exchange(groups[*producer], {}))
        groupOf[member] = own;
    }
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

  Members joined(size_t a, size_t b) const {
    Members members = groups[a];
    llvm::append_range(members, groups[b]);
    llvm::sort(members, [](linalg::GenericOp x, linalg::GenericOp y) {
      return x->isBeforeInBlock(y);
    });
    return members;
  }

  /// Whether everything else that needs the members' results comes after them.
  static bool canMoveToLast(const Members &members) {
    bool movable = true;
    for (linalg::GenericOp member : members)
      for (Value result : member.getResults())
        forEachUse(result, [&](OpOperand &use) {
          Operation *user = members.back()->getBlock()->findAncestorOpInBlock(
              *use.getOwner());
          movable &= llvm::is_contained(members, user) ||
                     members.back()->isBeforeInBlock(user);
        });
    return movable;
  }

  /// Where the members are on the way from a contraction, through a softmax, to
  /// a second contraction.
  struct Pattern {
    int contractions = 0;
    bool exponentiates = false;
    bool reduces = false;

    explicit Pattern(const Members &members) {
      for (linalg::GenericOp member : members) {
        if (member->hasAttr(attr::matrix)) {
          ++contractions;
        } else if (contractions == 1) {
          exponentiates |= !member.getBody()->getOps<math::ExpOp>().empty();
          reduces |= member.getNumReductionLoops() > 0;
        }
      }
    }

    bool isAttention() const {
      return contractions == 2 && exponentiates && reduces;
    }
  };

  double cyclesOf(const Members &members) {
    std::optional<Group> group = Group::of(members);
    if (!group || std::ssize(group->buffers) >
                      std::min(maxBuffers, maxKernelOperands(target)))
      return std::numeric_limits<double>::infinity();
    return search.best(*group).cycles;
  }

  std::optional<size_t> findBestProducer(size_t consumer) {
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
      Members members = joined(consumer, producer);
      // One contraction to a kernel keeps the counters by layer.
      Pattern pattern(members);
      bool isAttention = fusesAttention && pattern.isAttention();
      if (members.size() > maxMembers || !canMoveToLast(members) ||
          (pattern.contractions > 1 && !isAttention))
        continue;
      double together = cyclesOf(members);
      if (!std::isfinite(together))
        continue;
      double saving =
          cyclesOf(groups[consumer]) + cyclesOf(groups[producer]) - together;
      // Scores grow with the square of the length, so they are worth some time
      // to keep out of HBM.
      saving += isAttention ? together / 2 : 0;
      if (saving > bestSaving) {
        best = producer;
        bestSaving = saving;
      }
    }
    return best;
  }

  const Target &target;
  BlockSearch search;
  bool fusesAttention;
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
    GroupFormer former(*target, attention);
    for (auto generic : entry.getOps<linalg::GenericOp>())
      if (isRegular(generic))
        former.add(generic);
    Builder builder(&getContext());
    former.mark(builder);
  }
};

} // namespace
} // namespace tpuc
