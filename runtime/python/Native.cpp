/// The extension module `tpusim._native`. Tensors cross it as an element type's
/// name, a shape and bytes; the Python side knows NumPy and PyTorch.

#include "runtime/python/NativeFiles.h"
#include "sim/cost/MatrixUnitSpec.h"
#include "sim/target/TargetFile.h"
#include "sim/target/Topology.h"
#include "tpusim/Device.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace tpusim;

namespace {

using Shape = std::vector<int64_t>;
using InputBytes =
    nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using OutputBytes = nb::ndarray<nb::numpy, uint8_t, nb::ndim<1>>;
using HostTensor = std::tuple<std::string, Shape, InputBytes>;
using Inputs = std::map<std::string, std::variant<HostTensor, DeviceBuffer>>;
/// Whatever may wait for a launch must let that launch poll for signals.
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

auto describe(const std::vector<TensorSpec> &specs) {
  std::vector<std::tuple<std::string, std::string, Shape>> list;
  list.reserve(specs.size());
  for (const TensorSpec &spec : specs)
    list.emplace_back(spec.name, nameOf(spec.type.element), spec.type.shape);
  return list;
}

/// Python may write to the array, so the tensor should be no one else's.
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

TensorType typeOf(const std::string &element, const Shape &shape,
                  const std::string &owner = "the tensor") {
  if (std::optional<ElementType> parsed = parseElementType(element))
    return {*parsed, shape};
  throw Error(Error::Kind::BadInput,
              owner + " has the unsupported type " + element);
}

Tensor borrow(const HostTensor &tensor, const std::string &owner) {
  const auto &[element, shape, bytes] = tensor;
  return {typeOf(element, shape, owner),
          std::as_bytes(std::span(bytes.data(), bytes.size()))};
}

auto runAlone(const Program &program,
              const std::map<std::string, HostTensor> &inputs,
              const RunOptions &options) {
  NamedTensors tensors;
  for (const auto &[name, input] : inputs)
    tensors.emplace(name, borrow(input, "input '" + name + "'"));
  Result result = [&] {
    nb::gil_scoped_release released;
    return program.run(tensors, options);
  }();

  std::vector<OutputBytes> outputs;
  outputs.reserve(result.outputs.size());
  for (const Tensor &output : result.outputs)
    outputs.push_back(share(output));
  return std::tuple(outputs, std::move(result.counters));
}

/// The outputs, and then the counters, are appended to a list and not returned,
/// because Python may raise a late KeyboardInterrupt before its caller has
/// stored a result.
void launch(Device &device, const Program &program, const Inputs &inputs,
            const RunOptions &options, nb::list results) {
  Arguments arguments;
  for (const auto &[name, input] : inputs) {
    if (const auto *tensor = std::get_if<HostTensor>(&input))
      arguments.emplace(name, borrow(*tensor, "input '" + name + "'"));
    else
      arguments.emplace(name, std::get<DeviceBuffer>(input));
  }
  LaunchResult result = [&] {
    nb::gil_scoped_release released;
    return device.run(program, arguments, options);
  }();
  for (const DeviceBuffer &output : result.outputs)
    results.append(output);
  results.append(std::move(result.counters));
}

/// The whole target file, the whole topology, and the count of chips.
auto resolveTarget(const std::string &nameOrPath,
                   const std::vector<std::string> &settings,
                   const std::string &topology) {
  Target target = loadTarget(nameOrPath, settings);
  Topology pod = Topology::parse(topology, target);
  return std::tuple(printTarget(target), pod.str(), pod.chips());
}

using Place = std::tuple<std::string, std::string, std::string, std::string>;
Program withPlaces(const Program &program,
                   const std::function<Place(const std::string &)> &locate) {
  return program.withPlaces([&](const std::string &source) {
    return std::make_from_tuple<KernelPlace>(locate(source));
  });
}

/// Each recompilation has a source line, a finding, a change, and seconds.
Counters finishProfile(
    Profile &profile,
    const std::vector<std::tuple<std::string, std::string, std::string, double>>
        &recompilations) {
  std::vector<Advice> advice;
  advice.reserve(recompilations.size());
  for (const auto &[source, finding, change, seconds] : recompilations)
    advice.push_back({.kind = "recompilation",
                      .source = source,
                      .finding = finding,
                      .change = change,
                      .hostSeconds = seconds});
  return profile.finish(advice);
}

void defineRuns(nb::module_ &module) {
  nb::class_<RunOptions>(module, "RunOptions")
      .def(
          "__init__",
          [](RunOptions *self, bool timingOnly,
             const std::vector<std::string> &settings, int64_t maxCycles,
             bool allChips, bool discardOutputs, bool onEveryChip, double skew,
             bool fastForward, bool whatIf, bool sample) {
            new (self) RunOptions{.timingOnly = timingOnly,
                                  .settings = settings,
                                  .maxCycles = maxCycles,
                                  .keepRunning = hasNoSignal,
                                  .allChips = allChips,
                                  .discardOutputs = discardOutputs,
                                  .onEveryChip = onEveryChip,
                                  .skew = skew,
                                  .fastForward = fastForward,
                                  .whatIf = whatIf,
                                  .sample = sample};
          },
          nb::arg("timing_only") = false,
          nb::arg("settings") = std::vector<std::string>(),
          nb::arg("max_cycles") = 0, nb::arg("all_chips") = false,
          nb::arg("discard_outputs") = false, nb::arg("on_every_chip") = false,
          nb::arg("skew") = 1.0, nb::arg("fast_forward") = true,
          nb::arg("what_if") = false, nb::arg("sample") = false);
  nb::class_<Counters>(module, "Counters")
      .def_ro("cycles", &Counters::cycles)
      .def_ro("time_us", &Counters::timeUs)
      .def("json", &Counters::json)
      .def("summary", &Counters::summary)
      .def("details", &Counters::details);
}

void defineDevice(nb::module_ &module) {
  nb::class_<DeviceBuffer>(module, "Buffer")
      .def("type",
           [](const DeviceBuffer &buffer) {
             return std::tuple(nameOf(buffer.type().element),
                               buffer.type().shape);
           })
      .def("nbytes",
           [](const DeviceBuffer &buffer) { return buffer.type().byteSize(); })
      .def("get",
           [](const DeviceBuffer &buffer) { return share(buffer.get()); })
      .def("share",
           [](const DeviceBuffer &buffer) { return share(buffer.share()); })
      .def("view", [](const DeviceBuffer &buffer, int64_t offsetBytes,
                      const std::string &element, const Shape &shape) {
        return buffer.view(offsetBytes, typeOf(element, shape));
      });
  nb::class_<Device>(module, "Device")
      .def(nb::init<std::string_view, const std::vector<std::string> &,
                    std::string_view>())
      .def("target", &Device::targetName)
      .def("topology", &Device::topology)
      .def("put",
           [](Device &device, const HostTensor &tensor) {
             return device.put(borrow(tensor, "the tensor"));
           })
      .def("allocate",
           [](Device &device, const std::string &element, const Shape &shape) {
             return device.allocate(typeOf(element, shape));
           })
      .def("run", &launch)
      .def("counters", &Device::counters)
      .def("memory",
           [](const Device &device) {
             auto [used, peak, capacity] = device.memory();
             return std::tuple(used, peak, capacity);
           })
      .def("buffer_bytes", &Device::bufferBytes)
      .def(
          "reconfigure",
          [](Device &device, std::string_view toml, std::string_view topology) {
            Target target = parseTarget(toml, "the target");
            device.reconfigure(target, Topology::parse(topology, target));
          },
          WithoutGil());
  nb::class_<Profile>(module, "Profile")
      .def("__init__",
           [](Profile *self, Device &device, const std::string &trace,
              const std::string &html, const std::string &xprof) {
             nb::gil_scoped_release released;
             new (self) Profile(device, {trace}, html, xprof);
           })
      .def("finish", &finishProfile, WithoutGil());
}

auto describeMxu(const std::string &nameOrPath,
                 const std::vector<std::string> &settings) {
  Target target = loadTarget(nameOrPath, settings);
  MatrixUnitSpec mxu(target);
  return std::tuple(mxu.tileWidth(), mxu.peakMacsPerCycle(),
                    mxu.peakMacsPerCycle(ElementType::I8),
                    mxu.peakMacsPerCycle(ElementType::I4),
                    mxu.peakMacsPerCycle(ElementType::F8E4M3FN));
}

void translate(const std::exception_ptr &thrown, void * /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error &error) {
    // After an interrupt, the signal handler's exception is already set.
    if (error.kind() == Error::Kind::Interrupted)
      return;
    const char *name =
        error.kind() == Error::Kind::Fault ? "Fault" : "BadInput";
    if (dynamic_cast<const OutOfMemory *>(&error))
      name = "OutOfMemory";
    nb::object type = nb::module_::import_("tpusim._errors").attr(name);
    PyErr_SetString(type.ptr(), error.what());
  }
}

} // namespace

NB_MODULE(_native, module) {
  // PyTorch keeps tensors, and so their buffers, until after Python has ended.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  nb::class_<Program>(module, "Program")
      .def_static("load", &Program::load)
      .def("save", &Program::save)
      .def("disassemble", &Program::disassemble)
      .def("with_places", &withPlaces)
      .def("target", &Program::targetName)
      .def("topology", &Program::topology)
      .def("hbm_bytes", &Program::hbmBytes)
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
      .def("run", &runAlone);
  defineRuns(module);
  defineDevice(module);
  module.def("resolve_target", &resolveTarget);
  module.def("describe_mxu", &describeMxu);
  module.def("peak_flops", [](std::string_view toml) {
    Target target = parseTarget(toml, "the target");
    return 2e6 * real(MatrixUnitSpec(target).peakMacsPerCycle()) *
           target.clockMhz;
  });
  nb::list types;
  for (const ElementTypeInfo &row : elementTypes)
    types.append(nb::make_tuple(row.name, row.python, row.mlir));
  module.attr("element_types") = types;
  defineFileFunctions(module);
}
