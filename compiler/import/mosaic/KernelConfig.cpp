#include "compiler/import/mosaic/MosaicKernel.h"

#include "llvm/Support/Base64.h"
#include "llvm/Support/JSON.h"

namespace tpuc::mosaic {
namespace {

using llvm::json::Object;

/// XLA's numbers for memories.
enum Colour { Hbm = 0, Vmem = 1, Smem = 4 };

/// What XLA notes in its dumps about its own compilation.
constexpr StringLiteral harmlessOfCall =
    "used_scoped_memory_configs compute_type retry_config";
/// These steer the passes of Mosaic and XLA, or ask for fewer checks than we
/// make. Communication is refused where the body has it, with its line.
constexpr StringLiteral harmlessOfKernel =
    "allow_input_fusion collective_id cost_estimate disable_bounds_checks "
    "disable_semaphore_checks has_communication internal_scratch_in_bytes "
    "needs_hlo_passes needs_layout_passes serialization_format "
    "shape_invariant_numerics skip_device_barrier";
/// It picks one of the real compiler's instruction schedulers.
constexpr StringLiteral harmlessFlag = "XLA_TPU_FORCE_LP_LLO_SCHEDULER";

/// XLA prints 64-bit numbers as strings, and leaves zeros out.
int64_t integerOf(const llvm::json::Value *value) {
  int64_t number = value ? value->getAsInteger().value_or(0) : 0;
  if (value)
    value->getAsString().value_or("").getAsInteger(10, number);
  return number;
}

int64_t integerIn(const Object &object, StringRef key) {
  return integerOf(object.get(key));
}

class ConfigReader {
public:
  explicit ConfigReader(const MosaicOp &call) : call(call) {}

  KernelConfig run() const {
    auto text = call->getAttrOfType<StringAttr>("backend_config");
    auto json = llvm::expectedToOptional(llvm::json::parse(
        text && text.strref().count('{') + text.strref().count('[') < 1000
            ? text.strref()
            : ""));
    const Object *top = json ? json->getAsObject() : nullptr;
    const Object *own = top ? top->getObject("custom_call_config") : nullptr;
    std::vector<char> body;
    if (!own ||
        llvm::errorToBool(
            llvm::decodeBase64(own->getString("body").value_or(""), body)) ||
        body.empty())
      throw call.error("the backend_config of tpu_custom_call holds no kernel");
    if (top->getString("device_type").value_or("").contains("SPARSECORE"))
      throw call.error("unsupported kernel for the SparseCore");

    checkKeys(*top,
              "custom_call_config device_type flag_configs "
              "scoped_memory_configs",
              harmlessOfCall);
    checkKeys(*own, "body input_memory_space_colors output_memory_space_colors",
              harmlessOfKernel);
    for (const Object *flag : objectsIn(*top, "flag_configs"))
      if (StringRef name = flag->getString("flag_type").value_or("");
          name != harmlessFlag)
        throw unsupported("flag '" + name + "'");
    KernelConfig config = {{body.begin(), body.end()}, vmemLimitIn(*top)};
    for (const Object *entry : memoriesIn(*own, "input_memory_space_colors"))
      config.keptInHbm.push_back(integerIn(*entry, "operand_index"));
    for (const Object *entry : memoriesIn(*own, "output_memory_space_colors")) {
      const llvm::json::Array *path = entry->getArray("shape_index");
      config.keptInHbm.push_back(
          call->getNumOperands() +
          (path && !path->empty() ? integerOf(&path->front()) : 0));
    }
    return config;
  }

private:
  KernelError unsupported(const Twine &what) const {
    return call.error("unsupported " + what +
                      " in the backend_config of tpu_custom_call");
  }

  void checkKeys(const Object &object, StringRef obeyed,
                 StringRef harmless = "") const {
    for (StringRef key : llvm::make_first_range(object))
      if (!isAmong(key, obeyed) && !isAmong(key, harmless))
        throw unsupported("field '" + key + "'");
  }

  SmallVector<const Object *> objectsIn(const Object &object,
                                        StringRef key) const {
    if (!object.get(key))
      return {};
    call.require(object.getArray(key) != nullptr, key);
    return llvm::map_to_vector(*object.getArray(key), [&](const auto &entry) {
      call.require(entry.getAsObject() != nullptr, key);
      return entry.getAsObject();
    });
  }

  /// What is meant for SMEM is loaded there from HBM. No tensor can be pinned
  /// to VMEM or to the host.
  SmallVector<const Object *> memoriesIn(const Object &config,
                                         StringRef key) const {
    SmallVector<const Object *> entries = objectsIn(config, key);
    for (const Object *entry : entries) {
      checkKeys(*entry, "color operand_index shape_index");
      if (int64_t colour = integerIn(*entry, "color");
          colour != Hbm && colour != Smem)
        throw unsupported("memory space " + Twine(colour) +
                          (colour == Vmem ? " (VMEM)" : "") + " among " + key);
    }
    return entries;
  }

  std::optional<int64_t> vmemLimitIn(const Object &config) const {
    std::optional<int64_t> limit;
    for (const Object *entry : objectsIn(config, "scoped_memory_configs")) {
      checkKeys(*entry, "memory_space size", "offset");
      if (limit || (entry->get("memory_space") &&
                    integerIn(*entry, "memory_space") != Vmem))
        throw unsupported("scoped_memory_configs beyond one for VMEM");
      if (integerIn(*entry, "size") > 0)
        limit = integerIn(*entry, "size");
    }
    return limit;
  }

  const MosaicOp &call;
};

} // namespace

KernelConfig KernelConfig::read(const MosaicOp &call) {
  return ConfigReader(call).run();
}

} // namespace tpuc::mosaic
