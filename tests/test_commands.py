"""The attack, evaluate and sweep commands, as a user types them."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import toys

from ggjax import data, evaluation
from ggjax.attacks import registry
from ggjax.cli import networks, plugins, startup
from ggjax.cli.main import COMMANDS, main
from ggjax.errors import InputError

ROOT = Path(__file__).parents[1]
MODEL = """
import numpy as np
from neighbour import SIGN

def scores(clouds):
    height = SIGN * clouds[..., 1].mean(-1)
    return np.stack([height, -height], -1)

def in_jax(cloud):
    return SIGN * cloud[:, 1].mean() * np.array([1.0, -1.0])

def upside_down(cloud):
    return -cloud
"""
OWN = ("--target=model.py:scores", "--data=clouds.npz", "--classes=up,down", f"--points={toys.POINTS}")


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """A folder with a user's model and 20 clouds. Cloud i is right by a margin of 0.005·i − 0.0075."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(startup, "prepare", lambda flags: None)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("model.py").write_text(MODEL)
    Path("neighbour.py").write_text("SIGN = 1")
    labels = np.arange(20) % 2
    heights = (0.005 * np.arange(20) - 0.0075) * (1 - 2 * labels)
    np.savez("clouds.npz", points=toys.clouds(20) + np.outer(heights, [0, 1, 0])[:, None], labels=labels)


@pytest.fixture
def saved(monkeypatch):
    """Reads clouds.npz without centring it, so that its margins stay as they are."""
    file = np.load("clouds.npz")
    dataset = toys.dataset(file["points"], file["labels"], ("up", "down"))
    monkeypatch.setattr(data, "load", lambda *args, **options: dataset)


def test_help_imports_no_jax_and_every_script_runs_its_command():
    assert sorted(path.stem for path in (ROOT / "experiments").glob("*.py")) == sorted(COMMANDS)
    code = """
import contextlib, runpy, sys
for path in sys.argv[1:]:
    sys.argv = [path, "--help"]
    with contextlib.suppress(SystemExit):
        runpy.run_path(path, run_name="__main__")
assert "jax" not in sys.modules
"""
    scripts = [str(ROOT / "experiments" / f"{name}.py") for name in COMMANDS]
    output = subprocess.run([sys.executable, "-c", code, *scripts], capture_output=True, text=True, check=True).stdout
    assert re.findall(r"usage: ggjax (\w+)", output) == list(COMMANDS)
    assert not set(COMMANDS) & sys.stdlib_module_names


