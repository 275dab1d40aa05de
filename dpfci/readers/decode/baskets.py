"""A basket has certain items between commas, semicolons, tabs or bars. They may be quoted as in CSV."""

from __future__ import annotations

import bisect
import itertools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpfci.database import arrays
from dpfci.readers.cells import NUMBER, among
from dpfci.readers.codes import nulled
from dpfci.readers.decode.lines import blank_comments
from dpfci.readers.rows import RawRows
from dpfci.readers.schema import Schema
from dpfci.readers.sources import delimited
from dpfci.readers.sources.source import Lines


def decode(lines: Lines, schema: Schema) -> RawRows:
    dialect, pieces, labels, numbers, comments = schema.dialect, [], list[pa.Array](), [], 0
    assert dialect.form
    for chunk in lines.chunks:
        text, count = blank_comments(chunk.whole(dialect), "basket")
        text = text[5:] if text.startswith(b"sep=") and text[5:6] == b"\n" else text
        if delimited.is_padded(text, dialect.delimiter, quotes := b'"' in text):
            text = delimited.cleaned(text, dialect.delimiter)[0]
        if quotes:
            delimited.check_quotes(text, dialect.delimiter, chunk)
        offsets, cells, own_lines = delimited.split(text, dialect.delimiter, lines.threaded)
        words = pc.utf8_trim_whitespace(cells.dictionary)
        rows = RawRows(offsets, arrays.to_numpy(cells.indices, np.int32), words)
        rows.relabel(nulled(words, among(words, [""])))
        filled = np.diff(rows.offsets) > 0
        rows.offsets = rows.offsets[np.append(True, filled)]
        rows.items = rows.items + sum(map(len, labels)) if labels else rows.items
        pieces.append(rows)
        labels.append(rows.labels)
        numbers.append(own_lines[:-1][filled])
        comments += count
    rows, starts = RawRows.joined(*pieces), [0, *itertools.accumulate(map(len, pieces))]
    words = pa.concat_arrays(labels)
    if dialect.form.totals:  # Orange writes `oats=2` for two of them.
        none = pc.match_substring_regex(words, r"=\s*(0*\.?0*|-.*)$")
        bare = pc.replace_substring_regex(words, rf"\s*=\s*{NUMBER}$", "")
        words = pc.if_else(none, pa.nulls(1, words.type)[0], bare)
    rows.labels = words
    rows.relabel(words)
    rows.notes.counts["comment line", "skipped"] = comments

    chunks = lines.chunks

    def place(row: int) -> str:
        at = bisect.bisect_right(starts, row) - 1
        return chunks[at].line(numbers[at][row - starts[at]])

    lines.place = place
    return rows
