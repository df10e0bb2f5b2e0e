#include "runtime/tensors/Numpy.h"

#include "sim/support/ElementTypes.h"
#include "sim/support/Errors.h"
#include "sim/support/Float8.h"

#include <zip.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <list>
#include <utility>

namespace tpusim {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::string_view complexName = "c8";
/// As NumPy's own reader has it.
constexpr size_t maxHeaderBytes = 10000;

/// The text after `'key':` in the header, which is a Python dict.
std::string_view valueOf(std::string_view header, std::string_view key) {
  size_t position = header.find(':', header.find(key));
  position = header.find_first_not_of(": ", position);
  if (position == std::string_view::npos)
    throw badInput("the .npy header lacks '{}'", key);
  return header.substr(position);
}

std::vector<int64_t> parseShape(std::string_view text) {
  std::vector<int64_t> shape;
  text = text.substr(0, text.find(')'));
  for (size_t at = 0;
       (at = text.find_first_not_of("(, L", at)) < text.size();) {
    auto [end, error] =
        std::from_chars(&text[at], text.end(), shape.emplace_back());
    if (error != std::errc())
      throw badInput("the .npy header has a malformed shape");
    at = end - text.data();
  }
  return shape;
}

Tensor normalize(const Tensor &stored, bool fortranOrder, bool bigEndian) {
  const std::vector<int64_t> &shape = stored.type().shape;
  const int64_t width = byteSizeOf(stored.type().element);
  std::vector<std::byte> bytes(stored.bytes().size());
  for (int64_t element = 0; element * width < std::ssize(bytes); ++element) {
    int64_t from = fortranOrder ? 0 : element;
    int64_t rest = element;
    for (size_t dim = shape.size(); fortranOrder && dim-- > 0;) {
      from = from * shape[dim] + rest % shape[dim];
      rest /= shape[dim];
    }
    std::byte *to = &bytes[element * width];
    std::memcpy(to, &stored.bytes()[from * width], width);
    if (bigEndian)
      std::reverse(to, to + width);
  }
  SharedBytes owned = SharedBytes::adopt(std::move(bytes));
  return {stored.type(), owned.bytes, owned.owner};
}

/// Reads an element of bf16 or fp8.
float widenAt(ElementType type, const std::byte *element) {
  auto first = static_cast<uint8_t>(element[0]);
  if (type == ElementType::BF16)
    return std::bit_cast<float>(static_cast<uint32_t>(element[1]) << 24 |
                                uint32_t{first} << 16);
  return type == ElementType::F8E5M2 ? Float8E5M2{first}.toFloat()
                                     : Float8E4M3FN{first}.toFloat();
}

std::string serializeNpy(const Tensor &tensor, bool isComplex) {
  // NumPy itself has only the floats of IEEE 754.
  ElementType own = tensor.type().element;
  bool widens =
      isFloat(own) && own != ElementType::F16 && own != ElementType::F32;
  auto element = widens ? ElementType::F32 : own;
  std::vector<int64_t> shape = tensor.type().shape;
  if (isComplex)
    shape.pop_back();
  std::string header =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{})}}",
                  isComplex ? complexName : infoOf(element).npy,
                  fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  constexpr size_t prefixBytes = 10;
  header.append(63 - (prefixBytes + header.size()) % 64, ' ');
  header += '\n';

  std::string text(magic);
  text += {1, 0, static_cast<char>(header.size() & 0xff),
           static_cast<char>(header.size() >> 8)};
  text += header;
  const auto *data = reinterpret_cast<const char *>(tensor.bytes().data());
  if (!widens)
    return text.append(data, tensor.bytes().size());
  for (size_t i = 0; i < tensor.bytes().size(); i += byteSizeOf(own)) {
    float value = widenAt(own, &tensor.bytes()[i]);
    text.append(reinterpret_cast<const char *>(&value), sizeof(value));
  }
  return text;
}

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

/// Grows as data arrives, so a false size in the archive allocates nothing.
/// `limitOf` tells from the first bytes how many there may be.
template <typename Read, typename Limit>
SharedBytes readAll(Read read, Limit limitOf) {
  std::vector<std::byte> bytes;
  std::optional<size_t> limit;
  for (int64_t count = 1; count > 0 && bytes.size() <= limit.value_or(0);) {
    size_t size = bytes.size(), step = limit ? 1 << 20 : 2 * maxHeaderBytes;
    bytes.resize(size + step);
    count = read(&bytes[size], step);
    if (count < 0)
      throw badInput("the archive is corrupt");
    bytes.resize(size + count);
    limit = limit ? limit : limitOf(SharedBytes{nullptr, bytes}.text());
  }
  return SharedBytes::adopt(std::move(bytes));
}

struct Header {
  TensorType type;
  size_t dataStart = 0;
  bool fortranOrder = false, bigEndian = false;
  /// If so, `type` is u64, which has the size of a complex number.
  bool isComplex = false;
};

