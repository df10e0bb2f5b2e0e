// Each pass says what it takes and guarantees. They stand in the order in which
// the pipelines of driver/Pipelines.cpp run them.

include "mlir/Pass/PassBase.td"

// No pass lists the dialects that it needs, since every tool loads them all.
class ModulePass<string flag> : Pass<flag, "::mlir::ModuleOp">;

class EntryPass<string flag> : ModulePass<flag> {
  let baseClass = "::tpuc::EntryPass";
}

def CheckOps : ModulePass<"check-ops"> {
  let summary = "Refuses the operations that docs/reference/operations.md does not list";
  let description = [{
    It also refuses each attribute of a StableHLO program that later passes do
    not obey, unless that is known to be a mere hint. It drops the `kernel.`
    attributes inside the module, since later passes trust them.
  }];
}

def InlineCalls : ModulePass<"inline-calls"> {
  let summary = "Leaves one function, @main, and the meshes";
  let description = [{
    The entry is @main, or the only public function. Calls and composites are
    replaced by their bodies, and constant globals by their values; recursion is
    an error. A composite that wraps a ragged dot becomes that op instead.
  }];
}

def FlattenTuples : EntryPass<"flatten-tuples"> {
  let summary = "Replaces each tuple by its tensors, and drops tokens";
}

def SerializeLoops : ModulePass<"serialize-loops"> {
  let summary = "Turns affine and parallel loops into scf.for";
}

def Debufferize : EntryPass<"debufferize"> {
  let summary = "Turns memrefs into tensors";
  let description = [{
    A memref argument that the program writes becomes a further result too.
  }];
}

def NameSignature : EntryPass<"name-signature"> {
  let summary = "Names arguments and results, and marks the donated ones";
}

def NarrowConstants : ModulePass<"narrow-constants"> {
  let summary = "Rounds each f64 constant whose only use is a conversion to a narrower type";
  let description = "PyTorch's exporters write Python's numbers in that way.";
}

def SplitComplex : EntryPass<"split-complex"> {
  let summary = "Turns each tensor of complex64 into two of f32, and FFTs into products";
  let description = [{
    A complex argument or result of the entry becomes one tensor of f32, with a
    last dimension of 2 for the real and the imaginary part.
  }];
}

def CheckTypes : EntryPass<"check-types"> {
  let summary = "Refuses the types that the machine lacks";
}

def Partition : EntryPass<"partition"> {
  let summary = "Turns a sharded program into the one that each chip runs";
  let description = [{
    Tensors become a chip's part of them, collectives are added, and nothing of
    sdy is left. The module gets its topology, by default from its mesh.
  }];
  let options = [
    Option<"topology", "topology", "std::string", "", "As for tpuc">,
    Option<"automatic", "auto", "bool", "false", "As tpuc's --auto-shard">];
}

def StripMineCollectives : EntryPass<"strip-mine-collectives"> {
  let summary = "Cuts collectives, and the products around them, into strips that overlap";
  let description = [{
    It takes the StableHLO of one chip. One strip travels over the links while
    the chip computes on another. Nothing is cut unless an estimate says that the
    chip would otherwise wait, and that the strips are faster.
  }];
}

def PrefetchGathers : EntryPass<"prefetch-gathers"> {
  let summary = "Gathers the weights that a loop's trip needs first during the trip before";
  let description = [{
    The gathered tensors join the loop's state. This is done for an all_gather
    that depends only on the loop's counters and on tensors that it does not
    change, if an estimate says that the loop gets faster.
  }];
}

def ExpandCollectives : ModulePass<"expand-collectives"> {
  let summary = "Turns StableHLO's collectives into kernel.collective";
  let description = [{
    Each gets the method that is fastest for its size. If that is for each
    chip to send its data directly to all others, ordinary ops then reduce it.
    A tensor that is placed in the host's memory, only to be brought back later,
    gets an exchange for each way.
  }];
}

def StablehloToLinalg : EntryPass<"stablehlo-to-linalg"> {
  let summary = "Lowers StableHLO to linalg, tensor and scf, on signless integers";
  let description = [{
    Shapes follow from the arguments', op by op, so afterwards all are static.
  }];
  let options = [
    ListOption<"shapes", "shapes", "std::string", "As for tpuc's --shape">];
}

