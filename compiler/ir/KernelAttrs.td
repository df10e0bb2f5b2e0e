// The decisions that one pass leaves for another. Our own ops hold them as
// arguments, in Kernel.td. On MLIR's ops they are the discardable attributes
// below, which Attributes.cpp verifies.

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"

def Kernel_Dialect : Dialect {
  let name = "kernel";
  let cppNamespace = "::tpuc::kernel";
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let discardableAttrs = (ins
      // On the module. Without them, one default chip and our fastest code.
      "MachineAttr":$machine, "ScheduleAttr":$schedule,
      // On an argument or a result of the entry function.
      "ShardingAttr":$sharding,
      // On such an argument or result, whose type then has the dimensions in
      // the layout's order. On an optimization barrier of one tensor, it says
      // that the tensor is stored as it stands there.
      "LayoutAttr":$layout,
      // On the module: it is a program as XLA's back end has scheduled it for a
      // TPU.
      "::mlir::UnitAttr":$dump,
      // On an argument that the graph reads as 4-bit elements: the type that it
      // has in the program's signature.
      "::mlir::TypeAttr":$declared_type,
      // On a contraction that belongs on the MXU. Products and sums that fusion
      // brings together lack it, and so keep their precision.
      "::mlir::UnitAttr":$matrix,
      // On a generic that depends on weights alone, and runs in the load entry.
      "::mlir::UnitAttr":$at_load,
      // On a function that holds a stretch of a custom kernel's body.
      "::mlir::UnitAttr":$stretch,
      // On the function that a kernel has become.
      "BuffersAttr":$buffers, "TierAttr":$tier);
}

class Kernel_Attr<string name> : AttrDef<Kernel_Dialect, name> {
  let mnemonic = !tolower(name);
  let assemblyFormat = "`<` struct(params) `>`";
}

// Arguments of ops, which are left out where they are zero or empty.
def Kernel_Count : DefaultValuedOptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>, "0"> {
  let returnType = "int64_t";
  let convertFromStorage = "$_self.getInt()";
}
def Kernel_Numbers : DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">;
// What the counters call a kernel.
def Kernel_Label : DefaultValuedOptionalAttr<StrAttr, [{""}]>;

def Kernel_MachineAttr : Kernel_Attr<"Machine"> {
  let summary = "the chips that the program is compiled for";
  let description = [{
    It is written `<"text of a target file">`, with a topology such as `"2x2"`
    after a comma for a pod. The text is parsed once, when the attribute is read.
  }];
  let parameters = (ins "std::shared_ptr<const Machine>":$machine);
  let assemblyFormat = ?;
  let hasCustomAssemblyFormat = 1;
}

def Kernel_ScheduleAttr : Kernel_Attr<"Schedule"> {
  let summary = "the policy that passes follow; Schedule.h says what it implies";
  let parameters = (ins "bool":$follows_xla, "bool":$vmem_residency,
                        DefaultValuedParameter<"bool", "true">:$block_skipping,
                        DefaultValuedParameter<"bool", "false">:$obeys_dump,
                        DefaultValuedParameter<"bool", "false">:$tuned_kernels);
}

def Kernel_ShardingAttr : Kernel_Attr<"Sharding"> {
  let summary = "how the chips share a tensor, of which the type is one chip's part";
  let description = [{
    `splits` has three numbers for each `tpusim::Split`. Without them, each chip
    holds the whole tensor. An argument names its kind of `parallelism`.
  }];
  let parameters = (ins "::mlir::DenseI64ArrayAttr":$whole_shape,
                        "::mlir::DenseI64ArrayAttr":$splits,
                        OptionalParameter<"::mlir::StringAttr">:$parallelism);
  let genVerifyDecl = 1;
}

def Kernel_LayoutAttr : Kernel_Attr<"Layout"> {
  let summary = "how and where a tensor is stored";
  let description = [{
    `order` lists its dimensions as they lie in memory, outermost first. The last
    two of those are padded to tiles of `tile_rows` by `tile_columns` elements.
    `space` is the number of the `tpusim::Space` that must hold it, or -1 if the
    compiler may choose. The tensor is a copy `in_background` if kernels run
    while DMA makes it.
  }];
  let parameters = (ins "::mlir::DenseI64ArrayAttr":$order,
                        DefaultValuedParameter<"int64_t", "1">:$tile_rows,
                        DefaultValuedParameter<"int64_t", "1">:$tile_columns,
                        DefaultValuedParameter<"int64_t", "-1">:$space,
                        DefaultValuedParameter<"bool", "false">:$in_background);
  let genVerifyDecl = 1;
}

def Kernel_BlockingAttr : Kernel_Attr<"Blocking"> {
  let summary = "how a fusion group is cut into blocks; see fusion/Blocking.h";
  let parameters = (ins "::mlir::DenseI64ArrayAttr":$sizes,
                        "::mlir::DenseI64ArrayAttr":$order,
                        DefaultValuedParameter<"int64_t", "-1">:$sliced_dim,
                        DefaultValuedParameter<"int64_t", "0">:$slice_size,
                        DefaultValuedParameter<"bool", "false">:$deep,
                        DefaultValuedParameter<"int64_t", "-1">:$live_dim);
  let genVerifyDecl = 1;
}

def Kernel_BuffersAttr : Kernel_Attr<"Buffers"> {
  let summary = "what emission needs to know of a kernel whose blocks are placed";
  let description = [{
    `blocks` describes them in words, for the counters. They take `smem_bytes`
    from the top of SMEM. The faults of a `custom` kernel name its source lines.
  }];
  let parameters = (ins StringRefParameter<>:$blocks,
                        DefaultValuedParameter<"int64_t", "0">:$smem_bytes,
                        DefaultValuedParameter<"bool", "false">:$custom);
}

