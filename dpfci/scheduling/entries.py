"""What a journal's header and records hold, in checkpoint format 2.

- The *header* has `format`, `data_hash`, the `options` that are not at their defaults, and their `crc32`.
- A *root* has `decider` in its note, and the root's itemset and branches as arrays. The marks of the records
  that follow were made under this root.
- A *piece* has the marks `start` and `reached`, `work` and `itemsets` in its note. It also has either a
  `part`, or else `columns` and `borderline_out`, with the rows as arrays.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from dpfci.engines.options import Options
from dpfci.engines.protocol import Fork, Found
from dpfci.results.folder import Part
from dpfci.scheduling.journal import Entry, Note
from dpfci.scheduling.marks import Mark

FORMAT = 2


def header_of(data_hash: str, options: Mapping[str, Any]) -> Note:
    """Build a header. It omits options at their defaults, so a release with a new option still matches it."""
    given = {name: value for name, value in sorted(options.items()) if _plain(value) != default_of(name)}
    header = _plain({"format": FORMAT, "data_hash": data_hash, "options": given})
    return header | {"crc32": checksum_of(header)}


def checksum_of(header: Note) -> int:
    return zlib.crc32(json.dumps({name: header[name] for name in header if name != "crc32"}).encode())


def default_of(option: str) -> Any:
    return _plain(getattr(Options, option, None))


def _plain(value: Any) -> Any:
    return json.loads(json.dumps(value))


def root_entry(root: Fork, decider: str) -> Entry:
    return {"decider": decider}, list(root)


def piece_entry(start: Mark, reached: Mark, work: int, itemsets: int, rows: Found | Part) -> Entry:
    note = {"start": start, "reached": reached, "work": work, "itemsets": itemsets}
    if isinstance(rows, Part):
        return note | {"part": rows}, []
    note |= {"columns": list(rows.columns), "borderline_out": rows.borderline_out}
    return note, [rows.offsets, rows.items, *rows.columns.values()]


def mark_in(note: Note, end: str) -> Mark:
    prefix, forks = note[end]
    return Mark(tuple(prefix), tuple(Fork(*(np.array(codes, np.int32) for codes in fork)) for fork in forks))


def found_in(entry: Entry) -> Found:
    note, (offsets, items, *values) = entry
    return Found(offsets, items, dict(zip(note["columns"], values, strict=True)), note["borderline_out"])
