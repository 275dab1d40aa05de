"""A database that hands out its records in parts, as one beyond memory does."""

import numpy as np

from dpfci.database.plain import PlainDatabase


def in_parts(database, *cuts):
    class Parted(PlainDatabase):
        def each_part(self, function, *arguments):
            for start, stop in zip([0, *cuts], [*cuts, len(self)], strict=True):
                yield function(records_between(self, start, stop), *arguments)

    return Parted.sharing(database)


def records_between(database, start, stop):
    records = np.arange(len(database) + 1) if database.record_offsets is None else database.record_offsets
    offsets, chances = database.offsets[records[start] : records[stop] + 1], database.item_probabilities
    entries = slice(offsets[0], offsets[-1])
    return PlainDatabase.adopt(
        offsets=offsets - offsets[0],
        items=database.items[entries],
        labels=database.labels,
        row_probabilities=database.row_probabilities[records[start] : records[stop]],
        item_probabilities=None if chances is None else chances[entries],
        row_ids=None,
        reading="",
        record_offsets=None
        if database.record_offsets is None
        else records[start : stop + 1] - records[start],
        rival_groups=database.rival_groups,
        unknown_marks=database.unknown_marks and database.unknown_marks[records[start] : records[stop]],
    )
