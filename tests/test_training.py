import dataclasses
import os
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest

from ggjax import data, training, zoo
from ggjax.cli.main import main
from ggjax.errors import InputError
from ggjax.training import tasks, trainer

RECIPE = training.Recipe(epochs=12, batch_size=16, points=48, learning_rate=5e-3)


@pytest.fixture(scope="module")
def train():
    clouds, held_out = (data.load("demo", split=split, points=64, limit=64) for split in ("train", "validation"))

    def run(out, recipe=RECIPE, task=None, **options):
        model = zoo.initialize("edgenet", jax.random.key(0), clouds.classes)
        training.train(model, task or tasks.Classify(), recipe, clouds, held_out, out, **options)
        return zoo.load("edgenet", out)

    return run


@pytest.fixture(scope="module")
def trained(train, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    return train(out), out


def test_it_learns_and_keeps_the_best_weights(trained):
    card = trained[0].card
    assert card["validation"] == min(card["history"], key=lambda figures: figures["loss"])
    assert card["validation"]["accuracy"] > 0.4 > card["history"][0]["accuracy"]
    assert not (trained[1] / "state").exists()


def test_resuming_ends_with_the_same_weights(train, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "_SAVE_SECONDS", -1)

    def stop(progress):
        if progress.step == 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, report=stop)
    monkeypatch.undo()
    steps = []
    assert train(tmp_path, report=lambda progress: steps.append(progress.step)).digest == trained[0].digest
    assert steps[0] == 7


def test_another_run_never_overwrites_a_folder(train, trained, tmp_path):
    with pytest.raises(InputError, match="another seed"):
        train(trained[1], dataclasses.replace(RECIPE, seed=1))
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        train(tmp_path)


def test_a_timed_schedule_ends_on_time(train, tmp_path, monkeypatch):
    ticks = iter(range(0, 1000, 6))
    monkeypatch.setattr(trainer, "_VALIDATIONS", ())
    monkeypatch.setattr(trainer, "_agreed", lambda seconds: next(ticks))
    shares = []
    train(tmp_path, dataclasses.replace(RECIPE, epochs=None, minutes=1), report=lambda p: shares.append(p.done))
    np.testing.assert_allclose(shares, np.linspace(0, 1, 11))


def test_adversarial_training_attacks_within_its_budget(train, trained, tmp_path):
    model, clouds = trained[0], data.load("demo", points=48, limit=1)
    clean, label = clouds.points[0], clouds.labels[0]
    attacked = tasks._attacked(model, clean, label, np.float32(0.02))
    assert model(attacked)[label] < model(clean)[label] and np.linalg.norm(attacked - clean) <= 0.02 * 48**0.5
    hardened = train(tmp_path, task=tasks.Classify(adversarial=True))
    assert hardened.digest != model.digest and hardened.card["run"]["adversarial"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--model=resnet", "choose from"), ("--epochs=0", "positive"), ("--pool=8", "at least"), ("--data=/no", "/no")],
)
def test_bad_flags_give_one_line(flag, message, capsys, tmp_path):
    assert main(["train", flag, f"--out={tmp_path}"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_two_devices_and_two_hosts_train_like_one(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        hosts = [f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--processes=2"]
    common = ["train", "--model=edgenet", "--points=32", "--limit=16", "--batch_size=8", "--epochs=1"]

    def start(out, *flags, devices=1):
        code = "import sys; from ggjax.cli.main import main; sys.exit(main())"
        environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
        return subprocess.Popen(
            [sys.executable, "-c", code, *common, f"--out={tmp_path / out}", *flags], env=environment
        )

    runs = [start("one"), start("devices", devices=2), *(start("hosts", *hosts, f"--process={i}") for i in (0, 1))]
    try:
        assert [run.wait(400) for run in runs] == [0] * 4
    finally:
        for run in runs:
            run.kill()
    losses = [zoo.load("edgenet", tmp_path / out).card["history"][-1]["loss"] for out in ("one", "devices", "hosts")]
    np.testing.assert_allclose(losses, losses[0], rtol=1e-3)
