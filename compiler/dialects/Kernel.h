#pragma once

#include "compiler/Upstream.h"

#include "compiler/dialects/KernelDialect.h.inc"
#include "compiler/dialects/KernelEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "compiler/dialects/KernelAttrs.h.inc"

#define GET_OP_CLASSES
#include "compiler/dialects/KernelOps.h.inc"
