"""A `Contrast` holds the itemsets that set groups apart, and the test that chose them."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.api.application import ItemsetListing
from dpfci.api.foreground import foreground
from dpfci.api.request import CHECKS, READING, probability, refuse_unknown, whole
from dpfci.database.arrays import strings_of, to_arrow
from dpfci.database.plain import PlainDatabase
from dpfci.engines.options import TIE
from dpfci.errors import InputError
from dpfci.readers.loading import Loaded, load
from dpfci.readers.options import ReadOptions
from dpfci.results.batches import CONTRAST_VALUES, contrast_schema, decode, encode
from dpfci.results.labels import show
from dpfci.results.listing import Contents
from dpfci.results.provenance import Provenance, RowCounts
from dpfci.wording import counted, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from dpfci.readers.assemble.groups import RecordGroups

MOST_PERMUTATIONS = 1_000_000
_GROUPS_SHOWN = 5
_SEARCHED = "; searched: "


@dataclass(frozen=True)
class Significance:
    permutations: int = 1000
    alpha: float = 0.05
    seed: int = 0

    @classmethod
    def of(cls, permutations: Any, alpha: Any, seed: Any) -> Significance:
        test = cls(
            whole("permutations", permutations), probability("alpha", alpha), CHECKS["seed"]("seed", seed)
        )
        if test.permutations > MOST_PERMUTATIONS:
            raise InputError(f"`permutations` must be {MOST_PERMUTATIONS:,} at most, not {permutations:,}")
        if test.alpha + TIE < 1 / (1 + test.permutations):
            raise InputError(
                f"with {counted(test.permutations, 'permutation')} the least p-value is "
                f"1/{test.permutations + 1:,}, which is above `alpha` {test.alpha:g}: raise one of the two"
            )
        return test


class Contrast(ItemsetListing):
    """Each row is an itemset, with the group in which it stands out."""

    def __init__(self, contents: Contents, remarks: tuple[str, ...] = ()) -> None:
        super().__init__(contents.schema, contents.rows, contents.counts.rows, contents.provenance)
        self._remarks = remarks

    def summary(self) -> str:
        line, source = counted(len(self), "finding"), self.provenance
        if source:
            line += f" in {counted(source.transactions, 'transaction')} ({source.definition})"
            line += source.narrowing and f" with {source.narrowing}"
        return printable("; ".join(filter(None, [line, *self._remarks, source.reading if source else ""])))

    def evaluate(
        self,
        data: Any,
        by: Any = None,
        *,
        permutations: int = Significance.permutations,
        seed: int = Significance.seed,
        progress: bool | None = None,
        **reading: Any,
    ) -> Contrast:
        """Test the same itemsets, each in its group, on other data. All rows stay, and in the same order.

        The p-values are adjusted over these rows alone. `by` is the same column, unless it is given.
        """
        refuse_unknown(self.evaluate, reading, READING)
        test, source = Significance.of(permutations, 1, seed), self.provenance
        if by is None and (by := source and source.options["by"]) is None:
            raise InputError("give `by`: the column of the groups, or the group of each transaction")
        with foreground():
            database, groups = load_grouped(partial(load, data), by, self._reading(reading))
            absence = self._absence(database.labels)
            places = {str(name).lower(): code for code, name in enumerate(groups.names)}
            places |= {str(name): code for code, name in enumerate(groups.names)}

            def own_groups(batch: pa.RecordBatch) -> NDArray[np.int64]:
                names = list(map(str, decode(batch.select(["group"]))["group"].to_pylist()))
                codes = np.array([places.get(name, places.get(name.lower(), -1)) for name in names], np.int64)
                if codes.min() < 0:
                    raise InputError(
                        f"no transaction of this data is in the group {names[codes.argmin()]!r}: "
                        f"its groups are {show(groups.names[:_GROUPS_SHOWN])}"
                    )
                return codes

            contents = tested(self, database, groups, by, test, progress, own_groups)
        return Contrast(contents, (absence,))

    def plot(self, path: str | os.PathLike[str] | None = None, top: int = 20) -> Figure:
        """Draw the first itemsets beside their shares, groups and p-values, and save to `path` if given."""
        from dpfci.results.plots import checked_top, plot_contrast

        return plot_contrast(self._leading(checked_top(top)), self.summary(), path)

    @property
    def _ranking(self) -> list[str]:
        return []

    @property
    def _facts(self) -> dict[str, Any]:
        return RowCounts(len(self))._asdict()


def _is_name(by: Any) -> bool:
    return isinstance(by, str | int | np.integer) and not isinstance(by, bool)


def _name(by: Any) -> str | int:
    return by if isinstance(by, str) else int(by)


def load_grouped(
    load: Callable[[ReadOptions], Loaded], by: Any, reading: ReadOptions
) -> tuple[PlainDatabase, RecordGroups]:
    """`by` is a column's name, the values themselves, or the path of a file with one on each line."""
    from dpfci.readers.assemble.groups import groups_beside, groups_in_file

    if _is_name(by):
        name = _name(by)
        ignore = tuple(other for other in reading.ignore if str(other) != str(name))
        loaded = load(replace(reading, by=(name,), ignore=ignore))
        database, groups = loaded.database, loaded.groups
        if groups is None:
            raise InputError(
                f"`by` names a column, {by!r}, but this data has none: give the group of each transaction "
                "instead, as a list or with `by_file`"
            )
    else:
        database = load(reading).database
        groups = (groups_in_file if isinstance(by, os.PathLike) else groups_beside)(by, len(database))
    if len(groups.names) < 2:
        raise InputError(f"`by` needs two groups or more, but every transaction is in {show(groups.names)}")
    return database, groups