def DecomposeAggregates : ModulePass<"decompose-aggregates"> {
  let summary = "Spells out the ops of linalg and tensor that stand for several";
  let description = [{
    These are softmax, pack, unpack, Winograd's transforms, gather, scatter and
    fill_rng_2d.
  }];
}

def OutlineControl : EntryPass<"outline-control"> {
  let summary = "Turns loops and branches into kernel.control and functions";
  let description = [{
    @main and those functions are the graphs. Each is one block that takes and
    returns only tensors, and the passes up to `tile` treat them alike.
  }];
}

def ImportKernels : EntryPass<"import-kernels"> {
  let summary = "Turns each tpu_custom_call into a kernel and its call";
  let description = [{
    The kernel has its author's grid and blocks. Its body reads and writes parts
    of blocks, and what it computes on tensors in between stands in functions of
    its own, the stretches. The passes up to `bufferize-kernels` treat those
    like graphs.
  }];
}

def SplitCollectives : EntryPass<"split-collectives"> {
  let summary = "Turns each collective into a call that starts and one that waits";
  let description = "Their kernels stay empty until `lower-collectives`.";
}

def Normalize : EntryPass<"normalize"> {
  let summary = "Reduces linalg and tensor to generics, views and updates";
  let description = [{
    Afterwards a graph holds only linalg.generic, kernel.view, update, scatter,
    call and control, barriers, tensor.empty, dense constants, and tensor.pad with
    a constant whose users all read it through windows. No tensor is empty of
    elements unless it is a result. Bodies capture nothing but tensors that they
    index.
  }];
}

def LayOutTensors : EntryPass<"lay-out-tensors"> {
  let summary = "Stores arguments and results as XLA does, and obeys a dump's layouts";
  let description = [{
    Under XLA's schedule on a chip with tiles, the entry function then takes and
    returns its tensors with their dimensions in the order of a `kernel.layout`.
    A reshape of an argument that moves elements between tiles is a copy. A
    barrier that keeps a layout has a whole tensor, which is in that order.
  }];
}

def ExtractGathers : EntryPass<"extract-gathers"> {
  let summary = "Turns indexing by data, or by a non-linear map, into gathers";
}

def SplitRepeats : EntryPass<"split-repeats"> {
  let summary = "Splits the iteration dimensions that read repeated elements, to spare a copy";
  let description = [{
    A broadcast that is merged with its neighbour, as grouped heads are, has no
    strides. It has them once the reader's dimension is split in two.
  }];
}

def IsolateContractions : EntryPass<"isolate-contractions"> {
  let summary = "Gives sums 32-bit accumulators, and moves other work out of matrix products";
}

def WidenFactors : EntryPass<"widen-factors"> {
  let summary = "Widens the factors of a matrix product to types that the target's MXU takes";
  let description = [{
    fp8 becomes bf16, and 4-bit integers become 8-bit ones. If the MXU has no
    integers at all, it multiplies them as bf16, in sums so short that f32 holds
    them exactly, and the vector unit adds those up as integers.
  }];
}

def MergeDuplicates : ModulePass<"merge-duplicates"> {
  let summary = "Computes equal ops once, unless a barrier stands between them";
  let description = [{
    Afterwards each stablehlo.optimization_barrier is a kernel.fence.
  }];
}

def UnboxSelectors : EntryPass<"unbox-selectors"> {
  let summary = "Leaves what decides a loop or a branch to the scalar unit";
  let description = [{
    Selectors, and the single elements that they are computed from, become
    scalars: tensor.extract reads one from memory, and kernel.box puts one
    back. A run without tensor data can so follow its loop counters. The offset
    of a slice that follows from those counters becomes a scalar too.
  }];
}

def SplitScores : EntryPass<"split-scores"> {
  let summary = "Keeps attention's scores apart from the few columns that are concatenated to them";
  let description = [{
    Ops on the concatenation become ops on its parts, and a reduction along it
    combines those of the parts. Attention sinks are such columns.
  }];
}

def UnstackScores : EntryPass<"unstack-scores"> {
  let summary = "Lets a later loop compute attention's scores again, instead of reading their stack";
  let description = [{
    The first loop stacks what they are computed from instead: the queries, the
    keys, and a few numbers for each row. This serves the gradient of a scan.
  }];
}

