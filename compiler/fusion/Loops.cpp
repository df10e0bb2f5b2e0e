#include "compiler/fusion/Loops.h"

namespace tpuc {

/// These keep a shared loop within any chip's vector registers.
static constexpr size_t maxLoopMembers = 4;
static constexpr size_t maxLoopLoads = 4;
static constexpr int64_t maxLoopOps = 32;

static Group::Loop extended(Group::Loop loop, const Group::Member &member) {
  for (int64_t input : member.inputBuffers())
    if (input >= 0 && !llvm::is_contained(loop.stores, input) &&
        !llvm::is_contained(loop.loads, input))
      loop.loads.push_back(input);
  llvm::append_range(loop.stores, member.resultBuffers);
  ++loop.count;
  return loop;
}

static bool canJoin(const Group &group, const Group::Loop &loop,
                    const Group::Member &next) {
  Shape dims = next.dims();
  auto isAlike = [&](const Group::Member &member) {
    return !member.usesMxu() && !reducesInOrder(member.op) &&
           member.isEpilogue == next.isEpilogue &&
           std::ranges::is_permutation(member.dims(), dims);
  };
  int64_t ops = countOps(next.op);
  bool readsElements = false;
  for (const Group::Member &member : group.membersOf(loop)) {
    ops += countOps(member.op);
    for (auto [number, buffer] : llvm::enumerate(next.operandBuffers)) {
      if (!llvm::is_contained(member.resultBuffers, buffer))
        continue;
      if (number >= next.inputBuffers().size() || !isElementwise(member.op))
        return false;
      readsElements = true;
    }
  }
  bool sharesLoad = std::ranges::find_first_of(
                        loop.loads, next.inputBuffers()) != loop.loads.end();
  return (readsElements || (sharesLoad && isElementwise(next.op) &&
                            isElementwise(group.lastOf(loop).op))) &&
         isAlike(next) && llvm::all_of(group.membersOf(loop), isAlike) &&
         !group.raisesMaximum(loop) && loop.count < maxLoopMembers &&
         ops <= maxLoopOps && extended(loop, next).loads.size() <= maxLoopLoads;
}

void formLoops(Group &group) {
  for (auto [number, member] : llvm::enumerate(group.members)) {
    if (group.loops.empty() || !canJoin(group, group.loops.back(), member))
      group.loops.push_back({number});
    group.loops.back() = extended(group.loops.back(), member);
  }
  for (Group::Loop &loop : group.loops) {
    ArrayRef<Group::Member> later =
        ArrayRef(group.members).drop_front(loop.first + loop.count);
    llvm::erase_if(loop.stores, [&](int64_t index) {
      auto reads = [&](const Group::Member &member) {
        return llvm::is_contained(member.operandBuffers, index);
      };
      Group::Buffer &buffer = group.buffers[index];
      buffer.staysInRegisters = !buffer.stored &&
                                llvm::any_of(group.membersOf(loop), reads) &&
                                llvm::none_of(later, reads);
      return buffer.staysInRegisters;
    });
  }
}

} // namespace tpuc
