/// The extension module `tpusim._native`. Tensors cross it as an element type's
/// name, a shape and bytes; the Python side knows NumPy and PyTorch.

#include "runtime/python/NativeFiles.h"
#include "sim/cost/MatrixUnitSpec.h"
#include "sim/target/TargetFile.h"
#include "sim/target/Topology.h"
#include "tpusim/Program.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace tpusim;

namespace {

using Shape = std::vector<int64_t>;
using InputBytes =
    nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using OutputBytes = nb::ndarray<nb::numpy, uint8_t, nb::ndim<1>>;
using Inputs =
    std::map<std::string, std::tuple<std::string, Shape, InputBytes>>;

auto describe(const std::vector<TensorSpec> &specs) {
  std::vector<std::tuple<std::string, std::string, Shape>> list;
  list.reserve(specs.size());
  for (const TensorSpec &spec : specs)
    list.emplace_back(spec.name, nameOf(spec.type.element), spec.type.shape);
  return list;
}

/// A run's outputs belong to no one else, so Python may write to them.
OutputBytes share(const Tensor &tensor) {
  nb::capsule owner(new Tensor(tensor), [](void *held) noexcept {
    delete static_cast<Tensor *>(held);
  });
  return {const_cast<std::byte *>(tensor.bytes().data()),
          {tensor.bytes().size()},
          owner};
}

bool hasNoSignal(const Progress & /*progress*/) {
  nb::gil_scoped_acquire gil;
  return PyErr_CheckSignals() == 0;
}

auto run(const Program &program, const Inputs &inputs, bool timingOnly,
         const std::vector<std::string> &settings, int64_t maxCycles,
         bool allChips) {
  NamedTensors tensors;
  for (const auto &[name, input] : inputs) {
    const auto &[typeName, shape, bytes] = input;
    std::optional<ElementType> element = parseElementType(typeName);
    if (!element)
      throw Error(Error::Kind::BadInput,
                  "input '" + name + "' has the unsupported type " + typeName);
    tensors.emplace(
        name, Tensor({*element, shape},
                     std::as_bytes(std::span(bytes.data(), bytes.size()))));
  }
  RunOptions options = {timingOnly, settings, maxCycles, hasNoSignal};
  options.allChips = allChips;
  Result result = [&] {
    nb::gil_scoped_release released;
    return program.run(tensors, options);
  }();

  std::vector<OutputBytes> outputs;
  outputs.reserve(result.outputs.size());
  for (const Tensor &output : result.outputs)
    outputs.push_back(share(output));
  return std::tuple(outputs, result.counters.json(), result.counters.summary());
}

auto timeSequence(const std::vector<Program> &programs,
                  const std::string &trace, const std::string &html) {
  nb::gil_scoped_release released;
  Counters counters = Program::timeSequence(
      programs, {.keepRunning = hasNoSignal, .trace = {trace}, .html = html});
  return std::tuple(counters.json(), counters.summary());
}

/// The whole target file, the capacity of a chip's HBM, and the count of chips.
auto resolveTarget(const std::string &nameOrPath,
                   const std::vector<std::string> &settings,
                   const std::string &topology) {
  Target target = loadTarget(nameOrPath, settings);
  return std::tuple(printTarget(target), target.hbmBytes(),
                    Topology::parse(topology, target).chips());
}

auto describeMxu(const std::string &nameOrPath,
                 const std::vector<std::string> &settings) {
  Target target = loadTarget(nameOrPath, settings);
  MatrixUnitSpec mxu(target);
  return std::tuple(mxu.tileWidth(), mxu.peakMacsPerCycle(),
                    mxu.peakMacsPerCycle(ElementType::I8));
}

void translate(const std::exception_ptr &thrown, void * /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error &error) {
    // After an interrupt, the signal handler's exception is already set.
    if (error.kind() == Error::Kind::Interrupted)
      return;
    nb::object type =
        nb::module_::import_("tpusim._errors")
            .attr(error.kind() == Error::Kind::Fault ? "Fault" : "BadInput");
    PyErr_SetString(type.ptr(), error.what());
  }
}

} // namespace

NB_MODULE(_native, module) {
  nb::register_exception_translator(translate);
  nb::class_<Program>(module, "Program")
      .def_static("load", &Program::load)
      .def("save", &Program::save)
      .def("disassemble", &Program::disassemble)
      .def("with_sources", &Program::withSources)
      .def("target", &Program::targetName)
      .def("topology", &Program::topology)
      .def("inputs",
           [](const Program &program) { return describe(program.inputs()); })
      .def("outputs",
           [](const Program &program) { return describe(program.outputs()); })
      .def("arguments",
           [](const Program &program) { return describe(program.arguments()); })
      .def("signature",
           [](const Program &program) {
             std::string text = program.signature();
             return nb::bytes(text.data(), text.size());
           })
      .def("hbm_bytes", &Program::hbmBytes)
      .def("run", &run);
  module.def("time_sequence", &timeSequence);
  module.def("resolve_target", &resolveTarget);
  module.def("describe_mxu", &describeMxu);
  nb::list types;
  for (const ElementTypeInfo &row : elementTypes)
    types.append(nb::make_tuple(row.name, row.python, row.mlir));
  module.attr("element_types") = types;
  defineFileFunctions(module);
}
