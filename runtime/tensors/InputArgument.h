#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace tpusim {

/// What `--input` takes: a file of named tensors, or `NAME=FILE.npy`.
struct InputArgument {
  std::optional<std::string> name;
  std::filesystem::path path;

  static InputArgument parse(const std::string &text) {
    size_t equals = text.find('=');
    if (!text.ends_with(".npy") || equals == std::string::npos)
      return {std::nullopt, text};
    return {text.substr(0, equals), text.substr(equals + 1)};
  }

  std::string str() const { return (name ? *name + "=" : "") + path.string(); }
};

} // namespace tpusim
