#include "compiler/import/stablehlo/SupportedAttributes.h"

#include "compiler/import/stablehlo/StablehloExpansion.h"
#include "compiler/import/stablehlo/StablehloLowering.h"
#include "compiler/import/stablehlo/StablehloToLinalg.h"

namespace tpuc {
namespace {

using namespace stablehlo;

/// `partition` reads shardings. The others are hints and notes.
constexpr StringLiteral onAnyOp =
    "mhlo.sharding sdy.sharding sdy.sharding_rule mhlo.frontend_attributes "
    "mhlo.original_value xla_shape result_layout source_layout inlineable "
    "no_inline noinline";

/// Layouts can be ignored here, because the caller always passes and gets dense
/// tensors.
constexpr StringLiteral onArgumentsAndResults =
    "tpu.name tpu.weight tpu.donated tpu.unsigned "
    "jax.buffer_donor tf.aliasing_output mhlo.sharding sdy.sharding "
    "jax.arg_info jax.result_info jax.const jax.global_constant jax.token "
    "mhlo.frontend_attributes mhlo.layout_mode mhlo.memory_kind "
    "mhlo.is_same_data_across_replicas mhlo.parameter_replication "
    "mhlo.original_value tf._user_specified_name tf_saved_model.index_path";

constexpr StringLiteral onModules =
    "kernel.machine kernel.schedule tpu.passes "
    "mhlo.num_partitions mhlo.num_replicas "
    "mhlo.spmd_output_sharding mhlo.spmd_parameters_shardings "
    "jax.uses_shape_polymorphism mhlo.frontend_attributes "
    "mhlo.cross_program_prefetches mhlo.dynamic_parameter_bindings "
    "mhlo.input_output_alias mhlo.is_dynamic mhlo.use_auto_spmd_partitioning "
    "mhlo.xla_entry_computation_parameter_layouts "
    "mhlo.xla_entry_computation_parameter_tiles "
    "mhlo.xla_entry_computation_result_layout "
    "mhlo.xla_entry_computation_result_tiles tf.versions "
    "tf_saved_model.semantics torch.debug_module_name";

constexpr StringLiteral onFunctions =
    "execution_thread tf.entry_function tf_saved_model.exported_names "
    "tf._original_func_name torch.assume_strict_symbolic_shapes "
    "llvm.emit_c_interface";

/// What an op may have beyond the attributes in Stablehlo.td.
StringRef furtherAttributesOf(Operation *op) {
  return llvm::TypeSwitch<Operation *, StringRef>(op)
      .Case<GatherOp, ScatterOp>([](auto) { return "tpu.index_limits"; })
      .Case([](OptimizationBarrierOp) { return attr::layout; })
      .Case([](CompositeOp) { return "composite_attributes version"; })
      .Case([](CustomCallOp) {
        return "api_version called_computations has_side_effect "
               "operand_layouts result_layouts indices_of_shape_operands "
               "mhlo.backend_config error_message kernel_name rng_algorithm "
               "mhlo.version mhlo.attributes";
      })
      .Case<ModuleOp>([](auto) { return onModules; })
      .Case<func::FuncOp>([](auto) { return onFunctions; })
      .Default(StringRef());
}

/// An attribute with named fields, and which of those are lists of integers.
struct RecordFormat {
  StringRef attribute, kind, lists, others;
};

constexpr RecordFormat recordFormats[] = {
    {"dimension_numbers", "gather",
     "offset_dims collapsed_slice_dims operand_batching_dims "
     "start_indices_batching_dims start_index_map",
     "index_vector_dim"},
    {"dimension_numbers", "conv", "input kernel output", ""},
    {"scatter_dimension_numbers", "scatter",
     "update_window_dims inserted_window_dims input_batching_dims "
     "scatter_indices_batching_dims scatter_dims_to_operand_dims",
     "index_vector_dim"},
    {"dot_dimension_numbers", "dot",
     "lhs_batching_dimensions rhs_batching_dimensions "
     "lhs_contracting_dimensions rhs_contracting_dimensions",
     ""},
    {"ragged_dot_dimension_numbers", "ragged_dot",
     "lhs_batching_dimensions rhs_batching_dimensions "
     "lhs_contracting_dimensions rhs_contracting_dimensions "
     "lhs_ragged_dimensions rhs_group_dimensions",
     ""},
    {"algorithm", "dot_algorithm", "",
     "lhs_precision_type rhs_precision_type accumulation_type "
     "lhs_component_count rhs_component_count num_primitive_operations "
     "allow_imprecise_accumulation"},
    {"result_accuracy", "result_accuracy", "", "atol rtol ulps mode"},
    {"channel_handle", "channel_handle", "", "handle type"},
    {"output_operand_aliases", "output_operand_alias",
     "output_tuple_indices operand_tuple_indices", "operand_index"},
};

/// Where an attribute stands, for messages.
struct Place {
  Location location;
  std::string description;

