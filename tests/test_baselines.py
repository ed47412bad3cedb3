"""Each baseline against a plain statement of its definition."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.tree_util import Partial

from ggjax import attacks, geometry, losses
from ggjax.attacks import registry, spectrum, transfer
from ggjax.errors import InputError

KEY = jax.random.key(0)
RANDOM = np.random.default_rng(0)
SPHERE = jnp.asarray(geometry.unit(RANDOM.normal(size=(96, 3)).astype(np.float32)))
SLOPE = jnp.asarray(RANDOM.normal(size=SPHERE.shape), jnp.float32)


def _linear(offset, points, key=None):
    """Its margin for class 0 is `offset` on the sphere, and has the gradient `SLOPE`."""
    return jnp.array([offset + jnp.sum(SLOPE * (points - SPHERE)), 0.0, -5.0])


def _pooling(weights, points, key=None):
    return jnp.tanh(points @ weights[0]).max(0) @ weights[1]


POOLING = Partial(_pooling, tuple(jnp.asarray(RANDOM.normal(size=s), jnp.float32) for s in [(3, 48), (48, 4)]))
POOLED_LABEL = int(POOLING(SPHERE).argmax())


def linear(offset):
    return Partial(_linear, offset)


@jax.jit
def craft(attack, label=0):
    return attack.craft(KEY, SPHERE, jnp.int32(label))


def test_adam_equals_optax_with_a_swept_rate():
    def two_steps(rate):
        params, state = SPHERE, attacks.adam_init(SPHERE)
        for _ in range(2):
            params, state = attacks.adam_step(params, params * SLOPE, state, rate)
        return params

    rates = [0.01, 0.3]
    for rate, found in zip(rates, jax.jit(jax.vmap(two_steps))(jnp.array(rates)), strict=True):
        optimizer = optax.adam(rate)
        params, state = SPHERE, optimizer.init(SPHERE)
        for _ in range(2):
            updates, state = optimizer.update(params * SLOPE, state)
            params = params + updates
        np.testing.assert_allclose(found, params, atol=1e-5)


@pytest.mark.parametrize("factory", [attacks.pgd, attacks.ifgsm])
def test_sign_steps_reach_the_best_corner_of_a_linear_model(factory):
    np.testing.assert_allclose(craft(factory(linear(8.0))).points, SPHERE - 0.07 * np.sign(SLOPE), atol=1e-5)


def test_sign_steps_lower_the_margin_unless_told_to_raise_the_cross_entropy():
    def three_ways(points, key=None):
        """The strongest rival grows with x. The other two together fall faster."""
        x = points[0, 0] - SPHERE[0, 0]
        return jnp.array([5.0, 0.5 + x, -2 * x, -2 * x])

    default, published = (craft(attacks.ifgsm(Partial(three_ways), preset=name)) for name in ("default", "published"))
    assert default.points[0, 0] > SPHERE[0, 0] > published.points[0, 0]


def test_only_pgd_starts_at_random():
    assert losses.linf(craft(attacks.ifgsm(linear(8.0), travel=0)).points, SPHERE) == 0
    assert np.std(craft(attacks.pgd(linear(8.0), travel=0)).points - SPHERE) == pytest.approx(0.07 / 3**0.5, rel=0.1)


def test_siadv_steps_along_the_surface_and_rests_once_it_has_won():
    moves = craft(attacks.siadv(linear(0.1), preset="published")).points - SPHERE
    assert np.sqrt(np.mean(moves**2)) == pytest.approx(0.007, rel=1e-3)
    assert np.abs((moves * geometry.normals(SPHERE)).sum(-1)).max() < 1e-6
    assert (moves * SLOPE).sum() < -0.1


def test_siadv_shrinks_its_steps():
    moves = craft(attacks.siadv(linear(50.0), steps=2, step_size=1e-4, decay=0.25)).points - SPHERE
    assert np.sqrt(np.mean(moves**2)) == pytest.approx(1e-4 + 0.5e-4, rel=1e-2)


def test_saliency_equals_really_dropping_points():
    alive = np.arange(len(SPHERE))
    for count in (3, 3, 1):
        points = np.asarray(SPHERE)[alive]
        gradient = np.asarray(jax.jit(transfer.loss_gradient)(POOLING, KEY, points, POOLED_LABEL))
        offsets = points - np.sort(points, axis=0)[(len(points) - 1) // 2]
        scores = -np.linalg.norm(offsets, axis=1) * (offsets * gradient).sum(1)
        alive = np.delete(alive, np.argsort(-scores)[:count])
    found = craft(attacks.saliency(POOLING, dropped=7, per_round=3), POOLED_LABEL)
    np.testing.assert_array_equal(found.source, alive)
    np.testing.assert_array_equal(found.points, SPHERE[alive])


def test_add_keeps_the_clean_points_and_bisection_finds_a_weight_that_works():
    def added(rounds):
        return craft(attacks.add(POOLING, preset="published", added=24, rounds=rounds, steps=60), POOLED_LABEL).points

    assert losses.margin(POOLING(added(1)), POOLED_LABEL) > 0
    found = added(12)
    assert losses.margin(POOLING(found), POOLED_LABEL) < 0
    np.testing.assert_array_equal(found[: len(SPHERE)], SPHERE)


@pytest.mark.parametrize("points", [SPHERE, SPHERE * jnp.array([1, 0.1, 0])], ids=["sphere", "flat"])
def test_low_pass_equals_the_eigendecomposition(points):
    squared = np.square(np.asarray(points, np.float64)[:, None] - np.asarray(points)).sum(-1)
    joined = np.argsort(np.argsort(squared, axis=1), axis=1) < 12
    adjacency = np.exp(-squared) * (joined | joined.T)
    vectors = np.linalg.eigh(np.diag(adjacency.sum(1)) - adjacency)[1][:, :20]
    np.testing.assert_allclose(spectrum.low_pass(spectrum.laplacian(points, 12), 20), vectors @ vectors.T, atol=5e-3)


def test_low_pass_stays_a_filter_when_eigenvalues_tie():
    values = np.linalg.eigvalsh(spectrum.low_pass(spectrum.laplacian(jnp.zeros_like(SPHERE), 12), 20))
    assert values.min() > -0.01 and values.max() < 1.01


def test_advpc_fools_both_views_and_its_published_form_distorts_least():
    shifted = Partial(lambda points, key=None: points + 0.01 * jnp.sign(SLOPE))
    model = linear(1.0)
    least = craft(attacks.advpc(model, shifted, least_distorted=True)).points
    last = craft(attacks.advpc(model, shifted)).points
    assert losses.margin(model(shifted(least)), 0) < 0
    assert losses.l2(least, SPHERE) < losses.l2(last, SPHERE) / 2
    capped = craft(attacks.advpc(model, shifted, radius=0.05)).points
    assert geometry.safe_norm(capped - SPHERE).max() == pytest.approx(0.05, rel=1e-4)


def test_l3a_moves_only_the_patches():
    moves = craft(attacks.l3a(linear(3.0), patches=3, patch_radius=0.5)).points - SPHERE
    centres = np.argsort(-np.linalg.norm(SLOPE, axis=1))[:3]
    inside = (np.linalg.norm(SPHERE[:, None] - SPHERE[centres], axis=-1) <= 0.5).any(1)
    np.testing.assert_array_equal(np.abs(moves).max(1) > 0, inside)
    assert (moves * SLOPE).sum() < -1


def test_l3a_does_not_stall_where_the_probabilities_are_flat():
    def fall(preset):
        return -(SLOPE * (craft(attacks.l3a(linear(30.0), preset=preset, epsilon=0.07)).points - SPHERE)).sum()

    assert fall("default") > 10 and fall("published") < 1


@pytest.mark.parametrize("chamfer", [0.0002, 0.003])
def test_noise_has_the_chamfer_distance_asked_for(chamfer):
    found = losses.chamfer(craft(attacks.noise(max_chamfer=chamfer)).points, SPHERE)
    assert chamfer * 0.99 < found <= chamfer


def probe(attack, target):
    """All of an attack's trials, until it says that it has no more."""
    propose, observe, target = jax.jit(attack.propose), jax.jit(attack.observe), jax.jit(target)
    state, trials = observe(attack.init(KEY, SPHERE, jnp.int32(0)), target(SPHERE)), []
    while True:
        state, candidate = propose(state)
        trials.append(np.asarray(candidate.points) - np.asarray(SPHERE))
        state = observe(state, target(candidate.points))
        if candidate.last:
            return state.kept, np.array(trials)


