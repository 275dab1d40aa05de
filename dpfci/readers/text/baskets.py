"""Certain items between commas, semicolons, tabs or bars, quoted as in CSV where they hold one."""

from __future__ import annotations

import csv
import io
import itertools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfci.database import arrays
from dpfci.database.limits import check_size
from dpfci.errors import InputError
from dpfci.readers.advice import Loaded
from dpfci.readers.draft import Draft
from dpfci.readers.files import InputFile
from dpfci.readers.objects import finished
from dpfci.readers.reading import Reading
from dpfci.readers.text import forms

_PREAMBLE = re.compile(rb"\Asep=.\n")


def delimiter_of(text: bytes) -> str:
    bare = re.sub(r'"[^"]*"', "", "".join(forms.first_lines(text)))
    return max(",;\t|", key=bare.count)


def split(text: bytes, delimiter: str, name: str, above: int = 0) -> tuple[NDArray[np.int64], pa.Array]:
    """Lines of any length: where each starts among the cells, and the cells. `above` lines come before."""
    check_size(len(text), f"bytes in {name}")
    if b'"' not in text:
        marks = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero((marks == ord(delimiter)) | (marks == ord("\n")))
        return np.append(0, np.flatnonzero(marks[ends] == ord("\n")) + 1), _cells(
            text, ends, delimiter + "\n"
        )
    reader = csv.reader(io.StringIO(text.decode()), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = ["\0".join(cells) + "\0" for cells in reader]
    except csv.Error as error:
        raise InputError(f"{name} line {above + reader.line_num}: {error}. Check its quotes") from None
    text = "".join(rows).encode()
    lengths = list(map(str.count, rows, itertools.repeat("\0")))
    return arrays.offsets_of(lengths), _cells(text, np.flatnonzero(np.frombuffer(text, np.uint8) == 0), "\0")


def _cells(text: bytes, ends: NDArray[np.intp], marks: str) -> pa.Array:
    offsets = np.append(0, ends - np.arange(len(ends))).astype(np.int32)
    return arrays.strings(offsets, text.translate(None, marks.encode()))


def read_baskets(parts: list[InputFile], source: str, reading: Reading) -> Loaded:
    settled, delimiters = reading.settled, set()
    offsets, comments = [np.zeros(1, np.int64)], 0
    cells: list[pa.Array] = []
    for part in parts:
        text, count = forms.blank_comments(_PREAMBLE.sub(b"\n", part.text()), "basket")
        delimiter = (settled and settled.delimiter) or part.delimiter or delimiter_of(text)
        delimiters.update([delimiter] * (delimiter.encode() in text))
        starts, own = split(text, delimiter, part.name)
        offsets.append(starts[1:] + sum(map(len, cells)))
        cells.append(own)
        comments += count
    spellings = pa.concat_arrays(cells).dictionary_encode()
    trimmed = pc.utf8_trim_whitespace(spellings.dictionary)
    labels = pc.unique(trimmed.filter(pc.invert(pc.is_in(trimmed, arrays.strings_of([""])))))
    if not (len(labels) or settled):
        raise InputError(f"{source} holds no transactions")
    codes = arrays.to_numpy(pc.index_in(trimmed, labels), np.int32, -1)
    items = codes[arrays.to_numpy(spellings.indices, np.int32)]
    ends = np.concatenate(offsets)
    ends -= np.searchsorted(np.flatnonzero(items < 0), ends)
    ends = ends[np.append(True, ends[1:] > ends[:-1])]
    draft = Draft(ends, items[items >= 0], labels, lambda row: f"{source}, basket {row + 1}", source=source)
    draft.reading = forms.summary_of("basket", comments)
    # Parts that differ in their delimiters each keep their own.
    draft.choices["delimiter"] = None if len(delimiters) > 1 else min(delimiters, default=delimiter)
    return finished(draft, reading)
