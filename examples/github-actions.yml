# A job that fails a pull request whose kernels got slower. Copy it to
# .github/workflows/ in a project that has tpusim as the submodule `tpusim`, and
# commits kernels/suite.toml with its baseline.
name: kernel timings
on: pull_request

permissions:
  contents: read

jobs:
  regress:
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - run: apt-get update && apt-get install -y git python3
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/cache@v4
        with:
          path: ~/.cache/ccache
          key: ccache-${{ github.sha }}
          restore-keys: ccache-
      - run: tpusim/dev build
      - run: >
          tpusim/build/bin/tpusim regress kernels/suite.toml
          --junit timings.xml --markdown timings.md
      - if: always()
        run: cat timings.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: timings
          path: timings.xml
