"""The benchmark's refusals. Its timings are not tested."""

import importlib.util
import subprocess
import sys

import pytest


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="the peer needs PyTorch")
def test_a_package_that_the_peer_lacks_is_named(tmp_path):
    models = tmp_path / "model" / "classifier"
    models.mkdir(parents=True)
    for name in ("curvenet", "dgcnn"):
        (models / f"{name}.py").write_text("import not_installed_here\n")
    # A process of its own, since loading the peer alters PyTorch.
    command = [sys.executable, "-m", "ggjax", "benchmark", f"--peer={tmp_path}", "--only=dgcnn/forward", "--points=64"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode
    assert "No module named 'not_installed_here'" in ended.stderr
    assert "Traceback" not in ended.stderr