def test_simba_finds_the_best_corner_with_one_query_for_each_lucky_guess():
    kept, trials = probe(attacks.simba(), linear(50.0))
    np.testing.assert_allclose(kept, -0.07 * np.sign(SLOPE), atol=1e-6)
    assert len(trials) - (SLOPE < 0).sum() - 2 * (SLOPE > 0).sum() in (0, 1)


def test_a_first_trial_that_does_not_help_is_not_kept():
    kept, trials = probe(attacks.simba(), lambda points: jnp.array([1.0, 0.0]))
    assert not kept.any() and len(trials) == 6 * len(SPHERE)


def test_simba_pp_probes_the_coordinates_that_have_a_gradient():
    surrogate = Partial(lambda points, key=None: jnp.array([points[5, 2] + points[40, 0], 0.0]))
    _, trials = probe(attacks.simba_pp(surrogate), linear(50.0))
    assert np.argwhere(trials.any(0)).tolist() == [[5, 2], [40, 0]]


def test_siadv_query_visits_points_by_their_tangential_gradient():
    _, trials = probe(attacks.siadv_query(linear(50.0), preset="published"), linear(50.0))
    descent = -np.asarray(geometry.tangential(SLOPE, geometry.normals(SPHERE)))
    sizes = np.linalg.norm(descent, axis=1)
    expected = np.zeros_like(descent)
    for trial, point in zip(trials[:10], np.argsort(-sizes), strict=False):
        expected[point] = 0.32 * descent[point] / sizes[point]
        np.testing.assert_allclose(trial, expected, atol=1e-5)