  InFlightDiagnostic refuse(const Twine &what) const {
    return emitError(location, "unsupported ") << what << " on " << description;
  }
};

LogicalResult checkRecord(const Place &place, StringRef name,
                          RecordAttr record) {
  const auto *format =
      llvm::find_if(recordFormats, [&](const RecordFormat &row) {
        return row.attribute == name && row.kind == record.getKind();
      });
  if (format == std::end(recordFormats))
    return place.refuse("kind '" + record.getKind() + "' of '" + name + "'");
  for (NamedAttribute field : record.getFields()) {
    bool isList = isa<DenseI64ArrayAttr>(field.getValue());
    if (!isAmong(field.getName(), isList ? format->lists : format->others))
      return place.refuse("field '" + field.getName().strref() + "' of '" +
                          name + "'");
  }
  return success();
}

/// A simulated chip has no host to compute on, or to keep arguments and results
/// in. expand-collectives checks the placements of other tensors.
bool asksForHost(NamedAttribute attribute) {
  auto text = dyn_cast<StringAttr>(attribute.getValue());
  if (attribute.getName() == "mhlo.memory_kind")
    return !text || !isAmong(text, "device");
  if (attribute.getName() == "_xla_compute_type")
    return !text || !isAmong(text, "dense");
  auto hints = dyn_cast<DictionaryAttr>(attribute.getValue());
  return attribute.getName() == "mhlo.frontend_attributes" && hints &&
         llvm::any_of(hints, asksForHost);
}

LogicalResult checkValue(const Place &place, NamedAttribute attribute) {
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  if (asksForHost(attribute))
    return place.refuse("placement") << ", " << value
                                     << "; arguments and results must be in "
                                        "HBM, and all work on the chip";
  auto list = dyn_cast<ArrayAttr>(value);
  for (Attribute entry : list ? list.getValue() : ArrayRef(value)) {
    if (auto record = dyn_cast<RecordAttr>(entry);
        record && failed(checkRecord(place, name, record)))
      return failure();
    auto choice = dyn_cast<ChoiceAttr>(entry);
    if (name == "precision_config" &&
        !(choice && isAmong(choice.getValue(), "DEFAULT HIGH HIGHEST")))
      return place.refuse("precision") << ", " << entry;
  }
  return success();
}

LogicalResult checkAll(const Place &place, DictionaryAttr attributes,
                       function_ref<bool(StringAttr)> isKnown) {
  for (NamedAttribute attribute : attributes) {
    if (!isKnown(attribute.getName()))
      return place.refuse("attribute '" + attribute.getName().strref() + "'");
    if (failed(checkValue(place, attribute)))
      return failure();
  }
  return success();
}

/// The most that the op's result may be off, in units of its last place, if the
/// op takes a `result_accuracy`. The machine's own functions are within one.
std::optional<double> errorUlpsOf(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::optional<double>>(op)
      .Case<CbrtOp, CosineOp, ExpOp, Expm1Op, Log1pOp, LogOp, SineOp, SqrtOp,
            TanOp, TanhOp>([](auto) { return 1; })
      .Case([](RsqrtOp) { return 2; })
      .Case([](LogisticOp) { return 4; })
      .Default(std::nullopt);
}

/// There is one implementation of each function, which is both the default and
/// the most accurate. A tolerance is met if that one is within it everywhere.
LogicalResult checkAccuracy(const Place &place, Operation *op,
                            Attribute accuracy) {
  auto record = dyn_cast<RecordAttr>(accuracy);
  auto mode = record ? record.getFields().getAs<StringAttr>("mode") : nullptr;
  auto type = dyn_cast<FloatType>(getElementTypeOrSelf(op->getResult(0)));
  StringRef kind = mode ? mode.strref().trim("< >") : "";
  if (isAmong(kind, "DEFAULT HIGHEST"))
    return success();
  if (kind != "TOLERANCE" || !type)
    return place.refuse("result_accuracy") << ", " << accuracy;

  // A narrow float is computed in f32 and rounded once.
  double ulps = type.isF32() ? *errorUlpsOf(op) : 1;
  double ulpOfOne =
      std::ldexp(1, 1 - static_cast<int>(type.getFPMantissaWidth()));
  auto real = [&](StringRef field) {
    auto number = record.getFields().getAs<FloatAttr>(field);
    return number ? number.getValueAsDouble() : 0;
  };
  // An absolute tolerance helps only a function that stays within 1.
  bool isBounded = isa<CosineOp, LogisticOp, SineOp, TanhOp>(op);
  if (static_cast<double>(record.number("ulps")) +
          (real("rtol") + (isBounded ? real("atol") : 0)) / ulpOfOne >=
      ulps)
    return success();
  return op->emitOpError("cannot meet its result_accuracy for every input; ")
         << "it is accurate to " << static_cast<int64_t>(ulps) << " ulp of "
         << type;
}

/// Integers are ordered by the sign of their type, so `compare_type` must agree
/// with that.
LogicalResult checkOrdering(const Place &place, Type element,
                            ChoiceAttr ordering) {
  StringRef fitting = "NOTYPE SIGNED TOTALORDER";
  if (isa<FloatType>(element))
    fitting = "NOTYPE FLOAT TOTALORDER";
  else if (isa<ComplexType>(element))
    fitting = "NOTYPE FLOAT";
  else if (element.isInteger(1))
    fitting = "NOTYPE SIGNED UNSIGNED TOTALORDER";
  else if (element.isUnsignedInteger())
    fitting = "NOTYPE UNSIGNED TOTALORDER";
  if (isAmong(ordering.getValue(), fitting))
    return success();
  return place.refuse("compare_type " + ordering.getValue())
         << " of " << element;
}

bool isStablehlo(Operation *op) {
  return isa_and_nonnull<StablehloDialect, chlo::ChloDialect>(op->getDialect());
}

Place placeOf(Operation *op) {
  return {op->getLoc(), ("'" + op->getName().getStringRef() + "'").str()};
}

LogicalResult checkOwnAttributes(Operation *op) {
  return checkAll(placeOf(op), op->getAttrDictionary(), [&](StringAttr name) {
    return llvm::is_contained(op->getName().getAttributeNames(), name) ||
           isAmong(name, onAnyOp) || isAmong(name, furtherAttributesOf(op)) ||
           (name == "result_accuracy" && errorUlpsOf(op));
  });
}

LogicalResult checkEach(func::FuncOp function, StringRef role,
                        ArrayAttr dictionaries) {
  if (!dictionaries)
    return success();
  for (auto [i, attributes] :
       llvm::enumerate(dictionaries.getAsRange<DictionaryAttr>())) {
    Place place = {
        function.getLoc(),
        (role + " " + Twine(i) + " of @" + function.getName()).str()};
    if (failed(checkAll(place, attributes, [](StringAttr name) {
          return isAmong(name, onArgumentsAndResults);
        })))
      return failure();
  }
  return success();
}

} // namespace

SmallVector<StringRef> supportedCustomCalls() {
  SmallVector<StringRef> calls = StablehloExpansion::customCalls();
  llvm::append_range(
      calls, llvm::make_first_range(StablehloLowering::factorizations()));
  calls.push_back(kernelCallName);
  calls.push_back("ragged_all_to_all");
  return calls;
}

LogicalResult checkAttributes(Operation *op) {
  // Skip an unknown custom call. It is refused by name later, unless it is in a
  // branch that is dropped.
  auto call = dyn_cast<CustomCallOp>(op);
  if (!isStablehlo(op) ||
      (call &&
       !llvm::is_contained(supportedCustomCalls(), call.getCallTargetName())))
    return success();
  if (failed(checkOwnAttributes(op)))
    return failure();
  if (Attribute accuracy = op->getAttr("result_accuracy"))
    return checkAccuracy(placeOf(op), op, accuracy);
  if (auto ordering = op->getAttrOfType<ChoiceAttr>("compare_type");
      ordering && op->getNumOperands() > 0)
    return checkOrdering(placeOf(op), getElementTypeOrSelf(op->getOperand(0)),
                         ordering);
  return success();
}

LogicalResult checkSignatures(ModuleOp module) {
  bool holdsStablehlo = false;
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    holdsStablehlo |= isStablehlo(op);
    if (isa<ModuleOp, func::FuncOp, func::CallOp>(op))
      ops.push_back(op);
  });
  auto passes = [](Operation *op) {
    auto function = dyn_cast<func::FuncOp>(op);
    return succeeded(checkOwnAttributes(op)) &&
           (!function || (succeeded(checkEach(function, "argument",
                                              function.getArgAttrsAttr())) &&
                          succeeded(checkEach(function, "result",
                                              function.getResAttrsAttr()))));
  };
  return success(!holdsStablehlo || llvm::all_of(ops, passes));
}

} // namespace tpuc
