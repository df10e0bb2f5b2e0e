#include "runtime/tensors/Safetensors.h"

#include "runtime/tensors/Json.h"
#include "sim/support/ElementTypes.h"
#include "sim/support/Integers.h"

#include <cstring>

namespace tpusim {

/// As the format's own reader has it.
static constexpr uint64_t maxHeaderBytes = 100'000'000;

static std::vector<int64_t> countsAt(const nlohmann::json &entry,
                                     const char *key) {
  std::vector<int64_t> counts;
  for (const auto &item :
       entry.at(key).get_ref<const nlohmann::json::array_t &>())
    counts.push_back(countOf(item, key));
  return counts;
}

constexpr std::string_view complexName = "C64";

static Tensor parseEntry(const nlohmann::json &entry, const SharedBytes &data) {
  auto dtype = entry.at("dtype").get<std::string>();
  auto element = dtype == complexName
                     ? ElementType::F32
                     : parseElementType(dtype, &ElementTypeInfo::safetensors);
  if (!element)
    throw badInput("the type {} is not supported", dtype);
  std::vector<int64_t> offsets = countsAt(entry, "data_offsets");
  if (offsets.size() != 2)
    throw badInput("'data_offsets' takes a start and an end");
  int64_t first = offsets[0], last = offsets[1];
  if (first > last || last > std::ssize(data.bytes))
    throw badInput("its bytes {} to {} are not in the file", first, last);
  std::vector<int64_t> shape = countsAt(entry, "shape");
  if (dtype == complexName)
    shape.push_back(2);
  return {
      {*element, shape}, data.bytes.subspan(first, last - first), data.owner};
}

uint64_t safetensorsHeaderBytes(std::string_view start) {
  uint64_t headerBytes = 0;
  if (start.size() >= sizeof(headerBytes))
    std::memcpy(&headerBytes, start.data(), sizeof(headerBytes));
  if (headerBytes == 0)
    throw badInput("not a safetensors file, or cut short");
  if (headerBytes > maxHeaderBytes)
    throw badInput("not a safetensors file, or its header is longer than {} "
                   "bytes",
                   maxHeaderBytes);
  return headerBytes;
}

NamedTensors parseSafetensors(const SharedBytes &file) {
  uint64_t headerBytes = safetensorsHeaderBytes(file.text());
  if (headerBytes > file.bytes.size() - sizeof(headerBytes))
    throw badInput("not a safetensors file, or cut short");
  size_t dataStart = sizeof(headerBytes) + headerBytes;
  SharedBytes data = file.slice(dataStart, file.bytes.size() - dataStart);

  NamedTensors tensors;
  try {
    auto header =
        parseJson(file.slice(sizeof(headerBytes), headerBytes).text());
    for (const auto &[name, entry] : header.items())
      if (name != "__metadata__")
        tensors.emplace(name, at(fmt::format("tensor '{}'", name),
                                 [&] { return parseEntry(entry, data); }));
  } catch (const nlohmann::json::exception &error) {
    throw badInput("malformed safetensors header: {}", error.what());
  }
  return tensors;
}

void writeSafetensors(AtomicFile &file, const NamedTensors &tensors,
                      std::span<const std::string> complexNames) {
  auto isComplex = [&](const std::string &name) {
    return std::ranges::count(complexNames, name) > 0;
  };
  // Widest first, which aligns every tensor: the format allows no gaps.
  std::vector<const NamedTensors::value_type *> order;
  for (const auto &entry : tensors)
    order.push_back(&entry);
  std::ranges::stable_sort(order, std::greater(), [&](const auto *entry) {
    return byteSizeOf(entry->second.type().element) *
           (isComplex(entry->first) ? 2 : 1);
  });

  auto header = nlohmann::json::object();
  size_t offset = 0;
  for (const auto *entry : order) {
    const auto &[name, tensor] = *entry;
    header[name] = {{"dtype", infoOf(tensor.type().element).safetensors},
                    {"shape", tensor.type().shape},
                    {"data_offsets", {offset, offset + tensor.bytes().size()}}};
    if (isComplex(name)) {
      header[name]["dtype"] = complexName;
      header[name]["shape"].erase(tensor.type().shape.size() - 1);
    }
    offset += tensor.bytes().size();
  }
  std::string text =
      header.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  text.resize(roundUp(std::ssize(text), 8), ' ');
  uint64_t headerBytes = text.size();
  file.write(std::as_bytes(std::span(&headerBytes, 1)));
  file.write(text);
  for (const auto *entry : order)
    file.write(entry->second.bytes());
}

} // namespace tpusim
