// As many of Shardy's ops as JAX writes, a part of Stablehlo.td.

def Sdy_MeshOp : Op<Sdy_Dialect, "mesh"> {
  let arguments = (ins StrAttr:$sym_name, AnyAttr:$mesh);
  let assemblyFormat =
      "custom<Symbol>($sym_name) `=` custom<Verbatim>($mesh) attr-dict";
}

class Sdy_Constraint<string mnemonic>
    : Op<Sdy_Dialect, mnemonic, [Pure, AllTypesMatch<["input", "result"]>]> {
  // `open_dims` is ours. For a sharding in XLA's notation, it is XLA's text for
  // the dimensions that the constraint leaves to propagation.
  let arguments = (ins AnyRankedTensor:$input, AnyAttr:$sharding,
                       OptionalAttr<StrAttr>:$open_dims);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat =
      "$input custom<Verbatim>($sharding) attr-dict `:` type($input)";
}

def Sdy_ShardingConstraintOp : Sdy_Constraint<"sharding_constraint">;
def Sdy_ReshardOp : Sdy_Constraint<"reshard">;

def Sdy_ShardingGroupOp : Op<Sdy_Dialect, "sharding_group", [Pure]> {
  let arguments = (ins AnyRankedTensor:$input, I64Attr:$group_id);
  let assemblyFormat =
      "$input `group_id` `=` $group_id attr-dict `:` type($input)";
}

def Sdy_ManualComputationOp
    : Op<Sdy_Dialect, "manual_computation", [Pure, IsolatedFromAbove]> {
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs, AnyAttr:$in_shardings,
                       AnyAttr:$out_shardings, AnyAttr:$manual_axes);
  let results = (outs Variadic<AnyRankedTensor>);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    `(` $inputs `)` `in_shardings` `=` custom<Verbatim>($in_shardings)
    `out_shardings` `=` custom<Verbatim>($out_shardings)
    `manual_axes` `=` custom<Verbatim>($manual_axes) custom<Body>($body)
    attr-dict `:` functional-type(operands, results)
  }];
}

def Sdy_ReturnOp : Op<Sdy_Dialect, "return",
                      [Pure, Terminator, HasParent<"ManualComputationOp">]> {
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let assemblyFormat = "$values attr-dict (`:` type($values)^)?";
}
