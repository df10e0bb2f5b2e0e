#pragma once

#include <string>

namespace tpusim {

/// The Markdown page of all instructions, docs/reference/instructions.md.
std::string printInstructionReference();

/// The Markdown page of all target settings, docs/reference/settings.md.
std::string printSettingsReference();

} // namespace tpusim
