#pragma once

#include "tpusim/TensorType.h"

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <span>

namespace tpusim {

/// An immutable tensor in host memory. Copies share their bytes.
class Tensor {
public:
  /// Refers to `bytes`, which `owner` keeps alive; without an owner, the caller
  /// must. Throws if their number does not fit the type.
  Tensor(TensorType type, std::span<const std::byte> bytes,
         std::shared_ptr<const void> owner = nullptr);

  /// Copies `values`, whose C++ type must be how `type` is stored.
  template <typename T>
  static Tensor copyOf(TensorType type, const std::vector<T> &values) {
    auto copy = std::make_shared<std::vector<T>>(values);
    return {std::move(type), std::as_bytes(std::span(*copy)), copy};
  }

  const TensorType &type() const { return tensorType; }
  std::span<const std::byte> bytes() const { return tensorBytes; }
  const std::shared_ptr<const void> &owner() const { return bytesOwner; }

  /// A copy of the elements, as the C++ type that stores them.
  template <typename T>
  std::vector<T> values() const {
    std::vector<T> copy(tensorBytes.size() / sizeof(T));
    auto target = std::as_writable_bytes(std::span(copy));
    std::copy_n(tensorBytes.begin(), target.size(), target.begin());
    return copy;
  }

private:
  TensorType tensorType;
  std::span<const std::byte> tensorBytes;
  std::shared_ptr<const void> bytesOwner;
};

using NamedTensors = std::map<std::string, Tensor, std::less<>>;

/// Throws unless the path ends in .safetensors or .npz.
void checkTensorsExtension(const std::filesystem::path &path);

/// Reads a .safetensors or .npz file. An .npz is refused rather than unpacked
/// to more than `maxUnpackedBytes`.
NamedTensors readTensors(const std::filesystem::path &path,
                         int64_t maxUnpackedBytes = INT64_MAX);
Tensor readNpy(const std::filesystem::path &path);

/// Writes a .safetensors or .npz file, atomically. NumPy has no bf16 or fp8,
/// so in an .npz they become f32. Neither format has 4-bit integers, so those
/// become 8-bit ones.
/// The tensors in `complexNames` are of f32 with a last dimension of 2, and are
/// written as complex64. Reading a file turns complex64 into that form.
void writeTensors(const std::filesystem::path &path,
                  const NamedTensors &tensors,
                  std::span<const std::string> complexNames = {});

} // namespace tpusim
