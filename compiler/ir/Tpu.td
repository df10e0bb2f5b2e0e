// The ISA in SSA form: an op is one instruction, with values where it has
// registers. Addresses and strides are in bytes. Loops and branches stay scf,
// and constants stay arith.constant, until emission.
//
// A value is held as its register type: bf16 and f16 as f32, i1 as 0 or 1, and
// narrow integers sign-extended to 32 bits.

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tpu_Dialect : Dialect {
  let name = "tpu";
  let cppNamespace = "::tpuc::tpu";
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  // What a front end may tell the compiler. Attributes.cpp verifies them.
  let discardableAttrs = (ins
      // On an argument or a result of the entry function: the name of its
      // buffer, and whether its signless integers are unsigned.
      "::mlir::StringAttr":$name, "::mlir::UnitAttr":$unsigned,
      // On an argument: it is an immutable weight, or a result may overwrite it.
      "::mlir::UnitAttr":$weight, "::mlir::UnitAttr":$donated,
      // On the module or on one contraction: 1, 3 or 6 MXU passes for f32.
      "::mlir::IntegerAttr":$passes,
      // On a StableHLO gather or scatter: the size that each component of an
      // index must lie below. Any other index is a fault, as in PyTorch.
      "::mlir::DenseI64ArrayAttr":$index_limits);
  let extraClassDeclaration = [{
    /// Mosaic has a dialect of this name too, whose attributes and types stand
    /// in the kernels that we import. The former are kept as their text, and
    /// the latter, which are semaphores, read as i32.
    ::mlir::Attribute parseAttribute(::mlir::DialectAsmParser &parser,
                                     ::mlir::Type type) const override;
    ::mlir::Type parseType(::mlir::DialectAsmParser &parser) const override;
  }];
}

// A name from one of the tables in sim/isa, stored as a string.
class Tpu_Name<string cppType, string what> : StringBasedAttr<
    CPred<"::llvm::isa<::mlir::StringAttr>($_self) && ::tpuc::tpu::parseName<"
          # cppType # ">(::llvm::cast<::mlir::StringAttr>($_self))">, what> {
  let returnType = cppType;
  let convertFromStorage = "*::tpuc::tpu::parseName<" # cppType # ">($_self)";
  let constBuilderCall = "$_builder.getStringAttr(::tpuc::tpu::spell($0))";
}

def Tpu_Type : Tpu_Name<"::tpusim::ElementType", "an element type">;
def Tpu_Space : Tpu_Name<"::tpusim::Space", "a memory space">;
def Tpu_Alu : Tpu_Name<"::tpusim::AluOp", "an ALU operation">;
def Tpu_Part : Tpu_Name<"::tpusim::Part", "a part of a float">;
def Tpu_Identity : Tpu_Name<"::tpusim::Identity", "what has a number">;
def Tpu_Role : Tpu_Name<"::tpusim::Buffer::Role", "a buffer's role">;

class Tpu_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tpu_Dialect, mnemonic, traits>;

def Tpu_DeclareOp : Tpu_Op<"declare"> {
  let summary = "a buffer of the program, in the order of the signature";
  let arguments = (ins Tpu_Role:$role, StrAttr:$name, Tpu_Type:$element,
                       DenseI64ArrayAttr:$shape,
                       OptionalAttr<ElementsAttr>:$values,
                       UnitAttr:$only_at_load,
                       OptionalAttr<StrAttr>:$overwrites,
                       // As in #kernel.sharding.
                       DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$whole_shape,
                       DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$splits,
                       // As in #kernel.layout.
                       DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$order);
  let assemblyFormat = "$role $name $element $shape (`=` $values^)? attr-dict";
}

def Tpu_BufferOp : Tpu_Op<"buffer", [Pure]> {
  let summary = "the HBM address of a declared buffer";
  let arguments = (ins StrAttr:$name);
  let results = (outs Index:$address);
  let assemblyFormat = "$name attr-dict";
}

def Tpu_BlockOp : Tpu_Op<"block", [Pure]> {
  let summary = "the memref at an address; gone once bodies are lowered";
  let arguments = (ins Tpu_Space:$space, Index:$address);
  let results = (outs AnyStaticShapeMemRef:$block);
  let assemblyFormat = "$space `[` $address `]` attr-dict `:` type($block)";
}

def Tpu_ComputeOp : Tpu_Op<"alu", [Pure]> {
  let summary = "arithmetic: on lanes inside a vloop, else on the scalar unit";
  let arguments = (ins Tpu_Alu:$op, Tpu_Type:$element,
                       Variadic<AnyType>:$inputs,
                       DefaultValuedAttr<Tpu_Type, "::tpusim::ElementType::I32">:$from);
  let results = (outs AnyType:$result);
  let assemblyFormat =
      "$op $element $inputs attr-dict `:` functional-type($inputs, $result)";
  let extraClassDeclaration = [{
    ::tpusim::TypedAluOp getTyped() { return {getOp(), getElement(), getFrom()}; }
  }];
}

