#pragma once

#include "sim/arch/Executable.h"

namespace tpusim {

/// The format of .tpux files and of assembly text.
constexpr int programFormat = 1;

/// Throws unless this build reads programs of `format`.
void checkProgramFormat(int64_t format);

/// The file up to its constants.
std::vector<std::byte> headerOf(const Executable &executable);
void saveExecutable(const Executable &executable,
                    const std::filesystem::path &path);

/// The length of a file's header, from so many of its first bytes.
constexpr size_t headerPrefixBytes = 16;
int64_t headerBytesOf(std::span<const std::byte> start);

/// The result is verified. Its constants point into `file`.
Executable parseExecutable(const SharedBytes &file);
Executable loadExecutable(const std::filesystem::path &path);

} // namespace tpusim
