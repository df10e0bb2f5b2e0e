#pragma once

#include "compiler/driver/Compiler.h"
#include "sim/target/TargetFile.h"

namespace tpuc {

/// One run of tpuc, from a model's file to an output. The fields are its flags.
struct Job {
  std::string model, output, weights, emit;
  std::string target{tpusim::defaultTargetName};
  std::vector<std::string> settings;
  bool autotune = false, report = false;
  /// Whether the Python package wrote the model's file.
  bool isStaged = false;
  /// Its target is replaced by the one that `target` and `settings` describe.
  Options options;
};

/// Writes the output, and prints the reports that the job asks for.
void runJob(Job job);

} // namespace tpuc
