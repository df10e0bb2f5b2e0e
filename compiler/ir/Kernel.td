// Strided views of tensors, and the one form that every kernel takes: a grid,
// operands cut into blocks, and a body that works on blocks in VMEM.

include "ir/KernelAttrs.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Kernel_Op<string mnemonic, list<Trait> traits = []>
    : Op<Kernel_Dialect, mnemonic, traits>;

defvar Kernel_Caller = DeclareOpInterfaceMethods<SymbolUserOpInterface>;

def Kernel_ViewOp : Kernel_Op<"view", [Pure]> {
  let summary = "reshapes, slices, transposes, reverses or broadcasts for free";
  let description = [{
    `result[i]` is element `offset + sum(i * strides)` of the source, counted in
    row-major order. Kernels fold views into their DMA.
  }];
  let arguments = (ins AnyStaticShapeTensor:$source, I64Attr:$offset,
                       DenseI64ArrayAttr:$strides);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = [{
    $source `offset` $offset `strides` $strides attr-dict
    `:` type($source) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Kernel_SliceOp : Kernel_Op<"slice", [Pure]> {
  let summary = "the memory of consecutive elements, at an offset that is computed";
  let description = [{
    The result starts at element `offset` of the source, and lies within it. It
    is no copy: a call that has it as a destination writes into the source. So
    slices exist only once the order of the calls is final.
  }];
  let arguments = (ins AnyStaticShapeTensor:$source, I64:$offset);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = [{
    $source `[` $offset `]` attr-dict `:` type($source) `to` type($result)
  }];
}

def Kernel_UpdateOp
    : Kernel_Op<"update", [Pure, AllTypesMatch<["dest", "result"]>]> {
  let summary = "`dest` with one view of it replaced by `value`";
  let arguments = (ins AnyStaticShapeTensor:$value, AnyStaticShapeTensor:$dest,
                       I64Attr:$offset, DenseI64ArrayAttr:$strides);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = [{
    $value `into` $dest `offset` $offset `strides` $strides attr-dict
    `:` type($value) `into` type($dest)
  }];
  let hasVerifier = 1;
}

def Kernel_GatherOp : Kernel_Op<"gather", [Pure]> {
  let summary = "views of the source at offsets that are data";
  let description = [{
    `result[n, i]` is element `offsets[n] + sum(i * strides)` of the source. A
    slice that does not lie within the source is zero.
  }];
  let arguments = (ins AnyStaticShapeTensor:$source,
                       1DTensorOf<[I64]>:$offsets, DenseI64ArrayAttr:$strides,
                       Kernel_Label:$label);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = [{
    $source `[` $offsets `]` `strides` $strides attr-dict
    `:` functional-type(operands, results)
  }];
}

def Kernel_TakeOp : Kernel_Op<"take", [Pure, IsolatedFromAbove]> {
  let summary = "gathers along one dimension, and combines what it has gathered";
  let description = [{
    The source has the shape [batch, rows, length, columns], the indices and the
    coefficients [batch, count, taps], and the result [batch, rows, count,
    columns]. Tap t of `result[b, r, n, c]` is `source[b, r, indices[b, n, t], c]`,
    or zero if that index is negative.

    Without a `combiner` there is one tap, which is the result. Otherwise a total
    starts as `initial`, and the combiner takes it, a tap, and that tap's
    coefficients, and gives the next total. The result may be a narrower float.
  }];
  let arguments = (ins 4DTensorOf<[AnyType]>:$source, 3DTensorOf<[I64]>:$indices,
                       Variadic<3DTensorOf<[AnyType]>>:$coefficients,
                       OptionalAttr<TypedAttrInterface>:$initial,
                       Kernel_Label:$label);
  let results = (outs 4DTensorOf<[AnyType]>:$result);
  let regions = (region MaxSizedRegion<1>:$combiner);
  let assemblyFormat = [{
    $source `[` $indices `]` (`with` $coefficients^)? attr-dict
    `:` functional-type(operands, results) (`by` $combiner^)?
  }];
  let hasVerifier = 1;
}

def Kernel_ScatterOp
    : Kernel_Op<"scatter", [Pure, AllTypesMatch<["dest", "result"]>]> {
  let summary = "the inverse of gather: replaces slices of `dest`, in order";
  let description = [{
    A slice at a negative offset is dropped. All others lie within `dest`.

    A `combiner` takes an element of `dest` and one of a slice, and yields what
    replaces the first. With one, two slices must be equal or disjoint.

    With `order`, equal offsets are neighbours, the combiner is one associative
    op, and the slice for `offsets[n]` starts at element `order[n]` of `slices`.
  }];
  let arguments = (ins AnyStaticShapeTensor:$slices, AnyStaticShapeTensor:$dest,
                       1DTensorOf<[I64]>:$offsets,
                       Optional<1DTensorOf<[I64]>>:$order,
                       DenseI64ArrayAttr:$strides, Kernel_Label:$label);
  let results = (outs AnyStaticShapeTensor:$result);
  let regions = (region MaxSizedRegion<1>:$combiner);
  let builders = [OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$slices,
      "::mlir::Value":$dest, "::mlir::Value":$offsets,
      "::llvm::ArrayRef<int64_t>":$strides), [{
    build($_builder, $_state, type, slices, dest, offsets, nullptr, strides);
  }]>];
  let assemblyFormat = [{
    $slices (`order` $order^)? `into` $dest `[` $offsets `]` `strides` $strides
    attr-dict `:` functional-type(operands, results) (`by` $combiner^)?
  }];
}

def Kernel_RaggedProductOp : Kernel_Op<"ragged_product", [Pure]> {
  let summary = "a matrix product, one of whose dimensions is cut into groups by data";
  let description = [{
    In `lhs[m, k] * rhs[g, k, n] -> [m, n]` the rows are ragged. Each group of
    consecutive rows is multiplied by its own matrix, and rows in no group give
    zeros. In `lhs[m, k] * rhs[k, n] -> [g, m, n]` the depth is ragged, and each
    group of it is summed into its own result.

    The ragged dimension consists of equal spans, most often one. `sizes[s, i]`
    is the length of group i of span s, which is numbered after the groups of the
    earlier spans. A group that would pass the end of its span is cut short, and
    a negative size is a fault.

    Floats are summed in f32, with `passes` through the MXU, and integers in the
    result's type. `choose-blocks` sets the `blocking` of rows, columns and depth.

    If there is a `weight` region, it computes each weight from the elements at
    one index of `rhs` and of the `modifiers`, such as scales. A modifier may be
    coarser than `rhs` along the depth or the columns. Each of its elements then
    serves as many weights as `repeats` says for that dimension, except the last.
  }];
  let arguments = (ins AnyStaticShapeTensor:$lhs, AnyStaticShapeTensor:$rhs,
                       StaticShapeTensorOf<[I32, I64]>:$sizes,
                       Variadic<AnyStaticShapeTensor>:$modifiers,
                       Kernel_Count:$passes,
                       OptionalAttr<DenseI64ArrayAttr>:$repeats,
                       OptionalAttr<Kernel_BlockingAttr>:$blocking,
                       Kernel_Label:$label);
  let results = (outs AnyStaticShapeTensor:$result);
  let regions = (region MaxSizedRegion<1>:$weight);
  let assemblyFormat = [{
    $lhs `,` $rhs `by` $sizes (`with` $modifiers^)? attr-dict
    `:` functional-type(operands, results) (`weight` $weight^)?
  }];
  let extraClassDeclaration = [{
    bool hasRaggedDepth() { return getType().getRank() == 3; }
  }];
  let hasVerifier = 1;
}

def Kernel_WeightOp
    : Kernel_Op<"weight", [Pure, Terminator, HasParent<"RaggedProductOp">]> {
  let summary = "ends the region that computes a ragged product's weights";
  let arguments = (ins AnyTypeOf<[AnyFloat, AnySignlessInteger]>:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def Kernel_ScanOp : Kernel_Op<"scan", [Pure, IsolatedFromAbove]> {
  let summary = "combines each element with all before it";
  let description = [{
    The tensors have the shape [rows, length, columns], and the scan runs along
    the length, from its end if it is `reverse`. What it combines are states,
    which are lists of scalars. The `combiner` is associative. It takes an
    earlier state and a later one, and may work in wider floats than the tensors.

    For each scalar of the state, `sources` has the number of its input, or -1
    if it is the position along the length. The `initial` state, if there is one,
    comes before all others. For each result, `kept` says which scalar it holds.
    Results whose length is 1 hold only the last state, as in a reduction.
  }];
  let arguments = (ins Variadic<3DTensorOf<[AnyType]>>:$inputs,
                       DenseI64ArrayAttr:$sources, DenseI64ArrayAttr:$kept,
                       OptionalAttr<ArrayAttr>:$initial, UnitAttr:$reverse,
                       Kernel_Label:$label);
  let results = (outs Variadic<3DTensorOf<[AnyType]>>:$results);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = [{
    $inputs attr-dict `:` functional-type(operands, results) `by` $combiner
  }];
  let hasVerifier = 1;
}

def Kernel_SortOp : Kernel_Op<"sort", [Pure, IsolatedFromAbove]> {
  let summary = "sorts runs of elements, and keeps the first of each";
  let description = [{
    Each row of the inputs is cut into runs of `run` elements, which must fit
    into VMEM. A row of the results has the first `kept` elements of each sorted
    run. The last result is the position in its row that each element came from,
    unless the op `has_positions` as its last input, which it then passes along.

    The `comparator` takes two lists of elements, each of which ends with its
    position, and says whether the second must come before the first. Padding
    has the position 2^31 - 1 and any elements, and must come last.

    If the order is that of some integer, `rank` computes that integer from one
    such list. `unrank` then takes a rank, and gives back the position, and before
    it the first element if that too can be told from the rank. The largest
    integer is no element's rank, and stands for padding.
  }];
  let arguments = (ins Variadic<2DTensorOf<[AnyType]>>:$inputs,
                       UnitAttr:$has_positions, Kernel_Count:$run,
                       Kernel_Count:$kept, Kernel_Label:$label);
  let results = (outs Variadic<2DTensorOf<[AnyType]>>:$results);
  let regions = (region SizedRegion<1>:$comparator, MaxSizedRegion<1>:$rank,
                        MaxSizedRegion<1>:$unrank);
  let assemblyFormat = [{
    $inputs attr-dict `:` functional-type(operands, results) `by` $comparator
    (`rank` $rank^ `unrank` $unrank)?
  }];
  let extraClassDeclaration = [{
    static constexpr int64_t paddingPosition = INT32_MAX;
    /// A run needs at most so many times its own bytes of VMEM.
    static constexpr int64_t vmemPerRunByte = 8;
  }];
  let hasVerifier = 1;
}

def Kernel_CheckedOp : Kernel_Op<"checked", [Pure]> {
  let summary = "an index, unchanged; the run faults unless it is below `limit`";
  let description = [{
    It takes no time. The index takes the place of the last `{}` in `message`.
    The op is pure, so an index that nothing reads goes unchecked, and no pass
    need treat it otherwise than the arithmetic around it.
  }];
  let arguments = (ins Index:$index, I64Attr:$limit, StrAttr:$message);
  let results = (outs Index:$result);
  let assemblyFormat = "$index `below` $limit $message attr-dict";
}

def Kernel_ShuffleOp : Kernel_Op<"shuffle", [Pure, AllTypesMatch<["element", "result"]>]> {
  let summary = "an element, unchanged, at the cost of moving it within its register";
  let description = [{
    Our vector unit reads and writes rows at any address, but a real one works on
    whole tiles. This op stands where a real chip must rearrange their contents.
  }];
  let arguments = (ins AnyType:$element);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$element attr-dict `:` type($element)";
}

def Kernel_ControlOp : Kernel_Op<"control", [AttrSizedOperandSegments, Kernel_Caller,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
    RangedTypesMatchWith<"", "state", "results", "$_self">]> {
  let summary = "a branch or a loop, whose bodies are functions of their own";
  let description = [{
    A body takes `state` and `captured`, and returns the next state. The state
    starts with a selector. If the op `repeats`, its one body runs while that is
    not zero. Otherwise the body of that number runs once, or the last one if
    there is none.

    Tensors of the state are overwritten where they lie. The op is pure unless
    a body `asserts` something.
  }];
  let arguments = (ins FlatSymbolRefArrayAttr:$bodies, Variadic<AnyType>:$state,
                       Variadic<AnyType>:$captured, UnitAttr:$repeats,
                       UnitAttr:$asserts);
  let results = (outs Variadic<AnyType>:$results);
  let assemblyFormat = [{
    (`repeats` $repeats^)? $bodies `(` $state `:` type($state) `)`
    (`captures` `(` $captured^ `:` type($captured) `)`)? attr-dict
  }];
  let extraClassDeclaration = [{
    ::llvm::SmallVector<::mlir::func::FuncOp> getFunctions();
  }];
}

def Kernel_FenceOp : Kernel_Op<"fence"> {
  let summary = "what is left of an optimization barrier";
  let description = [{
    The tensors are whole in memory at this place. An op that stands after it
    and reads one of them also runs after it, and is not fused with what made
    that tensor. The op itself moves nothing and takes no time.

    With a `layout`, it has one tensor, whose dimensions are in that order already.
  }];
  let arguments = (ins Variadic<AnyStaticShapeTensor>:$tensors,
                       OptionalAttr<Kernel_LayoutAttr>:$layout);
  let assemblyFormat = "attr-dict ($tensors^ `:` type($tensors))?";
}

def Kernel_BoxOp : Kernel_Op<"box", [Pure]> {
  let summary = "a tensor of one element, which the scalar unit stores";
  let arguments = (ins AnyType:$element);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat =
      "$element attr-dict `:` type($element) `to` type($result)";
}

def Kernel_CollectiveOp : Kernel_Op<"collective", [Pure]> {
  let summary = "an exchange among chips, each of which runs this op";
  let description = [{
    A ragged all_to_all has two `ragged` operands. The first is an i32 table with
    a column for each slice of rows that the chip sends, equally many for each
    chip of its group. A column has the slice's first row in `source`, its number
    of rows, and its first row in the receiver's result. The second operand gives
    the rows of the result that nothing is sent to.
  }];
  let arguments = (ins AnyStaticShapeTensor:$source,
                       Variadic<AnyStaticShapeTensor>:$ragged,
                       Kernel_ExchangeAttr:$exchange, StrAttr:$name);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = [{
    $name $source (`ragged` `(` $ragged^ `:` type($ragged) `)`)?
    $exchange attr-dict `:` type($source) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Kernel_GroupOp : Kernel_Op<"group", [Pure]> {
  let summary = "a fusion group: the operations that will share one kernel";
  let description = [{
    The body holds the members, which are linalg.generic ops, the views through
    which they read each other, and the updates that they write straight into.
    It uses tensors from outside directly, and returns what others need.

    `choose-blocks` sets the `blocking`. A generic that cannot be cut into blocks
    has none, and is alone in its group. If the group is to run on fewer `cores`
    than the chip has, that pass says how many.
  }];
  let arguments = (ins OptionalAttr<Kernel_BlockingAttr>:$blocking,
                       OptionalAttr<Kernel_WorkAttr>:$work,
                       Kernel_Label:$label, Kernel_Count:$cores);
  let results = (outs Variadic<AnyStaticShapeTensor>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "attr-dict-with-keyword $body (`:` type($results)^)?";
  let extraClassDeclaration = [{
    ::llvm::SmallVector<::mlir::linalg::GenericOp, 2> getMembers() {
      return ::llvm::to_vector<2>(getOps<::mlir::linalg::GenericOp>());
    }
    /// What the body returns, one for each result.
    ::mlir::ValueRange getReturned() { return getBody().front().back().getOperands(); }
  }];
  let hasRegionVerifier = 1;
}

def Kernel_ReturnOp : Kernel_Op<"return",
    [Pure, Terminator,
     ParentOneOf<["GroupOp", "ScatterOp", "ScanOp", "SortOp", "TakeOp"]>]> {
  let summary = "ends a fusion group, a combiner or a comparator";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Kernel_FuncOp : Kernel_Op<"func",
    [AutomaticAllocationScope, IsolatedFromAbove, Symbol]> {
  let summary = "a kernel";
  let description = [{
    The body runs once for each index of the grid, the last dimension fastest.
    It takes that index, then a memref for each of `blocks`: inputs, outputs,
    scratch. The `positions` region maps the index to the element at which each
    buffered block starts, dimension by dimension. An output's position must not
    recur once it has changed.

    `homes` gives the memory space of each tensor; the default is HBM. `tiles`
    has the four numbers of a `tpusim::Tiles` for each; by default they are dense.

    The first blocks, as many as are `prefetched`, are loaded into SMEM before
    the first step, and `positions` takes them too. The n-th dynamic extent of
    the grid is the one element of the n-th.

    Cores may share out the first `parallel_dims` dimensions of the grid. If
    `cores` is given, only that many of them do.

    A `custom` kernel is one that the user wrote. Its blocks may take
    `vmem_limit` bytes, and its body uses the last `semaphores` of those that
    operands could have. The tensors of the blocks in `kept_in_hbm` must not move
    to VMEM. For the outputs in `stored_once`, it is a fault if a block's position
    recurs. If the body frees scratch, `lifetimes` gives for each block the
    number of the first block that is made after it is freed.

    A collective has two kernels, each with its `exchange` and an empty body. The
    first starts it, and the second `waits` for it. If it `lands_any_time`, other
    chips write without asking, so its destination must be free from the start.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, DenseI64ArrayAttr:$grid,
                       TypedArrayAttrBase<Kernel_BlockAttr, "blocks">:$blocks,
                       OptionalAttr<Kernel_ExchangeAttr>:$exchange,
                       UnitAttr:$waits, UnitAttr:$lands_any_time,
                       Kernel_Count:$prefetched, Kernel_Count:$parallel_dims,
                       UnitAttr:$custom, Kernel_Count:$vmem_limit,
                       Kernel_Count:$semaphores, Kernel_Numbers:$kept_in_hbm,
                       Kernel_Numbers:$stored_once, Kernel_Numbers:$lifetimes,
                       Kernel_Numbers:$homes, Kernel_Count:$cores,
                       Kernel_Numbers:$tiles);
  let regions = (region SizedRegion<1>:$positions, SizedRegion<1>:$body);
  let assemblyFormat = [{
    $sym_name `grid` $grid `blocks` $blocks attr-dict-with-keyword
    `positions` $positions `body` $body
  }];
  let extraClassDeclaration = [{
    BlockAttr getBlock(size_t index) {
      return ::llvm::cast<BlockAttr>(getBlocks()[index]);
    }
    ::mlir::BlockArgument getBlockArgument(size_t index) {
      return getBody().getArgument(getGrid().size() + index);
    }
    /// The inputs and outputs, which a call passes.
    size_t getTensorCount();
    /// Which of them a block is cut from; none for scratch.
    std::optional<size_t> getTensorOf(size_t block);
    /// What `positions` yields for a block that has buffers.
    ::mlir::ValueRange getPositionsOf(size_t block);
    /// Appends a block of scratch.
    ::mlir::BlockArgument addScratch(::mlir::MemRefType type,
                                     ::mlir::Location location);
  }];
  let hasVerifier = 1;
}

def Kernel_YieldOp : Kernel_Op<"yield", [Pure, Terminator]> {
  let arguments = (ins Variadic<Index>:$values);
  let assemblyFormat = "$values attr-dict";
}

def Kernel_BoundedOp : Kernel_Op<"bounded", [Pure]> {
  let summary = "a block's position, from which only `length` elements are moved";
  let description = [{
    It stands directly in what `positions` yields, as `pl.ds` does for a bounded
    slice in Pallas. The elements must lie within the tensor, and fit the block.
  }];
  let arguments = (ins Index:$start, Index:$length);
  let results = (outs Index:$position);
  let assemblyFormat = "$start `length` $length attr-dict";
}

def Kernel_LoadOrAssumeOp : Kernel_Op<"load_or_assume", [MemoryEffects<[MemRead]>]> {
  let summary = "loads an integer that a timing-only run may have to assume";
  let description = [{
    A run that cannot know the element cuts `total` into `parts`, takes the one
    numbered `part`, and reports the assumption. With several parts, `note` names
    the parts in the plural. With one, it is the whole sentence.
  }];
  let arguments = (ins AnyStaticShapeMemRef:$block, Variadic<Index>:$indices,
                       Index:$total, Index:$part, Index:$parts, StrAttr:$note);
  let results = (outs AnySignlessInteger:$result);
  let assemblyFormat = [{
    $block `[` $indices `]` `or` $part `of` $parts `in` $total $note attr-dict
    `:` type($block) `to` type($result)
  }];
}

def Kernel_SpanOp : Kernel_Op<"span", [IsolatedFromAbove, HasParent<"FuncOp">]> {
  let summary = "gives each row of a kernel's grid a length of its own";
  let description = [{
    It stands in the `positions` of a kernel whose grid is static. A row is the
    steps that differ only in the last index of the grid, and it covers a span of
    some dimension's elements, `step` of them at a time. The grid's last extent is
    then only the most steps that a row can have.

    The region takes the index of a row's first step and the prefetched blocks.
    It yields the span's first element and its end, which must be greater. The
    kernel's `positions` and body take those two as their last arguments.
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$step);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "`by` $step attr-dict-with-keyword $body";
  let hasRegionVerifier = 1;
}

def Kernel_CallOp : Kernel_Op<"call", [Pure, AttrSizedOperandSegments, Kernel_Caller,
    RangedTypesMatchWith<"", "dests", "results", "$_self">]> {
  let summary = "runs a kernel";
  let description = [{
    Each result is its destination, with what the kernel wrote. A fresh result
    has a `tensor.empty` as its destination. A call `at_load` belongs in the load
    entry.

    For placement, `matrix_cycles` is the least time that the MXUs will take, and
    `multiplies_matrices` tells that from a product of a matrix and a vector.
    `busy_cycles` estimates the call's time if all its tensors were in VMEM.

    A call that `copies` does nothing but copy consecutive elements from its
    last input to its destination. If it has two inputs, the first is a box with
    the offset of those elements in the larger of the two tensors.

    The two calls of a collective have its first semaphore as their `channel`,
    and the flags of their kernels. The first has an estimate of the collective's
    time as its `link_cycles`.
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee,
                       Variadic<AnyStaticShapeTensor>:$inputs,
                       Variadic<AnyStaticShapeTensor>:$dests,
                       OptionalAttr<Kernel_WorkAttr>:$work,
                       Kernel_Label:$label, Kernel_Count:$channel,
                       UnitAttr:$waits, UnitAttr:$lands_any_time,
                       Kernel_Count:$link_cycles, UnitAttr:$at_load,
                       Kernel_Count:$matrix_cycles, UnitAttr:$multiplies_matrices,
                       Kernel_Count:$busy_cycles, UnitAttr:$copies);
  let results = (outs Variadic<AnyStaticShapeTensor>:$results);
  let assemblyFormat = [{
    $callee `(` ($inputs^ `:` type($inputs))? `)`
    `into` `(` $dests `:` type($dests) `)` attr-dict
  }];
  let extraClassDeclaration = [{
    bool startsCollective() { return getChannel() != 0 && !getWaits(); }
  }];
}

def Kernel_InvokeOp : Kernel_Op<"invoke", [Kernel_Caller]> {
  let summary = "a call, once its tensors have addresses";
  let description = [{
    A collective's channel follows the addresses. `scratch_bytes` of the scratch
    buffer hold live tensors during the call.
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<Index>:$addresses,
                       Kernel_Label:$label, Kernel_Count:$scratch_bytes,
                       OptionalAttr<Kernel_WorkAttr>:$work,
                       OptionalAttr<TypedArrayAttrBase<Kernel_UseAttr, "uses">>:$uses);
  let assemblyFormat = "$callee `(` $addresses `)` attr-dict";
}

def Kernel_CopySlicesOp : Kernel_Op<"copy_slices"> {
  let summary = "gathers into a block, or scatters from it, by indexed DMA";
  let description = [{
    `block[n, i]` pairs with element `offsets[n] * pitch + shift + sum(i * strides)`
    of `tensor`, for offsets from 0 to `limit` - 1. The copy is done on return.
  }];
  let arguments = (ins AnyMemRef:$tensor, MemRefRankOf<[I64], [1]>:$offsets,
                       Index:$shift, AnyMemRef:$block,
                       DenseI64ArrayAttr:$strides, I64Attr:$limit,
                       UnitAttr:$scatter, DefaultValuedAttr<I64Attr, "1">:$pitch);
  let assemblyFormat = [{
    $tensor `[` $offsets `+` $shift `]` `,` $block attr-dict
    `:` type($tensor) `,` type($offsets) `,` type($block)
  }];
}

//===----------------------------------------------------------------------===//
// What the bodies of custom kernels are made of
//===----------------------------------------------------------------------===//

def Kernel_PartOp : Kernel_Op<"part", [Pure]> {
  let summary = "some elements of a block, of any type";
  let description = [{
    Element `i` lies `offset` bytes and `sum(i * strides)` elements into `whole`.
    With `sizes`, the result's shape is only their bound.
  }];
  let arguments = (ins AnyStaticShapeMemRef:$whole, Index:$offset,
                       DenseI64ArrayAttr:$strides, Variadic<Index>:$sizes);
  let results = (outs AnyStaticShapeMemRef:$result);
  let assemblyFormat = [{
    $whole `[` $offset `]` `strides` $strides (`sizes` `[` $sizes^ `]`)?
    attr-dict `:` type($whole) `to` type($result)
  }];
}

def Kernel_ReadOp : Kernel_Op<"read", [MemoryEffects<[MemRead]>]> {
  let summary = "what a part holds now";
  let arguments = (ins AnyStaticShapeMemRef:$part);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$part attr-dict `:` type($part) `to` type($result)";
}

def Kernel_WriteOp : Kernel_Op<"write"> {
  let arguments = (ins AnyStaticShapeTensor:$value, AnyStaticShapeMemRef:$part);
  let assemblyFormat =
      "$value `,` $part attr-dict `:` type($value) `to` type($part)";
}

def Kernel_CopyOp : Kernel_Op<"copy"> {
  let summary = "starts a DMA, which adds its bytes to the semaphore when done";
  let arguments = (ins AnyStaticShapeMemRef:$source, AnyStaticShapeMemRef:$dest,
                       Index:$semaphore);
  let assemblyFormat = [{
    $source `,` $dest `sem` $semaphore attr-dict
    `:` type($source) `to` type($dest)
  }];
}

def Kernel_WrittenOp : Kernel_Op<"written"> {
  let summary = "notes that the body wrote to an output's block";
  let description = [{
    If a body has this for an output, a block that lacks it is a fault.
  }];
  let arguments = (ins I64Attr:$number);
  let assemblyFormat = "$number attr-dict";
}
