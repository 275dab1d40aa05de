"""The options that decide a result, checked once and then frozen."""

from __future__ import annotations

from dataclasses import dataclass

from dpfci.engines.kinds import KINDS, Kind, KindName, Method

TIE = 1e-12
"""A value this close to a threshold equals it."""


@dataclass(frozen=True)
class Options:
    """The options say what to mine. Items are codes of the database, and `min_support` is a count."""

    min_support: int = 1
    min_probability: float = 0.8
    kind: KindName = "closed"
    min_expected_support: float | None = None
    method: Method = "auto"
    epsilon: float = 0.01
    delta: float = 1e-6
    seed: int = 0
    min_length: int = 1
    max_length: int | None = None
    include: tuple[int, ...] = ()
    exclude: tuple[int, ...] = ()
    top_k: int | None = None

    @property
    def traits(self) -> Kind:
        return KINDS[self.kind]

    @property
    def columns(self) -> list[str]:
        """Return the names of the result's columns that follow `itemset`."""
        tail = ["frequent_probability"] if self.min_expected_support is None else []
        return ["count", "expected_support", *tail, *self.traits.columns]

    @property
    def definition(self) -> str:
        """Return a phrase that says which itemsets are asked for."""
        if self.min_expected_support is not None:
            return f"{self.kind}: expected support >= {self.min_expected_support:.15g}"
        model = ", Poisson approximation" if self.method == "poisson" else ""
        return (
            f"{self.kind}{model}: {self.traits.definition.format(s=self.min_support, t=self.min_probability)}"
        )
