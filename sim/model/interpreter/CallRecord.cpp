#include "sim/model/interpreter/CallRecord.h"

namespace tpusim {

CallRecord::CallRecord(Registers &registers, const AccessChecker &checker) {
  registers.beginBases();
  for (size_t number = 0; number < scalarRegisterCount; ++number)
    arguments.push_back(registers.peek(number));
  for (const AccessChecker::Promise &promise : checker.outstanding())
    promisedBefore.push_back(promise.semaphore);
}

void CallRecord::noteAccess(int32_t base, const Region &region, bool write) {
  if (region.space != Space::Hbm || region.empty())
    return;
  Reach &reach = reaches[{base, write}];
  reach = {std::min(reach.start, region.start),
           std::max(reach.end, region.end)};
}

void CallRecord::noteSemaphores(int64_t first, int64_t count) {
  semaphores.emplace(first, first + count);
}

bool CallRecord::usesSemaphore(int64_t semaphore) const {
  return std::ranges::any_of(semaphores, [&](auto range) {
    return semaphore >= range.first && semaphore < range.second;
  });
}

bool CallRecord::finish(const Registers &registers,
                        const AccessChecker &checker, const WorkTable &table) {
  for (size_t number = 0; number < scalarRegisterCount; ++number) {
    if (registers.isInspected(arguments[number].base))
      inspected.push_back(number);
    if (registers.peek(number) != arguments[number])
      results.push_back({number, registers.peek(number)});
  }
  std::vector<bool> isListed(table.size());
  for (const Command &command : commands) {
    if (isListed[command.work])
      continue;
    isListed[command.work] = true;
    const Work &work = *works.emplace_back(table.share(command.work));
    if (work.action == Action::Transfer || work.action == Action::Signal ||
        work.action == Action::Wait)
      noteSemaphores(work.semaphore, 1);
  }
  commands.shrink_to_fit();
  return checker.outstanding().size() == promisedBefore.size() &&
         std::ranges::none_of(
             promisedBefore, std::bind_front(&CallRecord::usesSemaphore, this));
}

std::optional<int64_t> CallRecord::shiftOf(int32_t base,
                                           const Registers &registers) const {
  if (base == noBase)
    return 0;
  ScalarValue now = registers.peek(base - 1);
  __int128 shift = static_cast<__int128>(now.bits) - arguments[base - 1].bits;
  if (now.origin != arguments[base - 1].origin || shift > 1LL << 60 ||
      shift < -(1LL << 60))
    return std::nullopt;
  return static_cast<int64_t>(shift);
}

bool CallRecord::suits(const Registers &registers,
                       const AccessChecker &checker) const {
  return std::ranges::all_of(inspected,
                             [&](size_t number) {
                               return shiftOf(arguments[number].base,
                                              registers) == 0;
                             }) &&
         std::ranges::all_of(
             results,
             [&](const Result &result) {
               return shiftOf(result.value.base, registers).has_value();
             }) &&
         passesChecks(registers, checker);
}

/// Where this is in doubt, the call is interpreted, and finds any real fault.
bool CallRecord::passesChecks(const Registers &registers,
                              const AccessChecker &checker) const {
  struct Moved {
    Region region;
    int64_t shift;
    bool write;
  };
  std::vector<Moved> moved;
  for (const auto &[key, reach] : reaches) {
    std::optional<int64_t> shift = shiftOf(key.first, registers);
    if (!shift)
      return false;
    Region region = {Space::Hbm, reach.start + *shift, reach.end + *shift,
                     reach.end - reach.start};
    // Accesses that have moved together race no more than they did.
    for (const Moved &other : moved)
      if (other.shift != *shift && (other.write || key.second) &&
          overlaps(other.region, region))
        return false;
    moved.push_back({region, *shift, key.second});
  }
  for (const AccessChecker::Promise &promise : checker.outstanding())
    if (usesSemaphore(promise.semaphore))
      return false;
  try {
    for (const Moved &access : moved)
      checker.check(access.region, access.write);
    for (size_t i = 0; i < works.size() && !checker.outstanding().empty(); ++i)
      works[i]->transfer ? checker.check(works[i]->footprint)
                         : checker.checkRacesInVmem(works[i]->footprint);
  } catch (const Error &) {
    return false;
  }
  return true;
}

void CallRecord::apply(Registers &registers) const {
  const Registers before = registers;
  for (const auto &[number, value] : results)
    registers.write(
        number, {static_cast<int64_t>(static_cast<uint64_t>(value.bits) +
                                      shiftOf(value.base, before).value_or(0)),
                 value.origin});
}

} // namespace tpusim
