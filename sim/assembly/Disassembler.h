#pragma once

#include "sim/program/Executable.h"

namespace tpusim {

/// Constants above this size are declared without their values.
constexpr int64_t maxPrintedConstantBytes = 1 << 20;

/// One instruction, on one line.
std::string disassemble(const Executable &executable, size_t index);

/// Lines of code, with labels counted from `first`.
std::string disassembleRange(const Executable &executable, size_t first,
                             size_t end, bool withNotes = false);

/// As in "instruction 12 at kernel.py:30".
std::string nameInstruction(const Executable &executable, size_t index);

/// Text that `assemble` turns into the same executable, given its target.
std::string disassemble(const Executable &executable);

} // namespace tpusim
