"""The stages of G&G and the steering of gg_plus, on toy networks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toys
from jax.tree_util import Partial

from ggjax import attacks, defenses, evaluation, losses, zoo
from ggjax.attacks import gg_local, registry, steering
from ggjax.errors import InputError

KEY, POINTS, SURROGATE = jax.random.key(0), toys.clouds(1)[0], toys.network()
LABEL = jnp.argmax(SURROGATE(POINTS))
NEVER_FOOLED = Partial(lambda points, key=None: 5.0 * (jnp.arange(4) == LABEL))
run = jax.jit(evaluation.run)


@pytest.mark.parametrize(
    ("settings", "queries"),
    [({}, 1 + 2 + 6), ({"local_stage": False}, 1 + 2), ({"global_stage": False}, 1 + 6), ({"asks": False}, 0)],
    ids=str,
)
def test_each_stage_can_be_switched_off(settings, queries):
    attack = attacks.gg(SURROGATE, None, steps=10, steps_per_query=5, rounds=3, **settings)
    assert run(attack, NEVER_FOOLED, KEY, POINTS, LABEL).queries == queries


def test_the_literal_reading_asks_only_once_the_surrogate_is_fooled():
    attack = attacks.gg(NEVER_FOOLED, None, preset="literal", local_stage=False)
    assert run(attack, NEVER_FOOLED, KEY, POINTS, LABEL).queries == 2


@pytest.mark.parametrize(
    ("names", "settings", "views", "thinning"),
    [
        (["pointnet"], {}, 3, 4),
        (["dgcnn"], {}, 1, 1),
        (["dgcnn", "edgenet"], {}, 1, 1),
        (["dgcnn", "pointnet"], {}, 3, 4),
        (["dgcnn"], {"views": 3, "thinning": 4}, 3, 4),
        ([], {}, 3, 4),
    ],
    ids=str,
)
def test_views_are_not_thinned_for_networks_that_read_neighbourhoods(names, settings, views, thinning):
    attack = registry.build("gg", surrogates=[zoo.load(name) for name in names] or [SURROGATE], **settings)
    assert (attack.views, attack.thinning) == (views, thinning)


def test_the_cloud_passes_through_the_autoencoder():
    lifts = Partial(lambda points: points + jnp.array([0, 0.03, 0]))
    attack = attacks.gg(NEVER_FOOLED, lifts, preset="literal", asks=False, weight=0.0)
    np.testing.assert_allclose(run(attack, NEVER_FOOLED, KEY, POINTS, LABEL).adversarial, lifts(POINTS), atol=1e-6)


def test_the_local_stage_keeps_what_lowers_the_margin():
    attack = attacks.gg(toys.threshold(0.01), None, global_stage=False, merge=False, local_batch=4, rounds=8)
    outcome = run(attack, toys.threshold(0.01), KEY, POINTS, 0)
    assert outcome.success and 2 < outcome.queries < 17


def test_the_merge_keeps_the_size_and_each_points_source():
    plan = gg_local.plan(SURROGATE, POINTS, LABEL)
    direction = gg_local.probe(plan, 0, 4)
    assert (np.abs(direction).sum(1) > 0).sum() == 4
    local = POINTS + 0.2 * direction
    merged, source = gg_local.merge(plan, POINTS, local)
    old, new = ((merged == cloud[source]).all(1) for cloud in (POINTS, local))
    assert len(np.unique(merged, axis=0)) == len(POINTS) and (old | new).all() and not old.all()


def test_noise_settings_sweep_under_vmap():
    def attack_with(sigma, eta):
        attack = attacks.gg(SURROGATE, None, steps=5, local_stage=False, gaussian_noise=sigma, uniform_noise=eta)
        return evaluation.run(attack, NEVER_FOOLED, KEY, POINTS, LABEL).adversarial

    quiet, gaussian, uniform = jax.jit(jax.vmap(attack_with))(jnp.array([0, 0.05, 0]), jnp.array([0, 0, 0.5]))
    assert not np.allclose(quiet, gaussian) and not np.allclose(quiet, uniform)


def test_the_projection_converges_to_the_ball():
    points = POINTS + 0.07 * jax.random.normal(KEY, POINTS.shape)
    for _ in range(4):
        points = steering.into_ball(points, POINTS, 1e-3, 0.07)
    np.testing.assert_allclose(losses.chamfer(points, POINTS), 1e-3, rtol=1e-2)


def test_the_aim_is_the_strongest_wrong_class():
    np.testing.assert_allclose(steering.aim(KEY, jnp.array([0.0, -9, -2, -9]), 0, 0.0), [1, 0, -1, 0], atol=1e-6)


def test_the_lead_is_over_the_wrong_class_that_the_target_favours():
    favoured = steering.favour(jnp.array([0.0, -9, -2, -9]))
    np.testing.assert_allclose(jax.grad(steering.lead)(jnp.zeros(4), 0, favoured), [1, 0, -1, 0], atol=1e-6)


@jax.jit
def after_four_queries(attack, target):
    state, cloud = attack.init(KEY, POINTS, LABEL), POINTS

    def step(_, carry):
        state, candidate = attack.propose(attack.observe(carry[0], target(carry[1])))
        return state, candidate.points

    return jax.lax.fori_loop(0, 4, step, (state, cloud))[0]


@pytest.mark.parametrize(("defense", "sign"), [(None, -1), (defenses.sor, 1)], ids=["none", "sor"])
def test_gg_plus_tells_from_the_answers_whether_outliers_are_removed(defense, sign):
    attack = attacks.gg_plus([SURROGATE], start=2e-2, largest=2e-2)
    assert sign * after_four_queries(attack, defenses.defended(SURROGATE, defense)).evidence > 0.01


def test_gg_plus_keeps_to_its_ladder_and_to_a_hausdorff_limit():
    state = after_four_queries(attacks.gg_plus([SURROGATE], start=1e-4, growth=2.0, haste=1.0), NEVER_FOOLED)
    assert state.ball == pytest.approx(8e-4) and 4e-4 < losses.chamfer(state.points, POINTS) < 8.1e-4
    state = after_four_queries(attacks.gg_plus([SURROGATE], start=4e-3, max_hausdorff=1e-3), NEVER_FOOLED)
    assert 5e-4 < losses.hausdorff(state.points, POINTS) <= 1.001e-3


def test_refining_shrinks_a_first_success_that_was_too_large():
    target, settings = toys.threshold(0.01), {"start": 0.02, "largest": 0.02, "rounds": 20}
    first, least = (
        run(attacks.gg_plus([target], refines=refines, **settings), target, KEY, POINTS, 0) for refines in (False, True)
    )
    assert first.success and least.success and least.queries == 21
    assert losses.chamfer(least.adversarial, POINTS) < losses.chamfer(first.adversarial, POINTS) / 2


def test_every_surrogate_has_a_turn_however_few_the_steps():
    attack = attacks.gg_plus([NEVER_FOOLED, NEVER_FOOLED, SURROGATE], steps=1)
    state = attack.observe(attack.init(KEY, POINTS, LABEL), SURROGATE(POINTS))
    assert not np.allclose(attack.propose(state)[1].points, POINTS)


def test_under_vmap_a_step_runs_only_one_surrogate():
    calls = []

    def counted(points, key=None):
        if key is not None:  # The forecasts have no key.
            jax.debug.callback(lambda: calls.append(1))
        return SURROGATE(points)

    attack = attacks.gg_plus([Partial(counted)] * 2, steps=2)
    states = jax.vmap(lambda points: attack.init(KEY, points, LABEL))(toys.clouds(2))
    jax.block_until_ready(jax.vmap(attack.propose)(states))
    jax.effects_barrier()
    assert len(calls) == 2


@pytest.mark.parametrize("needed", [[[0, 0], [0, 0]], [[0, 0], [1, 0]], [[1, 1], [1, 1]]], ids=str)
def test_under_vmap_seldom_work_is_skipped_unless_a_cloud_needs_it(needed):
    calls, needed, values = [], jnp.array(needed, bool), jnp.arange(1.0, 5.0).reshape(2, 2)

    def negated(value):
        jax.debug.callback(lambda: calls.append(1))
        return -value

    found = jax.vmap(jax.vmap(lambda flag, x: steering.seldom(flag, lambda: negated(x), x)))(needed, values)
    jax.effects_barrier()
    np.testing.assert_array_equal(found, np.where(needed, -values, values))
    assert bool(calls) == needed.any()


def test_a_surrogate_of_other_classes_is_refused():
    with pytest.raises(InputError, match="2 classes, but the surrogate 4"):
        run(attacks.gg_plus([SURROGATE]), toys.threshold(), KEY, POINTS, 0)
