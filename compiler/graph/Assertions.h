#pragma once

/// `cf.assert` becomes a kernel that computes whether the condition holds
/// everywhere, and a `tpu.check` of its result in the graph. So no later pass
/// meets an op with an effect in the body of a generic.

#include "compiler/ir/Machine.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

namespace tpuc {

bool holdsAssertion(Operation *op);

/// Makes each assertion of a branch hold wherever its side is not taken, so
/// that both sides can be computed.
void guardAssertions(scf::IfOp branch);

/// Makes an assertion of the graph read its condition from `holds`, a tensor of
/// one bool that stands before it.
void assertElementOf(cf::AssertOp assertion, Value holds);

/// For an assertion of the graph. It adds constants, so it must follow CSE.
void replaceByCheck(cf::AssertOp assertion);

/// Moves into the graph the assertions that stand directly in the body, which
/// must capture no scalar. Those that depend on a running result stay.
void hoistAssertions(linalg::GenericOp generic);

LogicalResult refuseAssertionsLeftIn(func::FuncOp graph);

} // namespace tpuc
