"""report.html, in a real browser where there is one."""

import dataclasses
import re
import shutil

import numpy as np
import pytest
import toys

from ggjax import evaluation
from ggjax.cli import main
from ggjax.report import page

MARKUP = "</script><img src=x onerror=document.title='run'><!--"
GAPS = [-0.01, -0.01, 0.005, 0.015, 0.015, 0.025, 0.045, 0.045, 0.5, 0.5]
"""Two clouds are wrong already, and two lie beyond every budget."""


def attack(folder, epsilon, rows=slice(None)):
    whole = toys.at_gaps(GAPS)
    names = (*whole.names[:2], MARKUP, *whole.names[3:])
    parts = {key: getattr(whole, key)[rows] for key in ("points", "labels", "indices", "transforms")}
    dataset = dataclasses.replace(whole, **parts, names=names[rows], classes=("<b>low</b>", "high"))
    method = toys.March(epsilon=epsilon)
    return evaluation.attack_dataset(method, toys.threshold(), dataset, folder, max_queries=9)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    wide = attack(folder / "wide", 0.07)
    maps = {"sensitivity": wide.clouds["clean"][..., 1], "sensitivity_rows": np.arange(len(GAPS))}
    np.savez(wide.path / "clouds.npz", **wide.clouds | maps)
    return {
        "wide": evaluation.Run(wide.path),
        "narrow": attack(folder / "narrow", 0.02, slice(1, 9)),
        "hopeless": attack(folder / "hopeless", 0.0, slice(9, 10)),
    }


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="the browser tests need playwright")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("the browser tests need chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page of some runs offline; afterwards, checks that it raised nothing and asked for nothing."""
    path, faults, context = tmp_path / "report.html", [], browser.new_context(offline=True)
    tab = context.new_page()
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("console", lambda message: faults.append(message.text))
    tab.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))

    def open_page(*runs):
        assert main.main(["report", *(str(run.path) for run in runs), f"--out={path}"]) == 0
        tab.goto(path.as_uri())
        return tab

    yield open_page
    context.close()
    assert not faults


def rows(tab, table):
    return [" ".join(text.split()) for text in tab.locator(f"{table} tr:has(td)").all_inner_texts()]


def pictures(tab):
    return tab.eval_on_selector_all("canvas", "all => all.map(canvas => canvas.toDataURL())")


def test_one_run_shows_its_figures_beside_the_no_attack_row(runs, show):
    tab = show(runs["wide"])
    unattacked, attacked = rows(tab, "#headline")
    assert unattacked.startswith("no attack threshold 20.0 5.7–51.0")
    assert attacked.startswith("March threshold 80.0 49.0–94.3 75.0 40.9–92.9")
    assert f"{runs['wide'].summary['chamfer']:.3g}" in attacked
    assert rows(tab, ".by-class") == ["<b>low</b> 10 80.0"]
    track, bar = (tab.locator(selector).first.bounding_box() for selector in (".bar", ".bar i"))
    assert (bar["x"], bar["width"]) == pytest.approx((track["x"], 0.8 * track["width"]), abs=1)
    assert rows(tab, ".confusions") == ["<b>low</b> high 6"]


def test_names_stay_text(runs, show):
    tab = show(runs["wide"])
    assert MARKUP in tab.locator("#cloud option").all_text_contents()
    assert tab.inner_text("#clean-caption") == "Clean: <b>low</b> (right)"
    assert tab.locator("img, td b").count() == 0
    assert tab.title().startswith("Robustness report")


def test_clouds_turn_together_and_can_be_chosen_and_coloured(runs, show):
    tab = show(runs["wide"])
    seen = [pictures(tab)]
    tab.hover("#clean")
    tab.mouse.down()
    tab.mouse.move(100, 100)
    tab.mouse.up()
    seen.append(pictures(tab))
    tab.press("#adversarial", "ArrowLeft")
    seen.append(pictures(tab))
    tab.select_option("#cloud", index=1)
    seen.append(pictures(tab))
    assert tab.inner_text("#most") == "0.02"
    tab.select_option("#colouring", "sensitivity")
    seen.append(pictures(tab))
    assert len({picture for pair in seen for picture in pair}) == 10


def test_runs_are_compared_on_the_clouds_they_share(runs, show):
    tab = show(runs["wide"], runs["narrow"])
    assert "the 8 clouds that the runs share" in tab.inner_text("#scope")
    starts = [
        "no attack threshold 12.5",
        "1 March (epsilon=0.07) threshold 87.5",
        "2 March (epsilon=0.02) threshold 50.0",
    ]
    assert [row[: len(start)] for row, start in zip(rows(tab, "#headline"), starts, strict=True)] == starts
    _, low, high = evaluation.paired([1] * 4 + [0] * 4, [1] * 7 + [0])
    assert f"-37.5 {100 * low:+.1f} to {100 * high:+.1f} 0 3" in rows(tab, "#differences")[0]


def test_a_run_without_flips_or_sensitivity_maps_on_a_narrow_screen(runs, show):
    tab = show(runs["hopeless"])
    tab.set_viewport_size({"width": 360, "height": 700})
    assert rows(tab, ".confusions") == []
    assert tab.evaluate("document.getElementById('colouring').options[1].disabled")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_curve_of_queries_steps_where_clouds_flip(runs, tmp_path):
    page.write([runs["wide"]], tmp_path / "a.html")
    path = re.search(r'<path class="run0" d="([^"]*)"', (tmp_path / "a.html").read_text(encoding="utf-8"))[1]
    steps = np.array(re.findall(r"H(\d+)V([\d.]+)", path), float)
    np.testing.assert_allclose(steps[:, 0] / 300 * 6, [1, 2, 3, 4, 6])
    np.testing.assert_allclose(1 - steps[:, 1] / 180, [0.2, 0.3, 0.5, 0.6, 0.8])


def test_bad_requests_write_nothing(runs, tmp_path, capsys):
    out = f"--out={tmp_path / 'a.html'}"
    for words, cause in [
        ([out], "name one run folder"),
        ([str(tmp_path), out], "not a run folder"),
        ([str(runs["narrow"].path), str(runs["hopeless"].path), out], "shares no cloud"),
        ([str(runs["wide"].path), f"--out={tmp_path / 'summary.json'}"], "must name an .html file"),
    ]:
        assert main.main(["report", *words]) == 2
        assert cause in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
