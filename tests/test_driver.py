"""The driver's rules, and that every way of laying out the work keeps them."""

import dataclasses
import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toys
from jax.tree_util import Partial
from toys import March

from ggjax import attacks, evaluation, losses
from ggjax.attacks import budget
from ggjax.attacks.interface import Attack, Candidate
from ggjax.errors import InputError
from ggjax.evaluation import Execution, Job, steps
from ggjax.evaluation.lanes import Clock
from ggjax.types import pytree

KEY = jax.random.key(0)
VICTIM = toys.threshold()
VECTORIZED = Execution(batch_size=4, tail_size=2, vectorize=True)
LAYOUTS = [Execution(threads=1), Execution(threads=3), Execution(batch_size=4, tail_size=2), VECTORIZED]
CHUNKED = dataclasses.replace(VECTORIZED, memory_gb=2e-6)
run = jax.jit(evaluation.run)


@pytest.fixture
def attack_all(tmp_path):
    numbers = itertools.count()

    def go(attack, target, dataset, **options):
        return evaluation.attack_dataset(attack, target, dataset, tmp_path / str(next(numbers)), **options)

    return go


@pytree
class Script(Attack):
    """Proposes the given shifts along x in turn, with the points in reverse order."""

    shifts: jax.Array

    def init(self, key, points, label):
        return points, 0

    def propose(self, state):
        points, turn = state
        moved = points + self.shifts[turn] * jnp.array([1, 0, 0])
        return (points, turn + 1), Candidate(moved[::-1], jnp.arange(len(points))[::-1], turn == len(self.shifts) - 1)


@pytree
class Half(March):
    """Keeps every other point."""

    one_to_one = False

    def propose(self, state):
        state, (points, source, last) = super().propose(state)
        return state, Candidate(points[::2], source[::2], last)


@pytest.mark.parametrize("execution", [*LAYOUTS, CHUNKED])
def test_queries_are_exact_whatever_the_layout(attack_all, execution):
    needed = np.random.default_rng(0).choice([0, 1, 1, 2, 3, 5, 30], 41)
    result = attack_all(
        March(epsilon=1.0), VICTIM, toys.at_gaps(needed * 0.01 - 0.005), max_queries=9, execution=execution
    )
    np.testing.assert_array_equal(result.clouds["queries"], np.minimum(needed + 1, 9))
    np.testing.assert_array_equal(result.clouds["success_queries"], np.where(needed < 9, needed + 1, -1))
    np.testing.assert_allclose(result.clouds["linf"], np.minimum(needed, 8) * 0.01, atol=1e-6)
    assert result.summary["asr"] == np.mean(needed < 9)


@pytest.mark.parametrize("seed", range(12))
def test_slots_are_refilled_narrowed_and_drained_for_any_mix_of_clouds(attack_all, seed):
    rng = np.random.default_rng(seed)
    needed = rng.choice([0, 1, 2, 7], rng.integers(1, 20), p=rng.dirichlet(np.ones(4)))
    execution = dataclasses.replace(VECTORIZED, threads=1 + seed % 2)
    result = attack_all(March(epsilon=1.0), VICTIM, toys.at_gaps(needed * 0.01 - 0.005), execution=execution)
    np.testing.assert_array_equal(result.clouds["queries"], needed + 1)
    np.testing.assert_allclose(result.clouds["linf"], needed * 0.01, atol=1e-6)


@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_victim_that_counts_its_calls_agrees_and_never_sees_padding(attack_all, batch_size):
    dataset, seen = toys.at_gaps([-0.1, 0.005, 0.015, 0.5, 0.025]), []

    def victim(clouds):
        seen.extend(np.abs(dataset.points[:, :, 1].max(1) - cloud[:, 1].max()).argmin() for cloud in clouds)
        return toys.threshold_numpy(clouds)

    result = attack_all(March(), victim, dataset, max_queries=6, execution=Execution(batch_size, tail_size=2))
    np.testing.assert_array_equal(result.clouds["queries"], [1, 2, 3, 6, 4])
    np.testing.assert_array_equal(np.bincount(seen), result.clouds["queries"] + 3)
    assert len(seen) == result.clouds["queries"].sum() + result.summary["grading_queries"]