def Tpu_RetypeOp : Tpu_Op<"retype", [Pure]> {
  let summary = "the same register under another type; no instruction";
  let arguments = (ins AnyType:$input);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
}

def Tpu_LoadOp : Tpu_Op<"load", [MemoryEffects<[MemRead]>]> {
  let arguments = (ins Tpu_Type:$element, Tpu_Space:$space, Index:$address);
  let results = (outs AnyType:$result);
  let assemblyFormat =
      "$element $space `[` $address `]` attr-dict `:` type($result)";
}

def Tpu_LoadOrAssumeOp : Tpu_Op<"load_or_assume", [MemoryEffects<[MemRead]>]> {
  let summary = "a load with `assume=[total, part, parts]`";
  let arguments = (ins Tpu_Type:$element, Tpu_Space:$space, Index:$address,
                       Variadic<Index>:$share, StrAttr:$note);
  let results = (outs AnySignlessInteger:$result);
  let assemblyFormat = [{
    $element $space `[` $address `]` `assume` `[` $share `]` $note attr-dict
    `:` type($result)
  }];
}

def Tpu_StoreOp : Tpu_Op<"store"> {
  let arguments = (ins Tpu_Type:$element, Tpu_Space:$space, Index:$address,
                       AnyType:$value);
  let assemblyFormat =
      "$element $space `[` $address `]` `,` $value attr-dict `:` type($value)";
}

def Tpu_LoadWeightsOp : Tpu_Op<"load_weights"> {
  let arguments = (ins Tpu_Type:$element, Tpu_Part:$part, Index:$unit,
                       Index:$address, Index:$depth, Index:$columns,
                       I64Attr:$stride, UnitAttr:$transposed);
  let assemblyFormat = [{
    $element $part `unit` $unit `from` $address `k` $depth `n` $columns attr-dict
  }];
}

def Tpu_MatmulOp : Tpu_Op<"matmul"> {
  let arguments = (ins Tpu_Type:$element, Tpu_Part:$part, Index:$unit,
                       Index:$dest, Index:$source, I1:$accumulate,
                       Variadic<Index>:$rows, DenseI64ArrayAttr:$dest_strides,
                       DenseI64ArrayAttr:$source_strides);
  let assemblyFormat = [{
    $element $part `unit` $unit `rows` `[` $rows `]` `from` $source
    $source_strides `to` $dest $dest_strides `accumulate` $accumulate attr-dict
  }];
}

def Tpu_VectorLoopOp : Tpu_Op<"vloop", [NoTerminator, SingleBlock]> {
  let summary = "a vector loop; values from inside are vectors, and those from outside are scalars";
  let arguments = (ins Variadic<Index>:$shape);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`[` $shape `]` attr-dict-with-keyword $region";
}

class Tpu_VectorOp<string mnemonic, list<Trait> traits = []>
    : Tpu_Op<mnemonic, traits # [HasParent<"VectorLoopOp">]>;

def Tpu_VectorLoadOp : Tpu_VectorOp<"vload", [MemoryEffects<[MemRead]>]> {
  let arguments = (ins Tpu_Type:$element, Index:$address,
                       DenseI64ArrayAttr:$strides);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$element $address $strides attr-dict `:` type($result)";
}

def Tpu_VectorStoreOp : Tpu_VectorOp<"vstore"> {
  let summary = "a store or, with a combiner, a reduction";
  let arguments = (ins Tpu_Type:$element, Index:$address,
                       DenseI64ArrayAttr:$strides, AnyType:$value,
                       OptionalAttr<Tpu_Alu>:$combiner, UnitAttr:$flushes);
  let assemblyFormat = [{
    $element $address $strides `,` $value (`by` $combiner^)? attr-dict
    `:` type($value)
  }];
}

def Tpu_VectorIotaOp : Tpu_VectorOp<"viota", [MemoryEffects<[MemRead]>]> {
  let arguments = (ins I64Attr:$dim);
  let results = (outs I32:$result);
  let assemblyFormat = "$dim attr-dict";
}