def test_several_surrogates_average_their_log_probabilities():
    surrogate = registry.build("pgd", surrogates=[linear(1.0), linear(4.0)]).surrogate
    np.testing.assert_allclose(surrogate(SPHERE), jax.nn.log_softmax(linear(2.5)(SPHERE)), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("fgsm", {}, "unknown attack 'fgsm'; choose from .*pgd"),
        ("pgd", {"preset": "paper"}, "choose from default, published"),
        ("pgd", {"step": 3}, "unknown pgd setting 'step'; choose from .*steps"),
        ("pgd", {"steps": 0}, "steps must be a whole number"),
        ("pgd", {"steps": 2.5}, "steps must be a whole number"),
        ("pgd", {"epsilon": -1}, "epsilon must be a number of at least 0"),
        ("pgd", {"epsilon": float("nan")}, "epsilon must be a number of at least 0"),
        ("aof", {"least_distorted": "no"}, "must be True or False"),
        ("pgd", {"surrogates": []}, "pgd needs a surrogate"),
        ("advpc", {}, "advpc needs an autoencoder"),
    ],
)
def test_bad_settings_are_named(name, arguments, message):
    with pytest.raises(InputError, match=message):
        registry.build(name, **{"surrogates": [POOLING], **arguments})


@pytest.mark.parametrize("name", ["saliency", "add", "aof", "l3a"])
def test_too_few_points_are_refused(name):
    with pytest.raises(InputError, match="lower `"):
        registry.build(name, surrogates=[POOLING]).craft(KEY, SPHERE[:40], jnp.int32(0))