def tested(
    itemsets: ItemsetListing,
    database: PlainDatabase,
    groups: RecordGroups,
    by: Any,
    test: Significance,
    progress: bool | None,
    own_groups: Callable[[pa.RecordBatch], NDArray[np.int64]] | None = None,
) -> Contents:
    """The most significant itemsets come first. If each has its own group, they keep their order."""
    from tqdm.auto import tqdm

    from dpfci.findings.contrast import contrasts
    from dpfci.findings.passes import Passes
    from dpfci.findings.shuffles import Shuffles

    shuffles, hidden = (
        Shuffles(groups.codes, test.permutations, test.seed),
        None if progress is None else not progress,
    )
    layout = "permutations: {n:,} of {total:,} itemsets |{bar}| {elapsed}, {remaining} left"
    delay = 0 if progress else 0.3
    with (
        database.loaded(),
        tqdm(
            total=len(itemsets), bar_format=layout, disable=hidden, leave=False, delay=delay, file=sys.stderr
        ) as bar,
    ):
        lists, found, adjusted = contrasts(
            itemsets._batches(), Passes(database), shuffles, test.alpha, own_groups, bar.update
        )
    names = _as_arrow(groups.names)
    schema, rows = contrast_schema(itemsets._schema.field(0).type.value_type, names.type), []
    if lists is not None and len(lists):
        values = [names.take(to_arrow(found.group)), *map(to_arrow, (*found[1:4], adjusted))]
        batch = encode(pa.RecordBatch.from_arrays(values, ["group", *CONTRAST_VALUES])).add_column(
            0, "itemset", lists
        )
        rows = [batch if own_groups else batch.take(to_arrow(np.argsort(-found.statistic, kind="stable")))]
    sizes = [f"{show([name])}: {size:,}" for name, size in zip(groups.names, shuffles.sizes, strict=True)]
    said = f"groups {', '.join(sizes[:_GROUPS_SHOWN])}{', ...' if len(sizes) > _GROUPS_SHOWN else ''}; "
    said += "evaluated, with p-values adjusted" if own_groups else f"adjusted p-value <= {test.alpha:g}"
    said += f" over {counted(len(itemsets), 'itemset')} and {counted(test.permutations, 'permutation')}"
    options = asdict(test) | {"by": _name(by) if _is_name(by) else None}
    provenance = partial(_provenance, itemsets._provenance, database, said, options)
    return Contents(schema, rows.copy, RowCounts(len(adjusted)), provenance)


def _as_arrow(names: list[Any]) -> pa.Array:
    if isinstance(names[0], str):
        return strings_of(names)
    numbers = to_arrow(np.array(names, np.int64))
    return numbers.cast(pa.bool_()) if isinstance(names[0], bool) else numbers


def _provenance(
    origin: Callable[[], Provenance | None], database: PlainDatabase, test: str, options: dict[str, Any]
) -> Provenance | None:
    if (source := origin()) is None:
        return None
    definition = f"{test}{_SEARCHED}{source.definition.rpartition(_SEARCHED)[2]}"
    return Provenance.on(database, source.options | options, definition, source.min_support_share)
