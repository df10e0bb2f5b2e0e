#pragma once

#include "compiler/import/mosaic/MosaicKernel.h"
#include "compiler/import/mosaic/Ref.h"

namespace tpuc::mosaic {

/// What a body may ask of the kernel around it.
struct KernelResources {
  kernel::FuncOp function;
  /// For each of the function's blocks.
  SmallVector<std::string> names;
  /// As in kernel.func's `lifetimes`, up to the last block that has been freed.
  SmallVector<int64_t> lifetimes;
  /// Semaphores are handed out downward from the first. The second is as low as
  /// that has come.
  int64_t nextSemaphore = 0, lowestSemaphore = 0;
};

/// Translates the blocks of Mosaic's functions at a builder. Vectors become
/// tensors, and memrefs become `Ref`s, which leave no op until they are used.
/// StableHLO, which kernels from PyTorch compute in, is copied as it is.
class MosaicTranslator {
public:
  MosaicTranslator(OpBuilder &builder, KernelResources &resources,
                   ValueRange gridIndex)
      : builder(builder), s(builder, resources.function.getLoc()),
        resources(resources), gridIndex(gridIndex) {}

  static SmallVector<StringRef> operations();

  /// For a function's first arguments.
  void bindGridIndex(const MosaicOp &function);
  void bind(Value memref, Ref ref) { refs[memref] = std::move(ref); }
  /// Returns what its terminator takes.
  SmallVector<Value> translate(Block &block);

  Ref addScratch(const std::string &name, Space space, ArrayRef<int64_t> shape,
                 Type element);
  Ref addSemaphores(const std::string &name, ArrayRef<int64_t> shape);
  /// Copies by DMA, and waits for it.
  void copyAndWait(const Ref &source, const Ref &dest);

private:
  using Values = SmallVector<Value>;
  /// How to translate one kind of op.
  struct Row {
    Values (MosaicTranslator::*method)(const MosaicOp &);
    KnownAttributes attributes;
  };
  static const std::map<StringRef, Row> &rows();

  void translate(const MosaicOp &op);
  Value valueOf(const MosaicOp &op, Value original) const;
  Value value(const MosaicOp &op, size_t operand) const {
    return valueOf(op, op.operand(operand));
  }
  Value tensor(const MosaicOp &op, size_t operand) const;
  Value indexOf(const MosaicOp &op, Value original) const;
  Ref refOf(const MosaicOp &op, Value original) const;
  static RankedTensorType resultTensor(const MosaicOp &op);

  // MosaicTranslator.cpp
  Values arithmetic(const MosaicOp &op);
  Values constant(const MosaicOp &op);
  Values keepStablehlo(const MosaicOp &op);
  Values identity(const MosaicOp &op);
  Values ignore(const MosaicOp &op);
  Values assertion(const MosaicOp &op);
  Values gridExtent(const MosaicOp &op);

  // MosaicControl.cpp
  class Carried;
  Values translate(const MosaicOp &op, Block &block, ValueRange arguments);
  Values region(const MosaicOp &op);
  Values branch(const MosaicOp &op);
  Values countedLoop(const MosaicOp &op);
  Values openLoop(const MosaicOp &op);

  // MosaicMemory.cpp
  /// Frees the scratch and the semaphores that `build` adds, once it returns.
  void inScope(function_ref<void()> build);
  Values allocate(const MosaicOp &op);
  Value withoutPadding(const MosaicOp &op, const Ref &ref, size_t dim,
                       Value start, Value size);
  Values sliceRef(const MosaicOp &op);
  Values squeezeRef(const MosaicOp &op);
  Values reshapeRef(const MosaicOp &op);
  Values bitcastRef(const MosaicOp &op);
  Values load(const MosaicOp &op);
  Values store(const MosaicOp &op);
  Values startCopy(const MosaicOp &op);
  Values awaitCopy(const MosaicOp &op);
  Values useSemaphore(const MosaicOp &op);
  Values readSemaphore(const MosaicOp &op);
  Values define(const MosaicOp &op, Ref ref);
  Ref accessed(const MosaicOp &op, Value memref, ValueRange indices, Type type);
  Value semaphoreOf(const MosaicOp &op, ValueRange memref);
  Value read(const Ref &ref);
  void write(Value tensor, const Ref &ref);
  void noteWritten(const Ref &ref);
  void copyWithinHbm(const Ref &source, const Ref &dest);

  // MosaicVectors.cpp
  Values broadcast(const MosaicOp &op);
  Values reshape(const MosaicOp &op);
  Values transpose(const MosaicOp &op);
  Values slice(const MosaicOp &op);
  Values extract(const MosaicOp &op);
  Values concatenate(const MosaicOp &op);
  Values rotate(const MosaicOp &op);
  Values gather(const MosaicOp &op);
  Values bitcast(const MosaicOp &op);
  Values iota(const MosaicOp &op);
  Values floatFunction(const MosaicOp &op);
  Values reduce(const MosaicOp &op);
  Values findExtreme(const MosaicOp &op);

  /// The last dimension's elements as one, the first in the lowest bits; and
  /// the reverse.
  Value pack(Value tensor, Type wide);
  Value unpack(Value tensor, Type narrow);

  // MosaicMatmul.cpp
  Values multiply(const MosaicOp &op);

  OpBuilder &builder;
  Scalars s;
  KernelResources &resources;
  SmallVector<Value> gridIndex;
  IRMapping values;
  DenseMap<Value, Ref> refs;
};

} // namespace tpuc::mosaic
