"""Synthetic uncertain data: Quest rows with drawn probabilities, in memory or as a text file."""

from __future__ import annotations

import contextlib
import gzip
import numbers
import os
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.plain import PlainDatabase
from dpfci.errors import InputError
from dpfci.generator import quest
from dpfci.readers import files
from dpfci.readers.draft import Draft
from dpfci.storage.places import Place, writing
from dpfci.storage.whole import WholeFile

_DEFAULTS = {"gaussian": (0.8, 0.1), "uniform": (0.5, 1 / 12)}
_STEPS = 10_000
"""Probabilities have four decimals, so that a file holds exactly the database."""


def draw_probabilities(
    count: int,
    mean: float | None = None,
    variance: float | None = None,
    distribution: str = "gaussian",
    seed: int | np.random.Generator = 0,
) -> NDArray[np.float64]:
    """Four decimals each. A draw outside (0, 1] is drawn again, which moves the mean and the variance.

    By default, `gaussian` has mean 0.8 and variance 0.1, and `uniform` covers (0, 1].
    """
    if distribution not in _DEFAULTS:
        raise InputError(f"`distribution` must be gaussian or uniform, not {distribution!r}")
    mean = _DEFAULTS[distribution][0] if mean is None else mean
    variance = _DEFAULTS[distribution][1] if variance is None else variance
    if not (isinstance(mean, numbers.Real) and 1 / _STEPS <= mean <= 1):
        raise InputError(f"`mean` must be from {1 / _STEPS} to 1, not {mean!r}")
    if not (isinstance(variance, numbers.Real) and 0 <= variance <= 1):
        raise InputError(f"`variance` must be from 0 to 1, not {variance!r}")
    random = np.random.default_rng(seed)
    kept = np.empty(0)
    while missing := count - len(kept):
        if distribution == "gaussian":
            draws = random.normal(mean, variance**0.5, missing)
        else:
            draws = mean + (3 * variance) ** 0.5 * random.uniform(-1, 1, missing)
        kept = np.concatenate([kept, draws.compress((draws > 0.5 / _STEPS) & (draws <= 1))])
    return np.rint(kept * _STEPS) / _STEPS


class Synthetic:
    """The rows of a name and seed, with probabilities `on` the rows or the items. Take them once."""

    def __init__(self, name: str, on: str, seed: Any, **spread: Any) -> None:
        if on not in ("rows", "items"):
            raise InputError(f"`on` must be rows or items, not {on!r}")
        if not isinstance(seed, numbers.Integral) or seed < 0:
            raise InputError(f"`seed` must be a whole number from 0 up, not {seed!r}")
        for_rows, for_probabilities = np.random.default_rng(int(seed)).spawn(2)
        draw_probabilities(0, **spread)
        self._draw = lambda count: draw_probabilities(count, **spread, seed=for_probabilities)
        self._maker = quest.RowMaker(quest.Shape.named(name), for_rows)
        self._labels = arrays.to_arrow(self._maker.numbers).cast(pa.string())
        self._on, self._reading = on, f"generated as {name} with seed {seed}"

    def database(self) -> PlainDatabase:
        return _gather(self._chunks(), self._labels, self._on, self._reading)

    def write(self, output: str | os.PathLike[str] | IO[bytes]) -> None:
        with _opened(output) as stream:
            for text in _spell(self._chunks(), self._labels, self._on):
                stream.write(text)

    def _chunks(self) -> Iterator[_Chunk]:
        for offsets, items in self._maker.chunks():
            yield offsets, items, self._draw(len(offsets) - 1 if self._on == "rows" else len(items))


_Chunk = tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float64]]
"""Some rows' offsets, codes and probabilities."""


def _gather(chunks: Iterator[_Chunk], labels: pa.Array, on: str, reading: str) -> PlainDatabase:
    lengths, all_items, all_probabilities = map(arrays.Growing, (np.int32, np.int32, np.float64))
    used = np.zeros(len(labels), bool)
    for offsets, items, probabilities in chunks:
        used[items] = True
        lengths.add(np.diff(offsets))
        all_items.add(items)
        all_probabilities.add(probabilities)
    items = all_items.array
    if not used.all():
        labels = labels.take(arrays.to_arrow(np.flatnonzero(used)))
        items = (np.cumsum(used, dtype=np.int32) - 1)[items]
    probabilities = all_probabilities.array
    return Draft(
        offsets=arrays.offsets_of(lengths.array),
        items=items,
        labels=labels,
        place=str,
        row_probabilities=probabilities if on == "rows" else None,
        item_probabilities=probabilities if on == "items" else None,
        reading=reading,
    ).finish()


def _spell(chunks: Iterator[_Chunk], labels: pa.Array, on: str) -> Iterator[pa.Buffer]:
    """Lines in the dpfci or the Peterson form, put together from a table of all their possible pieces."""
    values = [f"{step / _STEPS:g}" for step in range(_STEPS + 1)]
    if on == "rows":
        endings = [f": {value}\n" for value in values]
    else:
        endings = [value + end for value in values for end in " \n"]
    pieces = arrays.strings_of(
        [label + (" " if on == "rows" else ":") for label in labels.to_pylist()] + endings
    )
    for offsets, items, probabilities in chunks:
        steps = np.rint(probabilities * _STEPS).astype(np.int32)
        if on == "rows":
            order = np.insert(items, offsets[1:], len(labels) + steps)
        else:
            order = np.column_stack([items, len(labels) + 2 * steps])
            order[offsets[1:] - 1, 1] += 1
        text = pieces.take(arrays.to_arrow(order.ravel()))
        yield text.buffers()[2][: np.frombuffer(text.buffers()[1], np.int32)[len(text)]]


@contextlib.contextmanager
def _opened(output: Any) -> Iterator[Any]:
    """A stream to a file that appears whole or not at all."""
    if hasattr(output, "write"):
        yield output
        return
    name = os.fspath(output)
    if files.suffix(name) in files.TABLES or name.endswith(("/", os.sep)):
        raise InputError(f"`output` {name}: generated data is text. Name a file like data.txt or data.txt.gz")
    place = Place.of(name)
    with contextlib.ExitStack() as stack:
        if os.path.exists(name) and not os.path.isfile(name):  # A device or a pipe cannot be replaced.
            stack.enter_context(writing(place))
            with writing(place, InputError):
                file: IO[bytes] = stack.enter_context(open(name, "wb"))
        else:
            file = stack.enter_context(WholeFile(place))
        yield stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0)) if place.is_gzip else file
