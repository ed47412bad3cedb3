"""Attacks a classifier, prints how often that succeeds and at what cost, and writes a run folder.

Results are saved as they finish: after an interruption, the same command goes on where it stopped.

  ggjax attack --target=curvenet --defense=none
  ggjax attack --target=dgcnn --defense=sor --attack=pgd --data=modelnet40 --limit=200
  ggjax attack --target=my_model.py:scores --data=my_scans
"""

from typing import Any

from absl import flags as absl

from ggjax.cli import options


def define(flags: absl.FlagValues) -> None:
    on: dict[str, Any] = {"flag_values": flags}
    options.define_attack(flags)
    for name, meaning in options.LIMITS.items():
        absl.DEFINE_float(name, None, meaning, lower_bound=0, **on)
    absl.DEFINE_multi_string("set", [], "NAME=VALUE, any setting of the attack, such as local_stage=false.", **on)


def run(flags: absl.FlagValues) -> None:
    from ggjax import evaluation
    from ggjax.cli import display, scenario

    settings = {name: scenario.value(text) for name, text in scenario.given_settings(flags, options.LIMITS).items()}
    scene = scenario.Scenario(flags)
    attack = scene.attack(settings)
    job = evaluation.Job(attack, scene.folder([attack], [flags.seed]), flags.seed, scene.names)
    (result,) = scene.run([job], pages=flags.report)
    if not scene.leads:
        return
    if flags.report and not (result.path / "report.html").exists():  # It was finished with --noreport.
        scenario.write_page([result], result.path)

    summary = result.summary
    print(f"{scene.title}: {summary['count']} clouds, {display.rate(summary['clean_accuracy'])}% right before")
    rows = [
        ["no attack", *display.clean_cells(summary)],
        [flags.attack, *display.result_cells(summary)],
        ["  if flipped", "", "", "", *display.mean_cells(summary["flipped"])],
    ]
    display.show(["attack", *display.HEADINGS], rows)
    display.notes([*summary["notes"], *scene.notes])
    print(f"{summary['seconds_per_cloud']:.3g} s a cloud, after {summary['compile_seconds']:.0f} s of compiling.")
    print(f"Results are in {result.path}" + ("; open its report.html." if flags.report else ""))
