#pragma once

#include <string_view>

namespace tpusim {

/// Why the compiler keeps an operation and the reader of its result in two
/// kernels, and what the user can do about it.
struct FusionObstacle {
  /// As program files store it.
  std::string_view name;
  std::string_view reason;
  /// Empty if there is nothing to gain.
  std::string_view remedy;
  /// Whether the compiler would fuse the two after that remedy.
  bool canBeLifted = false;
};

namespace obstacle {

constexpr std::string_view writeKernel = "Write the two as one custom kernel.";

constexpr FusionObstacle access = {
    "access",
    "the second does not read the first's result element for element, but "
    "through windows, in part or in two ways",
    writeKernel};
constexpr FusionObstacle barrier = {
    "barrier", "an optimization barrier stands between them",
    "Remove the barrier, unless it is there to save memory.", true};
constexpr FusionObstacle besideProduct = {
    "beside_product",
    "XLA's schedule lets a product's kernel reduce only the product's result",
    writeKernel};
constexpr FusionObstacle neededBetween = {
    "needed_between",
    "the first would have to wait for the second, but another kernel between "
    "them needs its result or overwrites its input",
    ""};
constexpr FusionObstacle noBlocks = {
    "no_blocks", "no block sizes fit the VMEM budget and the instructions",
    "Raise vmem.kernel_budget_mib, or write the two as one custom kernel.",
    true};
constexpr FusionObstacle operands = {
    "operands", "the kernel would have too many operands", writeKernel};
constexpr FusionObstacle operations = {
    "operations", "the kernel would have too many operations", writeKernel};
constexpr FusionObstacle secondPass = {
    "second_pass",
    "XLA's schedule never goes over a block again with the result of a "
    "reduction",
    writeKernel};
constexpr FusionObstacle switchedOff = {"switched_off",
                                        "fusion is switched off",
                                        "Compile without --no-fusion.", true};
constexpr FusionObstacle twoProducts = {
    "two_products", "a kernel holds one matrix product, unless it is attention",
    writeKernel};

constexpr const FusionObstacle *all[] = {
    &access,   &barrier,    &besideProduct, &neededBetween, &noBlocks,
    &operands, &operations, &secondPass,    &switchedOff,   &twoProducts};

/// Null if there is none of that name.
constexpr const FusionObstacle *named(std::string_view name) {
  for (const FusionObstacle *candidate : all)
    if (candidate->name == name)
      return candidate;
  return nullptr;
}

} // namespace obstacle
} // namespace tpusim
