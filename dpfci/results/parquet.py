"""Parquet files in which any damage is detected.

Each page has Parquet's own checksum, for any reader that asks. That leaves out page headers and the footer,
so a file is also *sealed*: the footer's key `dpfci.crc32` holds the CRC-32 of the whole file, taken with
those eight digits as zeros. dpfci gives no row of a sealed file before it has checked that.
"""

from __future__ import annotations

import contextlib
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import pyarrow as pa

from dpfci.results.batches import empty_batch, encode, is_list
from dpfci.results.provenance import load_record
from dpfci.storage.places import Place, if_possible

_RECORD_KEY, _SEAL_KEY = b"dpfci", b"dpfci.crc32"
_BLANK = b"dpfci-crc32:00000000"
_SEALED_FROM_FORMAT = 2
_BLOCK = 4 << 20


class FileChecksum(NamedTuple):
    size: int
    crc32: int


class Damaged(ValueError):
    """The file is not as it was written."""


def _checksum_text(checksum: int) -> bytes:
    return b"dpfci-crc32:%08x" % checksum


class _SealingFile(io.RawIOBase):
    """A file wrapper that checksums what passes through. It holds the footer back until the sum is known."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._size, self._checksum = file, 0, 0
        self.footer: bytearray | None = None

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._size, self._checksum = self._size + len(data), zlib.crc32(data, self._checksum)
        if self.footer is None:
            self._file.write(data)
        else:
            self.footer += data
        return len(data)

    def seal(self) -> FileChecksum:
        assert self.footer is not None
        before, _, after = self.footer.rpartition(_BLANK)
        self._file.write(bytes(before + _checksum_text(self._checksum) + after))
        return FileChecksum(self._size, self._checksum)


class ParquetWriter:
    """A writer of one row group for each batch. It writes codes as they are; readers see plain columns."""

    def __init__(self, file: IO[bytes], schema: pa.Schema) -> None:
        import pyarrow.parquet as pq

        self._file, self._schema, self._is_empty = _SealingFile(file), schema, True
        self._writer = pq.ParquetWriter(
            self._file,
            empty_batch(schema).schema,
            store_schema=False,
            compression="snappy",
            use_dictionary=[
                f"{field.name}.list.element" if is_list(field) else field.name
                for field in schema
                if not pa.types.is_floating(field.type)
            ],
            write_statistics=[field.name for field in schema if pa.types.is_primitive(field.type)],
            write_batch_size=1 << 14,
            write_page_checksum=True,
        )

    def write(self, batch: pa.RecordBatch) -> None:
        self._writer.write_batch(batch)
        self._is_empty = False

    def finish(self, record: str) -> FileChecksum:
        if self._is_empty:  # Some readers fail on a file with no row group.
            self.write(empty_batch(self._schema))
        self._file.footer = bytearray()
        self._writer.add_key_value_metadata({_RECORD_KEY: record, _SEAL_KEY: _BLANK})
        self._writer.close()
        return self._file.seal()

    def abandon(self) -> None:
        with if_possible(), contextlib.suppress(pa.ArrowException):
            self._writer.close()
        self._writer.is_open = False


def write_parquet(
    file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch], record: str
) -> FileChecksum:
    writer = ParquetWriter(file, schema)
    try:
        for batch in batches:
            writer.write(batch)
        return writer.finish(record)
    finally:
        writer.abandon()


class StoredParquet:
    """An open Parquet file whose seal, if it has one, has been checked. Damage raises one of READ_FAULTS."""

    def __init__(self, file: IO[bytes], name: str, expected: FileChecksum | None) -> None:
        import pyarrow.parquet as pq

        self._parquet = pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True)
        metadata = self._parquet.metadata.metadata or {}
        # pyarrow carries our keys along when it saves a table again, and adds this one.
        self.resaved = b"ARROW:schema" in metadata
        seal = None if self.resaved else _verified(file)
        self.record = load_record(metadata[_RECORD_KEY], name) if _RECORD_KEY in metadata else {}
        if not (seal or self.resaved) and self.record.get("format", 0) >= _SEALED_FROM_FORMAT:
            raise Damaged("its checksum is missing")
        if expected not in (None, seal):
            raise Damaged("it is not the part that was written")

    @property
    def schema(self) -> pa.Schema:
        return self._parquet.schema_arrow

    def batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        for group in range(self._parquet.num_row_groups):
            # An Arrow thread that still holds a Python file when the interpreter exits aborts the process.
            table = self._parquet.read_row_group(group, use_threads=False)
            yield from map(encode, table.select(schema.names).cast(schema).to_batches())


@contextlib.contextmanager
def open_parquet(place: Place, expected: FileChecksum | None = None) -> Iterator[StoredParquet]:
    with place.system.open(place.path, "rb") as file:
        yield StoredParquet(file, place.name, expected)


def _verified(file: IO[bytes]) -> FileChecksum | None:
    """Check and return a file's seal, or None. It is sought in the raw bytes: damage may confuse a parser."""
    file.seek(0, io.SEEK_END)
    size = file.tell()
    file.seek(size - 8)
    body = size - 8 - int.from_bytes(file.read(4), "little")
    file.seek(body)
    footer = file.read()
    if not (seals := re.findall(rb"dpfci-crc32:[0-9a-f]{8}", footer)):
        return None
    file.seek(0)
    checksum = 0
    for start in range(0, body, _BLOCK):
        checksum = zlib.crc32(file.read(min(_BLOCK, body - start)), checksum)
    before, _, after = footer.rpartition(seals[-1])
    checksum = zlib.crc32(before + _BLANK + after, checksum)
    if _checksum_text(checksum) != seals[-1]:
        raise Damaged("its bytes do not match its checksum")
    return FileChecksum(size, checksum)


READ_FAULTS = (OSError, ValueError, LookupError, pa.ArrowException)
"""The errors that reading a damaged file may raise."""
