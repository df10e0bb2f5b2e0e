/// Tensors that pass through memory only because two kernels are not one.

#include "runtime/advice/Rules.h"
#include "sim/program/FusionObstacles.h"

#include <fmt/format.h>

#include <set>

namespace tpusim::rules {

static bool isStoredInAttention(size_t tensor, const Dataflow &flow) {
  auto isAttention = [](const Kernel *kernel) {
    return kernel->row.label.kind == WorkKind::Attention &&
           !kernel->row.label.isCustom;
  };
  return flow.tensors[tensor].isInHbm &&
         flow.tensors[tensor].role == Buffer::Role::Scratch &&
         !flow.writers[tensor].empty() &&
         std::ranges::all_of(flow.readers[tensor], isAttention) &&
         std::ranges::all_of(flow.writers[tensor], isAttention);
}

void findStoredScores(const Kernel &kernel, const Dataflow &flow,
                      Findings &findings) {
  if (kernel.row.label.kind != WorkKind::Attention)
    return;
  const TensorUse *largest = nullptr;
  for (const TensorUse &use : kernel.row.label.uses)
    if ((!largest || use.bytes > largest->bytes) &&
        isStoredInAttention(use.tensor, flow))
      largest = &use;
  if (!largest)
    return;
  Remedy remedy = {"fusion", Scope::Model,
                   flow.run.schedule == "xla"
                       ? "Use a flash attention kernel. The schedule best "
                         "shows what one gains."
                       : "Use a flash attention kernel."};
  // In one kernel, the softmax would also overlap the products.
  findings.add(remedy, kernel,
               {kernel.demands.cycles - kernel.demands.demanded[Mxu]}, [&] {
                 return fmt::format("Attention is not one kernel, so its "
                                    "scores pass through HBM, as {}.",
                                    flow.tensors[largest->tensor].type.str());
               });
}

/// The first later kernel that reads a result, and that the obstacle can apply
/// to, with that result.
static std::pair<const Kernel *, const TensorUse *>
findDeclinedReader(const Kernel &producer, const FusionObstacle &obstacle,
                   const Dataflow &flow) {
  std::pair<const Kernel *, const TensorUse *> first;
  for (const TensorUse &use : producer.row.label.uses) {
    if (use.way != Way::Writes)
      continue;
    const std::vector<const Kernel *> &readers = flow.readers[use.tensor];
    auto reader = std::find_if(std::ranges::upper_bound(readers, &producer),
                               readers.end(), [&](const Kernel *candidate) {
                                 return &obstacle != &obstacle::twoProducts ||
                                        !candidate->row.label.product.empty();
                               });
    if (reader != readers.end() && (!first.first || *reader < first.first))
      first = {*reader, &use};
  }
  return first;
}

/// Fusing two kernels spares what the first stores only for the second, and the
/// second's reads of what the first has at hand.
void findDeclinedFusion(const Kernel &producer, const Dataflow &flow,
                        Findings &findings) {
  const KernelLabel &label = producer.row.label;
  const FusionObstacle *obstacle = obstacle::named(label.unfused);
  if (!obstacle || obstacle->remedy.empty())
    return;
  auto [consumer, result] = findDeclinedReader(producer, *obstacle, flow);
  if (!consumer || isStoredInAttention(result->tensor, flow))
    return;
  const TensorRow &tensor = flow.tensors[result->tensor];
  bool isOnlyForConsumer = flow.readers[result->tensor].size() == 1 &&
                           tensor.role == Buffer::Role::Scratch;
  double unwritten =
      isOnlyForConsumer ? flow.actualHbmTimeOf(producer, *result) : 0;
  std::set<size_t> atHand;
  for (const TensorUse &use : label.uses)
    atHand.insert(use.tensor);
  double unread = flow.actualHbmTimeOf(*consumer, [&](const TensorUse &use) {
    return use.way != Way::Writes && atHand.contains(use.tensor);
  });

  const Demands &first = producer.demands, &second = consumer->demands;
  double saved = first.savedBy(Hbm, unwritten) + second.savedBy(Hbm, unread);
  // A fusion that the compiler would make also hides the shorter kernel.
  if (obstacle->canBeLifted) {
    TimeBy both = first.demanded;
    both.add(second.demanded);
    saved = std::min(unwritten + unread + std::min(first.cycles, second.cycles),
                     first.cycles + second.cycles -
                         std::max({both[Mxu], both[Vector],
                                   both[Hbm] - unwritten - unread}));
  }
  if (saved <= 0)
    return;
  const std::string &place = consumer->row.label.source;
  findings.add(
      {"fusion", Scope::Line, obstacle->remedy, !obstacle->canBeLifted},
      producer, {saved}, [&] {
        return fmt::format(
            "A result of {} is not fused into its reader{}: {}.",
            tensor.type.str(),
            place.empty() || place == label.source ? "" : " at " + place,
            obstacle->reason);
      });
}

void findLayoutCopy(const Kernel &kernel, const Dataflow &flow,
                    Findings &findings) {
  const KernelLabel &label = kernel.row.label;
  if (!label.rearranges || label.uses.empty())
    return;
  findings.add({"layout", Scope::Line,
                "Keep the tensor in the order in which it is needed, without "
                "the transpose or reshape."},
               kernel, {kernel.demands.cycles}, [&] {
                 return fmt::format(
                     "A copy only rearranges {}.",
                     flow.tensors[label.uses.front().tensor].type.str());
               });
}

} // namespace tpusim::rules
