"""Which format a result's name stands for."""

from __future__ import annotations

import os

from dpfci.errors import InputError
from dpfci.storage.places import Place

_FORMS = {".parquet": "parquet", ".csv": "csv", ".jsonl": "jsonl", ".txt": "text", ".tsv": "text"}


def format_of(place: Place) -> str:
    """Return "folder" if the place is one, or else the file format that its name stands for."""
    if place.name.endswith(("/", os.sep)) or place.system.isdir(place.path):
        return "folder"
    suffix = os.path.splitext(place.name.lower().removesuffix(".gz"))[1]
    if not suffix and not place.is_gzip and not place.system.exists(place.path):
        return "folder"
    if suffix not in _FORMS or (suffix == ".parquet" and place.is_gzip):
        raise InputError(
            f"{place.name}: the name does not tell the format; end it in .parquet, in .csv, .jsonl or "
            ".txt (these three also with .gz), or in / for a folder of Parquet parts"
        )
    return _FORMS[suffix]
