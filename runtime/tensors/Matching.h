#pragma once

#include "sim/program/Executable.h"
#include "sim/program/Interface.h"
#include "tpusim/Error.h"
#include "tpusim/Tensor.h"

namespace tpusim {

/// Decides what a name means if both an input and a weight of the model have
/// it.
enum class Given { InputsOrWeights, Weights };

/// The names under which a program takes its inputs and weights. The i-th input
/// also answers to `argi`, since whether a model carries names depends on how
/// it was exported.
class ArgumentNames {
public:
  ArgumentNames(const Executable &executable, const Interface &interface,
                Given given);

  /// Null for a weight that the program does not use. Throws for an unknown
  /// name or a wrong type.
  const Buffer *find(const std::string &name, const TensorType &type) const;
  /// The tensor in the 4-bit type that `name` has, if it is given in one of the
  /// forms that files use for that type. Any other tensor stays as it is.
  Tensor packIfWanted(const std::string &name, const Tensor &tensor) const;
  /// The error for a second value, under `name`, for a buffer that has one.
  Error conflict(const std::string &name, const Buffer &buffer) const;

private:
  std::string suggestName(std::string_view name) const;

  const Executable &executable;
  std::string_view kind;
  std::map<std::string, const Buffer *, std::less<>> accepted;
};

inline bool haveSameValues(const Tensor &a, const Tensor &b) {
  return std::ranges::equal(a.bytes(), b.bytes());
}

/// Returns a user's tensors, of the host or of a device, under the names of the
/// buffers that they are for. It leaves out the weights that the program does
/// not use. Only tied weights may be given twice, and only with equal values.
template <typename NamedValues>
NamedValues matchTensors(const Executable &executable,
                         const Interface &interface, const NamedValues &tensors,
                         Given given) {
  ArgumentNames names(executable, interface, given);
  NamedValues matched;
  for (auto [name, tensor] : tensors) {
    if constexpr (std::is_same_v<NamedValues, NamedTensors>)
      tensor = names.packIfWanted(name, tensor);
    const Buffer *buffer = names.find(name, tensor.type());
    if (!buffer)
      continue;
    auto [earlier, isNew] = matched.emplace(buffer->name, tensor);
    if (!isNew && (buffer->role == Buffer::Role::Input ||
                   !haveSameValues(tensor, earlier->second)))
      throw names.conflict(name, *buffer);
  }
  return matched;
}

/// For the end of a message, as in "the program takes x: f32[8]".
std::string listInputs(const Executable &executable);

} // namespace tpusim
