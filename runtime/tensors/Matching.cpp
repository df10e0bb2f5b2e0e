#include "runtime/tensors/Matching.h"

#include "runtime/tensors/Packing.h"
#include "sim/support/Errors.h"

namespace tpusim {

std::string listInputs(const Executable &executable) {
  std::vector<std::string> inputs;
  for (const Buffer &buffer : executable.buffers)
    if (buffer.role == Buffer::Role::Input)
      inputs.push_back(
          fmt::format("{}: {}", buffer.name, buffer.wholeType().str()));
  if (inputs.empty())
    return "the program takes no inputs";
  return fmt::format("the program takes {}", fmt::join(inputs, ", "));
}

ArgumentNames::ArgumentNames(const Executable &executable,
                             const Interface &interface, Given given)
    : executable(executable),
      kind(given == Given::Weights ? "weight" : "input") {
  for (const Buffer &buffer : executable.buffers)
    if (buffer.isGiven())
      accepted[buffer.name] = &buffer;
  const auto own = accepted;
  for (const auto &[alias, name] : interface.weightAliases) {
    auto buffer = own.find(name);
    if (buffer == own.end() && !name.empty())
      throw badInput("the weight '{}' is tied to '{}', which the program lacks",
                     alias, name);
    if (given == Given::Weights || !own.contains(alias))
      accepted[alias] = name.empty() ? nullptr : buffer->second;
  }
  int position = 0;
  for (const Buffer &buffer : executable.buffers)
    if (buffer.role == Buffer::Role::Input)
      accepted.emplace(fmt::format("arg{}", position++), &buffer);
}

/// Wrappers such as DistributedDataParallel put a prefix before every name of a
/// checkpoint, so a name that differs only by one is the likeliest.
std::string ArgumentNames::suggestName(std::string_view name) const {
  std::vector<std::string_view> names;
  for (const auto &[known, buffer] : accepted)
    names.push_back(known);
  std::string_view best;
  for (std::string_view known : names)
    if (known.size() > best.size() &&
        (name.ends_with(fmt::format(".{}", known)) ||
         known.ends_with(fmt::format(".{}", name))))
      best = known;
  return best.empty() ? suggestion(name, names)
                      : fmt::format("; did you mean '{}'?", best);
}

const Buffer *ArgumentNames::find(const std::string &name,
                                  const TensorType &type) const {
  auto found = accepted.find(name);
  if (found == accepted.end())
    throw badInput("there is no {} named '{}'; {}{}", kind, name,
                   listInputs(executable), suggestName(name));
  const Buffer *buffer = found->second;
  if (buffer && type != buffer->wholeType())
    throw badInput("{} '{}' is {}, but must be {}", kind, name, type.str(),
                   buffer->wholeType().str());
  return buffer;
}

Tensor ArgumentNames::packIfWanted(const std::string &name,
                                   const Tensor &tensor) const {
  auto found = accepted.find(name);
  if (found == accepted.end() || !found->second ||
      !standsForPacked(tensor.type(), found->second->wholeType()))
    return tensor;
  return at(fmt::format("{} '{}'", kind, name),
            [&] { return pack(tensor, found->second->wholeType()); });
}

Error ArgumentNames::conflict(const std::string &name,
                              const Buffer &buffer) const {
  if (buffer.role == Buffer::Role::Input)
    return badInput("{} '{}' is given both by its name and by its position",
                    kind, buffer.name);
  return badInput("'{}' and the weights that the model ties to it are given "
                  "different values",
                  name);
}

} // namespace tpusim
