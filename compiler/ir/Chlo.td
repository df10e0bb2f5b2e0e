// CHLO's ops, a part of Stablehlo.td.

class Chlo_Op<string mnemonic, list<Trait> traits = []>
    : Op<Chlo_Dialect, mnemonic, traits # [Pure]> {
  let results = (outs AnyRankedTensor:$result);
}

class Chlo_Unary<string mnemonic> : Chlo_Op<mnemonic, [Pointwise]> {
  let arguments = (ins AnyRankedTensor:$operand);
  let assemblyFormat = "$operand attr-dict `:` type($operand) `->` type($result)";
}

class Chlo_Binary<string mnemonic> : Chlo_Op<mnemonic, [Pointwise]> {
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs);
  let assemblyFormat =
      "$lhs `,` $rhs attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)";
}

def Chlo_AcosOp : Chlo_Unary<"acos">;
def Chlo_AcoshOp : Chlo_Unary<"acosh">;
def Chlo_AsinOp : Chlo_Unary<"asin">;
def Chlo_AsinhOp : Chlo_Unary<"asinh">;
def Chlo_AtanOp : Chlo_Unary<"atan">;
def Chlo_AtanhOp : Chlo_Unary<"atanh">;
def Chlo_BesselI1EOp : Chlo_Unary<"bessel_i1e">;
def Chlo_ConjOp : Chlo_Unary<"conj">;
def Chlo_CoshOp : Chlo_Unary<"cosh">;
def Chlo_DigammaOp : Chlo_Unary<"digamma">;
def Chlo_ErfOp : Chlo_Unary<"erf">;
def Chlo_ErfInvOp : Chlo_Unary<"erf_inv">;
def Chlo_ErfcOp : Chlo_Unary<"erfc">;
def Chlo_IsInfOp : Chlo_Unary<"is_inf">;
def Chlo_IsNegInfOp : Chlo_Unary<"is_neg_inf">;
def Chlo_IsPosInfOp : Chlo_Unary<"is_pos_inf">;
def Chlo_LgammaOp : Chlo_Unary<"lgamma">;
def Chlo_SinhOp : Chlo_Unary<"sinh">;
def Chlo_SquareOp : Chlo_Unary<"square">;
def Chlo_TanOp : Chlo_Unary<"tan">;

def Chlo_MulhiOp : Chlo_Binary<"mulhi">;
def Chlo_NextAfterOp : Chlo_Binary<"next_after">;
def Chlo_PolygammaOp : Chlo_Binary<"polygamma">;
def Chlo_ZetaOp : Chlo_Binary<"zeta">;

// The op of the same name, after NumPy's broadcasting.
class Chlo_Broadcasting<string name, dag own = (ins)>
    : Chlo_Op<"broadcast_" # name> {
  let arguments = !con((ins Variadic<AnyRankedTensor>:$inputs,
                            OptionalAttr<DenseI64ArrayAttr>:$broadcast_dimensions),
                       own);
  let assemblyFormat = "$inputs attr-dict `:` functional-type(operands, results)";
}

def Chlo_BroadcastCompareOp : Chlo_Broadcasting<"compare",
    (ins Stablehlo_ChoiceAttr:$comparison_direction,
         OptionalAttr<Stablehlo_ChoiceAttr>:$compare_type)>;
def Chlo_BroadcastAddOp : Chlo_Broadcasting<"add">;
def Chlo_BroadcastAndOp : Chlo_Broadcasting<"and">;
def Chlo_BroadcastAtan2Op : Chlo_Broadcasting<"atan2">;
def Chlo_BroadcastDivideOp : Chlo_Broadcasting<"divide">;
def Chlo_BroadcastMaximumOp : Chlo_Broadcasting<"maximum">;
def Chlo_BroadcastMinimumOp : Chlo_Broadcasting<"minimum">;
def Chlo_BroadcastMultiplyOp : Chlo_Broadcasting<"multiply">;
def Chlo_BroadcastNextAfterOp : Chlo_Broadcasting<"next_after">;
def Chlo_BroadcastOrOp : Chlo_Broadcasting<"or">;
def Chlo_BroadcastPolygammaOp : Chlo_Broadcasting<"polygamma">;
def Chlo_BroadcastPowerOp : Chlo_Broadcasting<"power">;
def Chlo_BroadcastRemainderOp : Chlo_Broadcasting<"remainder">;
def Chlo_BroadcastSelectOp : Chlo_Broadcasting<"select">;
def Chlo_BroadcastShiftLeftOp : Chlo_Broadcasting<"shift_left">;
def Chlo_BroadcastShiftRightArithmeticOp : Chlo_Broadcasting<"shift_right_arithmetic">;
def Chlo_BroadcastShiftRightLogicalOp : Chlo_Broadcasting<"shift_right_logical">;
def Chlo_BroadcastSubtractOp : Chlo_Broadcasting<"subtract">;
def Chlo_BroadcastXorOp : Chlo_Broadcasting<"xor">;
def Chlo_BroadcastZetaOp : Chlo_Broadcasting<"zeta">;

def Chlo_ConstantOp : Op<Chlo_Dialect, "constant",
                         [Pure, AllTypesMatch<["value", "result"]>]> {
  let arguments = (ins ElementsAttr:$value);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "attr-dict $value";
}

def Chlo_ConstantLikeOp : Chlo_Op<"constant_like"> {
  let arguments = (ins AnyRankedTensor:$operand, AnyAttr:$value);
}

def Chlo_RaggedDotOp : Chlo_Op<"ragged_dot"> {
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs,
                       RankedTensorOf<[AnyInteger]>:$group_sizes,
                       Stablehlo_RecordAttr:$ragged_dot_dimension_numbers,
                       OptionalAttr<ArrayAttr>:$precision_config);
}

def Chlo_TopKOp : Chlo_Op<"top_k"> {
  let arguments = (ins AnyRankedTensor:$operand, I64Attr:$k);
  let results = (outs AnyRankedTensor:$values, AnyRankedTensor:$indices);
  let assemblyFormat = [{
    `(` $operand `,` `k` `=` $k `)` attr-dict `:` type($operand)
    `->` `(` type($values) `,` type($indices) `)`
  }];
}
