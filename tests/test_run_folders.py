"""What a run folder holds, and that no interruption or second run can spoil it."""

import csv
import dataclasses
import errno
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import toys
from toys import March

from ggjax import data, evaluation, losses
from ggjax.errors import InputError
from ggjax.evaluation import Execution, Run, journal

VICTIM = toys.threshold()
ATTACK = March(jitter=0.01)
DATASET = toys.at_gaps([0.005, 0.025, -0.1, 0.5, 0.015, 0.035, 0.005, 0.045])


def attack(out, target=VICTIM, dataset=DATASET, method=ATTACK, **options):
    return evaluation.attack_dataset(method, target, dataset, out, **{"max_queries": 8, **options})


def assert_same(first, second):
    assert first.clouds.keys() == second.clouds.keys()
    for name in first.clouds:
        np.testing.assert_array_equal(first.clouds[name], second.clouds[name], name)
    varying = ("seconds_per_cloud", "compile_seconds", "devices")
    assert {**first.summary, **dict.fromkeys(varying)} == {**second.summary, **dict.fromkeys(varying)}
    assert (first.path / "samples.csv").read_bytes() == (second.path / "samples.csv").read_bytes()


def interrupt_after(count):
    def progress(done, total):
        if done >= count:
            raise KeyboardInterrupt

    return progress


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return attack(tmp_path_factory.mktemp("undisturbed"))


def test_the_summary_follows_from_the_saved_clouds(undisturbed):
    summary, clouds = Run(undisturbed.path).summary, undisturbed.clouds
    assert sorted(path.name for path in undisturbed.path.iterdir()) == ["clouds.npz", "samples.csv", "summary.json"]
    assert (summary["count"], summary["clean_accuracy"], summary["asr"]) == (8, 7 / 8, 7 / 8)
    assert summary["flip_rate"] == 6 / 7 and summary["flip_rate_interval"] == list(evaluation.wilson(6, 7))
    chamfer = np.array([losses.chamfer(a, b) for a, b in zip(clouds["adversarial"], clouds["clean"], strict=True)])
    assert summary["chamfer"] == pytest.approx(chamfer.mean())
    assert summary["flipped"]["chamfer"] == pytest.approx(np.delete(chamfer, [2, 3]).mean())
    assert summary["l2"] == pytest.approx(np.linalg.norm(clouds["adversarial"] - clouds["clean"], axis=(1, 2)).mean())
    assert (summary["queries"], summary["flipped"]["queries"], summary["grading_queries"]) == (31 / 8, 22 / 6, 16)
    assert summary["settings"]["epsilon"] == 0.07 and summary["settings"]["max_chamfer"] is None


def test_saved_clouds_load_with_the_same_bits_and_predictions(tmp_path):
    points = DATASET.points.copy()
    points[:, 0] = [0, 1.05, 0]
    result = attack(tmp_path, dataset=toys.dataset(points, DATASET.labels))
    again = data.load(tmp_path, points=toys.POINTS)
    np.testing.assert_array_equal(again.points, result.clouds["adversarial"])
    np.testing.assert_array_equal(evaluation.classify(VICTIM, again), result.clouds["predictions"])


def test_names_stay_text_in_the_csv(tmp_path):
    names = ("=1+1", "@x", "-2", 'a,"b"\nc', "é", " +1", "plain", "\udcff")
    attack(tmp_path, dataset=dataclasses.replace(DATASET, names=names, classes=("=A1", "b")))
    with (tmp_path / "samples.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["name"] for row in rows[:7]] == ["'=1+1", "'@x", "'-2", 'a,"b"\nc', "é", "' +1", "plain"]
    assert rows[0]["label"] == "'=A1"


def test_the_summary_is_written_last(tmp_path):
    seen = []
    attack(tmp_path, page=lambda run: seen.append((run.clouds["queries"].mean(), (tmp_path / "summary.json").exists())))
    assert seen == [(31 / 8, False)]


def test_a_finished_run_is_returned_without_work(undisturbed):
    before = contents(undisturbed.path)
    assert attack(undisturbed.path, progress=interrupt_after(0)).summary == undisturbed.summary
    assert contents(undisturbed.path) == before


@pytest.mark.parametrize("finished", [True, False])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"method": March(jitter=0.01, epsilon=0.05)}, "epsilon is 0.07, not 0.05"),
        ({"target": toys.threshold(0.01)}, "target"),
        ({"dataset": toys.at_gaps([0.1] * 8)}, "data"),
        ({"seed": 1}, "seed is 0, not 1"),
        ({"max_queries": 9}, "max_queries"),
    ],
)
def test_a_different_run_is_refused_and_changes_nothing(tmp_path, finished, change, cause):
    if finished:
        attack(tmp_path)
    else:
        with pytest.raises(KeyboardInterrupt):
            attack(tmp_path, progress=interrupt_after(2))
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"different run: its {cause}"):
        attack(tmp_path, **change)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["samples.csv", "summary.json", "report.html"])