def test_a_finished_slot_is_refilled_at_once(attack_all):
    dataset, beside_slow = toys.at_gaps([0.5] + [0.005] * 30), []

    def victim(clouds):
        if (np.abs(clouds[:, :, 0].mean(1) + 0.45) < 0.049).any():
            beside_slow.append(len(clouds) - 1)
        return toys.threshold_numpy(clouds)

    attack_all(March(), victim, dataset, max_queries=11, execution=VECTORIZED)
    assert beside_slow[:10] == [3] * 10  # Each of the slow cloud's ten queries finishes three others.


def test_layout_and_neighbours_change_no_bit_on_a_cpu(attack_all):
    model, attack = toys.network(), March(jitter=0.02)
    dataset = toys.labelled_by(model, 8)
    results = [attack_all(attack, model, dataset, max_queries=8, seed=3, execution=e).clouds for e in LAYOUTS]
    for other in results[1:3]:
        chex.assert_trees_all_equal(*({k: v for k, v in r.items() if k != "names"} for r in (results[0], other)))
    np.testing.assert_allclose(results[3]["adversarial"], results[0]["adversarial"], atol=1e-6)

    alone = dataclasses.replace(toys.dataset(dataset.points[5:6], dataset.labels[5:6]), indices=np.int32([5]))
    single = attack_all(attack, model, alone, max_queries=8, seed=3).clouds
    np.testing.assert_array_equal(single["adversarial"][0], results[0]["adversarial"][5])
    outcome = run(attack, model, evaluation.cloud_key(3, 5), dataset.points[5], dataset.labels[5], 8)
    np.testing.assert_allclose(outcome.adversarial, single["adversarial"][0], atol=1e-6)
    assert outcome.queries == single["queries"][0]
    reseeded = attack_all(attack, model, alone, max_queries=8, seed=4).clouds
    assert not np.array_equal(reseeded["adversarial"], single["adversarial"])


def test_no_budget_gives_the_clean_error_rate(attack_all):
    summary = attack_all(March(epsilon=0.0), VICTIM, toys.at_gaps([0.01] * 6 + [-0.01] * 4), max_queries=3).summary
    assert (summary["asr"], summary["flip_rate"], summary["clean_accuracy"], summary["linf"]) == (0.4, 0, 0.6, 0)
    assert summary["flipped"]["chamfer"] is None


def test_a_victim_that_is_never_right_has_no_flip_rate(attack_all):
    dataset = toys.at_gaps([-0.01] * 3)
    result = attack_all(March(), VICTIM, dataset)
    assert (result.summary["asr"], result.summary["flip_rate"], result.summary["queries"]) == (1, None, 1)
    np.testing.assert_array_equal(result.clouds["adversarial"], dataset.points)


def test_a_budget_of_one_query_is_spent_on_the_clean_cloud(attack_all):
    summary = attack_all(March(), VICTIM, toys.at_gaps([0.005]), max_queries=1).summary
    assert (summary["asr"], summary["queries"], summary["linf"]) == (0, 1, 0)


@pytest.mark.parametrize(("epsilon", "flips"), [(0.0499, False), (0.0501, True)])
@pytest.mark.parametrize("asks", [True, False])
def test_success_is_a_fresh_prediction_within_epsilon(attack_all, epsilon, flips, asks):
    dataset, attack = toys.at_gaps([0.05]), March(stride=1.0, epsilon=epsilon, queries=asks)
    clouds = attack_all(attack, VICTIM, dataset, max_queries=3).clouds
    outcome = run(attack, VICTIM, KEY, dataset.points[0], 0, 3)
    for adversarial, success in (clouds["adversarial"][0], clouds["predictions"][0]), (outcome[0], outcome.success):
        assert bool(success) == bool(VICTIM(adversarial).argmax()) == flips
        assert np.abs(np.float64(adversarial) - dataset.points[0]).max() <= epsilon
    assert outcome.queries == clouds["queries"][0] == (2 + (not flips)) * asks


