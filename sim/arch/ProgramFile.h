#pragma once

#include "sim/arch/Executable.h"

namespace tpusim {

/// The format of .tpux files and of assembly text.
constexpr int programFormat = 1;

/// Throws unless this build reads programs of `format`.
void checkProgramFormat(int64_t format);

void saveExecutable(const Executable &executable,
                    const std::filesystem::path &path);

/// The result is verified. Its constants point into `file`.
Executable parseExecutable(const SharedBytes &file);
Executable loadExecutable(const std::filesystem::path &path);

} // namespace tpusim
