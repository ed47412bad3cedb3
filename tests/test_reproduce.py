"""The whole reproduction on toy models: every job runs, and the tables say what the runs found."""

import csv
import dataclasses
import json
import re
import shutil

import numpy as np
import pytest
import toys
from small_attacks import AUTOENCODER, SMALL

from ggjax import evaluation
from ggjax.attacks import gg_plus_attack, registry
from ggjax.cli.main import main
from ggjax.errors import InputError
from ggjax.reproduction import contents, figures, instalments, jobs, page, plan, results
from ggjax.reproduction.bench import Bench
from ggjax.reproduction.scheduler import Scheduler, select
from ggjax.types import Function, pytree

HISTORY = [{"epoch": epoch, "chamfer": 0.01 / epoch, "success": 0.1 * epoch} for epoch in (1, 2, 3)]
POOL = toys.labelled_by(toys.network(), 8)
SAMPLES = {"main": 6, "dupnet": 4, "add": 3, "query": 2, "ablation": 5, "matrix": 3, "accuracy": None}
SEVERAL = ("dgcnn",) * len(registry.ATTACKS["gg_plus"].surrogates)
# SRS drops more points than a toy cloud has.
TOO_FEW_POINTS = ["accuracy/*-srs"]


@pytree
class Trained:
    function: Function

    def __call__(self, points, key=None):
        return self.function(points, key)

    @property
    def card(self):
        return {"history": HISTORY}


def network(name):
    """DGCNN is one toy classifier, and all others are a second, which is right on every cloud."""
    if name in (*plan.AUTOENCODERS, "punet"):
        return Trained(function=AUTOENCODER)
    return toys.network(seed=int(name == "dgcnn"))


def clouds(limit):
    return toys.dataset(POOL.points[:limit], POOL.labels[:limit], classes=("cup", "chair", "lamp", "$car"))


def bench_in(out):
    return Bench(out=out, network=network, clouds=clouds, samples=SAMPLES, max_queries=4, overrides=SMALL)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """A rendered folder, from which the bulky clouds were removed first."""
    bench = bench_in(tmp_path_factory.mktemp("reproduce"))
    bench.claim("test", "ggjax reproduce --limit=6")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gg_plus_attack, "ABLATIONS", {"Half of ε": {"epsilon": 0.035, "surrogates": SEVERAL}})
        chosen = select(jobs.all_jobs(bench), [], TOO_FEW_POINTS)
        assert Scheduler(bench.out, log=print).run(chosen) == {}
        for path in bench.out.glob("runs/*/*/clouds.npz"):
            path.unlink()
        assert main(["reproduce", "--render_only", f"--out={bench.out}"]) == 0
    return bench.out


def records(out, table):
    with (out / "tables" / f"{table}.csv").open() as file:
        return {(line["target"], line["defense"], line.get("row")): line for line in csv.DictReader(file)}


def test_every_block_of_the_page_is_filled_and_only_the_skipped_jobs_are_missing(out):
    text = (out / "results.md").read_text()
    blocks = dict(re.findall(r"<!-- (\w+) -->\n(.*?)<!-- /", text, re.DOTALL))
    assert blocks.keys() == {"method", *figures.FIGURES, *(path.stem for path in out.glob("tables/*.tex"))}
    assert all(block.strip() for block in blocks.values())
    assert text.count(contents.MISSING) == blocks["accuracy"].count(contents.MISSING) == 6
    assert all((out / "images" / f"{name}.png").stat().st_size > 5000 for name in figures.FIGURES)
    assert "ggjax reproduce --limit=6" in blocks["method"]


def test_tables_agree_with_the_runs_and_carry_the_papers_figures(out):
    for (target, defense, row), line in records(out, "table3").items():
        summary = evaluation.Run(out / "runs" / f"{target}-{defense}" / row).summary
        assert int(line["count"]) == summary["count"] == (3 if row == "add" else 4)
        assert [float(line["asr_low"]), float(line["asr_high"])] == pytest.approx(summary["asr_interval"])
        for name in ("asr", "flip_rate", "retest_asr", "queries", "chamfer", "hausdorff", "l2"):
            assert (float(line[name]) if line[name] else None) == pytest.approx(summary[name])
    assert records(out, "table1")["curvenet", "none", "gg"]["paper_asr"] == "0.953"
    assert "[95.3]" in (out / "tables/gg.md").read_text()
    assert r"G\&G, Gaussian $\sigma$ = 0.01" in (out / "tables/table6.tex").read_text()
    accuracy = records(out, "accuracy")["pct", "none", None]
    assert (accuracy["count"], accuracy["accuracy"]) == ("8", "1.0")


def test_rows_that_are_compared_count_the_same_clouds(out):
    for table, count in {"table4": "2", "table5": "5", "gg_plus_ablation": "5"}.items():
        assert {line["count"] for line in records(out, table).values()} == {count}