def test_help_and_the_manual_name_every_attack_and_flag(capsys):
    main(["attack", "--help"])
    text, manual = capsys.readouterr().out, (ROOT / "docs" / "commands.md").read_text()
    assert set(registry.ATTACKS) <= set(re.findall(r"\w+", text))
    flags = re.findall(r"^  --(?:\[no\])?(\w+)$", text, re.MULTILINE)
    assert len(flags) > 20 and [flag for flag in flags if not re.search(rf"`--(no)?{flag}`", manual)] == []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("atack", "unknown command 'atack'; choose from attack, evaluate"),
        ("attack --epsilom=1", "Did you mean: epsilon"),
        ("attack curvenet", "unexpected argument 'curvenet'"),
        ("attack --target=resnet", "choose from pointnet, .* or FILE.py:FUNCTION"),
        ("attack --attack=fgsm", "choose from .*pgd"),
        ("attack --epsilon=-0.1", "epsilon"),
        ("attack --limit=0", "limit"),
        ("attack --preset=nope --attack=pgd", "choose from default"),
        ("attack --attack=pgd --target=dgcnn --target_weights=missing.t7", "missing.t7"),
        ("attack --attack=none --target=missing.py:f", "no such file: missing.py"),
        ("attack --attack=none --target=model.py", "FILE.py:FUNCTION"),
        ("attack --attack=none --target=model.py:score", "no function 'score'; it defines scores, in_jax"),
        ("attack OWN --defense=blur", "choose from none, sor, srs, dupnet"),
        ("attack OWN --data=missing", "missing"),
        ("attack OWN --epsilon=nan", "epsilon"),
        ("attack OWN --target_weights=x", "must load its own"),
        ("attack OWN --classes=up,up", "each once"),
        ("attack OWN --classes=missing.txt", "missing.txt"),
        ("attack OWN --set=speed", "NAME=VALUE"),
        ("attack OWN --set=speed=3", "unknown simba setting 'speed'; choose from .*epsilon"),
        ("attack OWN --set=epsilon=1 --epsilon=2", "set twice"),
        ("attack OWN --set=seed=1", "cannot change seed"),
        ("attack OWN --out=model.py", "is a file"),
        ("attack OWN --attack=pgd", "surrogate pointnet knows the classes airplane.* target has up, down.*ggjax train"),
        ("attack OWN --attack=pgd --surrogate=model.py:scores", "differentiable JAX function.*model.py, line 7"),
        ("attack OWN --attack=pgd --surrogate=model.py:in_jax --classes=a,b,c", "scores 2 classes, the target 3"),
        ("attack OWN --attack=pgd --surrogate=pointnet,pct --surrogate_weights=a", "a path for each of pointnet, pct"),
        ("sweep OWN --epsilon=0.1", "nothing to sweep"),
        ("sweep OWN --epsilon=0.1,-1", "epsilon"),
        ("sweep OWN --epsilon=0.1,", "epsilon"),
        ("sweep OWN --seeds=1,two", "whole numbers"),
        ("sweep OWN --gaussian_noise=0,1", "unknown simba setting 'gaussian_noise'"),
        ("evaluate --out=model.py", "exists"),
    ],
)
def test_bad_input_gives_one_line_before_any_compiling(words, message, capsys, monkeypatch):
    monkeypatch.setattr(evaluation.lanes.Clock, "compile", None)
    assert main(words.replace("OWN", " ".join([*OWN, "--attack=simba"])).split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(message, line), line
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("127.0.0.1:1", None, 0), "go together"), (("127.0.0.1:1", 2, 2), "below"), (("127.0.0.1", 2, 0), "HOST:PORT")],
)
def test_incomplete_hosts_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        startup.join_hosts(*arguments)


@pytest.mark.parametrize("source", ["def f(:", "import sys; sys.exit(3)", "import no_such_module"])
def test_a_file_that_fails_to_import_is_named(source):
    Path("broken.py").write_text(source)
    with pytest.raises(InputError, match=r"importing .*broken.py failed with \w+(Error|Exit)"):
        plugins.external("broken.py:f")


def test_attack_prints_its_result_beside_the_clean_one_and_finds_its_folder_again(saved, capsys):
    words = ["attack", *OWN, "--attack=ifgsm", "--surrogate=model.py:in_jax", "--epsilon=0.05"]
    assert main(words) == 0
    output = capsys.readouterr().out
    assert re.search(r"no attack +10\.0 \(2\.8-30\.1\)", output) and re.search(
        r"ifgsm +60\.0 \S+ +55\.6 +60\.0", output
    )
    (folder,) = Path("runs").iterdir()
    assert sorted(path.name for path in folder.iterdir()) == [
        "clouds.npz",
        "report.html",
        "samples.csv",
        "summary.json",
    ]
    run = evaluation.Run(folder)
    assert run.summary["settings"]["target"] == "model.py:scores" and run.summary["classes"] == ["up", "down"]
    assert run.clouds["sensitivity"].shape == (20, toys.POINTS)

    assert main(words) == 0 and capsys.readouterr().out == output
    assert main([*words, "--epsilon=0.01", f"--out={folder}"]) == 2
    assert main([*words, "--epsilon=0.01", "--noreport"]) == 0
    assert len(list(Path("runs").iterdir())) == 2 and len(list(Path("runs").glob("*/report.html"))) == 1


def test_a_ruinous_defense_stops_the_command_unless_told_to_go_on(saved, capsys):
    words = ["attack", *OWN, "--attack=none", "--defense=model.py:upside_down", "--noreport", "--out=run"]
    assert main(words) == 2 and "right on only 2 of 20" in capsys.readouterr().err and not Path("run").exists()
    assert main([*words, "--allow_chance"]) == 0
    assert re.search(r"no attack +90\.0", capsys.readouterr().out)


