#pragma once

#include "sim/model/timeline/Statistics.h"
#include "sim/program/Executable.h"

namespace tpusim {

/// Chooses a few of a model's layers to stand for all that equal them.
///
/// A layer is a numbered module, such as `model.layers.7`. Two are equal if
/// their kernels have the same sizes, and read the same of the
/// tensors that layers share. One of each kind is measured. It runs between its
/// two neighbours, so that prefetches and collectives overlap with it as they
/// do in the whole model. The
/// two layers before those only prefetch. Were their transfers free, a model
/// that HBM bounds would start the measured layer with a lead that it never
/// has.
///
///   layer       0  1  2  3  4  5  6  7
///   kind        a  b  b  b  b  b  b  c
///   simulated   x        x  x  x     x
///   prefetches     x  x
///   counts of   0  4  4  4  4  4  4  7
class LayerSample {
public:
  /// `hashes` are those of the kernels' code.
  LayerSample(const Executable &executable,
              std::span<const std::string> hashes);

  bool omitsAny() const { return simulatedLayers < layers; }
  /// For each of the program's kernels.
  const std::vector<Omission> &omissions() const { return omitted; }
  /// Turns the statistics of a run with those omissions into the whole
  /// program's.
  void extend(PodStatistics &statistics) const;
  /// What a run with this sample assumes, as a sentence.
  std::string describe() const;

private:
  std::vector<Omission> omitted;
  /// Pairs of a kernel, and the measured one whose counts it takes.
  std::vector<std::pair<size_t, size_t>> twins;
  int64_t layers = 0, simulatedLayers = 0;
};

} // namespace tpusim