def SimplifyStacks : EntryPass<"simplify-stacks"> {
  let summary = "Drops the first value of a tensor that a loop overwrites slice by slice";
  let description = [{
    If each slice is an update of the same slice of another tensor, the loop
    starts from that tensor instead, and so can update it in place.
  }];
}

def SinkMasks : EntryPass<"sink-masks"> {
  let summary = "Computes an attention mask inside the loop or branch that applies it";
  let description = [{
    This is done for the part of the mask that follows from indices. The body
    captures the positions and other data that it needs.
  }];
}

def RebaseSoftmax : EntryPass<"rebase-softmax"> {
  let summary = "Brings attention's softmax into the form `exp(scores - maximum) / divisor`";
  let description = [{
    Other shifts, factors and guards become work on one number for each row. A
    finite mask value becomes -inf where data may mask a whole row, and such
    rows get their result from the sum of the values.
  }];
}

def InlineMasks : EntryPass<"inline-masks"> {
  let summary = "Replaces a large attention mask that only indices decide by comparisons";
  let description = [{
    Each op that applies the mask gets a generic of its own that computes it.
    If data has a part in the mask, that op also gets its own copies of the ops
    that combine the two.
  }];
}

def RecomputeScores : EntryPass<"recompute-scores"> {
  let summary = "Lets each op that reduces attention's scores compute them for itself";
  let description = [{
    This is done where the scores would otherwise go to HBM, as in a backward
    pass. Reducers that one kernel can serve together share their copies.
  }];
}

def FuseElementwise : EntryPass<"fuse-elementwise"> {
  let summary = "Moves elementwise producers into their consumers' bodies";
}

def SinkIntoPieces : EntryPass<"sink-into-pieces"> {
  let summary = "Applies an elementwise op to the pieces of a tensor before they are put together";
  let description = [{
    The op must be the tensor's only reader, and must not widen it.
  }];
}

def ReadPackedIntegers : EntryPass<"read-packed-integers"> {
  let summary = "Reads an argument that the model unpacks by hand as a tensor of 4-bit integers";
  let description = [{
    The argument gets the type i4, and keeps its old one as its
    `kernel.declared_type`. What reads it can then be fused further.
  }];
}

def SimplifyPackedReads : EntryPass<"simplify-packed-reads"> {
  let summary = "Spares the vector unit work on 4-bit integers";
  let description = [{
    They become floats without being widened first. If a contraction reads them
    with the two halves of each byte exchanged, it reads them as they lie, and
    exchanges the neighbours in its other factor instead. The pass expects
    `fuse-elementwise` to have run after `read-packed-integers`.
  }];
}

def HoistScales : EntryPass<"hoist-scales"> {
  let summary = "Scales a contraction's result instead of one of its factors";
  let description = [{
    This is done for the scales of 4-bit and 8-bit weights, and for the divisor
    of a softmax. Integers become bf16, which holds them exactly. The factor is
    left so small, by a power of two, that the unscaled sum cannot overflow. If
    the MXU takes fp8, a factor that was widened from fp8 goes in as that.
  }];
}

def FuseRaggedWeights : EntryPass<"fuse-ragged-weights"> {
  let summary = "Lets a ragged product dequantize or convert its weights itself, block by block";
  let description = [{
    It then reads the stored weights, and only those of groups that have rows.
  }];
}

def AssignLayouts : EntryPass<"assign-layouts"> {
  let summary = "Chooses the order of each result's dimensions in memory";
  let description = [{
    Afterwards every view's source is a whole tensor, the operands of matrix
    work lie as the MXU needs them, each update's value is a generic's result
    with no other use, and no destination is read after it is overwritten.
    A body returns each tensor of its state in the memory where it got it.
    Copies are added where that takes one.
  }];
}

def SplitSums : EntryPass<"split-sums"> {
  let summary = "Adds up long float sums in stages, so that they keep their digits";
  let description = [{
    It needs the layouts, since they decide which terms the lanes fold as a tree.
  }];
}

def BufferizeKernels : ModulePass<"bufferize-kernels"> {
  let summary = "Puts the stretches back, as linalg on blocks";
  let description = [{
    A tensor lies in the block that it is read from or written to where that is
    safe, and else in a memref.alloca of its own.
  }];
}

