#pragma once

#include "sim/target/Target.h"

#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

namespace tpusim {

constexpr std::string_view defaultTargetName = "tpu-v6e";

std::vector<std::string_view> presetNames();

/// Loads a preset by its name, or a target file by its path, and then applies
/// the `KEY=VALUE` assignments in `overrides`.
Target loadTarget(std::string_view nameOrPath,
                  std::span<const std::string> overrides = {});

/// The file that `loadTarget` would read, or an empty path for a preset.
std::filesystem::path targetFileOf(std::string_view nameOrPath);

/// Settings that `toml` leaves out come from the frozen defaults of its format,
/// for the chip that its `base` names. `origin` starts error messages.
Target parseTarget(std::string_view toml, std::string_view origin);

/// A complete target file, which `parseTarget` reads back exactly.
std::string printTarget(const Target &target);

/// A target file with only the settings that differ from the frozen defaults.
/// It keeps every value, but not the provenance.
std::string printTargetBriefly(const Target &target);

} // namespace tpusim
