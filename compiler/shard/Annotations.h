#pragma once

/// Reads the meshes and shardings of Shardy (sdy), which the dialect keeps as
/// text.

#include "compiler/shard/DeviceOrder.h"

namespace tpuc::shard {

constexpr StringLiteral shardingAttribute = "sdy.sharding";

struct ShardingError {
  Location location;
  std::string cause;
};

/// What the user said about one tensor.
struct Annotation {
  Sharding sharding;
  /// For each dimension, whether propagation may add further axes to it.
  SmallVector<bool> isOpen;
  /// Axes that must not split the tensor.
  AxisSet replicated = 0;
  std::string mesh;
};

/// Throws `ShardingError`.
class Annotations {
public:
  /// Reads the mesh declarations, and removes them from the module.
  explicit Annotations(ModuleOp module);

  /// The number of chips in the meshes, or 1 if there is no mesh.
  int64_t chips() const { return count; }
  SmallVector<int64_t> strides() const;

  /// Parses a sharding, or a list of them, into one annotation for each of
  /// `tensors`.
  SmallVector<Annotation> read(const Mesh &mesh, Attribute text,
                               TypeRange tensors, Location location) const;
  /// Parses a set of axes, such as `{"x", "y"}`.
  AxisSet readAxes(const Mesh &mesh, StringRef meshName, Attribute text,
                   Location location) const;

private:
  class Scanner;
  struct NamedMesh {
    /// The strides of these axes count positions in the mesh, which `order`
    /// maps to chips.
    llvm::StringMap<Mesh::Axis> axes;
    DeviceOrder order;
    /// If the device order is unsupported, the error to raise. It is raised
    /// only when a sharding uses the mesh.
    std::optional<ShardingError> refusal;
  };

  void readMesh(StringRef name, Scanner &scanner);
  Axes readAxis(const Mesh &mesh, StringRef meshName, Scanner &scanner) const;
  AxisSet readAxes(const Mesh &mesh, StringRef meshName,
                   Scanner &scanner) const;
  Annotation readOne(const Mesh &mesh, Scanner &scanner) const;

  std::map<std::string, NamedMesh, std::less<>> meshes;
  int64_t count = 1;
};

} // namespace tpuc::shard
