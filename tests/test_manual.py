"""The manual's examples, run as they are printed but at a tiny size."""

import re
import shlex
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import toys
from jax.tree_util import Partial

from ggjax import data, evaluation, zoo
from ggjax.cli import startup
from ggjax.cli.main import main
from ggjax.types import pytree

DOCS = Path(__file__).parents[1] / "docs"
MY_MODEL = """
import numpy as np

def scores(clouds):
    spread = np.sort(clouds.std(1), 1)
    corners = np.linalg.norm(clouds, axis=2).std(1)
    return np.stack([0.07 - corners, corners - 0.07, 1 - 4 * spread[:, 1]], 1)
"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def quick_compiling():
    """At this size all the time goes into the compiler's optimisations."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


@pytree
class Toy:
    network: Partial
    classes = data.MODELNET40_CLASSES

    def __call__(self, points, key=None):
        return self.network(points)


def test_the_python_examples_run(tmp_path, monkeypatch):
    """Toy networks stand in for the shipped ones, which would take minutes to compile."""
    classifier, load = Toy(network=toys.network(classes=40)), data.load
    identity = Partial(lambda points, key=None: points)
    monkeypatch.setattr(zoo, "load", lambda name: classifier if name in zoo.CLASSIFIERS else identity)
    monkeypatch.setattr(data, "load", lambda *args, **options: load(*args, points=toys.POINTS, **options))
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks("api.md", "python"):
        exec(block, names)
    assert names["outcomes"].success.shape == (3, 2) and names["outcome"].adversarial.shape == (toys.POINTS, 3)
    assert names["run"].summary["count"] == 4 and names["low"] <= names["difference"] <= names["high"]
    assert names["accuracy"] == names["own"].summary["clean_accuracy"] == names["weak"].summary["clean_accuracy"]
    assert evaluation.Run("runs/pgd-pct").summary["asr"] == names["strong"].summary["asr"]


def test_the_tutorial_for_other_classes_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(startup, "prepare", lambda flags: None)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_model.py").write_text(MY_MODEL)
    rng = np.random.default_rng(0)
    for split, count in ("train", 4), ("test", 1):
        for number in range(count):
            box = rng.uniform(-1, 1, (200, 3))
            shapes = {"ball": box / np.linalg.norm(box, axis=1, keepdims=True), "box": box, "rod": box * [9, 1, 1]}
            for name, points in shapes.items():
                (folder := Path("scans", name, split)).mkdir(parents=True, exist_ok=True)
                np.savetxt(folder / f"{number}.xyz", points)

    for line in "".join(blocks("own-models.md", "sh")).replace("\\\n", "").splitlines():
        line = line.replace("--minutes=10", "--epochs=1 --batch_size=4").replace("pointnet", "meannet")
        assert main([*shlex.split(line)[1:], "--points=128", *["--max_queries=3"] * ("attack" in line)]) == 0, line

    summary = evaluation.Run("runs/mine").summary
    assert summary["classes"] == ["ball", "box", "rod"] and summary["clean_accuracy"] == 1 and summary["queries"] > 1
    for name, folder in ("meannet", "my_surrogate"), ("autoencoder", "my_autoencoder"):
        assert zoo.load(name, folder).digest in str(summary["identity"]["attack"])
    assert Path("runs/mine/report.html").exists()
