#include "runtime/tensors/ComplexOutputs.h"

#include "runtime/tensors/Json.h"
#include "sim/support/Errors.h"

namespace tpusim {

/// The Python package reads this field too.
static constexpr const char *fieldName = "complex_outputs";

std::string withComplexOutputs(const std::string &signature,
                               const std::vector<size_t> &numbers) {
  if (numbers.empty())
    return signature;
  // The order of the other fields' entries is that of the model's arguments.
  auto fields =
      nlohmann::ordered_json::parse(signature.empty() ? "{}" : signature);
  fields[fieldName] = numbers;
  return fields.dump();
}

std::vector<size_t> complexOutputsOf(const std::string &signature) {
  try {
    return parseJson(signature.empty() ? "{}" : signature)
        .value(fieldName, std::vector<size_t>());
  } catch (const nlohmann::json::exception &error) {
    throw badInput("the program's signature is corrupt: {}", error.what());
  }
}

} // namespace tpusim
