#include "runtime/regress/Measure.h"

#include "sim/exec/Elements.h"
#include "sim/exec/ScalarExecutor.h"
#include "sim/support/Errors.h"
#include "sim/support/Process.h"
#include "tpusim/Tensor.h"

#include <atomic>
#include <cmath>
#include <thread>

namespace tpusim {
namespace {

int64_t bitsAt(const Tensor &tensor, int64_t index) {
  ElementType type = tensor.type().element;
  return loadScalar(type, &tensor.bytes()[index * byteSizeOf(type)]);
}

/// Integers must be equal. A float may be off by `atol`, plus `rtol` times the
/// largest expected magnitude.
void checkTensor(const SuiteEntry &entry, const Tensor &actual,
                 const Tensor &expected) {
  ElementType type = expected.type().element;
  bool real = isFloat(type) && isFloat(actual.type().element);
  if (actual.type().shape != expected.type().shape ||
      (!real && actual.type().element != type))
    throw badInput("it is {}, but {} is expected", actual.type().str(),
                   expected.type().str());
  int64_t count = std::ssize(expected.bytes()) / byteSizeOf(type);
  double largest = 0;
  for (int64_t i = 0; real && i < count; ++i)
    if (auto value = fromBits<float>(bitsAt(expected, i)); std::isfinite(value))
      largest = std::max<double>(largest, std::abs(value));

  for (int64_t i = 0; i < count; ++i) {
    int64_t got = bitsAt(actual, i), want = bitsAt(expected, i);
    if (got == want)
      continue;
    if (!real)
      throw badInput("element {} is {}, but {} is expected", i, got, want);
    auto x = fromBits<float>(got), y = fromBits<float>(want);
    if (!(std::abs(x - y) <= entry.atol + entry.rtol * largest) &&
        !(std::isnan(x) && std::isnan(y)))
      throw badInput("element {} is {}, but {} is expected", i, x, y);
  }
}

void checkOutputs(const SuiteEntry &entry, const NamedTensors &outputs) {
  NamedTensors wanted = entry.expected.extension() == ".npy"
                            ? NamedTensors{{"out0", readNpy(entry.expected)}}
                            : readTensors(entry.expected);
  if (wanted.empty())
    throw badInput("{} holds no tensors", entry.expected.string());
  for (const auto &[name, expected] : wanted) {
    auto actual = outputs.find(name);
    if (actual == outputs.end())
      throw badInput("{} expects '{}', which is no output",
                     entry.expected.string(), name);
    at("wrong values in " + name,
       [&] { checkTensor(entry, actual->second, expected); });
  }
}

void runTool(std::vector<std::string> command, std::string_view failure) {
  std::string prefix = command[0] + ": error: ";
  command[0] = programFolder() / command[0];
  ProcessResult result = runProcess(command);
  if (result.status == 0)
    return;
  std::string_view message = result.errorOutput;
  if (size_t start = message.find(prefix); start != std::string_view::npos)
    message.remove_prefix(start + prefix.size());
  message = message.substr(0, message.find('\n'));
  throw badInput("{}: {}", failure,
                 message.empty() ? fmt::format("status {}", result.status)
                                 : std::string(message));
}

Record measureOne(const SuiteEntry &entry) {
  TemporaryFolder folder;
  std::string program = folder / "kernel.tpux",
              counters = folder / "counters.json",
              outputs = folder / "outputs.safetensors";
  std::vector<std::string> compile = {"tpuc"};
  compile.insert(compile.end(), entry.arguments.begin(), entry.arguments.end());
  compile.insert(compile.end(), {"-o", program, "--", entry.model});
  runTool(compile, "does not compile");

  std::vector<std::string> run = {"tpusim", "run", program, "--json", counters};
  for (const InputArgument &input : entry.inputs)
    run.push_back("--input=" + input.str());
  if (entry.maxCycles > 0)
    run.push_back(fmt::format("--max-cycles={}", entry.maxCycles));
  run.push_back(entry.expected.empty() ? "--timing-only"
                                       : "--output=" + outputs);
  runTool(run, "does not run");
  if (!entry.expected.empty())
    checkOutputs(entry, readTensors(outputs));
  return readCounters(counters);
}

/// One command times all of a language model's steps.
std::vector<Record> measureSteps(std::span<const SuiteEntry> steps) {
  TemporaryFolder folder;
  std::string answer = folder / "answer.json";
  std::vector<std::string> command = {"tpusim", "llm", steps[0].model, "--json",
                                      answer};
  std::ranges::copy(steps[0].arguments, std::back_inserter(command));
  runTool(command, "cannot be timed");
  std::vector<Record> records;
  for (const SuiteEntry &step : steps)
    records.push_back(readCounters(answer, step.phase));
  return records;
}

} // namespace

std::vector<Measurement> measure(const std::vector<SuiteEntry> &entries,
                                 unsigned jobs) {
  std::vector<Measurement> measurements(entries.size());
  // A decode step follows its prefill, and is measured with that.
  auto measureFrom = [&](size_t first) {
    const SuiteEntry &entry = entries[first];
    size_t count = entry.phase == "prefill" ? 2 : 1;
    try {
      std::vector<Record> records = entry.phase.empty()
                                        ? std::vector{measureOne(entry)}
                                        : measureSteps({&entry, count});
      for (size_t i = 0; i < count; ++i)
        measurements[first + i].record = records[i];
    } catch (const std::exception &error) {
      for (size_t i = 0; i < count; ++i)
        measurements[first + i].failure = error.what();
    }
  };
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> workers(
      std::clamp<size_t>(jobs, 1, entries.size()));
  for (std::jthread &worker : workers)
    worker = std::jthread([&] {
      for (size_t i = next++; i < entries.size(); i = next++)
        if (entries[i].phase != "decode")
          measureFrom(i);
    });
  workers.clear();
  return measurements;
}

} // namespace tpusim
