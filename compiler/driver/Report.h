#pragma once

#include "compiler/driver/Compiler.h"

namespace tpusim {

/// The argument of `--blocks` that asks for a kernel's block sizes.
std::string pinOf(const tpuc::KernelChoice &choice);

/// What `--report` prints: each kernel in the order of the program.
std::string describeKernels(const Executable &executable,
                            const std::vector<tpuc::KernelChoice> &choices);

/// How the chips share each input, weight and result; "" for one chip.
std::string
describeSharding(const Executable &executable,
                 const std::map<std::string, std::string> &parallelism);

} // namespace tpusim
