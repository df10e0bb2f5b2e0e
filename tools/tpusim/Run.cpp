#include "runtime/report/Xprof.h"
#include "runtime/tensors/ComplexOutputs.h"
#include "runtime/tensors/InputArgument.h"
#include "sim/support/Errors.h"
#include "sim/support/Files.h"
#include "sim/support/OutputPaths.h"
#include "sim/support/Text.h"
#include "tools/tpusim/Commands.h"
#include "tpusim/Program.h"

#include <CLI/CLI.hpp>

#include <chrono>
#include <csignal>
#include <unistd.h>

namespace tpusim {
namespace {

struct Arguments {
  std::string program, output, json;
  std::vector<std::string> inputs;
  bool showsDetails = false;
  RunOptions options;
};

volatile std::sig_atomic_t interrupted = 0;

/// The first Ctrl-C stops the run where it is. A second one kills the process.
void catchInterrupt() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = 1; };
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  sigaction(SIGINT, &action, nullptr);
}

/// On a terminal, a line that says where a long run is, gone when it ends.
class ProgressLine {
public:
  ~ProgressLine() {
    if (shown)
      std::fputs("\r\x1b[K", stderr);
  }

  void update(const Progress &progress) {
    if (!isTerminal || WallClock::now() < due)
      return;
    due = WallClock::now() + std::chrono::milliseconds(200);
    shown = true;
    std::string line = fmt::format("cycle {}", groupDigits(progress.cycles));
    if (progress.kernelNumber < progress.kernelCount)
      line +=
          fmt::format(", kernel {} of {}: {:.36}", progress.kernelNumber + 1,
                      progress.kernelCount, printable(progress.kernel));
    fmt::print(stderr, "\r{}\x1b[K", line);
  }

private:
  using WallClock = std::chrono::steady_clock;
  bool isTerminal = isatty(STDERR_FILENO) != 0;
  bool shown = false;
  WallClock::time_point due = WallClock::now() + std::chrono::milliseconds(500);
};

/// What the tensors of one file can usefully add up to: all the arguments, and
/// unused weights as far as the HBM could hold them.
int64_t roomForInputs(const Program &program, const RunOptions &options) {
  int64_t bytes = program.hbmCapacity(options);
  for (const TensorSpec &argument : program.arguments())
    bytes = std::min(bytes + argument.type.byteSize(), INT64_MAX / 2);
  return bytes;
}

NamedTensors readInput(const std::string &argument, int64_t room) {
  auto [name, path] = InputArgument::parse(argument);
  if (name)
    return {{*name, readNpy(path)}};
  if (argument.ends_with(".npy"))
    throw badInput("{}: a .npy file has no name inside; write --input NAME={}",
                   argument, argument);
  return readTensors(path, room);
}

void checkPaths(const Arguments &arguments) {
  std::vector<FileUse> inputs = {{"the program", arguments.program}};
  for (const std::string &argument : arguments.inputs)
    inputs.push_back({"an --input", InputArgument::parse(argument).path});
  const RunOptions &options = arguments.options;
  checkOutputPaths(inputs,
                   {{"--output", arguments.output},
                    {"--json", arguments.json == "-" ? "" : arguments.json},
                    {"--html", options.html},
                    {"--trace", options.trace.path},
                    {"--vcd", options.vcd}});
  checkXprofFolder(options.xprof);
}

