#pragma once

#include "sim/model/interpreter/Interpreter.h"

namespace tpusim {

/// The commands of one core. If it keeps them, they can be compared with those
/// that are yet to come.
class CommandStream {
public:
  CommandStream(Interpreter &interpreter, bool keeps)
      : interpreter(interpreter), keeps(keeps) {}

  /// The reference lasts until the stream changes.
  const Command &take() {
    if (!keeps)
      return commands[0] = interpreter.next();
    if (taken == commands.size())
      commands.push_back(interpreter.next());
    return commands[taken++];
  }
  const Command &current() const { return commands[taken - 1]; }

  /// Positions count the commands that have been taken.
  size_t position() const { return taken; }
  const Command &takenAt(size_t position) const {
    return commands[position - 1];
  }
  bool isAhead() const {
    return taken < commands.size() || interpreter.isReplaying();
  }

  /// Whether the next commands take the same time as those that were taken
  /// between two positions. It interprets as far ahead as it must.
  bool goesOnAs(size_t from, size_t to) {
    for (size_t next = taken; from < to; ++from, ++next) {
      if (next == commands.size()) {
        if (!interpreter.canRunAhead())
          return false;
        commands.push_back(interpreter.next());
      }
      if (!commands[next].takesSameTimeAs(commands[from]))
        return false;
    }
    return true;
  }
  /// `goesOnAs` must have seen these commands.
  void skip(size_t count) { taken += count; }
  /// The same, but leaves no trace of them.
  void drop(size_t count) {
    commands[taken - 1].instruction = commands[taken + count - 1].instruction;
    auto first = commands.begin() + static_cast<ptrdiff_t>(taken);
    commands.erase(first, first + static_cast<ptrdiff_t>(count));
  }

  /// Earlier positions lose their meaning.
  void forgetPast() {
    commands.erase(commands.begin(),
                   commands.begin() + static_cast<ptrdiff_t>(taken - 1));
    taken = 1;
  }

private:
  Interpreter &interpreter;
  bool keeps;
  std::vector<Command> commands = {Command()};
  size_t taken = 1;
};

} // namespace tpusim
