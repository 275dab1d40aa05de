"""What makes a folder of parts a complete result: a manifest that lists them, and an empty _SUCCESS *mark*.

Polars takes every file of a folder that is not empty for a part. So the manifest is itself a Parquet file
with the result's columns, and with no rows. In format 1 there is no manifest, and the mark holds the record.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from dpfci.results.parquet import Damaged, FileChecksum, open_parquet
from dpfci.results.provenance import load_record
from dpfci.storage.places import Place

MANIFEST, MARK = "_manifest.parquet", "_SUCCESS"


class Manifest(NamedTuple):
    record: dict[str, Any]
    parts: dict[str, FileChecksum | None]
    """The files in order, each with its size and checksum. Format 1 recorded neither."""


def read_manifest(folder: Place) -> Manifest | None:
    """Read a folder's manifest. Return None if the folder holds no complete result."""
    sizes = folder.sizes()
    if MARK not in sizes and not (folder.is_object_store and MANIFEST in sizes):  # See `folder.py`.
        return None
    if MANIFEST in sizes:
        with open_parquet(folder / MANIFEST) as file:
            if file.resaved or "parts" not in file.record:
                raise Damaged(f"its {MANIFEST} is not as dpfci wrote it")
            parts = {name: FileChecksum(*seal) for name, *seal in file.record["parts"]}
            return Manifest(file.record, {**parts})
    if not sizes[MARK]:
        return None
    mark = folder / MARK
    record = load_record(folder.system.cat_file(mark.path), mark.name)
    return Manifest(record, dict.fromkeys(record["parts"]))
