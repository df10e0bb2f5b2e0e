#include "runtime/tensors/Matching.h"

#include "sim/support/Errors.h"

namespace tpusim {

/// A weight that the program does not use has a null buffer.
using BuffersByName = std::map<std::string, const Buffer *, std::less<>>;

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

static BuffersByName acceptedNames(const Executable &executable,
                                   const Interface &interface, Given given) {
  BuffersByName own;
  for (const Buffer &buffer : executable.buffers)
    if (buffer.isGiven())
      own[buffer.name] = &buffer;
  BuffersByName accepted = own;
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
  return accepted;
}

/// Wrappers such as DistributedDataParallel put a prefix before every name of a
/// checkpoint, so a name that differs only by one is the likeliest.
static std::string suggestName(std::string_view name,
                               const BuffersByName &accepted) {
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

NamedTensors matchTensors(const Executable &executable,
                          const Interface &interface,
                          const NamedTensors &tensors, Given given) {
  BuffersByName accepted = acceptedNames(executable, interface, given);
  std::string_view kind = given == Given::Weights ? "weight" : "input";
  NamedTensors matched;
  for (const auto &[name, tensor] : tensors) {
    auto found = accepted.find(name);
    if (found == accepted.end())
      throw badInput("there is no {} named '{}'; {}{}", kind, name,
                     listInputs(executable), suggestName(name, accepted));
    const Buffer *buffer = found->second;
    if (!buffer)
      continue;
    if (tensor.type() != buffer->wholeType())
      throw badInput("{} '{}' is {}, but must be {}", kind, name,
                     tensor.type().str(), buffer->wholeType().str());
    auto [earlier, isNew] = matched.emplace(buffer->name, tensor);
    if (!isNew && buffer->role == Buffer::Role::Input)
      throw badInput("{} '{}' is given both by its name and by its position",
                     kind, buffer->name);
    if (!isNew && !std::ranges::equal(earlier->second.bytes(), tensor.bytes()))
      throw badInput("'{}' and the weights that the model ties to it are given "
                     "different values",
                     name);
  }
  return matched;
}

} // namespace tpusim