@pytest.mark.parametrize(
    ("shifts", "settings", "kept", "queries"),
    [
        ([0.01, 0.03, -0.02, 0.02], {}, 0.03, 5),
        ([-0.03, -0.01, -0.02, -0.04], {}, -0.01, 5),
        ([0.01, 0.06, 0.05, 0.0], {}, 0.06, 3),
        ([0.06, 0.045, 0.05, 0.0], {"refines": True}, 0.045, 5),
        ([0.045, 0.065, 0.07, 0.0], {"confidence": 0.02}, 0.065, 3),
        ([0.045, 0.055, 0.05, 0.0], {"confidence": 0.02}, 0.055, 5),
        ([0.069, 0.045, 0.065, 0.0], {"confidence": 0.02, "refines": True}, 0.065, 5),
    ],
)
def test_which_candidate_is_kept(attack_all, shifts, settings, kept, queries):
    dataset, attack = toys.at_gaps([0.04]), Script(shifts=jnp.array(shifts), **settings)
    clouds, outcome = attack_all(attack, VICTIM, dataset).clouds, run(attack, VICTIM, KEY, dataset.points[0], 0)
    for adversarial in clouds["adversarial"][0], outcome.adversarial:  # In the clean order, though proposed reversed.
        np.testing.assert_allclose(adversarial, dataset.points[0] + [kept, 0, 0], atol=1e-6)
    assert clouds["queries"][0] == outcome.queries == queries


def test_a_nan_candidate_wins_nothing_and_is_reported(attack_all):
    summary = attack_all(Script(shifts=jnp.full(4, jnp.nan)), VICTIM, toys.at_gaps([0.04])).summary
    assert (summary["asr"], summary["nan_candidates"]) == (0, 1)
    assert "NaN" in summary["notes"][0]


@pytest.mark.parametrize("execution", [Execution(), VECTORIZED])
@pytest.mark.parametrize("name", ["chamfer", "hausdorff"])
def test_distance_limits_are_kept_and_used_up(attack_all, execution, name):
    attack = March(jitter=0.05, **{f"max_{name}": 1e-3})
    clouds = attack_all(attack, VICTIM, toys.at_gaps([0.5] * 3), max_queries=3, execution=execution).clouds
    assert (clouds[name] <= 1e-3).all() and (clouds[name] > 0.98e-3).all()


def test_a_hausdorff_limit_cuts_only_the_longest_moves():
    clean = toys.clouds(1)[0]
    points = clean + np.float32([0.001, 0, 0])
    points[0] += 1
    shrunk = budget.shrink(points, clean, clean, max_hausdorff=1e-3)
    np.testing.assert_allclose(shrunk[1:], points[1:], atol=1e-7)
    assert losses.hausdorff(shrunk, clean) <= 1e-3
    np.testing.assert_array_equal(budget.shrink(points, clean, clean, 10.0, 10.0), points)


def test_a_candidate_that_cannot_be_shrunk_enough_becomes_the_clean_cloud():
    clean = jnp.asarray(toys.clouds(1)[0])
    source = jnp.zeros(len(clean), int)
    trial = steps.Trial(clean[source], source, jnp.array(False), jnp.array(False))
    np.testing.assert_array_equal(jax.jit(steps.restrict)(trial, clean, 1e-3, 1.0).points, clean)


def test_clipping_holds_in_exact_arithmetic():
    anchors = np.float32(np.random.default_rng(0).uniform(-2, 2, (5000, 3)))
    for epsilon, sign in itertools.product([0.0, 1e-4, 0.07, 0.3], [-1, 1]):
        moves = np.abs(np.float64(budget.clip(anchors + sign, anchors, epsilon)) - anchors)
        assert epsilon - 1e-6 <= moves.min() and moves.max() <= epsilon
    np.testing.assert_array_equal(budget.clip(anchors + 5, anchors, np.inf), anchors + 5)


