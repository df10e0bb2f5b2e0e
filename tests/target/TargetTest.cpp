#include "sim/cost/MatrixUnitSpec.h"
#include "sim/target/TargetFile.h"
#include "sim/target/TargetSettings.h"

#include <catch2/catch.hpp>

using namespace tpusim;

TEST_CASE("presets have the published peak rates and capacities", "[target]") {
  // TOP/s for each type, VMEM MiB, HBM GiB and GB/s, from Google's pages and
  // JAX's tpu_info.py.
  auto [name, bf16, int8, int4, fp8, vmem, hbm, bandwidth] =
      GENERATE(table<const char *, double, double, double, double, int64_t,
                     int64_t, double>({
          // Of v2, v3 and v7, one core: half the chip.
          {"tpu-v2", 23, 0, 0, 0, 16, 8, 350},
          {"tpu-v3", 61.5, 0, 0, 0, 16, 16, 450},
          {"tpu-v4", 275, 275, 0, 0, 16, 32, 1200},
          {"tpu-v5p", 459, 918, 1840, 459, 64, 95, 2765},
          {"tpu-v5e", 197, 393, 788, 0, 128, 16, 819},
          {"tpu-v6e", 918, 1836, 3680, 918, 128, 32, 1638},
          {"tpu-v7", 1153.5, 0, 0, 2307, 64, 96, 3690},
      }));
  Target target = loadTarget(name);
  auto peakOf = [&](ElementType type) {
    return 2e-6 * target.clockMhz *
           static_cast<double>(MatrixUnitSpec(target).peakMacsPerCycle(type));
  };
  CHECK(peakOf(ElementType::BF16) == Approx(bf16).epsilon(0.005));
  CHECK(peakOf(ElementType::I8) == Approx(int8).epsilon(0.005));
  CHECK(peakOf(ElementType::I4) == Approx(int4).epsilon(0.005));
  CHECK(peakOf(ElementType::F8E5M2) == Approx(fp8).epsilon(0.005));
  CHECK(target.vmemBytes() == vmem << 20);
  CHECK(target.hbmBytes() == hbm << 30);
  CHECK(target.hbmBytesPerCycle() * target.clockMhz / 1e3 == Approx(bandwidth));
}

TEST_CASE("a preset gives every setting, and where it is from", "[target]") {
  for (std::string_view name : presetNames()) {
    Target target = loadTarget(name);
    for (const Setting &setting : settings()) {
      CAPTURE(name, setting.key);
      CHECK(setting.get(target) >= setting.least);
      CHECK(target.provenance.contains(setting.key));
    }
  }
}

TEST_CASE("every preset can be a base, and survives printing", "[target]") {
  for (std::string_view name : presetNames()) {
    CAPTURE(name);
    CHECK_NOTHROW(parseTarget("base = '" + std::string(name) + "'", "t.toml"));
    Target preset = loadTarget(name);
    Target copy = parseTarget(printTargetBriefly(preset), "copy");
    copy.provenance = preset.provenance;
    CHECK(printTarget(copy) == printTarget(preset));
  }
}

TEST_CASE("a target file changes its base, and prints back whole", "[target]") {
  Target target =
      parseTarget("\xef\xbb\xbf"
                  "base = 'tpu-v5e'\r\nmxu.size = 32.0\r\n[vmem]\r\nmib = 0.3",
                  "dir/my \"chip\".toml");
  CHECK(target.name == "my \"chip\"");
  CHECK(target.mxu.size == 32);
  CHECK(target.mxu.count == 4);
  CHECK_FALSE(target.provenance.contains("mxu.size"));
  for (const std::string &text :
       {printTarget(target), printTargetBriefly(target)}) {
    Target copy = parseTarget(text, "copy");
    CHECK(copy.name == target.name);
    for (const Setting &setting : settings())
      CHECK(setting.get(copy) == setting.get(target));
  }
  CHECK(parseTarget(printTarget(target), "copy").provenance ==
        target.provenance);
}

TEST_CASE("a bad target file names its line and its cause", "[target]") {
  auto [text, message] = GENERATE(table<const char *, const char *>({
      {"[mxu]\nsise = 4",
       "t.toml:2: unknown setting 'mxu.sise'; did you mean 'mxu.size'?"},
      {"cores = 0", "t.toml:1: cores is 0, but must be from 1"},
      {"mxu.count = 1.5", "must be a whole number"},
      {"clock_mhz = 'fast'", "clock_mhz must be a number"},
      {"clock_mhz = nan", "clock_mhz is nan"},
      {"base = 'tpu-v9'", "base 'tpu-v9' is not one of"},
      {"base = 'shared'", "base 'shared' is not one of"},
      {"format = 2", "needs a newer tpusim"},
      {"format = 0", "reads target files of format 1"},
      {"\n[mxu", "t.toml:2: "},
  }));
  CHECK_THROWS_WITH(parseTarget(text, "t.toml"), Catch::Contains(message));
}

TEST_CASE("compiled code pins the settings that it depends on", "[target]") {
  Target target = loadTarget("tpu-v6e");
  applyOverride(target, "hbm.gb_per_s=800.5", /*compiled=*/true);
  applyOverride(target, "mxu.size=256", /*compiled=*/true);
  CHECK(target.hbm.gbPerS == 800.5);
  CHECK_THROWS_WITH(applyOverride(target, "mxu.size=64", /*compiled=*/true),
                    Catch::Contains("recompile"));
}
