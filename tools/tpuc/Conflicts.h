#pragma once

namespace CLI {
class App;
} // namespace CLI

namespace tpusim {

/// Throws if tpuc's parsed flags contradict each other, or if one of them asks
/// for something that cannot be done with this kind of model.
void refuseConflicts(const CLI::App &app);

} // namespace tpusim
