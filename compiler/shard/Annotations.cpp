#include "compiler/shard/Annotations.h"

#include "compiler/ir/Stablehlo.h"

namespace tpuc::shard {

static constexpr int64_t maxMeshChips = 1 << 20;

class Annotations::Scanner {
public:
  Scanner(Attribute attribute, Location location) : location(location) {
    if (auto string = dyn_cast<StringAttr>(attribute))
      rest = text = string.getValue();
  }

  ShardingError error(const Twine &cause) const {
    return {location, (cause + " in " + text).str()};
  }
  [[noreturn]] void fail(const Twine &cause) const { throw error(cause); }
  bool sees(StringRef token) {
    return (rest = rest.ltrim()).starts_with(token);
  }
  bool takes(StringRef token) {
    return sees(token) && rest.consume_front(token);
  }
  void expect(StringRef token) {
    if (!takes(token))
      fail("expected '" + token + "'");
  }
  int64_t integer() {
    int64_t value = 0;
    if ((rest = rest.ltrim()).consumeInteger(10, value) || value < 0 ||
        value > maxMeshChips)
      fail("expected a count");
    return value;
  }
  /// Reads a name, which is either quoted or a bare word.
  StringRef name() {
    bool isQuoted = takes("\"");
    StringRef word = rest.take_while([&](char c) {
      return isQuoted ? c != '"'
                      : llvm::isAlnum(c) || StringRef("_.$").contains(c);
    });
    rest = rest.substr(word.size() + (isQuoted ? 1 : 0));
    return word;
  }
  void list(StringRef open, StringRef close, function_ref<void()> item) {
    expect(open);
    for (bool isFirst = true; !takes(close); isFirst = false) {
      if (!isFirst)
        expect(",");
      item();
    }
  }

private:
  Location location;
  StringRef text, rest;
};

Annotations::Annotations(ModuleOp module) {
  for (auto op : llvm::make_early_inc_range(module.getOps<sdy::MeshOp>())) {
    Scanner scanner(op.getMesh(), op.getLoc());
    readMesh(op.getSymName(), scanner);
    op.erase();
  }
}

void Annotations::readMesh(StringRef name, Scanner &scanner) {
  NamedMesh &named = meshes[name.str()];
  llvm::StringMap<Mesh::Axis> &axes = named.axes;
  int64_t chips = 1;
  scanner.expect("<");
  scanner.list("[", "]", [&] {
    StringRef axis = scanner.name();
    scanner.expect("=");
    int64_t size = scanner.integer();
    for (auto &earlier : axes)
      earlier.second.stride *= size;
    if (size == 0 || (chips *= size) > maxMeshChips ||
        !axes.try_emplace(axis, Mesh::Axis{1, size}).second)
      scanner.fail("invalid axis '" + axis + "'");
  });
  if (chips == 1)
    return;
  if (count != 1 && count != chips)
    scanner.fail("another mesh has " + Twine(count) + " chips, unlike the one");
  count = chips;
  if (!scanner.takes(","))
    return;
  scanner.expect("device_ids");
  scanner.expect("=");
  Shape ids;
  scanner.list("[", "]", [&] { ids.push_back(scanner.integer()); });
  Shape sorted = ids;
  llvm::sort(sorted);
  if (!llvm::equal(sorted, llvm::seq(chips)))
    scanner.fail("expected the devices 0 to " + Twine(chips - 1) +
                 ", each once,");
  named.order = DeviceOrder(ids);
  if (!named.order.isSumOf(llvm::map_to_vector(
          axes, [](const auto &axis) { return axis.second; })))
    named.refusal =
        scanner.error("unsupported order of devices, which no "
                      "reshape and transpose of 0, 1, 2, ... gives,");
}

SmallVector<int64_t> Annotations::strides() const {
  SmallVector<int64_t> all;
  for (const NamedMesh &named : llvm::make_second_range(meshes))
    for (const auto &axis : named.axes)
      if (auto digits = named.order.digitsOf(axis.second);
          digits && !named.refusal)
        for (Mesh::Axis digit : *digits)
          all.push_back(digit.stride);
  return all;
}

/// Reads an axis such as `"x"`, or a sub-axis such as `"x":(2)4`. That is the
/// part of x of size 4 that follows a major part of size 2.
Axes Annotations::readAxis(const Mesh &mesh, StringRef meshName,
                           Scanner &scanner) const {
  StringRef name = scanner.name();
  const NamedMesh &named = meshes.find(meshName)->second;
  if (named.refusal)
    throw *named.refusal;
  if (!named.axes.contains(name))
    scanner.fail("the mesh has no axis '" + name + "', which is");
  Mesh::Axis axis = named.axes.at(name);
  if (scanner.takes(":")) {
    scanner.expect("(");
    int64_t major = scanner.integer();
    scanner.expect(")");
    int64_t size = scanner.integer();
    if (major * size == 0 || axis.size % (major * size) != 0)
      scanner.fail("invalid part of the axis '" + name + "'");
    axis = {axis.stride * axis.size / (major * size), size};
  }
  auto clash = [&] {
    return scanner.error(
        "the meshes cut the chips in ways that do not nest, as by '" + name +
        "'");
  };
  std::optional<SmallVector<Mesh::Axis>> digits = named.order.digitsOf(axis);
  if (!digits)
    throw clash();
  Axes axes;
  for (Mesh::Axis digit : *digits) {
    std::optional<Axes> primes = mesh.find(digit);
    if (!primes)
      throw clash();
    axes.append(*primes);
  }
  return axes;
}

AxisSet Annotations::readAxes(const Mesh &mesh, StringRef meshName,
                              Scanner &scanner) const {
  AxisSet set = 0;
  scanner.list("{", "}",
               [&] { set |= setOf(readAxis(mesh, meshName, scanner)); });
  return set;
}

AxisSet Annotations::readAxes(const Mesh &mesh, StringRef meshName,
                              Attribute text, Location location) const {
  Scanner scanner(text, location);
  return readAxes(mesh, meshName, scanner);
}

Annotation Annotations::readOne(const Mesh &mesh, Scanner &scanner) const {
  Annotation result;
  scanner.expect("<");
  scanner.expect("@");
  result.mesh = scanner.name();
  if (!meshes.contains(result.mesh))
    scanner.fail("there is no mesh @" + result.mesh + ", which is");
  scanner.expect(",");
  scanner.list("[", "]", [&] {
    result.sharding.emplace_back();
    result.isOpen.push_back(false);
    scanner.list("{", "}", [&] {
      if (scanner.takes("?")) {
        result.isOpen.back() = true;
        return;
      }
      Axes axes = readAxis(mesh, result.mesh, scanner);
      if ((setOf(axes) & setOf(result.sharding)) != 0)
        scanner.fail("an axis stands twice");
      result.sharding.back().append(axes);
    });
    // A priority only sets the order of propagation. It is skipped, because the
    // cost model chooses that order here.
    if (scanner.takes("p"))
      scanner.integer();
  });
  while (scanner.takes(",")) {
    StringRef kind = scanner.name();
    scanner.expect("=");
    if (kind != "replicated")
      scanner.fail("unsupported " + kind + " axes");
    result.replicated = readAxes(mesh, result.mesh, scanner);
  }
  scanner.expect(">");
  return result;
}

SmallVector<Annotation> Annotations::read(const Mesh &mesh, Attribute text,
                                          TypeRange tensors,
                                          Location location) const {
  Scanner scanner(text, location);
  SmallVector<Annotation> all;
  auto one = [&] { all.push_back(readOne(mesh, scanner)); };
  if (scanner.sees("[") || (scanner.sees("<[") && scanner.takes("<")))
    scanner.list("[", "]", one);
  else
    one();
  if (all.size() != tensors.size())
    scanner.fail("expected " + Twine(tensors.size()) + " shardings");
  for (auto [annotation, type] : llvm::zip(all, tensors)) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    size_t rank = tensor ? tensor.getRank() : 0;
    // A sharding over a mesh without axes lists no dimensions.
    if (annotation.sharding.empty()) {
      annotation.sharding.resize(rank);
      annotation.isOpen.resize(rank);
    }
    if (annotation.sharding.size() != rank)
      scanner.fail("expected " + Twine(rank) + " dimensions");
  }
  return all;
}

} // namespace tpuc::shard
