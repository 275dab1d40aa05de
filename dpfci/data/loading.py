"""From any source to a database: which reader takes it."""

from __future__ import annotations

import os
from typing import Any

from dpfci.data.database import Database


def read(path: str | os.PathLike[str], *, format: str | None = None, duplicates: str = "error") -> Database:
    """Read a file, a folder of parts or a glob."""
    from dpfci.data import files, text

    source = os.fspath(path)
    parts = ((name, files.blocks(name)) for name in files.find(source))
    return text.read_text(parts, format, source).finish(duplicates)


def load(source: Any, **reading: Any) -> Database:
    """A database as it is, or one read from a path."""
    return source if isinstance(source, Database) else read(source, **reading)