def ScheduleKernels : ModulePass<"schedule-kernels"> {
  let summary = "Fuses and interleaves the loops of custom kernels, as Mosaic would";
  let description = [{
    Between two branches or copies, loops that pass each other elements become
    one, and the MXUs and the vector unit work on different slices at once. The
    temporaries then get their places in one further block of scratch.
  }];
}

def MarkWeightWork : EntryPass<"mark-weight-work"> {
  let summary = "Marks the generics that can run once, when the program is loaded";
  let description = [{
    They depend on weights and constants alone, and their results are no larger
    than their inputs, so 8-bit weights stay 8-bit.
  }];
}

def PrepareQuantizedWeights : EntryPass<"prepare-quantized-weights"> {
  let summary = "Lets the load entry narrow and transpose the weights that are widened before a product";
  let description = [{
    Afterwards the vector lanes that widen and scale such a weight are full, and
    read neighbouring elements.
  }];
}

def FormGroups : EntryPass<"form-groups"> {
  let summary = "Moves the generics that will share a kernel into one kernel.group";
  let description = "Afterwards every generic of a graph is in a group.";
  let options = [
    Option<"fuse", "fuse", "bool", "true", "Let generics share a kernel">,
    Option<"attention", "attention", "bool", "true",
           "Let both products of attention share a kernel">];
}

def NameKernels : EntryPass<"name-kernels"> {
  let summary = "Gives each future kernel a unique label, from its place in the model";
}

def ChooseBlocks : EntryPass<"choose-blocks"> {
  let summary = "Gives each group and ragged product its blocking: block sizes and the order of the grid";
  let description = [{
    A group that already has one keeps it. The blocks leave room in VMEM for the
    temporaries, and cores share out neighbouring groups alike, where the whole
    program gains by that.
  }];
  let options = [
    ListOption<"pins", "pins", "std::string", "As for tpuc's --blocks">,
    Option<"rank", "rank", "unsigned", "0",
           "Take the block sizes of this rank in the cost model, instead of the best">];
}

def Tile : EntryPass<"tile"> {
  let summary = "Turns groups, ragged products, gathers and scatters into kernels and calls";
}

def OverlapCollectives : EntryPass<"overlap-collectives"> {
  let summary = "Orders calls so that chips compute while their links work";
}

def ElideCopies : EntryPass<"elide-copies"> {
  let summary = "Lets a slice, a loop's next state or a result share another tensor's memory";
  let description = [{
    Calls that only copy a slice give way to kernel.slice, and a result may take
    the memory of a donated argument. Afterwards the calls must keep their
    order, and none may be erased because its results are unused.
  }];
}

def PlanMemory : EntryPass<"plan-memory"> {
  let summary = "Gives every tensor its place, and calls their addresses";
  let description = [{
    Calls that run at load move to a second entry, @load. The other graphs
    become scf loops and branches in @main.
  }];
}

def DeduplicateKernels : ModulePass<"deduplicate-kernels"> {
  let summary = "Keeps one of each set of equal kernels";
}

def LowerCollectives : ModulePass<"lower-collectives"> {
  let summary = "Turns the kernels of collectives into functions that use the links";
}

def Pipeline : ModulePass<"pipeline"> {
  let summary = "Turns each kernel into a function that loops over its grid";
  let description = [{
    While the body works on one buffer of a block, DMA fills or drains the
    others. A block whose position has not changed is not moved again.
  }];
}

def LowerBodies : ModulePass<"lower-bodies"> {
  let summary = "Turns linalg on blocks into matrix, vector or scalar code";
  let options = [Option<"forceScalar", "force-scalar", "bool", "false",
                        "Use the scalar tier throughout">];
}

def SimplifyKernels : ModulePass<"simplify-kernels"> {
  let summary = "Canonicalizes, hoists and merges the scalar code of each kernel";
  let description = [{
    It skips the entry functions. There, hoisting and CSE would keep values in
    scalar registers across calls, and the kernels need those registers.
  }];
}

def SelectArithmetic : ModulePass<"select-arithmetic"> {
  let summary = "Turns the remaining arith and math ops into tpu.alu";
}