def test_an_attack_that_drops_points_has_no_l2_and_shows_the_true_size(attack_all):
    sizes = set()

    def victim(clouds):
        sizes.add(clouds.shape[1])
        return toys.threshold_numpy(clouds)

    dataset = toys.at_gaps([0.5, -0.5])
    result = attack_all(Half(queries=False), victim, dataset)
    assert result.clouds["adversarial"].shape == (2, toys.POINTS // 2, 3) and sizes == {toys.POINTS, toys.POINTS // 2}
    assert result.summary["l2"] is None and result.summary["asr"] == 0.5
    assert run(Half(), VICTIM, KEY, dataset.points[0], 0, 3).adversarial.shape == (toys.POINTS // 2, 3)
    with pytest.raises(InputError, match="drops points"):
        attack_all(Half(max_chamfer=0.01), VICTIM, dataset)


def _first_point(points, key=None):
    return jnp.stack([0.0, 1e3 * (points[0, 0] - points[:, 0].max()) + 1e-3 + jnp.minimum(points[:, 0].mean(), 0)])


def _lucky(points, key=None):
    return toys.threshold(0.0 if key is None else 1.0)(points)


@pytest.mark.parametrize("victim", [_first_point, _lucky])
def test_the_retest_shows_success_that_rests_on_order_or_chance(attack_all, victim):
    points = toys.at_gaps([0.005] * 12).points
    points = np.take_along_axis(points, np.argsort(-points[:, :, :1], 1), 1)
    summary = attack_all(March(), Partial(victim), toys.dataset(points, [0] * 12), max_queries=3).summary
    assert summary["flip_rate"] == 1 and summary["retest_asr"] < 0.25


@pytest.mark.parametrize(
    "scores", [[2.0, 1.0, -1.0], np.log([0.70538, 0.2595, 0.03512]), [0.70538, 0.2595, 0.03512], [5.0, 4.0, 2.0]]
)
def test_all_kinds_of_scores_become_log_probabilities(scores):
    np.testing.assert_allclose(
        np.exp(steps.log_probabilities(jnp.array(scores))), [0.70538, 0.2595, 0.03512], atol=1e-4
    )


@pytest.mark.parametrize("scores", [[0.0, 1.0, 0.0], [-np.inf, 0.0, -np.inf]])
def test_impossible_classes_get_finite_scores(scores):
    logs = steps.log_probabilities(jnp.array(scores))
    assert np.isfinite(logs).all() and logs[1] == 0 and logs[0] < -80


def test_run_under_vmap_traces_once_for_all_settings():
    dataset = toys.at_gaps([0.025])

    @jax.jit
    @chex.assert_max_traces(1)
    def sweep(epsilons):
        return jax.vmap(lambda e: evaluation.run(March(epsilon=e), VICTIM, KEY, dataset.points[0], 0, 6))(epsilons)

    np.testing.assert_array_equal(sweep(jnp.array([0.01, 0.07])).queries, [6, 4])
    np.testing.assert_array_equal(sweep(jnp.array([0.03, 0.02])).success, [True, False])


@pytest.mark.parametrize("execution", [Execution(), VECTORIZED])
def test_an_attack_is_traced_once_for_all_targets_settings_and_remainders(attack_all, tmp_path, execution):
    traces = []

    @pytree
    class Counted(March):
        def propose(self, state):
            traces.append(1)
            return super().propose(state)

    execution = dataclasses.replace(execution, tail_size=4)
    attack_all(Counted(), VICTIM, toys.at_gaps([0.02] * 5), execution=execution)
    attack_all(Counted(epsilon=0.01), toys.network(classes=2), toys.at_gaps([0.02] * 3), execution=execution, seed=1)
    attack_all(
        Counted(max_chamfer=1e-3), toys.threshold_numpy, toys.at_gaps([0.02]), execution=execution, max_queries=2
    )
    assert len(traces) == 1
    jobs = [Job(Counted(stride=stride), tmp_path / f"stride{stride}") for stride in (0.01, 0.02, 0.03)]
    evaluation.sweep(jobs, VICTIM, toys.at_gaps([0.02] * 5), execution=execution)
    assert len(traces) == 1 + bool(execution.vectorize)


@pytest.mark.parametrize("execution", [Execution(), VECTORIZED])
@pytest.mark.parametrize("asks", [True, False])
def test_a_sweep_equals_separate_runs(attack_all, tmp_path, execution, asks):
    dataset = toys.at_gaps([0.015, -0.1, 0.035, 0.5, 0.005])
    jobs = [
        Job(March(epsilon=epsilon, jitter=0.01, stride=0.02, queries=asks), tmp_path / f"{epsilon}-{seed}", seed)
        for epsilon, seed in itertools.product([0.01, 0.07], [0, 1])
    ]
    swept = evaluation.sweep(jobs, VICTIM, dataset, max_queries=4, execution=execution)
    for job, result in zip(jobs, swept, strict=True):
        alone = attack_all(job.attack, VICTIM, dataset, seed=job.seed, max_queries=4, execution=execution)
        assert result.summary["settings"] == alone.summary["settings"]
        for name in ("adversarial", "queries", "predictions"):
            np.testing.assert_array_equal(result.clouds[name], alone.clouds[name])
    assert swept[0].summary["asr"] < swept[2].summary["asr"]


@pytest.mark.parametrize("execution", [Execution(), VECTORIZED])
def test_clouds_crafted_once_grade_like_a_direct_run(attack_all, tmp_path, execution):
    surrogate = toys.network(0)
    dataset, attack = toys.labelled_by(surrogate, 6), attacks.pgd(surrogate, steps=3)
    crafted = evaluation.craft(attack, dataset, tmp_path / "crafted", seed=2, execution=execution)
    for target in surrogate, toys.network(1):
        graded = attack_all(crafted, target, dataset, execution=execution)
        direct = attack_all(attack, target, dataset, seed=2, execution=execution)
        np.testing.assert_array_equal(graded.clouds["adversarial"], direct.clouds["adversarial"])
        assert graded.summary["identity"] == direct.summary["identity"]
        assert (graded.summary["queries"], graded.summary["grading_queries"]) == (0, 18)
    part = dataclasses.replace(toys.dataset(dataset.points[3:5], dataset.labels[3:5]), indices=np.int32([3, 4]))
    np.testing.assert_array_equal(
        attack_all(crafted, target, part).clouds["adversarial"], graded.clouds["adversarial"][3:5]
    )
    with pytest.raises(InputError, match="other data"):
        attack_all(crafted, surrogate, toys.labelled_by(surrogate, 6, seed=1))
    with pytest.raises(InputError, match="queries its target"):
        evaluation.craft(March(), dataset, tmp_path / "asks")


def test_a_batch_that_needs_too_much_memory_runs_in_chunks():
    def heavy(cloud):
        return jnp.sort(cloud @ cloud.T).sum(0)

    clouds, needs, results = toys.clouds(12, 256), [], []
    for memory_gb in 1.0, 2e-3:
        (lane,) = Execution(12, threads=1, vectorize=True, memory_gb=memory_gb).lanes(12, 256, Clock())[:1]
        needs.append(lane._fitted(heavy, (), (clouds,)).memory_analysis().temp_size_in_bytes)
        results.append(lane.map(heavy)(np.arange(12), clouds))
    assert needs[0] > 2e6 >= needs[1]
    np.testing.assert_allclose(*results, atol=1e-4)


def test_near_chance_stops_before_any_folder_is_made(attack_all, tmp_path):
    wrong = toys.at_gaps([-0.1] * 10 + [0.1] * 10)
    with pytest.raises(InputError, match=r"10 of 20 .*up axis.*class order"):
        attack_all(March(), VICTIM, wrong, stop_near_chance=True)
    assert not list(tmp_path.iterdir())
    attack_all(March(), VICTIM, toys.at_gaps([-0.1] * 19), stop_near_chance=True)
    attack_all(March(), VICTIM, toys.at_gaps([-0.1] * 5 + [0.005] * 15), stop_near_chance=True)


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"epsilon": -1.0}, {}, "epsilon"),
        ({"max_chamfer": float("nan")}, {}, "max_chamfer"),
        ({}, {"max_queries": 0}, "max_queries"),
        ({}, {"seed": -1}, "seed"),
    ],
)
def test_a_meaningless_budget_is_refused(attack_all, settings, options, message):
    with pytest.raises(InputError, match=message):
        attack_all(March(**settings), VICTIM, toys.at_gaps([0.1]), **options)


def test_intervals_match_published_examples():
    # Newcombe (1998): 81 of 263 for one rate; the table (36, 12, 2, 0) for paired rates.
    np.testing.assert_allclose(evaluation.wilson(81, 263), [0.2553, 0.3662], atol=1e-4)
    assert evaluation.wilson(0, 10)[0] == 0 and evaluation.wilson(10, 10)[1] == 1
    first, second = np.repeat([[1, 1, 0], [1, 0, 1]], [36, 12, 2], axis=1)
    np.testing.assert_allclose(evaluation.paired(first, second), [0.2, 0.0569, 0.3404], atol=1e-4)
