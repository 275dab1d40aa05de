"""A `Contrast` holds the itemsets that set groups apart, and the test that chose them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfci.api.comparison import GROUPS_SHOWN, Compared, Comparison
from dpfci.api.foreground import foreground, progress_bar
from dpfci.api.request import CHECKS, READING, probability, refuse_unknown, whole
from dpfci.api.sources import WHERE, RunContext
from dpfci.api.table import PatternTable
from dpfci.database.arrays import strings_of, to_arrow
from dpfci.database.base import AnyDatabase
from dpfci.engines.options import TIE
from dpfci.errors import InputError
from dpfci.results.batches import decode, encode, unwrap
from dpfci.results.columns import GROUPS, OUTCOMES, schema_of
from dpfci.results.labels import show
from dpfci.results.listing import Contents
from dpfci.results.provenance import Provenance, RowCounts
from dpfci.wording import counted

MOST_PERMUTATIONS = 1_000_000
_SEARCHED = "; searched: "


@dataclass(frozen=True)
class Significance:
    permutations: int = 1000
    alpha: float = 0.05
    seed: int = 0
    distinct: bool = False

    @classmethod
    def of(cls, permutations: Any, alpha: Any, seed: Any, distinct: Any = False) -> Significance:
        if not isinstance(distinct, bool):
            raise InputError(f"`distinct` must be True or False, not {distinct!r}")
        test = cls(
            whole("permutations", permutations),
            probability("alpha", alpha),
            CHECKS["seed"]("seed", seed),
            distinct,
        )
        if test.permutations > MOST_PERMUTATIONS:
            raise InputError(f"`permutations` must be {MOST_PERMUTATIONS:,} at most, not {permutations:,}")
        if test.alpha + TIE < 1 / (1 + test.permutations):
            raise InputError(
                f"with {counted(test.permutations, 'permutation')} the least p-value is "
                f"1/{test.permutations + 1:,}, which is above `alpha` {test.alpha:g}: raise one of the two"
            )
        return test


class Contrast(PatternTable):
    """Each row is an itemset, with the group in which it stands out or with its mean outcome."""

    def evaluate(
        self,
        data: Any,
        by: Any = None,
        *,
        outcome: Any = None,
        strata: Any = None,
        blocks: Any = None,
        permutations: int = Significance.permutations,
        seed: int = Significance.seed,
        progress: bool | None = None,
        **options: Any,
    ) -> Contrast:
        """Test the same itemsets on other data, each in its own group or direction. All rows stay, in order.

        The p-values are adjusted over these rows alone. The same columns are compared by default.
        """
        refuse_unknown(self.evaluate, options, WHERE + READING)
        test, stored = Significance.of(permutations, 1, seed), self.provenance and self.provenance.options
        wanted = "by" if "group" in self.columns else "outcome"
        given = {"by": by, "outcome": outcome, "strata": strata, "blocks": blocks}
        if given[wanted] is None and (stored or {}).get(wanted) is None:
            raise InputError(f"give `{wanted}`: its column, or the value of each transaction")
        comparison = Comparison.following(stored or {}, **given)
        with foreground(), RunContext.taken_from(options) as context:
            compared = comparison.settled(context, data, self._reading(options))
            absence = self._absence(compared.database.labels)
            contents = tested(
                self, comparison, compared, test, progress, partial(_own_sides, compared.groups)
            )
        return Contrast(contents._replace(facts=self._evaluated), note=absence)


def _own_sides(groups: list[Any], batch: pa.RecordBatch) -> NDArray[np.int64]:
    """Return the side on which each row stood out: its group, or whether its outcome was the lower."""
    if not groups:
        return (unwrap(batch["mean"]) < unwrap(batch["mean_elsewhere"])).astype(np.int64)
    places = {str(name).lower(): code for code, name in enumerate(groups)}
    places |= {str(name): code for code, name in enumerate(groups)}
    names = list(map(str, decode(batch.select(["group"]))["group"].to_pylist()))
    codes = np.array([places.get(name, places.get(name.lower(), -1)) for name in names], np.int64)
    if codes.min() < 0:
        raise InputError(
            f"no transaction of this data is in the group {names[codes.argmin()]!r}: "
            f"its groups are {show(groups[:GROUPS_SHOWN])}"
        )
    return codes


def tested(
    itemsets: PatternTable,
    comparison: Comparison,
    compared: Compared,
    test: Significance,
    progress: bool | None,
    own_sides: Callable[[pa.RecordBatch], NDArray[np.int64]] | None = None,
) -> Contents:
    """The most significant itemsets come first, or those that add most. With own sides, the order stays."""
    from dpfci.findings.contrast import contrasts
    from dpfci.findings.passes import Passes
    from dpfci.findings.shuffles import Shuffles

    database, design, groups, said = compared
    shuffles = Shuffles(design, test.permutations, test.seed)
    with progress_bar("permutations", len(itemsets), "itemsets", progress) as bar:
        lists, found, adjusted = contrasts(
            itemsets._batches(), Passes(database), shuffles, test.alpha, own_sides, bar.update, test.distinct
        )
    sides = [_as_arrow(groups).take(to_arrow(found.side))] if groups else []
    labels = itemsets._schema.field(0).type.value_type
    schema = (
        schema_of(GROUPS.required, labels, sides[0].type) if groups else schema_of(OUTCOMES.required, labels)
    )
    rows = []
    if lists is not None and len(lists):
        values = pa.RecordBatch.from_arrays(
            [*sides, *map(to_arrow, (*found[1:4], adjusted))], schema.names[1:]
        )
        batch = encode(values).add_column(0, "itemset", lists)
        order = np.argsort(-found.statistic, kind="stable")
        rows = [batch if own_sides or test.distinct else batch.take(to_arrow(order))]
    said += "; evaluated, with p-values adjusted" if own_sides else f"; adjusted p-value <= {test.alpha:g}"
    said += f" over {counted(len(itemsets), 'itemset')} and {counted(test.permutations, 'permutation')}"
    said += ", distinct findings only" if test.distinct else ""
    provenance = partial(_provenance, itemsets._provenance, database, said, asdict(test) | comparison.record)
    return Contents(schema, rows.copy, RowCounts(len(adjusted)), provenance)


def _as_arrow(names: list[Any]) -> pa.Array:
    if isinstance(names[0], str):
        return strings_of(names)
    numbers = to_arrow(np.array(names, np.int64))
    return numbers.cast(pa.bool_()) if isinstance(names[0], bool) else numbers


def _provenance(
    origin: Callable[[], Provenance | None], database: AnyDatabase, test: str, options: dict[str, Any]
) -> Provenance | None:
    if (source := origin()) is None:
        return None
    definition = f"{test}{_SEARCHED}{source.definition.rpartition(_SEARCHED)[2]}"
    return Provenance.on(database, source.options | options, definition, source.min_support_share)
