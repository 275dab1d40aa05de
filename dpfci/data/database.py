"""The uncertain transactions, stored by row as integer codes.

The readers build on this module, and the kernels need numba, so the methods import them on first use.
"""

from __future__ import annotations

import bisect
import hashlib
import html
import numbers
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from dpfci.data.wording import counted, summary
from dpfci.errors import InputError

_ROWS_SHOWN, _ITEMS_SHOWN = 10, 20


@dataclass(frozen=True, eq=False, repr=False)
class Database:
    """Row `r` holds `items[offsets[r]:offsets[r + 1]]`: distinct codes, in any order.

    Code `c` stands for `labels[c]`, and the labels are sorted, so sorted codes give sorted labels.
    Every array is contiguous.
    """

    offsets: NDArray[np.int64]
    items: NDArray[np.int32]
    labels: pa.Array
    """All `string` or all `int64`. A label may be in no row, as when its probability is always 0."""
    row_probabilities: NDArray[np.float64]
    """One for each row, in [0, 1]. All 1 for certain data and for item probabilities."""
    item_probabilities: NDArray[np.float64] | None = None
    """One for each entry of `items`, in (0, 1], or None."""
    row_ids: pa.Array | None = None
    """The user's own names for the rows, if the input had any."""
    reading: str = ""
    """One line on how the input was read."""

    @staticmethod
    def from_rows(rows: Iterable[Iterable[Any]], probabilities: Iterable[float] | None = None) -> Database:
        """Rows of strings or of integers. Each exists with its probability; with none given, for certain."""
        from dpfci.data import objects

        return objects.from_rows(rows, probabilities)

    @staticmethod
    def from_items(
        rows: Iterable[Mapping[Any, float] | Iterable[tuple[Any, float]]], duplicates: str = "error"
    ) -> Database:
        """Rows that give each of their items a probability, as dicts or as (item, probability) pairs."""
        from dpfci.data import objects

        return objects.from_items(rows, duplicates)

    @staticmethod
    def from_frame(frame: Any, *, labels: Iterable[Any] | None = None, **options: Any) -> Database:
        """A pandas, Polars, Arrow or Dask frame, with the options of `read`; or a numpy or scipy matrix.

        A matrix's items are its column numbers, or `labels`. Its `row_probability` is an array.
        """
        from dpfci.data import loading

        return loading.from_frame(frame, labels, **options)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def describe(self, **options: Any) -> Any:
        """Size, probabilities, the commonest items, and rough counts of results at several supports."""
        from dpfci.description import describe

        return describe(self, **options)

    def codes(self, labels: Iterable[Any]) -> tuple[int, ...]:
        """The code of each label, in the order given. An integer and its digits name the same item."""
        return tuple(self._code(label) for label in labels)

    def _code(self, label: Any) -> int:
        wanted: str | int | None = None
        if isinstance(label, str | numbers.Integral):
            if not pa.types.is_integer(self.labels.type):
                wanted = str(label)
            elif re.fullmatch(r"-?[0-9]{1,19}", str(label)):
                wanted = int(label)
        if wanted is not None:
            code = bisect.bisect_left(self.labels, wanted, key=lambda known: known.as_py())
            if code < len(self.labels) and self.labels[code].as_py() == wanted:
                return code
        examples = ", ".join(map(repr, self.labels[:3].to_pylist()))
        raise InputError(
            f"item {label!r} is not in the data" + (examples and f", whose items look like {examples}")
        )

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the labels, rows and probabilities."""
        digest = hashlib.sha256(repr((len(self), len(self.items), self.labels.to_pylist())).encode())
        for array in (self.offsets, self.items, self.row_probabilities, self.item_probabilities):
            if array is not None:
                digest.update(array.data)
        return digest.hexdigest()

    @cached_property
    def _item_totals(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        from dpfci.data import holders

        return holders.item_totals(self)

    @property
    def item_counts(self) -> NDArray[np.int64]:
        """By code, the rows that hold the item with a probability above 0."""
        return self._item_totals[0]

    @property
    def item_expected_supports(self) -> NDArray[np.float64]:
        return self._item_totals[1]

    def holding(self, codes: Iterable[int]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The ascending rows that may hold an itemset, and the probability, above 0, that each does."""
        from dpfci.data import holders

        return holders.holding(self, tuple(codes))

    def expected_supports(self, offsets: ArrayLike, items: ArrayLike) -> NDArray[np.float64]:
        """The expected support of each itemset `items[offsets[i]:offsets[i + 1]]` of distinct codes."""
        from dpfci.data import supports

        bounds = np.asarray(offsets, np.int64)
        return supports.expected_supports(
            self, bounds - bounds[0], np.asarray(items, np.int32)[bounds[0] : bounds[-1]]
        )

    def _summary(self) -> str:
        if self.item_probabilities is not None:
            sort = "item probabilities"
        else:
            sort = "certain" if (self.row_probabilities == 1).all() else "row probabilities"
        return summary(counted(len(self), "transaction"), counted(len(self.labels), "item"), sort)

    def __repr__(self) -> str:
        return f"<Database: {self._summary()}>"

    def _repr_html_(self) -> str:
        lines = ["<tr><th>transaction</th><th>items</th><th>probability</th></tr>"]
        for row in range(min(len(self), _ROWS_SHOWN)):
            entries = range(self.offsets[row], self.offsets[row + 1])
            shown = [
                f"{self.labels[self.items[entry]]}"
                + ("" if self.item_probabilities is None else f" ({self.item_probabilities[entry]:.4g})")
                for entry in entries[:_ITEMS_SHOWN]
            ] + ["…"] * (len(entries) > _ITEMS_SHOWN)
            name = row if self.row_ids is None else self.row_ids[row]
            cells = (str(name), ", ".join(shown), f"{self.row_probabilities[row]:.4g}")
            lines.append("<tr>" + "".join(f"<td>{html.escape(cell)}</td>" for cell in cells) + "</tr>")
        if len(self) > _ROWS_SHOWN:
            lines.append('<tr><td colspan="3">…</td></tr>')
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>Database</b>: {self._summary()}<br>'
            f"{html.escape(self.reading)}</p><table>{''.join(lines)}</table></div>"
        )