def Tpu_DmaOp : Tpu_Op<"dma", [AttrSizedOperandSegments]> {
  let summary = "a copy or, with `indices`, a gather or scatter";
  let description = "`fill` is in register form, and `indices` is in VMEM.";
  let arguments = (ins Tpu_Type:$element,
                       Tpu_Space:$dest_space, Index:$dest,
                       DenseI64ArrayAttr:$dest_strides,
                       Tpu_Space:$source_space, Index:$source,
                       DenseI64ArrayAttr:$source_strides,
                       Variadic<Index>:$shape, Index:$semaphore,
                       Variadic<Index>:$pad_low, Variadic<Index>:$pad_high,
                       DefaultValuedAttr<I64Attr, "0">:$fill,
                       Optional<Index>:$indices,
                       DefaultValuedAttr<I64Attr, "0">:$limit,
                       UnitAttr:$scatter, UnitAttr:$counts_bytes,
                       DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$tiles,
                       DefaultValuedOptionalAttr<BoolAttr, "false">:$background);
  let assemblyFormat = [{
    $element `shape` `[` $shape `]`
    `from` $source_space `[` $source `]` $source_strides
    `to` $dest_space `[` $dest `]` $dest_strides `sem` $semaphore
    (`pad` `[` $pad_low^ `]` `[` $pad_high `]`)? (`indices` $indices^)? attr-dict
  }];
}

def Tpu_WaitOp : Tpu_Op<"wait"> {
  let arguments = (ins Index:$semaphore, Index:$count);
  let assemblyFormat = "`sem` $semaphore `,` $count attr-dict";
}

def Tpu_DrainOp : Tpu_Op<"drain"> {
  let summary = "waits until the MXUs and the vector unit are idle";
  let assemblyFormat = "attr-dict";
}

def Tpu_SignalOp : Tpu_Op<"signal"> {
  let summary = "adds to a semaphore of the core that is `hops` after this one";
  let arguments = (ins Index:$semaphore, Index:$count, Index:$hops);
  let assemblyFormat = "`sem` $semaphore `,` $count `hops` $hops attr-dict";
}

def Tpu_ReadSemaphoreOp : Tpu_Op<"read_semaphore"> {
  let summary = "the semaphore's count, which a wait could take without blocking";
  let arguments = (ins Index:$semaphore);
  let results = (outs Index:$result);
  let assemblyFormat = "$semaphore attr-dict";
}

def Tpu_IdleOp : Tpu_Op<"idle"> {
  let summary = "faults unless every signal to these semaphores has been waited for";
  let arguments = (ins I64Attr:$first, I64Attr:$count);
  let assemblyFormat = "$first `,` $count attr-dict";
}

def Tpu_CheckOp : Tpu_Op<"check"> {
  let summary = "faults unless `value` is from 0 to `limit` - 1";
  let description = "`shown` takes the place of the last `{}`s in `message`.";
  let arguments = (ins Index:$value, Index:$limit, StrAttr:$message,
                       Variadic<Index>:$shown);
  let assemblyFormat = "$value `below` $limit $message `[` $shown `]` attr-dict";
}

def Tpu_CheckOnceOp : Tpu_Op<"check_once", [AttrSizedOperandSegments]> {
  let summary = "faults if any core has executed it with the same key during this call";
  let arguments = (ins Variadic<Index>:$key, StrAttr:$message,
                       Variadic<Index>:$shown);
  let assemblyFormat = "`[` $key `]` $message `[` $shown `]` attr-dict";
}

def Tpu_IdentifyOp : Tpu_Op<"id", [Pure]> {
  let summary = "the number of this core or chip, or its place along an axis";
  let arguments = (ins Tpu_Identity:$of, DefaultValuedAttr<I64Attr, "0">:$mod);
  let results = (outs Index:$number);
  let assemblyFormat = "$of attr-dict";
}

def Tpu_IciBeginOp : Tpu_Op<"ici_begin"> {
  let summary = "begins a collective";
  let assemblyFormat = "attr-dict";
}

def Tpu_IciCopyOp : Tpu_Op<"ici_copy", [AttrSizedOperandSegments]> {
  let arguments = (ins Tpu_Type:$element,
                       Index:$dest, DenseI64ArrayAttr:$dest_strides,
                       Index:$source, DenseI64ArrayAttr:$source_strides,
                       Variadic<Index>:$shape, Index:$semaphore, Index:$queue,
                       Variadic<Index>:$hops, OptionalAttr<Tpu_Alu>:$combiner,
                       Index:$onto, DenseI64ArrayAttr:$onto_strides,
                       UnitAttr:$to_host, UnitAttr:$from_host);
  let assemblyFormat = [{
    $element `shape` `[` $shape `]` `from` $source $source_strides
    `to` $dest $dest_strides `onto` $onto $onto_strides `sem` $semaphore
    `queue` $queue `hops` `[` $hops `]` attr-dict
  }];
}

def Tpu_IciSignalOp : Tpu_Op<"ici_signal"> {
  let arguments = (ins Index:$semaphore, Index:$queue, Variadic<Index>:$hops);
  let assemblyFormat =
      "`sem` $semaphore `queue` $queue `hops` `[` $hops `]` attr-dict";
}

def Tpu_IciWaitOp : Tpu_Op<"ici_wait"> {
  let arguments = (ins Index:$semaphore, Index:$count, Index:$queue);
  let assemblyFormat = "`sem` $semaphore `,` $count `queue` $queue attr-dict";
}
