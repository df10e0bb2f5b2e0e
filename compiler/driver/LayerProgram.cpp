#include "compiler/driver/LayerProgram.h"

#include "compiler/driver/Autotune.h"
#include "sim/support/Errors.h"
#include "sim/target/TargetSettings.h"

#include <spdlog/spdlog.h>

#include <cmath>
#include <set>

namespace tpusim {
namespace {

/// Every layer is compiled under this name, so that equal rows can share code.
constexpr std::string_view standInName = "layer";

/// The name of a compiled buffer or kernel, as a part of `layer`.
std::string nameIn(const Layer &layer, const std::string &name) {
  return name.starts_with(standInName)
             ? layer.name + name.substr(standInName.size())
             : layer.name + "/" + name;
}

struct CompiledLayer {
  Executable executable;
  tpuc::Choices choices;

  /// The entry ends in its only `halt`. The functions that it calls follow.
  int64_t entrySize() const {
    return std::ranges::find(executable.code, Opcode::Halt,
                             &Instruction::opcode) -
           executable.code.begin() + 1;
  }
};

/// Compiles each kind of layer once, with the `--blocks` that are meant for it.
class LayerCompiler {
public:
  LayerCompiler(std::string_view origin, const tpuc::Options &options,
                bool tunes)
      : origin(origin), options(options), tunes(tunes),
        unusedPins(options.pinnedBlocks.begin(), options.pinnedBlocks.end()) {}

  const CompiledLayer &compile(const Layer &layer) {
    if (options.pinnedBlocks.empty())
      return compile(layer, {}, tunes);
    return compile(layer, pinsFor(layer, compile(layer, {}, false)), tunes);
  }

  void checkPinsAreUsed() const {
    if (!unusedPins.empty())
      throw badInput("{}: --blocks {} fits no kernel; --report lists them",
                     origin, *unusedPins.begin());
  }

private:
  using Pins = std::vector<std::string>;

  const CompiledLayer &compile(const Layer &layer, const Pins &pins,
                               bool searches) {
    auto [entry, isNew] = compiled.try_emplace({layer.work, pins, searches});
    CompiledLayer &result = entry->second;
    if (!isNew)
      return result;
    Layer standIn = {std::string(standInName), layer.line, layer.work};
    std::string text = stablehloOf({&standIn, 1}, origin);
    tpuc::Options own = options;
    own.pinnedBlocks = pins;
    if (searches)
      own = autotune(text, origin, own);
    result.executable = tpuc::compile(text, origin, own, &result.choices);
    assert(!result.executable.loadEntry && "a layer has no weights to prepare");
    return result;
  }

  /// A pin without a name is for every matrix kernel with that many extents.
  Pins pinsFor(const Layer &layer, const CompiledLayer &unpinned) {
    Pins pins;
    for (const std::string &pin : options.pinnedBlocks) {
      size_t equals = pin.rfind('=');
      for (const tpuc::KernelChoice &kernel : unpinned.choices.kernels) {
        if (equals != std::string::npos &&
            pin.substr(0, equals) == nameIn(layer, kernel.name))
          pins.push_back(kernel.name + pin.substr(equals));
        else if (equals == std::string::npos &&
                 isMatrixKernel(unpinned.executable, kernel.name) &&
                 std::ranges::count(pin, 'x') + 1 == std::ssize(kernel.dims))
          pins.push_back(pin);
        else
          continue;
        unusedPins.erase(pin);
      }
    }
    return pins;
  }

  static bool isMatrixKernel(const Executable &executable,
                             const std::string &name) {
    auto label =
        std::ranges::find(executable.kernels, name, &KernelLabel::name);
    return label != executable.kernels.end() && label->tier == Tier::Matrix;
  }

  std::string_view origin;
  const tpuc::Options &options;
  bool tunes;
  std::set<std::string> unusedPins;
  std::map<std::tuple<Layer::Work, Pins, bool>, CompiledLayer> compiled;
};

/// The linked code has the entries of all rows, one after another, and then
/// the functions of each kind of layer once. The rows share one scratch buffer.
class Linker {
public:
  Linker(std::span<const Layer> layers,
         std::span<const CompiledLayer *const> parts, tpuc::Choices &choices)
      : layers(layers), parts(parts), choices(choices) {}

  Executable link() && {
    const Executable &first = parts.front()->executable;
    linked = {.target = first.target,
              .cores = first.cores,
              .topology = first.topology,
              .policy = first.policy};
    for (size_t row = 0; row < layers.size(); ++row) {
      kernelNames.insert(layers[row].name);
      functionsStart += parts[row]->entrySize();
    }
    for (size_t row = 0; row < layers.size(); ++row)
      addRow(row);
    std::ranges::move(functions, std::back_inserter(linked.code));
    verify(linked);
    return std::move(linked);
  }

private:
  void addRow(size_t row) {
    const CompiledLayer &part = *parts[row];
    std::vector<int64_t> bufferNumbers;
    for (const Buffer &buffer : part.executable.buffers)
      bufferNumbers.push_back(addBuffer(row, buffer));
    int64_t label = addLabels(layers[row], part);
    addUses(linked.kernels[label], part.executable, bufferNumbers);
    linked.departures = std::max(linked.departures, part.executable.departures);
    for (const std::string &line : part.choices.declined)
      choices.declined.push_back(layers[row].name + ": " + line);

    auto [shared, isNew] =
        functionsOf.try_emplace(&part, functionsStart + std::ssize(functions));
    int64_t entryStart = std::ssize(linked.code), entrySize = part.entrySize();
    int64_t functionShift = shared->second - entrySize;
    auto relocate = [&](FieldKind kind, int64_t &value) {
      if (kind == FieldKind::Label)
        value += value < entrySize ? entryStart : functionShift;
      else if (kind == FieldKind::Buffer)
        value = bufferNumbers[value];
      else if (kind == FieldKind::Kernel)
        value = label;
    };
    const std::vector<Instruction> &code = part.executable.code;
    for (int64_t index = 0; index < (isNew ? std::ssize(code) : entrySize);
         ++index) {
      Instruction &copy = (index < entrySize ? linked.code : functions)
                              .emplace_back(code[index]);
      for (int i = 0; i < copy.fieldCount(); ++i)
        if (!copy.field(i).empty())
          relocate(copy.info().fields[i].kind, copy.operand(i).value);
    }
    linked.code.back() =
        Instruction(infoOf(Opcode::Halt))
            .add(Operand::immediate(row + 1 < layers.size() ? 1 : 0));
  }