def test_other_files_are_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        attack(tmp_path)
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_other_files_in_the_folder_survive_a_run(tmp_path):
    (tmp_path / "unfinished").mkdir()
    (tmp_path / "unfinished" / "thesis.txt").write_text("mine")
    attack(tmp_path)
    assert (tmp_path / "unfinished" / "thesis.txt").read_text() == "mine"


def test_two_runs_cannot_write_one_folder(tmp_path, undisturbed):
    refusals = []

    def second_run(done, total):
        with pytest.raises(InputError, match="another run is writing"):
            attack(tmp_path)
        refusals.append(done)

    assert_same(attack(tmp_path, progress=second_run), undisturbed)
    assert len(refusals) > 1


@pytest.mark.parametrize(
    "execution", [Execution(threads=1), Execution(threads=2), Execution(batch_size=4, tail_size=2)]
)
def test_ctrl_c_keeps_the_finished_clouds(tmp_path, undisturbed, execution):
    with pytest.raises(KeyboardInterrupt):
        attack(tmp_path, progress=interrupt_after(3), execution=execution)
    with pytest.raises(InputError, match="unfinished"):
        Run(tmp_path)
    counts = []
    assert_same(attack(tmp_path, progress=lambda done, total: counts.append(done)), undisturbed)
    assert 3 <= counts[0] < 8 and counts[-1] == 8


def test_a_journal_cut_or_spoilt_at_any_byte_keeps_its_whole_frames(tmp_path):
    writer = journal.Journal(tmp_path)
    for task in range(2):
        writer.append(journal.records(task=np.array([task]), value=np.array([7.0])))
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    for cut in range(len(whole)):
        for damaged in whole[:cut], whole[:cut] + bytes([whole[cut] ^ 1]) + whole[cut + 1 :]:
            path.write_bytes(damaged)
            reader = journal.Journal(tmp_path)
            reader.refresh()
            assert list(reader.finished) == [0] * (cut >= len(whole) // 2)


@pytest.mark.parametrize("room", [100, 3000, "journal"])
def test_a_full_disk_loses_nothing(tmp_path, undisturbed, room):
    """The kernel's limit on file size stands in for the disk: it cuts a write short in the same way."""
    resource = pytest.importorskip("resource")
    attack(tmp_path / "warm")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(done, total):
        if room != "journal" or done == total:
            resource.setrlimit(resource.RLIMIT_FSIZE, (100 if room == "journal" else room, limits[1]))

    try:
        with pytest.raises(OSError, match="the same command goes on") as caught:
            attack(tmp_path / "run", progress=fill)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG and not (tmp_path / "run" / "summary.json").exists()
    assert_same(attack(tmp_path / "run"), undisturbed)


SCRIPT = """
import os, sys
sys.path.insert(0, {tests!r})
if sys.argv[2:]:
    from ggjax.cli import startup
    startup.join_hosts(sys.argv[2], 2, int(sys.argv[3]))
from test_run_folders import *
{work}
"""


@pytest.fixture
def start(tmp_path):
    processes = []

    def go(work, *arguments, **variables):
        script = SCRIPT.format(tests=str(Path(__file__).parent), work=work)
        environment = {**os.environ, "JAX_PLATFORMS": "cpu", **variables}
        command = [sys.executable, "-c", script, str(tmp_path / "run"), *arguments]
        processes.append(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True))
        return processes[-1]

    yield go
    for process in processes:
        process.kill()
        process.communicate()


def test_a_killed_run_resumes_on_several_devices(start, tmp_path, undisturbed):
    killed = start("attack(sys.argv[1], progress=lambda done, total: done < 3 or os.kill(os.getpid(), 9))")
    assert killed.wait(300) == -signal.SIGKILL
    work = """
import threading
from ggjax.evaluation.victims import Victim
devices, ask, together = set(), Victim.ask, threading.Barrier(3)
def noted(self, *arguments):
    if not self.lane.sharding.device_set <= devices:
        devices.update(self.lane.sharding.device_set)
        together.wait(200)
    return ask(self, *arguments)
Victim.ask, counts = noted, []
attack(sys.argv[1], execution=Execution(threads=1), progress=lambda done, total: counts.append(done))
print(len(devices), counts[0])
"""
    assert start(work, JAX_NUM_CPU_DEVICES="3").communicate(timeout=300)[0].split() == ["3", "3"]
    assert_same(Run(tmp_path / "run"), undisturbed)


def test_two_processes_on_loopback_share_the_clouds(start, tmp_path, undisturbed):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    work = """
own, append = [], journal.Journal.append
journal.Journal.append = lambda self, table: own.extend(table["task"].tolist()) or append(self, table)
attack(sys.argv[1])
print(sorted(own))
"""
    outputs = [process.communicate(timeout=300)[0] for process in [start(work, address, rank) for rank in "01"]]
    assert [json.loads(output.splitlines()[-1]) for output in outputs] == [[0, 2, 4, 6], [1, 3, 5, 7]]
    assert_same(Run(tmp_path / "run"), undisturbed)
