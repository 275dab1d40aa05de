"""Reading other data for known items. Bins of equal counts would fall elsewhere in it, and match nothing."""

from __future__ import annotations

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dpfci.errors import InputError
from dpfci.readers.advice import Loaded
from dpfci.readers.loading import load
from dpfci.readers.reading import Reading
from dpfci.wording import printable

_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?(?:e[-+][0-9]+)?"
_BIN = rf"^(.*)=(?:\((-inf)|\[({_NUMBER})), ({_NUMBER}|inf)\)$"

Bins = dict[str, set[tuple[float, float]]]
"""By column, the ends of its bins."""


def load_alike(source: Any, reading: Reading, items: Iterable[Any]) -> Loaded:
    """Read the source, and cut each column that has bins among the items at the same edges."""
    loaded, known = load(source, reading), bins_among(items)
    if not known:
        return loaded
    explicit, own = loaded.reading, _bins_in(loaded.database.labels)
    given = dict(reading.bins) if isinstance(reading.bins, tuple) else {}
    changed = {
        name: _edges(known[str(name)])
        for name in (explicit.settled.columns if explicit.settled else ())
        if str(name) in known
        and name not in explicit.ignore
        and not isinstance(given.get(name), tuple)
        and (str(name) not in own or _clash(known[str(name)], own[str(name)]))
    }
    if changed and explicit.layout in ("attributes", "matrix") and not explicit.quantity:
        cuts = dict(explicit.bins if isinstance(explicit.bins, tuple) else ()) | changed
        loaded = load(source, replace(reading, layout="attributes", bins=tuple(cuts.items())))
        own = _bins_in(loaded.database.labels)
    for name in sorted(known.keys() & own.keys()):
        if _clash(known[name], own[name]):
            edges = ", ".join(f"{edge!r}".removesuffix(".0") for edge in _edges(known[name]))
            raise InputError(
                printable(f"column {name!r} is cut into other bins here than in the itemsets: ")
                + f"give the table itself, or read it with `bins` at {edges}"
            )
    return loaded


def bins_among(items: Iterable[Any]) -> Bins:
    bins: Bins = defaultdict(set)
    for item in items:
        if isinstance(item, str) and (match := re.match(_BIN, item)):
            bins[match[1]].add((float(match[2] or match[3]), float(match[4])))
    return bins


def _bins_in(labels: pa.Array) -> Bins:
    texts = labels.cast(pa.string())
    return bins_among(texts.filter(pc.match_substring_regex(texts, _BIN)).to_pylist())


def _edges(bins: set[tuple[float, float]]) -> tuple[float, ...]:
    return tuple(sorted(set(filter(math.isfinite, itertools.chain(*bins)))))


def _clash(some: set[tuple[float, float]], others: set[tuple[float, float]]) -> bool:
    """Whether two bins overlap without being the same."""
    return any(left[1] > right[0] for left, right in itertools.pairwise(sorted(some | others)))