  int64_t addBuffer(size_t row, Buffer buffer) {
    if (buffer.role == Buffer::Role::Scratch && scratch) {
      int64_t &bytes = linked.buffers[*scratch].type.shape.front();
      bytes = std::max(bytes, buffer.type.shape.front());
      return *scratch;
    }
    const auto &parallelism = parts[row]->choices.parallelism;
    if (auto kind = parallelism.find(buffer.name); kind != parallelism.end())
      choices.parallelism[nameIn(layers[row], buffer.name)] = kind->second;
    if (buffer.role == Buffer::Role::Scratch)
      scratch = std::ssize(linked.buffers);
    else
      buffer.name = buffer.role == Buffer::Role::Output
                        ? fmt::format("out{}", row)
                        : nameIn(layers[row], buffer.name);
    linked.buffers.push_back(std::move(buffer));
    return std::ssize(linked.buffers) - 1;
  }

  /// Returns the label that the whole row counts for. Copies that rearrange its
  /// operands keep labels too, but only for `--report`.
  int64_t addLabels(const Layer &layer, const CompiledLayer &part) {
    int64_t own = std::ssize(linked.kernels);
    for (KernelLabel label : part.executable.kernels) {
      auto choice = std::ranges::find(part.choices.kernels, label.name,
                                      &tpuc::KernelChoice::name);
      bool isOwn = label.name == standInName;
      own = isOwn ? std::ssize(linked.kernels) : own;
      label.name = nameIn(layer, label.name);
      while (!isOwn && !kernelNames.insert(label.name).second)
        label.name += '_';
      label.module = layer.name;
      label.uses.clear();
      label.source = fmt::format(
          "{}:{}", label.source.substr(0, label.source.rfind(':')), layer.line);
      if (choice != part.choices.kernels.end())
        choices.kernels.emplace_back(*choice).name = label.name;
      linked.kernels.push_back(std::move(label));
    }
    return own;
  }

  /// The row's one label needs the buffers of all its kernels. What those pass
  /// to each other is then within it.
  static void addUses(KernelLabel &label, const Executable &part,
                      std::span<const int64_t> bufferNumbers) {
    for (const KernelLabel &kernel : part.kernels)
      for (TensorUse use : kernel.uses)
        if (!use.isTemporary)
          label.uses.emplace_back(use).tensor = bufferNumbers[use.tensor];
  }

  std::span<const Layer> layers;
  std::span<const CompiledLayer *const> parts;
  tpuc::Choices &choices;
  Executable linked;
  std::optional<int64_t> scratch;
  std::set<std::string> kernelNames;
  std::vector<Instruction> functions;
  /// Where the functions will start in the linked code, and those of each part.
  int64_t functionsStart = 0;
  std::map<const CompiledLayer *, int64_t> functionsOf;
};

/// With `slack` bytes more for each buffer.
double bytesOfBuffers(const Executable &executable, int64_t slack) {
  double bytes = 0;
  for (const Buffer &buffer : executable.buffers)
    bytes += static_cast<double>(buffer.type.byteSize() + slack);
  return bytes;
}

/// A table's layers have nothing to do with each other, so each need only fit
/// by itself.
void makeRoom(Executable &executable, double largestLayerBytes) {
  double bytes = bytesOfBuffers(executable, 4096);
  Target &target = executable.target;
  if (auto room = static_cast<double>(target.hbmBytes());
      largestLayerBytes > room || bytes <= room)
    return;
  const Setting &capacity = findSetting("hbm.gib");
  capacity.set(target, std::min(std::ceil(bytes / 0x1p30), capacity.most));
  spdlog::warn("each layer fits into HBM, but not all at once; the program "
               "gets hbm.gib = {}",
               target.hbm.gib);
}

} // namespace

Executable compileLayers(std::span<const Layer> layers, std::string_view origin,
                         const tpuc::Options &options, bool tunes,
                         tpuc::Choices &choices) {
  LayerCompiler compiler(origin, options, tunes);
  std::vector<const CompiledLayer *> parts;
  double largestBytes = 0;
  for (const Layer &layer : layers) {
    parts.push_back(&compiler.compile(layer));
    largestBytes =
        std::max(largestBytes, bytesOfBuffers(parts.back()->executable, 0));
  }
  compiler.checkPinsAreUsed();
  Executable linked = Linker(layers, parts, choices).link();
  makeRoom(linked, largestBytes);
  return linked;
}

} // namespace tpusim
