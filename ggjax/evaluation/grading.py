"""Grades attacked clouds by fresh queries that no attack sees, and turns them into records."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ggjax import losses
from ggjax.evaluation import steps
from ggjax.evaluation.journal import records
from ggjax.evaluation.lanes import padded
from ggjax.evaluation.search import Found, Start
from ggjax.evaluation.victims import Victim

_RETEST = 0x7E57
"""Folded into a cloud's key, to set the retest's draws apart from the attack's."""


class Grader:
    """Grades up to one batch at a time."""

    def __init__(self, victim: Victim) -> None:
        self.victim = victim
        self._measure = victim.lane.map(_measure)

    def __call__(self, start: Start, found: Found, *, asks: bool, one_to_one: bool) -> np.ndarray:
        victim, count = self.victim, len(found.task)
        live = np.arange(count)
        batch = padded((found.points, found.source, start.clean, start.seed, start.place), victim.lane.width)
        distances, shuffled, keys = self._measure(live, *batch)
        scores = victim.ask(live, batch[0])[:count]
        retest = victim.ask(live, shuffled, keys)[:count]
        # A JAX target is a pure function; a user's is asked about the clean cloud again.
        again = victim.ask(live, batch[2])[:count] if victim.external else start.scores
        chamfer, hausdorff, l2, linf = np.asarray(distances)[:count].T

        predictions = scores.argmax(1).astype(np.int32)
        first = np.where(found.success_queries == steps.NEVER, found.queries, found.success_queries)
        return records(
            task=found.task,
            adversarial=found.points,
            source=found.source,
            labels=start.label,
            clean_predictions=start.scores.argmax(1).astype(np.int32),
            predictions=predictions,
            retest_predictions=retest.argmax(1).astype(np.int32),
            scores=scores,
            queries=found.queries,
            success_queries=np.where(predictions != start.label, first, steps.NEVER).astype(np.int32),
            grading_queries=np.full(count, 2 + (not asks) + victim.external, np.int32),
            chamfer=chamfer,
            hausdorff=hausdorff,
            l2=l2 if one_to_one else np.full_like(l2, np.nan),
            linf=linf,
            repaired=found.repaired,
            unstable=differ(again, start.scores),
        )


def differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each row of two batches of log-probabilities, whether they are further apart than rounding explains."""
    return ~np.isclose(first, second, rtol=1e-3, atol=1e-3).all(1)


def _measure(points: Any, source: Any, clean: Any, seed: Any, place: Any) -> tuple[Any, Any, Any]:
    anchors = clean[source]
    distances = *losses.chamfer_and_hausdorff(points, clean), losses.l2(points, anchors), losses.linf(points, anchors)
    shuffle_key, retest_key = jax.random.split(jax.random.fold_in(steps.cloud_key(seed, place), _RETEST))
    return jnp.stack(distances), jax.random.permutation(shuffle_key, points), retest_key