int run(Arguments &arguments) {
  checkPaths(arguments);
  Program program = Program::load(arguments.program);
  int64_t room = at(arguments.program,
                    [&] { return roomForInputs(program, arguments.options); });
  NamedTensors inputs;
  for (const std::string &argument : arguments.inputs) {
    NamedTensors more = readInput(argument, room);
    inputs.merge(more);
    if (!more.empty())
      throw badInput("{}: input '{}' is given twice", argument,
                     more.begin()->first);
  }

  RunOptions &options = arguments.options;
  if (!arguments.output.empty()) {
    checkTensorsExtension(arguments.output);
    if (options.timingOnly)
      throw badInput(
          "--output needs values, which --timing-only does not compute");
  }
  options.timingOnly |= arguments.inputs.empty() && arguments.output.empty();
  catchInterrupt();
  Result result = at(arguments.program, [&] {
    ProgressLine line;
    options.keepRunning = [&](const Progress &progress) {
      line.update(progress);
      return interrupted == 0;
    };
    return program.run(inputs, options);
  });

  if (arguments.json == "-")
    fmt::print("{}", result.counters.json());
  else
    fmt::print("{}", arguments.showsDetails ? result.counters.details()
                                            : result.counters.summary());
  if (!arguments.output.empty()) {
    NamedTensors outputs;
    for (const TensorSpec &spec : program.outputs())
      outputs.emplace(spec.name, result.outputs[outputs.size()]);
    std::vector<std::string> complexNames;
    for (size_t number : complexOutputsOf(program.signature()))
      if (number < program.outputs().size())
        complexNames.push_back(program.outputs()[number].name);
    writeTensors(arguments.output, outputs, complexNames);
  }
  if (!arguments.json.empty() && arguments.json != "-")
    writeFile(arguments.json, result.counters.json());
  return 0;
}

} // namespace

Command declareRun(CLI::App &app) {
  auto arguments = std::make_shared<Arguments>();
  RunOptions &options = arguments->options;
  app.add_option("PROGRAM", arguments->program, "A .tpux file")->required();
  app.add_option("--input", arguments->inputs,
                 ".safetensors or .npz by name, or NAME=FILE.npy. Without one, "
                 "the run is timing-only")
      ->allow_extra_args(false);
  app.add_option("--output", arguments->output, ".safetensors or .npz");
  app.add_flag("--timing-only", options.timingOnly,
               "Compute no values, even with inputs");
  app.add_flag("--all-chips", options.allChips,
               "Time each chip of a large pod, even those that behave alike");
  app.add_flag("--sample", options.sample,
               "Time only a few of the equal layers and of the chips, and "
               "count the others as those");
  app.add_flag("!--no-fast-forward", options.fastForward,
               "Simulate even what repeats exactly; the counters are the same");
  app.add_option(
         "--threads", options.threads,
         "Compute values on this many threads; by default on all processors")
      ->check(CLI::Range(1, 1024));
  app.add_option("--skew", options.skew,
                 "Where the sizes of experts' groups are unknown, make the "
                 "largest this many times the mean; 1 by default");
  app.add_option("--set", options.settings,
                 "Change a setting that the compiled code does not depend on")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  app.add_option("--json", arguments->json,
                 "Write the counters to a file, or with - to standard output");
  app.add_option("--max-cycles", options.maxCycles,
                 "End a longer run with status 3")
      ->check(CLI::PositiveNumber);
  app.add_flag("--check-nan", options.checkNan,
               "Stop with status 1 at the first kernel that makes a NaN");
  app.add_flag("--what-if", options.whatIf,
               "Time it again with each resource twice as fast");
  app.add_flag("--details", arguments->showsDetails,
               "Print the modules, kernels, live tensors and advice at length");
  app.add_option("--xprof", options.xprof,
                 "Add the run to a folder that XProf opens")
      ->type_name("FOLDER");
  app.add_option("--html", options.html, "Write a self-contained report page");
  CLI::Option *trace = app.add_option("--trace", options.trace.path,
                                      "Write a timeline for Perfetto");
  using Detail = RunOptions::Trace::Detail;
  static const std::map<std::string, Detail> details = {
      {"kernels", Detail::Kernels},
      {"units", Detail::Units},
      {"instructions", Detail::Instructions}};
  app.add_option_function<std::string>(
         "--trace-detail",
         [&options](const std::string &name) {
           options.trace.detail = details.at(name);
         },
         "How much the timeline shows; units by default")
      ->check(CLI::IsMember(details))
      ->needs(trace);
  app.add_option("--trace-resolution", options.trace.resolutionCycles,
                 "Merge a unit's states until each lasts this many cycles")
      ->check(CLI::NonNegativeNumber)
      ->needs(trace);
  app.add_option("--vcd", options.vcd,
                 "Write the units' activity as a waveform");
  return [arguments] { return run(*arguments); };
}

} // namespace tpusim