def Kernel_TierAttr : Kernel_Attr<"Tier"> {
  let summary = "the unit that does a kernel's work, and why if that is the scalar unit";
  let parameters = (ins StringRefParameter<>:$unit,
                        StringRefParameter<"", [{""}]>:$reason);
  let genVerifyDecl = 1;
}

def Kernel_WorkAttr : Kernel_Attr<"Work"> {
  let summary = "what a fusion group does, for the reports; see sim/program/Labels.h";
  let parameters = (ins StringRefParameter<>:$kind,
                        OptionalParameter<"::mlir::DenseI64ArrayAttr">:$product,
                        DefaultValuedParameter<"bool", "false">:$rearranges,
                        StringRefParameter<"", [{""}]>:$unfused);
  let genVerifyDecl = 1;
}

def Kernel_UseAttr : Kernel_Attr<"Use"> {
  let summary = "what a call needs of one tensor, for the reports; see sim/program/Labels.h";
  let description = [{
    The tensor is a `buffer`, or else the `temporary` of that number in its entry
    function, which the remaining parameters describe.
  }];
  let parameters = (ins StringRefParameter<>:$way, "int64_t":$bytes,
                        OptionalParameter<"::mlir::StringAttr">:$buffer,
                        DefaultValuedParameter<"int64_t", "-1">:$temporary,
                        OptionalParameter<"::mlir::Type">:$type,
                        DefaultValuedParameter<"bool", "false">:$on_chip,
                        DefaultValuedParameter<"int64_t", "0">:$bytes_at_peak);
  let genVerifyDecl = 1;
}

def Kernel_Pattern : I32EnumAttr<"Pattern", "who gets what in a collective", [
    I32EnumAttrCase<"AllGather", 0, "all_gather">,
    I32EnumAttrCase<"AllReduce", 1, "all_reduce">,
    I32EnumAttrCase<"AllToAll", 2, "all_to_all">,
    I32EnumAttrCase<"ReduceScatter", 3, "reduce_scatter">,
    I32EnumAttrCase<"Permute", 4, "collective_permute">,
    I32EnumAttrCase<"ToHost", 5, "to_host">,
    I32EnumAttrCase<"FromHost", 6, "from_host">]> {
  let cppNamespace = "::tpuc::kernel";
  let genSpecializedAttr = 0;
}

def Kernel_ExchangeAttr : Kernel_Attr<"Exchange"> {
  let summary = "what a collective does";
  let description = [{
    `chips` lists all chips, in groups of `count`. For a permutation it has the
    chip that each sends to, or -1; one that gets nothing has zeros.

    Along `source_dim` and `dest_dim`, unless they are -1, the tensors have one
    chunk for each chip of a group. An all_to_all with neither is ragged. Chunks
    go from neighbour to neighbour `in_rings`, and else straight to each chip.
    Only rings have a `combiner`, which works on `element`. An exchange that
    `continues` is a later phase of one collective, which has already started up.

    With to_host and from_host, each chip exchanges with its own host's memory.
    The result of the first lies there, and only the second can read it.
  }];
  let parameters = (ins
      EnumParameter<Kernel_Pattern>:$pattern,
      "::mlir::DenseI64ArrayAttr":$chips, "int64_t":$count,
      "int64_t":$source_dim, "int64_t":$dest_dim, "bool":$in_rings,
      "::mlir::Type":$element,
      OptionalParameter<"::mlir::StringAttr">:$combiner,
      DefaultValuedParameter<"bool", "false">:$continues);
  let assemblyFormat = [{
    `<` $pattern `,` struct($chips, $count, $source_dim, $dest_dim, $in_rings,
                            $element, $combiner, $continues) `>`
  }];
  let extraClassDeclaration = [{
    bool isWithHost() const {
      return getPattern() == Pattern::ToHost || getPattern() == Pattern::FromHost;
    }
  }];
  let genVerifyDecl = 1;
}

def Kernel_Role : I32EnumAttr<"Role", "what a kernel does with an operand", [
    I32EnumAttrCase<"Input", 0, "input">,
    I32EnumAttrCase<"Output", 1, "output">,
    I32EnumAttrCase<"Scratch", 2, "scratch">]> {
  let cppNamespace = "::tpuc::kernel";
  let genSpecializedAttr = 0;
}

def Kernel_BlockAttr : Kernel_Attr<"Block"> {
  let summary = "how one argument of a kernel's body relates to its tensor";
  let description = [{
    The blocks are cut from the view `offset`, `sizes`, `strides` of the tensor.
    Where a block reaches outside that view, an input holds `padding` (without
    one, anything) and an output is not written. There are 1 to 3 `buffers`
    in VMEM, which take turns whenever the block's position changes.

    With no buffers, the body gets the whole tensor where it lives, and moves
    what it needs itself.

    An input with an `alias` reads the tensor of the output that has this number
    among the blocks, and stands after the outputs.
  }];
  let parameters = (ins
      EnumParameter<Kernel_Role>:$role,
      "int64_t":$buffers,
      DefaultValuedParameter<"int64_t", "0">:$offset,
      OptionalParameter<"::mlir::DenseI64ArrayAttr">:$sizes,
      OptionalParameter<"::mlir::DenseI64ArrayAttr">:$strides,
      OptionalParameter<"::mlir::TypedAttr">:$padding,
      DefaultValuedParameter<"int64_t", "-1">:$alias);
  let assemblyFormat = [{
    `<` $role `,` struct($buffers, $offset, $sizes, $strides, $padding, $alias)
    `>`
  }];
}
