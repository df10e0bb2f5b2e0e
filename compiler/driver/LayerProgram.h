#pragma once

#include "compiler/driver/Compiler.h"
#include "compiler/import/layers/Layer.h"

namespace tpusim {

/// Compiles each layer by itself, and links them into one program in which
/// each is a launch of its own, and counts as one kernel of its name. So no
/// layer's code or time depends on another's. With `tunes`, each is autotuned.
Executable compileLayers(std::span<const Layer> layers, std::string_view origin,
                         const tpuc::Options &options, bool tunes,
                         tpuc::Choices &choices);

} // namespace tpusim
