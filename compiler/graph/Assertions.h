#pragma once

/// `cf.assert` becomes a kernel that computes whether the condition holds
/// everywhere, and a `tpu.check` of its result in the graph. So no later pass
/// meets an op with an effect in the body of a generic.

#include "compiler/ir/Machine.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

namespace tpuc {

bool holdsAssertion(Operation *op);

/// Weakens each assertion in a branch so that it passes whenever its side is
/// not taken. Both sides can then be computed unconditionally.
void guardAssertions(scf::IfOp branch);

/// Makes an assertion of the graph read its condition from `holds`, a tensor of
/// one bool that stands before it.
void assertElementOf(cf::AssertOp assertion, Value holds);

/// Turns an assertion at the level of the graph into a tpu.check. This must run
/// after CSE, which would share the constants that it adds with other ops.
void replaceByCheck(cf::AssertOp assertion);

/// Moves the assertions that are directly in the generic's body out into the
/// graph. The body must not capture any scalar. An assertion that depends on
/// the running result of a reduction stays where it is.
void hoistAssertions(linalg::GenericOp generic);

LogicalResult refuseAssertionsLeftIn(func::FuncOp graph);

} // namespace tpuc
