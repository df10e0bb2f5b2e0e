#pragma once

#include "sim/arch/Executable.h"

namespace tpusim {

/// Makes a compiled table count as one kernel for each row. `layerBytes` is
/// what the largest row needs of HBM.
void finishLayers(Executable &executable, double layerBytes);

} // namespace tpusim
