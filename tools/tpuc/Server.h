#pragma once

#include <functional>

namespace tpusim {

/// Runs one command line after another, for the PyTorch device. A small graph
/// compiles in less time than a new process takes to start and to warm up.
///
/// Every word in either direction ends in a zero byte. It first prints the name
/// of a folder for the caller's files, which lasts as long as it does. Then it
/// reads arguments up to an empty one, calls `run`, ends the standard output of
/// that with a zero byte, and prints the status. It returns when its input
/// ends.
int serve(const std::function<int(int, char **)> &run);

} // namespace tpusim
