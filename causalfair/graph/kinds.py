"""The six kinds of prejudice, each the failure of one conditional independence."""

from dataclasses import dataclass

from causalfair.errors import CausalFairError, listing, suggestion

KINDS = ("direct", "indirect", "latent", "explainable_direct", "explainable_indirect", "explainable_latent")
DECISION_KINDS = ("indirect", "explainable_indirect", "direct", "explainable_direct")
LATENT_KINDS = ("latent", "explainable_latent")
FAMILIES = DECISION_KINDS, LATENT_KINDS  # Each has a significance level of its own.


@dataclass(frozen=True)
class Independence:
    """The statement that ``first`` is independent of ``others``, jointly, given ``given``."""

    first: str
    others: tuple[str, ...]
    given: tuple[str, ...] = ()

    def __str__(self) -> str:
        condition = f" given {', '.join(self.given)}" if self.given else ""
        return f"{self.first} is independent of {', '.join(self.others)}{condition}"


def check_kind(kind: str) -> str:
    if kind not in KINDS:
        raise CausalFairError(
            f"{kind!r} is not a kind of prejudice.{suggestion(str(kind), KINDS)} Choose from "
            f"{listing(KINDS)}."
        )
    return kind
