"""What `cmake --install` gives serves a project outside the tree."""

import shutil
import subprocess

from support import ROOT


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_example_soc_builds_against_a_moved_installation(workspace):
    run("cmake", "--install", ROOT / "build", "--prefix", workspace / "first")
    prefix = (workspace / "first").rename(workspace / "moved")
    assert not [path for path in prefix.rglob("*.cmake") if str(ROOT) in path.read_text()]
    shutil.copytree(ROOT / "examples/soc", "soc")
    run("cmake", "-S", "soc", "-B", "soc/build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "soc/build")
    run(prefix / "bin/tpuc", ROOT / "examples/matmul.s")
    assert "the product is right" in run("soc/build/soc", "matmul.tpux")
    assert "cycles" in run(prefix / "bin/tpusim", "run", "matmul.tpux")
