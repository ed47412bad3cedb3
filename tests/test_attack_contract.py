"""What every attack in the registry must do, on toy models."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toys
from small_attacks import AUTOENCODER, SMALL

from ggjax import evaluation, losses
from ggjax.attacks import registry

COUNT, QUERIES = 12, 40
MODEL = toys.network()
KEYS = jax.random.split(jax.random.key(0), COUNT)


def near_the_boundary():
    """Random clouds that the model gets right, by margins from narrow to wide."""
    pool = toys.labelled_by(MODEL, 300)
    margins = jax.vmap(losses.margin)(jax.vmap(MODEL)(pool.points), pool.labels)
    rows = np.argsort(margins)[2 : 2 + 2 * COUNT : 2]
    return toys.dataset(pool.points[rows], pool.labels[rows])


CLOUDS = near_the_boundary()
every_attack = pytest.mark.parametrize("name", registry.ATTACKS)


def build(name, **settings):
    return registry.build(name, surrogates=[MODEL], autoencoder=AUTOENCODER, **SMALL.get(name, {}), **settings)


@jax.jit
def _batched(attack, keys):
    run = functools.partial(evaluation.run, attack, MODEL, max_queries=QUERIES)
    return jax.vmap(run)(keys, CLOUDS.points, CLOUDS.labels)


@functools.cache
def batched(name, **settings):
    return jax.device_get(_batched(build(name, **settings), KEYS))


@every_attack
@pytest.mark.parametrize("epsilon", [0.0, 0.02, 0.07])
def test_the_budget_is_kept_and_success_is_real(name, epsilon):
    found = batched(name, epsilon=epsilon)
    anchors = np.take_along_axis(CLOUDS.points, found.source[..., None], axis=1)
    assert np.abs(found.adversarial - anchors).max() <= epsilon
    np.testing.assert_array_equal(found.success, np.argmax(jax.vmap(MODEL)(found.adversarial), 1) != CLOUDS.labels)


@every_attack
def test_settings_change_without_recompiling_and_the_same_key_gives_the_same_result(name):
    first = batched(name, epsilon=0.07)
    compiled = _batched._cache_size()
    _batched(build(name, epsilon=0.03), KEYS)
    again = _batched(build(name, epsilon=0.07), KEYS)
    assert _batched._cache_size() == compiled
    jax.tree.map(np.testing.assert_array_equal, first, jax.device_get(again))


@every_attack
def test_alone_equals_batched_and_the_target_is_asked_exactly_as_often_as_counted(name):
    attack, asked = build(name), []

    def target(points, key=None):
        jax.debug.callback(lambda cloud: asked.append(cloud), points)
        return MODEL(points)

    alone = jax.jit(lambda *cloud: evaluation.run(attack, target, *cloud, max_queries=QUERIES))
    together, agreeing = batched(name, epsilon=0.07), 0
    for row in range(COUNT):
        asked.clear()
        found = jax.block_until_ready(alone(KEYS[row], CLOUDS.points[row], CLOUDS.labels[row]))
        jax.effects_barrier()
        # The driver grades a transfer attack with two calls of its own, whose answers the attack never sees.
        assert (len(asked), found.queries) == ((found.queries,) * 2 if attack.asks else (2, 0))
        assert found.queries <= QUERIES
        # Add's points start tied with clean ones in every maximum, so rounding decides which of them move.
        close = name == "add" or np.allclose(found.adversarial, together.adversarial[row], atol=1e-3)
        agreeing += close and (found.source == together.source[row]).all() and found.success == together.success[row]
    # Rounding differs under vmap, and can tip a choice in an occasional cloud.
    assert agreeing >= COUNT * 2 // 3


@every_attack
def test_the_state_keeps_its_shapes_and_each_preset_builds(name):
    def shapes(tree):
        return jax.tree.map(lambda leaf: (leaf.shape, leaf.dtype), tree)

    attack = build(name)
    state = jax.eval_shape(attack.init, KEYS[0], CLOUDS.points[0], CLOUDS.labels[0])
    proposed, candidate = jax.eval_shape(attack.propose, state)
    assert shapes(state) == shapes(proposed) == shapes(jax.eval_shape(attack.observe, proposed, jnp.zeros(4)))
    assert (candidate.points.shape == CLOUDS.points[0].shape) == attack.one_to_one
    for preset in registry.ATTACKS[name].presets:
        assert build(name, preset=preset).one_to_one == attack.one_to_one
        assert registry.ATTACKS[name].max_queries(preset) >= 2


@pytest.mark.parametrize("name", [name for name in registry.ATTACKS if name not in ("none", "noise")])
def test_more_flips_than_noise_of_the_same_size(name):
    found = batched(name, epsilon=0.07)
    chamfer = float(np.mean(jax.vmap(losses.chamfer)(found.adversarial, CLOUDS.points)))
    assert found.success.sum() > batched("noise", max_chamfer=chamfer).success.sum()


def test_no_attack_changes_nothing():
    np.testing.assert_array_equal(batched("none", epsilon=0.07).adversarial, CLOUDS.points)
