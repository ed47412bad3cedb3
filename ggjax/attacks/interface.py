"""What an attack is: three pure functions over a state. It never holds the target; the driver asks for it."""

from typing import Any, ClassVar, NamedTuple

from jaxtyping import Array, Bool, Float, Int

from ggjax.types import Cloud, Key, Scalar, Scores, pytree

EPSILON = 0.07
"""The paper's limit on the move of each coordinate."""


class Candidate(NamedTuple):
    """A cloud to show the target. Its size is fixed per attack."""

    points: Float[Array, "m 3"]
    source: Int[Array, "m"]
    """The clean point that each point came from; the budget is measured from there."""
    last: Bool[Array, ""]
    """The attack has nothing to propose after this."""


@pytree
class Attack:
    """The driver calls `init`, `observe` with the clean cloud's scores, then `propose` and `observe` in turn.

    An attack with `asks = False` is a transfer attack: it proposes once, observes nothing and costs 0 queries.
    """

    epsilon: Scalar = EPSILON
    """The driver clips every coordinate to within this of its source."""
    max_chamfer: Scalar = float("inf")
    """The driver shrinks a candidate's moves until its Chamfer distance is within this."""
    max_hausdorff: Scalar = float("inf")
    """The same for the Hausdorff distance."""
    confidence: Scalar = 0.0
    """The driver stops only once the target's margin is below `-confidence`; such a candidate beats all others."""
    refines: Array | bool = False
    """The driver goes on after a success, until `last`, and keeps the least distorted one."""

    one_to_one: ClassVar[bool] = True
    """Each clean point gives one adversarial point. False where points are dropped or added, which leaves no L2."""

    @property
    def asks(self) -> bool:
        """Whether the attack sees the target's answers. It may depend on static fields only."""
        return True

    def init(self, key: Key, points: Cloud, label: Int[Array, ""]) -> Any:
        """The state for one clean cloud."""
        raise NotImplementedError

    def propose(self, state: Any) -> tuple[Any, Candidate]:
        """Does all surrogate work for the next candidate."""
        raise NotImplementedError

    def observe(self, state: Any, scores: Scores) -> Any:
        """Takes in the target's log-probabilities for the last candidate, or at first for the clean cloud."""
        return state
