"""The size of a text file's database is estimated from a glance at its start."""

from __future__ import annotations

import re
import zlib
from typing import NamedTuple

from dpfci.readers.schema import Dialect
from dpfci.readers.sources.files import GZIP, File, blaming

ROW, ENTRY, CHANCE = 16, 4, 8
"""A database takes so many bytes of memory for each."""
MANY_SCORES = 4
_GLANCE, _MOST_TEXT = 1 << 16, 4 << 20


class FileSize(NamedTuple):
    text: float
    """The file stands for so many bytes of text, by which it is cut into parts."""
    database: float
    has_scores: bool = False
    """Most cells hold a probability, and a row has many."""
    rows: int = 0
    """This is the exact number of rows, where the file states it."""


def glance(file: File) -> tuple[bytes, float]:
    """Return the start of a file's text, and by how much unpacking makes it grow: 1 if it does not."""
    with blaming(file.name, zlib.error), file.opened() as stream:
        start = rest = stream.read(_GLANCE)
        if not start.startswith(GZIP):
            return start, 1
        text = b""
        while rest.startswith(GZIP) and len(text) < _MOST_TEXT:  # A file may have many members.
            unpacker = zlib.decompressobj(zlib.MAX_WBITS | 16)
            text += unpacker.decompress(rest, _MOST_TEXT)
            rest = unpacker.unused_data or unpacker.unconsumed_tail
    return text, max(len(text) / (len(start) - len(rest)), 1.01)


def of_text(file: File, dialect: Dialect) -> FileSize:
    text, growth = glance(file)
    text = text[-_GLANCE // 4 :]
    words = re.findall(rb'[^\s,;|:()\[\]{}"]+', text)
    lines, chances = text.count(b"\n"), len(re.findall(rb"(?<![0-9])0?\.0*[1-9]", text))
    entries = max(len(words) - chances - words.count(b"0") - words.count(b"0.0"), chances)
    uncertain = chances > lines or (chances > lines / 2 and entries <= 3 * lines)
    each = (ROW * lines + (ENTRY + CHANCE if uncertain else ENTRY) * entries) / max(len(text), 1)
    return FileSize(
        file.size * growth, file.size * growth * each, chances > max(MANY_SCORES * lines, len(words) / 2)
    )
