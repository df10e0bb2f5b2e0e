#include "tpusim/Tensor.h"

#include "runtime/tensors/Numpy.h"
#include "runtime/tensors/Packing.h"
#include "runtime/tensors/Safetensors.h"
#include "sim/support/Errors.h"
#include "sim/support/Files.h"

namespace tpusim {

Tensor::Tensor(TensorType type, std::span<const std::byte> bytes,
               std::shared_ptr<const void> owner)
    : tensorType(std::move(type)), tensorBytes(bytes),
      bytesOwner(std::move(owner)) {
  if (std::ssize(bytes) != tensorType.byteSize())
    throw badInput("{} takes {} bytes, not {}", tensorType.str(),
                   tensorType.byteSize(), bytes.size());
}

void checkTensorsExtension(const std::filesystem::path &path) {
  if (path.extension() != ".safetensors" && path.extension() != ".npz")
    throw badInput("{}: expected a .safetensors or .npz file", path.string());
}

NamedTensors readTensors(const std::filesystem::path &path,
                         int64_t maxUnpackedBytes) {
  checkTensorsExtension(path);
  SharedBytes file = readFile(path, [&](std::string_view start, size_t) {
    if (path.extension() == ".safetensors")
      safetensorsHeaderBytes(start);
  });
  return at(path.string(), [&] {
    return path.extension() == ".npz" ? parseNpz(file, maxUnpackedBytes)
                                      : parseSafetensors(file);
  });
}

Tensor readNpy(const std::filesystem::path &path) {
  SharedBytes file = readFile(
      path, [](std::string_view start, size_t) { checkNpyHeader(start); });
  return at(path.string(), [&] { return parseNpy(file); });
}

void writeTensors(const std::filesystem::path &path,
                  const NamedTensors &tensors,
                  std::span<const std::string> complexNames) {
  checkTensorsExtension(path);
  for (const auto &[name, tensor] : tensors)
    if (const TensorType &type = tensor.type();
        std::ranges::count(complexNames, name) > 0 &&
        (type.element != ElementType::F32 || type.shape.empty() ||
         type.shape.back() != 2))
      throw badInput("tensor '{}' is {}, which holds no complex numbers", name,
                     type.str());
  NamedTensors stored;
  for (const auto &[name, tensor] : tensors)
    stored.emplace(name, unpack(tensor));
  AtomicFile file(path);
  if (path.extension() == ".npz")
    writeNpz(file, stored, complexNames);
  else
    writeSafetensors(file, stored, complexNames);
  file.commit();
}

} // namespace tpusim
