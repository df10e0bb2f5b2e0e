#pragma once

#include "compiler/ir/Upstream.h"

#include "compiler/ir/KernelDialect.h.inc"
#include "compiler/ir/KernelEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "compiler/ir/KernelAttrs.h.inc"

#define GET_OP_CLASSES
#include "compiler/ir/KernelOps.h.inc"
