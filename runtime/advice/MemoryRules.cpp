/// Tensors that need not take memory of their own.

#include "runtime/advice/Rules.h"

#include <fmt/format.h>

#include <set>

namespace tpusim::rules {

/// Automatic differentiation saves every intermediate value of a function such
/// as GELU. The backward pass could compute the others from the first.
void findSavedActivations(const Kernel &kernel, const Dataflow &flow,
                          Findings &findings) {
  const KernelLabel &label = kernel.row.label;
  if (label.phase != Phase::Forward || label.isCustom ||
      label.kind == WorkKind::Attention)
    return;
  auto isBackward = [](const Kernel *reader) {
    return reader->row.label.phase == Phase::Backward;
  };
  std::vector<const TensorUse *> saved;
  for (const TensorUse &use : label.uses)
    if (const TensorRow &tensor = flow.tensors[use.tensor];
        use.way == Way::Writes && tensor.role == Buffer::Role::Scratch &&
        tensor.isInHbm && !flow.readers[use.tensor].empty() &&
        std::ranges::all_of(flow.readers[use.tensor], isBackward))
      saved.push_back(&use);
  if (saved.size() < 2)
    return;
  std::ranges::stable_sort(saved, std::greater(), &TensorUse::bytes);
  std::set<size_t> spared;
  std::set<const Kernel *> concerned = {&kernel};
  Gain gain;
  for (const TensorUse *use : std::span(saved).subspan(1)) {
    spared.insert(use->tensor);
    concerned.insert(flow.readers[use->tensor].begin(),
                     flow.readers[use->tensor].end());
    gain.hbmBytes += flow.tensors[use->tensor].bytesAtPeak;
  }
  auto isSpared = [&](const TensorUse &use) {
    return spared.contains(use.tensor);
  };
  for (const Kernel *user : concerned)
    gain.cycles +=
        std::min(slackOf(*user), flow.actualHbmTimeOf(*user, isSpared));
  findings.add(
      {"rematerialization", Scope::Line,
       "Checkpoint the activation function, so that the backward pass computes "
       "them again."},
      kernel, gain, [&] {
        return fmt::format(
            "One kernel saves {} tensors such as {} for the backward pass.",
            saved.size(), flow.tensors[saved.front()->tensor].type.str());
      });
}

/// An output can take the memory of an input of its type that nothing reads any
/// more. If a kernel only copies the one to the other, that goes too.
void findDonations(const Dataflow &flow, Findings &findings) {
  std::span<const TensorRow> tensors = flow.tensors;
  std::map<std::pair<size_t, std::string>,
           std::multimap<const Kernel *, size_t>>
      byLastReader;
  for (size_t i = 0; i < tensors.size(); ++i)
    if (tensors[i].role == Buffer::Role::Input && !tensors[i].isDonated &&
        !flow.readers[i].empty())
      byLastReader[{tensors[i].program, tensors[i].type.str()}].emplace(
          flow.readers[i].back(), i);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorRow &output = tensors[i];
    if (output.role != Buffer::Role::Output || output.isDonated ||
        flow.writers[i].empty())
      continue;
    const Kernel &writer = *flow.writers[i].front();
    auto &inputs = byLastReader[{output.program, output.type.str()}];
    auto donor = inputs.upper_bound(&writer);
    if (donor == inputs.begin())
      continue;
    const KernelLabel &label = writer.row.label;
    bool isReadThere = (--donor)->first == &writer;
    // A product reads each block of a factor more than once, and so may a
    // window or a custom kernel.
    if (isReadThere &&
        (label.isCustom || label.kind == WorkKind::Convolution ||
         std::ranges::count(flow.factorsOf(writer), donor->second) > 0))
      continue;
    bool onlyCopies =
        isReadThere && label.kind == WorkKind::Movement && !label.rearranges;
    findings.add(
        {"donation", Scope::Model,
         "Donate such inputs, or in PyTorch update them in place."},
        writer,
        {onlyCopies ? writer.demands.cycles : 0, output.type.byteSize()}, [&] {
          return fmt::format(
              "An output could take the memory of the input {}, a {}.",
              tensors[donor->second].name, output.type.str());
        });
    inputs.erase(donor);
  }
}

} // namespace tpusim::rules
