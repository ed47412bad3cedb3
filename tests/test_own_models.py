"""Targets and defenses that are NumPy functions."""

import threading

import jax
import numpy as np
import pytest
import toys
from toys import March

from ggjax import evaluation
from ggjax.errors import InputError
from ggjax.evaluation import Execution, External, TargetError

DATASET = toys.at_gaps([0.005, 0.025, -0.1, 0.5, 0.015])
QUERIES = [2, 4, 1, 6, 3]
logits = toys.threshold_numpy


def attack(out, target, dataset=DATASET, **options):
    return evaluation.attack_dataset(March(), target, dataset, out, max_queries=6, **options)


def probabilities(clouds):
    return np.exp(logits(clouds)) / np.exp(logits(clouds)).sum(1, keepdims=True)


def scribbles(clouds):
    scores = logits(clouds)
    clouds[:] = 0
    return scores


@pytest.mark.parametrize(
    "target",
    [logits, probabilities, lambda c: np.log(probabilities(c)), lambda c: logits(c).tolist(), scribbles],
)
def test_any_kind_of_scores_gives_the_result_of_the_jax_model(tmp_path, target):
    result, reference = attack(tmp_path / "own", target), attack(tmp_path / "jax", toys.threshold())
    np.testing.assert_array_equal(result.clouds["queries"], QUERIES)
    np.testing.assert_array_equal(result.clouds["adversarial"], reference.clouds["adversarial"])
    np.testing.assert_allclose(result.clouds["scores"], reference.clouds["scores"], atol=1e-6)
    assert result.summary["unstable_answers"] == 0 and not result.summary["notes"]


def test_a_function_is_called_from_the_calling_thread_only(tmp_path):
    threads = set()
    attack(tmp_path, lambda c: threads.add(threading.get_ident()) or logits(c), execution=Execution(threads=4))
    assert threads == {threading.get_ident()}


def _raises(clouds):
    raise RuntimeError("out of\nmemory")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (_raises, r"RuntimeError: out of memory \(.*test_own_models.py, line \d+\)"),
        (lambda c: logits(c) * np.nan, "NaN"),
        (lambda c: logits(c) + np.inf, "infinite"),
        (lambda c: logits(c)[0], r"to scores \(1, 2\), but gave \(2,\)"),
        (lambda c: np.zeros((1, 3)), r"to scores \(1, 2\), but gave \(1, 3\)"),
        (lambda c: None, r"but gave \(\)"),
        (lambda c: (logits(c), None), "ValueError"),
    ],
)
def test_a_fault_stops_the_run_with_its_cause_and_keeps_the_finished_work(tmp_path, fault, message):
    def faulty(clouds):
        return fault(clouds) if clouds[0, :, 0].mean() < -0.4 else logits(clouds)

    with pytest.raises(TargetError, match=f"mine .*{message}"):
        attack(tmp_path, External(faulty, "mine"))
    counts = []
    mended = attack(tmp_path, External(logits, "mine"), progress=lambda done, total: counts.append(done))
    assert counts[0] == 3
    np.testing.assert_array_equal(mended.clouds["queries"], QUERIES)


def test_a_jax_target_that_gives_nan_stops_all_threads(tmp_path):
    with pytest.raises(TargetError, match="NaN"):
        attack(tmp_path, toys.threshold(np.nan), execution=Execution(threads=3))


def test_a_function_that_now_answers_differently_is_another_run(tmp_path):
    first = attack(tmp_path, External(logits, "mine"))
    assert attack(tmp_path, External(probabilities, "mine")).summary == first.summary
    with pytest.raises(InputError, match="now answers its clouds differently"):
        attack(tmp_path, External(lambda clouds: logits(clouds) + np.array([0.1, 0]), "mine"))


def test_a_target_that_answers_the_same_cloud_differently_is_reported(tmp_path):
    rng = np.random.default_rng(0)
    summary = attack(tmp_path, lambda clouds: logits(clouds) + rng.normal(size=(len(clouds), 2))).summary
    assert summary["unstable_answers"] == 5 and "answered the same cloud differently" in summary["notes"][0]


def test_without_labels_the_clean_prediction_is_the_label(tmp_path):
    result = attack(tmp_path, logits, toys.at_gaps([0.005, -0.1], labelled=False))
    np.testing.assert_array_equal(result.clouds["labels"], [0, 1])
    assert result.summary["asr"] == 0.5 and "no labels" in result.summary["notes"][0]


def test_a_target_with_other_classes_is_refused(tmp_path):
    with pytest.raises(InputError, match="scores 2 classes, but the data is labelled for 3"):
        attack(tmp_path, logits, toys.dataset(DATASET.points, DATASET.labels, ("a", "b", "c")))
    with pytest.raises(InputError, match="labelled for 5"):
        attack(tmp_path, logits, toys.dataset(DATASET.points, range(5)))


@pytest.mark.parametrize("execution", [Execution(), Execution(batch_size=4, tail_size=2, vectorize=True)])
@pytest.mark.parametrize("target", [logits, toys.threshold()])
def test_a_defense_may_change_the_number_of_points(tmp_path, target, execution):
    def defense(cloud):
        return cloud[np.argsort(cloud[:, 0])][: 31 if cloud[:, 1].max() > 0.5 else 30]

    result = attack(tmp_path, target, defense=defense, execution=execution)
    defended = [defense(cloud) for cloud in result.clouds["adversarial"]]
    assert {len(cloud) for cloud in defended} == {30, 31}
    expected = [np.log(probabilities(cloud[None]))[0] for cloud in defended]
    np.testing.assert_allclose(result.clouds["scores"], expected, atol=1e-6)
    assert result.clouds["queries"].sum() > sum(QUERIES)


@pytest.mark.parametrize("defense", [lambda cloud: cloud[:0], lambda cloud: cloud.T, lambda cloud: cloud * np.nan])
def test_a_defense_that_gives_no_cloud_is_named(tmp_path, defense):
    with pytest.raises(TargetError, match="filter"):
        attack(tmp_path, logits, defense=External(defense, "filter"))


def test_a_numpy_target_under_jit_points_to_the_dataset_driver():
    with pytest.raises(InputError, match="attack_dataset"):
        jax.jit(lambda cloud: evaluation.run(March(), External(logits, "mine"), jax.random.key(0), cloud, 0))(
            DATASET.points[0]
        )