def test_a_transfer_attack_is_crafted_once_and_its_settings_reach_the_runs(out):
    assert [path.name for path in out.glob("crafted/pgd*")] == ["pgd"]

    def settings(run):
        return evaluation.Run(out / "runs" / run).summary["settings"]

    assert settings("pointnet2-none/gg_plus_capped")["max_hausdorff"] == pytest.approx(0.0094)
    assert settings("pointnet2-sor/gg_plus_capped")["max_hausdorff"] == pytest.approx(0.004)
    assert settings("dgcnn-none/gg_plus_ablation_half_of")["epsilon"] == pytest.approx(0.035)
    assert settings("pointnet-none/gg_from_pointnet")["autoencoder"] == "autoencoder_plain"


def test_equal_models_share_more_critical_points_than_unequal_ones(out):
    shared = {(r["map"], r["models"]): r["shared"] for r in json.loads((out / "studies/overlap.json").read_text())}
    assert shared["Gradient norm", "pointnet pointnet2"] > 0.8 > shared["Gradient norm", "pointnet dgcnn"]


def test_the_plots_count_a_cloud_only_within_the_limits(out, monkeypatch):
    blank = results.Clouds(*np.zeros((9, 4)))
    found = dataclasses.replace(
        blank,
        success=np.array([1, 1, 1, 0]),
        clean_correct=np.array([0, 1, 1, 1]),
        chamfer=np.array([2e-3, 1e-3, 1e-4, 1e-4]),
        queries=np.array([1, 20, 101, 5]),
        success_queries=np.array([-1, 20, 101, -1]),
    )
    monkeypatch.setattr(results.Results, "_clouds", lambda self, cell, row: found)

    def shares(draw, *limits):
        return np.interp(limits, *draw(results.Results(out)).axes[0].lines[0].get_data()).tolist()

    assert shares(figures.against_chamfer, 2e-5, 5e-4, 5e-3) == [25, 25, 50]
    assert shares(figures.against_queries, 19, 20, 101, 1000) == [25, 50, 75, 75]


def test_behind_a_defense_the_query_baselines_and_their_curves_end_at_the_equal_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "EQUAL_QUERIES", 3)
    run_jobs(tmp_path, ["pointnet2-none/simba", "pointnet2-sor/simba"])
    runs = [evaluation.Run(tmp_path / f"runs/pointnet2-{defense}/simba") for defense in ("none", "sor")]
    assert [run.summary["settings"]["max_queries"] for run in runs] == [4, 3]
    panels = figures.against_queries(results.Results(tmp_path)).axes
    assert [np.isfinite(panels[at].lines[0].get_ydata()).sum() for at in (0, 4)] == [1000, 3]


def test_an_empty_folder_renders_as_not_measured_and_the_pages_own_text_is_kept(out, tmp_path):
    empty, docs = tmp_path / "empty", tmp_path / "docs"
    bench_in(empty).claim("test", "ggjax reproduce")
    docs.mkdir()
    shutil.copy(out / "results.md", docs)
    with (docs / "results.md").open("a") as file:
        file.write("\nOur discussion.\n")
    page.render(empty, docs)
    text = (docs / "results.md").read_text()
    assert text.endswith("Our discussion.\n") and "![" not in text and "[95.3]" not in text
    assert "*Table 2: SOR: not measured.*" in text and "G&G, no queries" not in text

    (docs / "results.md").write_text("Someone's notes")
    with pytest.raises(InputError, match="was not written by"):
        page.render(empty, docs)
    assert (docs / "results.md").read_text() == "Someone's notes"


def test_the_archive_renders_the_same_page_and_continues(out, tmp_path):
    docs, unpacked = tmp_path / "docs", tmp_path / "unpacked"
    page.render(out, docs)
    shutil.unpack_archive(docs / "results.zip", unpacked)
    assert not [*unpacked.rglob("*.npz")]
    assert "chair" not in (unpacked / "runs/dgcnn-none/gg/samples.csv").read_text()

    shutil.rmtree(unpacked / "runs/dgcnn-none/pgd")
    (unpacked / "done/dgcnn-none/pgd.json").unlink()
    bench, log = bench_in(unpacked), []
    bench.claim("test", "ggjax reproduce --limit=6")
    assert Scheduler(unpacked, log=log.append).run(select(jobs.all_jobs(bench), ["cell/dgcnn-none"])) == {}
    assert [line.split()[0] for line in log] == ["dgcnn-none/pgd"]

    shutil.copytree(docs / "images", unpacked / "images")
    page.render(unpacked)
    assert (unpacked / "results.md").read_text() == (docs / "results.md").read_text()


