"""The options that decide a result, checked once and then frozen."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Kind = Literal["closed", "support-closed", "frequent", "maximal"]
Method = Literal["auto", "exact", "sample", "poisson"]

TIE = 1e-12
"""A value this close to a threshold equals it."""


@dataclass(frozen=True)
class Options:
    """What to mine. Items are codes of the database, and `min_support` is a count."""

    min_support: int = 1
    min_probability: float = 0.8
    kind: Kind = "closed"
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
    def columns(self) -> list[str]:
        """The result's columns that follow `itemset`."""
        columns = ["count", "expected_support"]
        if self.min_expected_support is None:
            columns.append("frequent_probability")
        if self.kind == "closed":
            columns += ["probability", "error", "method"]
        if self.kind == "support-closed":
            columns.append("probabilistic_support")
        return columns
