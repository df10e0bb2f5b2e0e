#include "tools/flags/CommandLine.h"
#include "tools/tpusim/Commands.h"

#include <CLI/CLI.hpp>

using namespace tpusim;

int main(int argc, char **argv) {
  CLI::App app("Simulates a TPU-style core, with values and cycle counts.",
               "tpusim");
  app.require_subcommand(1);
  std::map<const CLI::App *, Command> commands;
  auto add = [&](const char *name, const char *summary,
                 Command (*declare)(CLI::App &)) {
    CLI::App *subcommand = app.add_subcommand(name, summary);
    commands[subcommand] = declare(*subcommand);
  };
  add("run", "Run a program and print its counters", declareRun);
  add("llm", "Time a language model from its name or its config", declareLlm);
  add("regress", "Time a suite and compare it with its baseline",
      declareRegress);
  add("diff", "Explain the difference between two runs", declareDiff);
  add("sweep", "Time models over a grid of target settings", declareSweep);
  add("targets", "List the presets, or print one as a target file",
      declareTargets);
  add("reference", "Print a reference page", declareReference);
  return runTool(app, argc, argv,
                 [&] { return commands.at(app.get_subcommands().front())(); });
}