def run_jobs(out, patterns, overrides=SMALL, **samples):
    bench, log = dataclasses.replace(bench_in(out), samples=SAMPLES | samples, overrides=overrides), []
    bench.claim("test", "ggjax reproduce")
    failures = Scheduler(out, log=log.append).run(select(jobs.all_jobs(bench), patterns))
    return failures, [line.split()[0] for line in log]


@pytest.mark.parametrize("row", [plan.PGD, plan.GG], ids=lambda row: row.name)
@pytest.mark.parametrize("clouds_kept", [True, False])
def test_a_larger_limit_attacks_only_the_new_clouds_and_gives_the_same_figures(out, tmp_path, row, clouds_kept):
    cells, names = [plan.Cell("dgcnn"), plan.Cell("dgcnn", "dupnet")], [f"dgcnn-[nd]*/{row.name}"]
    run_jobs(tmp_path, names, main=2)
    if not clouds_kept:
        shutil.rmtree(tmp_path / "crafted", ignore_errors=True)
    assert run_jobs(tmp_path, names) == ({}, [f"{cell.name}/{row.name}" for cell in cells])
    assert run_jobs(tmp_path, names) == run_jobs(tmp_path, names, main=3) == ({}, [])

    crafted = sorted(len(run.clouds["marks"]) for run in instalments.finished(tmp_path / "crafted" / row.name))
    assert crafted == ([] if row.asks else [2, 4] if clouds_kept else [4])
    for cell, sizes in zip(cells, ([2, 4], [2, 2]), strict=True):
        assert [run.summary["count"] for run in instalments.finished(plan.run_folder(tmp_path, cell, row))] == sizes
        (grown,), (whole,) = (results.Results(folder).rows(cell, [row]) for folder in (tmp_path, out))
        np.testing.assert_allclose(dataclasses.astuple(grown), dataclasses.astuple(whole), rtol=1e-3)


def test_the_studies_follow_a_larger_limit(tmp_path):
    names = ["accuracy/dgcnn-none", "study/overlap"]
    run_jobs(tmp_path, names, main=2, accuracy=2)
    assert run_jobs(tmp_path, names) == ({}, names) and run_jobs(tmp_path, names) == ({}, [])
    study = results.Results(tmp_path).study
    assert (study("accuracy/dgcnn-none.json")["count"], study("overlap.json")[0]["count"]) == (8, 6)


def test_clouds_of_an_attack_with_other_settings_are_never_mixed_in(tmp_path):
    run_jobs(tmp_path, ["dgcnn-none/pgd"], main=2)
    other = SMALL | {"pgd": {"epsilon": 0.01}}
    failures, _ = run_jobs(tmp_path, ["dgcnn-none/pgd", "dgcnn-sor/pgd"], other)
    assert len(failures) == 2 and all("its epsilon is 0.07, not 0.01" in cause for cause in failures.values())
    assert [path.name for path in tmp_path.glob("runs/*/*")] == ["pgd"]


def test_a_folder_with_other_clouds_or_weights_is_refused(out):
    with pytest.raises(InputError, match="holds results with other weights"):
        dataclasses.replace(bench_in(out), network=lambda name: network("pointnet")).claim("test", "ggjax reproduce")
    with pytest.raises(InputError, match="holds results with other seed"):
        dataclasses.replace(bench_in(out), seed=1).claim("test", "ggjax reproduce --seed=1")


def test_each_row_says_rightly_whether_it_asks():
    bench = bench_in(None)
    rows = [*plan.BASELINES, *plan.QUERY_BASELINES, *plan.GG_ABLATIONS, plan.GG_TRANSFER, plan.GG_PLUS]
    rows += plan.plus_ablations()
    assert {row.attack for row in rows} == set(registry.ATTACKS)
    assert [bench.attack(row).asks for row in rows] == [row.asks for row in rows]


def test_the_goals_halve_the_papers_failures():
    goals = [results.goal(cell, plan.GG_PLUS) for cell in plan.CELLS]
    expected = [89.5, 98.6, 97.7, 90.7, 84.7, 97.4, 94.0, 95.3, 80.3, 92.0, 69.7, 79.3]
    assert [100 * goal["asr"] for goal in goals] == pytest.approx(expected)
    assert (goals[0]["queries"], goals[-1]["queries"], goals[-1]["chamfer"]) == (34.41, 35, 0.00127)


def test_listing_runs_nothing_and_mistakes_get_one_line(tmp_path, capsys):
    assert main(["reproduce", "--list", "--only=cell/dgcnn-sor", f"--out={tmp_path / 'out'}"]) == 0
    assert "dgcnn-sor/gg_plus_robust" in capsys.readouterr().out and not (tmp_path / "out").exists()
    assert main(["reproduce", "--only=tabel1", f"--out={tmp_path / 'out'}"]) == 2
    assert main(["reproduce", "--render_only", f"--out={tmp_path}"]) == 2
    first, second = capsys.readouterr().err.splitlines()
    assert "no job matches 'tabel1'" in first and "holds no results" in second
