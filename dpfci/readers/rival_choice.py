"""Which labels are rivals: those that the user names, or else the source, or else the data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpfci.database import arrays
from dpfci.database.plain import PlainDatabase
from dpfci.readers import rivals
from dpfci.readers.labels import respelled
from dpfci.readers.option_values import Groups
from dpfci.readers.probabilities import Locator
from dpfci.readers.reading import Reading
from dpfci.readers.rival_signs import Codes, Weigher, recognised_rivals
from dpfci.wording import canonical


@dataclass
class Clues:
    """What a source says of its rival labels, beside their values."""

    declared: Groups | None = None
    """`exclusive` overrides these."""
    binned: Groups = ()
    """The bins of each column with error bars, which are rivals in any case."""
    score_columns: pa.Array | None = None
    """The labels that are columns of probabilities, in the columns' order."""
    left_out: tuple[Any, ...] = ()
    """The columns that were ignored, which `exclusive` may still name."""

    def applied(
        self,
        database: PlainDatabase,
        codes: Codes,
        reading: Reading,
        source: str,
        place: Locator,
        weigh: Weigher | None = None,
    ) -> tuple[PlainDatabase, Groups | bool, list[str]]:
        """The database with its rivals; the groups, as `exclusive` gives them; and what the summary says.

        `codes` are in the order of their first mentions.
        """
        labels, exclusive = database.labels, reading.exclusive
        groups: list[Any] = []
        if exclusive is True:
            groups = [range(len(labels))]
        elif exclusive:
            excused = (
                None if reading.settled else {canonical(str(name)) for name in reading.ignore + self.left_out}
            )
            groups = rivals.codes_of(labels, exclusive, excused)
        elif exclusive is None and self.declared is not None:
            exclusive, groups = self.declared, rivals.codes_of(labels, self.declared, None)
        elif exclusive is None and database.item_probabilities is not None:
            if self.score_columns is not None:
                places = pc.index_in(respelled(self.score_columns).cast(labels.type), labels).drop_null()
                codes = arrays.to_numpy(pc.unique(places), np.intp)
            found = recognised_rivals(database, codes, self.score_columns is not None, source, place, weigh)
            groups = [own.tolist() for own in found]
            exclusive = rivals.labels_of(labels, groups)
        for bins in rivals.codes_of(labels, self.binned, None) if self.binned else ():
            groups += [bins] * (not any(set(bins).issubset(group) for group in groups))
        database = rivals.with_rival_labels(database, groups, place)
        if database.rival_groups is not None:
            said = [
                f"rivals {rivals.shown(rivals.labels_of(labels, (own for own in groups if len(own) > 1)))}"
            ]
        else:
            said = ["no rival labels"] * bool(self.declared and reading.exclusive is False)
        return database, exclusive or False, said
