#include "tpusim/Device.h"

#include "runtime/device/PendingLaunch.h"
#include "runtime/device/Pod.h"
#include "runtime/device/ProgramNeeds.h"
#include "runtime/device/Shards.h"
#include "sim/support/Errors.h"
#include "sim/target/TargetFile.h"
#include "sim/target/TargetSettings.h"

#include <utility>

namespace tpusim {

/// A device may see new programs without end, as when shapes keep changing.
static constexpr size_t mostCountedKernels = 16384;

ProgramAnalysis::ProgramAnalysis(const Executable &executable)
    : kernelHashes(KernelCode(executable).hashes()),
      readAtLoad(buffersReadAtLoad(executable)),
      periods(periodsOf(executable)) {
  std::map<std::string, size_t> byNewName;
  for (size_t i = 0; i < executable.buffers.size(); ++i) {
    const Buffer &buffer = executable.buffers[i];
    if (buffer.role == Buffer::Role::Constant)
      byNewName[buffer.name + ".new"] = i;
    else if (buffer.role == Buffer::Role::Output &&
             byNewName.contains(buffer.name))
      renewedWeights[i] = byNewName[buffer.name];
  }
}

ProgramAnalysis::~ProgramAnalysis() {
  for (const std::weak_ptr<DeviceState> &known : devices) {
    if (std::shared_ptr<DeviceState> device = known.lock()) {
      std::scoped_lock lock(device->memory->mutex);
      device->programs.erase(this);
    }
  }
}

DeviceState::Turn::Turn(DeviceState &device) : device(device) {
  // The thread that has the turn does not exist in a forked child.
  if (pid_t holder = device.turnHolder; holder != 0 && holder != getpid())
    throw badInput("this process was forked while another thread was launching "
                   "on the device, so it must make a device of its own");
  device.turn.lock();
  device.turnHolder = getpid();
}

DeviceState::Turn::~Turn() {
  device.turnHolder = 0;
  device.turn.unlock();
}

DeviceState::DeviceState(const Target &target, const Topology &topology)
    : target(std::make_shared<Target>(target)), topology(topology),
      tally(target, topology, mostCountedKernels) {
  memory->use.capacityBytes = target.hbmBytes();
  memory->chips = topology.chips();
}

Device::Device(std::string_view name, const std::vector<std::string> &settings,
               std::string_view topology) {
  Target target = loadTarget(name, settings);
  state =
      std::make_shared<DeviceState>(target, Topology::parse(topology, target));
}

Device::Device(const Target &target, const Topology &topology)
    : state(std::make_shared<DeviceState>(target, topology)) {}

std::string Device::targetName() const {
  std::scoped_lock lock(state->memory->mutex);
  return state->target->name;
}

std::string Device::topology() const {
  std::scoped_lock lock(state->memory->mutex);
  return state->topology.str();
}

static std::shared_ptr<BufferState>
createBuffer(const std::shared_ptr<DeviceMemory> &memory,
             const TensorType &type, const Tensor *values) {
  std::scoped_lock lock(memory->mutex);
  memory->requireRoom(
      DeviceMemory::roomFor(ceilDiv(type.byteSize(), memory->chips)),
      fmt::format("the buffer {}", type.str()));
  std::optional<Tensor> copy;
  if (values)
    copy = allocateTensor(type, values->bytes());
  auto allocation = std::make_shared<Allocation>(memory, type, std::move(copy),
                                                 /*ownsValues=*/true);
  allocation->unplace();
  return std::make_shared<BufferState>(memory, allocation);
}

DeviceBuffer Device::put(const Tensor &tensor) {
  return DeviceBuffer(createBuffer(state->memory, tensor.type(), &tensor));
}

DeviceBuffer Device::allocate(const TensorType &type) {
  return DeviceBuffer(createBuffer(state->memory, type, nullptr));
}

static void checkOptions(const RunOptions &options) {
  if (options.checkNan && options.timingOnly)
    throw badInput(
        "a check for NaN needs inputs and values, not a timing-only run");
  if (options.maxCycles < 0)
    throw badInput(
        "the bound on cycles is {}, but must be positive, or 0 for none",
        options.maxCycles);
  if (!options.settings.empty())
    throw badInput("a launch cannot change its device's settings; give {} when "
                   "the device is made",
                   options.settings.front());
}

static void checkCompiledFor(const Executable &executable,
                             const DeviceState &device, bool onEveryChip) {
  if (executable.target.name != device.target->name)
    throw badInput("the program was compiled for the target {}, but the device "
                   "is a {}",
                   executable.target.name, device.target->name);
  checkCodeSettings(executable, *device.target);
  // Only a setting that the user has changed lacks a provenance.
  for (const Setting &setting : settings())
    if (!executable.target.provenance.contains(setting.key) &&
        device.target->provenance.contains(setting.key) &&
        setting.get(executable.target) != setting.get(*device.target))
      throw badInput("the program was compiled with {0} = {1}, but the device "
                     "has its preset's {2}; set {0} on the device too, since "
                     "its settings decide the timing",
                     setting.key, setting.get(executable.target),
                     setting.get(*device.target));
  if (executable.topology != device.topology &&
      !(onEveryChip && executable.topology.chips() == 1))
    throw badInput("the program was compiled for the topology {}, but the "
                   "device has {}",
                   executable.topology.str(), device.topology.str());
}

LaunchResult Device::run(const Program &program, const Arguments &arguments,
                         const RunOptions &options) {
  checkOptions(options);
  DeviceState::Turn turn(*state);
  checkCompiledFor(*program.executable, *state, options.onEveryChip);
  Tally tally(*state->target, program.executable->topology);
  std::vector<DeviceBuffer> outputs =
      PendingLaunch(*state, program, options, tally).run(arguments);
  return {std::move(outputs), tally.counters()};
}

Counters Device::counters() const {
  std::scoped_lock lock(state->memory->mutex);
  Counters counters = state->tally.counters();
  counters.hbm.peakBytes = state->memory->use.peakBytes;
  return counters;
}

MemoryUse Device::memory() const {
  std::scoped_lock lock(state->memory->mutex);
  return state->memory->use;
}

int64_t Device::bufferBytes() const {
  std::scoped_lock lock(state->memory->mutex);
  int64_t bytes = 0;
  for (const BufferState *buffer : state->memory->buffers)
    bytes += buffer->allocation ? buffer->type.byteSize() : 0;
  return bytes;
}

void Device::reconfigure(const Target &target, const Topology &topology) {
  DeviceState::Turn turn(*state);
  DeviceMemory &memory = *state->memory;
  std::scoped_lock lock(memory.mutex);
  state->programs.clear();
  state->reshardings.clear();
  state->target = std::make_shared<Target>(target);
  state->tally = Tally(target, topology, mostCountedKernels);
  memory.use.capacityBytes = target.hbmBytes();
  memory.chips = topology.chips();
  if (topology != std::exchange(state->topology, topology))
    for (const BufferState *buffer : memory.buffers)
      if (buffer->allocation)
        buffer->allocation->unplace();
  memory.use.peakBytes = memory.use.usedBytes;
}

} // namespace tpusim
