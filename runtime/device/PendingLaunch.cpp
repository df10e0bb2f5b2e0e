/// The part of a launch that checks its arguments and finds them their places.
/// PendingLaunchRun.cpp simulates and commits it.

#include "runtime/device/PendingLaunch.h"

#include "runtime/device/ProgramNeeds.h"
#include "runtime/device/Resharding.h"
#include "runtime/tensors/Matching.h"
#include "sim/assembly/Assembler.h"
#include "sim/support/Errors.h"

#include <utility>

namespace tpusim {

static constexpr size_t mostKeptReshardings = 1024;

PendingLaunch::PendingLaunch(DeviceState &device, const Program &program,
                             const RunOptions &options, Tally &tally)
    : device(device), program(program), executable(*program.executable),
      options(options), tally(tally), isOverwritten(executable.buffers.size()) {
  for (const Buffer &buffer : executable.buffers)
    if (buffer.overwrites)
      isOverwritten[*buffer.overwrites] = true;
  std::scoped_lock lock(device.memory->mutex);
  if (auto found = device.programs.find(program.analysis.get());
      found != device.programs.end())
    loaded = found->second;
  loaded.resident.resize(executable.buffers.size());
}

DeviceBuffer PendingLaunch::bufferOf(Slot allocation) const {
  return DeviceBuffer(
      std::make_shared<BufferState>(device.memory, std::move(allocation)));
}

/// A host tensor becomes a buffer that borrows its bytes.
PendingLaunch::NamedBuffers PendingLaunch::match(const Arguments &arguments) {
  NamedBuffers buffers;
  ArgumentNames names(executable, *program.interface, Given::InputsOrWeights);
  for (const auto &[name, argument] : arguments) {
    if (const auto *given = std::get_if<Tensor>(&argument)) {
      Tensor tensor = names.packIfWanted(name, *given);
      DeviceBuffer buffer = bufferOf(
          std::make_shared<Allocation>(device.memory, tensor.type(), tensor));
      staged.insert(buffer.state.get());
      buffers.emplace(name, buffer);
      continue;
    }
    const auto &buffer = std::get<DeviceBuffer>(argument);
    if (buffer.state->memory != device.memory)
      throw badInput("input '{}' is a buffer of another device; move it with "
                     "get and put",
                     name);
    at(fmt::format("input '{}'", name), [&] { buffer.state->contents(); });
    buffers.emplace(name, buffer);
  }
  buffers = matchTensors(executable, *program.interface, buffers,
                         Given::InputsOrWeights);
  for (const auto &[name, state] : loaded.carried)
    if (buffers.emplace(name, state).second)
      at(fmt::format("the model's own '{}'", name),
         [&] { state.state->contents(); });
  return buffers;
}

void PendingLaunch::checkDonations(const NamedBuffers &given) const {
  std::multimap<const BufferState *, std::string_view> uses;
  for (const auto &[name, buffer] : given)
    uses.emplace(buffer.state.get(), name);
  for (size_t i = 0; i < isOverwritten.size(); ++i) {
    auto donor = given.find(executable.buffers[i].name);
    if (!isOverwritten[i] || donor == given.end())
      continue;
    const auto &[name, buffer] = *donor;
    if (buffer.isView())
      throw badInput("input '{}' is donated, so it cannot be a view", name);
    for (auto [use, end] = uses.equal_range(buffer.state.get()); use != end;
         ++use)
      if (use->second != name)
        throw badInput("input '{}' is donated, so its buffer cannot also be "
                       "given as '{}'; put a second copy on the device",
                       name, use->second);
  }
}

std::optional<Error>
PendingLaunch::findMissingValues(const NamedBuffers &given) const {
  for (const Buffer &buffer : executable.buffers) {
    if (auto found = given.find(buffer.name); found != given.end()) {
      if (!found->second.state->contents().hasValues())
        return badInput("input '{}' is a buffer without values, which only a "
                        "timing-only launch can take",
                        buffer.name);
    } else if (buffer.role == Buffer::Role::Input) {
      return badInput("input '{}' is missing; {}", buffer.name,
                      listInputs(executable));
    } else if (buffer.role == Buffer::Role::Constant && !buffer.data) {
      return badInput("the weight '{}' has no stored values; give it as an "
                      "input, or run timing-only",
                      buffer.name);
    }
  }
  return std::nullopt;
}

/// Returns the same tensor with the sharding of `layout`. If it has another, a
/// launch of its own moves it over the links between the chips.
PendingLaunch::Slot PendingLaunch::reshard(const Slot &allocation,
                                           const Buffer &layout) {
  const Buffer &present = allocation->layout();
  if (areShardedAlike(present, layout, device.topology.chips()))
    return allocation;
  std::string key = fmt::format("{} from {} to {}", layout.wholeType().str(),
                                fmt::join(present.sharding.flatSplits(), ","),
                                fmt::join(layout.sharding.flatSplits(), ","));
  if (!device.reshardings.contains(key)) {
    if (device.reshardings.size() == mostKeptReshardings)
      device.reshardings.clear();
    device.reshardings.emplace(
        key, Program(assemble(writeResharding(present, layout, device.topology),
                              "resharding", *device.target)));
  }
  RunOptions moving = {.timingOnly = !allocation->hasValues(),
                       .keepRunning = options.keepRunning,
                       .allChips = true,
                       .whatIf = options.whatIf};
  return PendingLaunch(device, device.reshardings.at(key), moving, tally)
      .run({{"from", bufferOf(allocation)}})
      .front()
      .state->allocation;
}

PendingLaunch::Slot
PendingLaunch::slotOfArgument(const Buffer &declared,
                              const DeviceBuffer &argument) {
  Slot whole = argument.state->allocation;
  if (!whole->isPlaced()) {
    if (!argument.isView() && std::ranges::count(slots, whole) == 0)
      return whole;
    // The host has not handed this tensor out yet, so it can also hand out a
    // part of it, or hand it out twice.
    return std::make_shared<Allocation>(
        device.memory, argument.type(),
        whole->hasValues() ? std::optional(argument.share()) : std::nullopt);
  }
  if (argument.isView()) {
    Slot base = reshard(whole, {.type = argument.state->type});
    return reshard(std::make_shared<Allocation>(base, argument.offsetBytes,
                                                argument.type()),
                   declared);
  }
  // The buffer keeps its new sharding, so that a loop pays for it once. It does
  // not if this launch needs the old one too, or is to leave no trace.
  Slot moved = reshard(whole, declared);
  std::scoped_lock lock(device.memory->mutex);
  if (std::ranges::count(slots, whole) == 0 && !options.discardOutputs)
    argument.state->allocation = moved;
  return moved;
}

/// For a buffer that the caller did not give. A weight that the program
/// overwrites is not resident, because it lives on as an output.
PendingLaunch::Slot PendingLaunch::slotOfProgram(size_t number) {
  const Buffer &declared = executable.buffers[number];
  if (declared.overwrites)
    return slots[*declared.overwrites];
  if (loaded.resident[number])
    return loaded.resident[number];
  std::optional<Tensor> stored;
  if (declared.data)
    stored.emplace(declared.wholeType(), declared.data->bytes,
                   declared.data->owner);
  auto allocation =
      std::make_shared<Allocation>(device.memory, declared.wholeType(), stored);
  if (declared.role == Buffer::Role::Prepared ||
      (declared.role == Buffer::Role::Constant && !isOverwritten[number]))
    loaded.resident[number] = allocation;
  return allocation;
}

void PendingLaunch::bind(const NamedBuffers &given) {
  const std::vector<Buffer> &buffers = executable.buffers;
  int64_t growthBytes = 0;
  for (size_t i = 0; i < buffers.size(); ++i) {
    auto argument = given.find(buffers[i].name);
    slots.push_back(argument == given.end()
                        ? slotOfProgram(i)
                        : slotOfArgument(buffers[i], argument->second));
    if (!buffers[i].overwrites)
      growthBytes += slots[i]->growthAs(buffers[i]);
  }

  std::scoped_lock lock(device.memory->mutex);
  device.memory->requireRoom(growthBytes, "the launch");
  for (auto [output, weight] : program.analysis->renewedWeights)
    if (auto old = given.find(buffers[weight].name);
        old != given.end() && !old->second.isView())
      superseded.insert(*old);
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (!buffers[i].overwrites)
      slots[i]->place(buffers[i]);
    auto argument = given.find(buffers[i].name);
    if (!isOverwritten[i] || argument == given.end() ||
        staged.contains(argument->second.state.get()))
      continue;
    // From here on, no other thread can read the buffer half written.
    const std::shared_ptr<BufferState> &state = argument->second.state;
    donated[state] = std::exchange(state->allocation, nullptr);
    state->donatedAs = buffers[i].name;
  }
}

PendingLaunch::~PendingLaunch() {
  rollBack();
  std::scoped_lock lock(device.memory->mutex);
  for (const auto &[buffer, allocation] : donated)
    buffer->allocation = allocation;
}

} // namespace tpusim