Header parseHeader(std::string_view text) {
  if (text.size() < 12 || !text.starts_with(magic))
    throw badInput("not a .npy file");
  size_t lengthBytes = text[6] == 1 ? 2 : 4;
  uint32_t headerBytes = 0;
  std::memcpy(&headerBytes, &text[8], lengthBytes);
  size_t dataStart = 8 + lengthBytes + headerBytes;
  if (dataStart > text.size() || headerBytes > maxHeaderBytes)
    throw badInput("the .npy header is cut short, or longer than {} bytes",
                   maxHeaderBytes);
  std::string_view header = text.substr(8 + lengthBytes, headerBytes);

  std::string_view descr = valueOf(header, "descr").substr(1);
  descr = descr.substr(0, descr.find_first_of("'\""));
  std::string_view name = descr.substr(descr.empty() ? 0 : 1);
  std::optional<ElementType> element =
      name == complexName ? ElementType::U64
                          : parseElementType(name, &ElementTypeInfo::npy);
  if (!element)
    throw badInput("the NumPy type '{}' is not supported{}", descr,
                   descr.ends_with("f8") ? "; save it as float32" : "");
  return {{*element, parseShape(valueOf(header, "shape"))},
          dataStart,
          valueOf(header, "fortran_order").starts_with("True"),
          descr.starts_with('>'),
          name == complexName};
}

/// Takes the tensor's size off `bytesLeft`.
Tensor readMember(zip_file_t *member, int64_t &bytesLeft) {
  return parseNpy(readAll(
      [&](void *data, size_t size) { return zip_fread(member, data, size); },
      [&](std::string_view start) {
        Header header = parseHeader(start);
        if ((bytesLeft -= header.type.byteSize()) < 0)
          throw badInput(
              "with {}, the file unpacks to more than there is room for",
              header.type.str());
        return header.dataStart + header.type.byteSize();
      }));
}

} // namespace

void checkNpyHeader(std::string_view start) {
  parseHeader(start).type.byteSize();
}

Tensor parseNpy(const SharedBytes &file) {
  auto [type, dataStart, fortranOrder, bigEndian, isComplex] =
      parseHeader(file.text());
  Tensor stored(type, file.bytes.subspan(dataStart), file.owner);
  if (isComplex) {
    // The two parts stay together in either order, and each has its own bytes
    // swapped.
    if (std::exchange(fortranOrder, false))
      stored = normalize(stored, /*fortranOrder=*/true, /*bigEndian=*/false);
    type.shape.push_back(2);
    stored = {{ElementType::F32, type.shape}, stored.bytes(), stored.owner()};
  }
  return fortranOrder || bigEndian ? normalize(stored, fortranOrder, bigEndian)
                                   : stored;
}

NamedTensors parseNpz(const SharedBytes &file, int64_t maxBytes) {
  zip_source_t *source = zip_source_buffer_create(
      file.bytes.data(), file.bytes.size(), 0, nullptr);
  Archive archive(zip_open_from_source(source, ZIP_RDONLY, nullptr),
                  zip_discard);
  if (!archive) {
    zip_source_free(source);
    throw badInput("not an .npz file, or cut short");
  }
  NamedTensors tensors;
  for (int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    const char *stored = zip_get_name(archive.get(), i, 0);
    std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(
        zip_fopen_index(archive.get(), i, 0), zip_fclose);
    if (!stored || !member)
      throw badInput("member {}: {}", i, zip_strerror(archive.get()));
    std::string name = stored;
    if (name.ends_with(".npy"))
      name.resize(name.size() - 4);
    tensors.emplace(name, at(fmt::format("tensor '{}'", name), [&] {
                      return readMember(member.get(), maxBytes);
                    }));
  }
  return tensors;
}

void writeNpz(AtomicFile &file, const NamedTensors &tensors,
              std::span<const std::string> complexNames) {
  if (tensors.empty()) {
    // libzip writes no archive without members; this is an empty one.
    file.write(std::string("PK\5\6").append(18, '\0'));
    return;
  }
  std::unique_ptr<zip_source_t, decltype(&zip_source_free)> memory(
      zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  zip_source_keep(memory.get());
  Archive archive(zip_open_from_source(memory.get(), ZIP_TRUNCATE, nullptr),
                  zip_discard);
  auto check = [&](int64_t status) {
    if (status < 0)
      throw badInput("cannot make an .npz: {}", zip_strerror(archive.get()));
    return status;
  };

  std::list<std::string> members; // Read only when the archive closes.
  for (const auto &[name, tensor] : tensors) {
    const std::string &member = members.emplace_back(
        serializeNpy(tensor, std::ranges::count(complexNames, name) > 0));
    int64_t index = check(zip_file_add(
        archive.get(), (name + ".npy").c_str(),
        zip_source_buffer(archive.get(), member.data(), member.size(), 0), 0));
    check(zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0));
    // A fixed date, 1980-01-01, so that equal runs give equal files.
    check(zip_file_set_dostime(archive.get(), index, 0, (1 << 5) | 1, 0));
  }
  check(zip_close(archive.get()));
  static_cast<void>(archive.release());

  zip_source_open(memory.get());
  file.write(readAll(
                 [&](void *data, size_t size) {
                   return zip_source_read(memory.get(), data, size);
                 },
                 [](std::string_view) { return SIZE_MAX; })
                 .bytes);
  zip_source_close(memory.get());
}

} // namespace tpusim
