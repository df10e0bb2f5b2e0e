#pragma once

#include "compiler/fold/Stack.h"
#include "compiler/fusion/KernelNames.h"

namespace tpuc {

/// Lets the costly passes see a model of many equal layers with only about
/// four. The other layers then get copies of one layer's calls, before memory
/// is planned. The program does what compiling all layers would give.
class LayerFolding {
public:
  /// These three must come in order, at the right places of the pipelines.
  LogicalResult fold(func::FuncOp entry);
  LogicalResult noteKernelNames(func::FuncOp entry);
  /// Only this one can fail. Then the model must be compiled again without
  /// folding.
  LogicalResult unfold(func::FuncOp entry);

  bool hasFolded() const { return !stacks.empty(); }
  /// For each kernel's final name, the one that it had in the folded model.
  const llvm::StringMap<std::string> &foldedNames() const { return originals; }

private:
  struct Kernel {
    Naming naming;
    std::string name, foldedName;
  };

  LogicalResult unfoldStack(func::FuncOp entry, const Stack &stack);

  std::vector<Stack> stacks;
  std::vector<Kernel> kernels;
  llvm::StringMap<std::string> originals;
};

} // namespace tpuc