def test_sweep_writes_a_run_for_each_combination(saved, capsys):
    flags = ["--attack=ifgsm", "--surrogate=model.py:in_jax", "--epsilon=0, 0.05", "--seeds=0,1", "--out=swept"]
    assert main(["sweep", *OWN, *flags]) == 0
    with open("swept/sweep.csv") as file:
        rows = [(row["epsilon"], row["seed"], row["asr"]) for row in csv.DictReader(file)]
    assert rows == [("0", "0", "0.1"), ("0", "1", "0.1"), ("0.05", "0", "0.6"), ("0.05", "1", "0.6")]
    assert evaluation.Run("swept/epsilon=0.05,seed=1").summary["settings"]["seed"] == 1
    assert Path("swept/report.html").exists() and "no attack" in capsys.readouterr().out
    assert main(["sweep", *OWN, *flags, "--out=swept/epsilon=0,seed=0"]) == 2


def test_evaluate_gives_accuracy_by_class_or_by_defense(saved, capsys):
    assert main(["evaluate", *OWN]) == 0
    assert re.search(r"down +10 +90\.0.*accuracy 90\.0 \(69\.9-97\.2\)", capsys.readouterr().out, re.DOTALL)
    assert main(["evaluate", *OWN, "--defense=none,model.py:upside_down", "--out=figures.json"]) == 0
    assert re.search(r"model.py:scores +90\.0 \S+ +10\.0", capsys.readouterr().out)
    assert [cell["right"] for cell in json.loads(Path("figures.json").read_text())] == [18, 2]
    assert main(["evaluate", *OWN, "--defense=model.py:upside_down"]) == 2


def test_a_surrogate_follows_the_targets_classes():
    class Named(jax.tree_util.Partial):
        name, classes = "named", ("a", "b", "Flower pot", "d")

    model, cloud = toys.network(), toys.clouds(1)[0]
    scores = networks.aligned(Named(model), ("flower_pot", "a"), toys.POINTS)(cloud)
    np.testing.assert_allclose(scores, jax.nn.log_softmax(model(cloud)[np.array([2, 0])]), atol=1e-6)


def test_the_pytorch_example_is_attacked_on_the_demo(monkeypatch, capsys):
    torch = pytest.importorskip("torch")
    source = (ROOT / "examples" / "torch_target.py").read_text()
    exec(source.partition("device =")[0], definitions := {})
    torch.manual_seed(0)
    module = definitions["Classifier"]().eval()
    torch.save(module.state_dict(), "weights.pt")
    monkeypatch.setenv("MODEL_WEIGHTS", "weights.pt")
    own = [f"--target={ROOT}/examples/torch_target.py:scores", f"--defense={ROOT}/examples/defense.py:voxel_filter"]
    assert main(["attack", *own, "--attack=simba", "--limit=3", "--points=32", "--batch_size=2", "--out=run"]) == 0
    assert "demo shapes" in capsys.readouterr().out
    run = evaluation.Run("run")
    expected = module(torch.from_numpy(run.clouds["adversarial"]).transpose(1, 2)).log_softmax(1).detach()
    np.testing.assert_allclose(run.clouds["scores"], expected, atol=1e-5)
    assert run.summary["unstable_answers"] == 0


def test_the_flax_example_serves_as_target_and_surrogate(monkeypatch):
    from flax import serialization

    rng = np.random.default_rng(0)
    shapes = {"Dense_0": (3, 64), "Dense_1": (64, 40)}
    layers = {name: {"kernel": rng.normal(size=s), "bias": np.zeros(s[1])} for name, s in shapes.items()}
    Path("weights").write_bytes(serialization.msgpack_serialize({"params": layers}))
    monkeypatch.setenv("MODEL_WEIGHTS", "weights")
    np.save("unlabelled.npy", toys.clouds(4))
    model = f"{ROOT}/examples/flax_model.py:scores"
    flags = ["--attack=pgd", "--epsilon=0.5", "--data=unlabelled.npy", "--points=32", "--noreport", "--out=run"]
    assert main(["attack", f"--target={model}", f"--surrogate={model}", *flags]) == 0
    summary = evaluation.Run("run").summary
    assert summary["flip_rate"] == 1 and not summary["labelled"]
