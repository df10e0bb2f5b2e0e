#pragma once

#include "sim/target/Target.h"

#include <filesystem>
#include <string_view>
#include <vector>

namespace tpusim {

constexpr std::string_view defaultTargetName = "tpu-v6e";

std::vector<std::string_view> presetNames();

/// Loads a preset by its name, or a target file by its path.
Target loadTarget(std::string_view nameOrPath);

/// The file that `loadTarget` would read, or an empty path for a preset.
std::filesystem::path targetFileOf(std::string_view nameOrPath);

/// Settings that `toml` leaves out come from the preset that its `base` names.
/// `origin` starts error messages.
Target parseTarget(std::string_view toml, std::string_view origin);

/// A complete target file, which `parseTarget` reads back exactly.
std::string printTarget(const Target &target);

/// Only what differs from a preset of this build, so not for storing.
std::string printTargetBriefly(const Target &target);

} // namespace tpusim
