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
  /// For each dimension: further axes may follow.
  SmallVector<bool> isOpen;
  /// Axes that must not split the tensor.
  AxisSet replicated = 0;
  std::string mesh;
};

/// Throws `ShardingError`.
class Annotations {
public:
  /// Takes the meshes out of the module.
  explicit Annotations(ModuleOp module);

  /// Of the meshes; 1 if there is none.
  int64_t chips() const { return count; }
  SmallVector<int64_t> strides() const;

  /// One for each of `tensors`, from a sharding or a list of them.
  SmallVector<Annotation> read(const Mesh &mesh, Attribute text,
                               TypeRange tensors, Location location) const;
  /// From `{"x", "y"}`.
  AxisSet readAxes(const Mesh &mesh, StringRef meshName, Attribute text,
                   Location location) const;

private:
  class Scanner;
  struct NamedMesh {
    /// Their strides count places of the mesh, not chips.
    llvm::StringMap<Mesh::Axis> axes;
    DeviceOrder order;
    /// Set if the order cannot be obeyed, which matters once the mesh is used.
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
