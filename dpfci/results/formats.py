"""Which format a result's name stands for."""

from __future__ import annotations

import os
from typing import Any, TypeGuard

from dpfci.errors import InputError
from dpfci.storage.places import Place, writing

_FORMS = {
    ".parquet": "parquet",
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".txt": "text",
    ".tsv": "text",
    ".html": "html",
    ".htm": "html",
}


def format_of(place: Place) -> str:
    """Return "folder" if the place is one, or else the file format that its name stands for."""
    if place.name.endswith(("/", os.sep)) or place.system.isdir(place.path):
        return "folder"
    suffix = os.path.splitext(place.name.lower().removesuffix(".gz"))[1]
    if not suffix and not place.is_gzip and not place.system.exists(place.path):
        return "folder"
    if suffix not in _FORMS or (_FORMS[suffix] in ("parquet", "html") and place.is_gzip):
        raise InputError(
            f"{place.name}: the name does not tell the format; end it in .parquet, in .csv, .jsonl or "
            ".txt (these three also with .gz), in .html for a report, or in / for a folder of Parquet parts"
        )
    return _FORMS[suffix]


def is_report(target: Any, title: Any = None) -> TypeGuard[str | os.PathLike[str]]:
    """Tell whether an output is an HTML report. Refuse a title for any other, which has no place for one."""
    check_title(title)
    if isinstance(target, str | os.PathLike):
        with writing(place := Place.of(target), InputError):
            if format_of(place) == "html":
                return True
    if title is not None:
        raise InputError("`title` is for a report: end the name of `output` in .html, or leave the title out")
    return False


def check_title(title: Any) -> None:
    if title is not None and not isinstance(title, str):
        raise InputError(f"`title` must be text, not {title!r}")
