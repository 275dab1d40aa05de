"""The kinds of itemset. All that tells one from another, outside its search, is its entry here."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

KindName = Literal["closed", "support-closed", "frequent", "maximal"]
Method = Literal["auto", "exact", "sample", "poisson"]


@dataclass(frozen=True, kw_only=True)
class Kind:
    name: KindName
    definition: str
    """The definition is a phrase, with `{s}` for `min_support` and `{t}` for `min_probability`."""
    left_out: str = ""
    """This sentence tells a newcomer which frequent itemsets are not of this kind."""
    absorption: str = ""
    """This describes the value shown beside an absorbing item. It is empty if no item absorbs."""
    by_worlds: bool = False
    """This is true if absorption is judged in each possible world, and not by supports."""
    methods: tuple[Method, ...] = ("auto", "exact", "poisson")
    columns: tuple[str, ...] = ()
    """A result has these columns, beyond those that every kind has."""
    rank: Literal["expected_support", "probabilistic_support"] = "expected_support"
    """`top_k` ranks by this column. If it is the probabilistic support, an absorber must keep that."""
    exceeds: bool = False
    """This is true if a probability must be above `min_probability`, and not merely reach it."""
    nested: bool = True
    """This is true if lowering `min_support` loses no itemset."""
    default_for_item_probabilities: bool = True
    laxer: KindName | None = None
    """This kind is suggested when some itemsets are frequent, but none qualifies."""

    @property
    def ranks_by_mean(self) -> bool:
        return self.rank == "expected_support"

    def check_in(self, kernels: Container[Kind], search: str) -> None:
        """Raise unless a search's table of kernels has an entry for this kind."""
        if self not in kernels:
            raise NotImplementedError(f"the {search} search has no kernel for kind {self.name!r}")


_FREQUENT = "P(support >= {s}) >= {t}"

CLOSED = Kind(
    name="closed",
    definition="P(support >= {s} and closed) > {t}",
    left_out="A set is left out if some further item may well come with it every time.",
    absorption="the probability that it is frequent and never occurs without the item",
    by_worlds=True,
    methods=("auto", "exact", "sample"),
    columns=("probability", "error", "method"),
    exceeds=True,
    default_for_item_probabilities=False,
    laxer="support-closed",
)
SUPPORT_CLOSED = Kind(
    name="support-closed",
    definition=f"{_FREQUENT}, and every superset has a lower probabilistic support",
    left_out="A set is left out if it can take a further item and still reach as many transactions.",
    absorption="the probabilistic support that it keeps with the item",
    columns=("probabilistic_support",),
    rank="probabilistic_support",
)
FREQUENT = Kind(name="frequent", definition=_FREQUENT)
MAXIMAL = Kind(
    name="maximal",
    definition=f"{_FREQUENT}, and no superset is frequent",
    left_out="A set is left out if it is part of a larger one that is that common too.",
    absorption="the probability that it is still frequent with the item",
    nested=False,
)

KINDS: dict[str, Kind] = {kind.name: kind for kind in (CLOSED, SUPPORT_CLOSED, FREQUENT, MAXIMAL)}
"""The default kind is the first here that is allowed as the default for the data."""

BY_EXPECTED_SUPPORT = FREQUENT
"""`min_expected_support` finds only this kind."""
