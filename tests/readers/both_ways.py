"""These read a source whole and in small parts, and compare the two."""

import gzip
import re

import pytest

from dpfci.database.packed import Packed
from dpfci.database.unknown import knowing_rows
from dpfci.errors import InputError
from dpfci.readers import loading
from dpfci.readers.assemble import edges, regrouping
from dpfci.readers.infer import evidence
from dpfci.readers.loading import load_database
from dpfci.readers.options import ReadOptions
from dpfci.readers.sources import source as sources
from dpfci.storage.part_store import LocalPartStore
from tests.readers.helpers import advice_in


@pytest.fixture(autouse=True)
def small_parts(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path / ".scratch"))
    monkeypatch.setattr(sources, "PART_BYTES", 250)
    monkeypatch.setattr(sources, "HEAD_BYTES", 1500)
    monkeypatch.setattr(evidence, "SAMPLE_ROWS", 60)
    monkeypatch.setattr(loading, "TRIAL_ROWS", 100)
    monkeypatch.setattr(regrouping, "IDS_IN_A_BUCKET", 30)
    monkeypatch.setattr(edges, "MARKS", 3)


def in_parts(source, **options):
    store = LocalPartStore(2, 1 << 30)
    try:
        parted, _ = loading.read_in_parts(source, ReadOptions.of(options), store)
        return parted, list(store.fetch(parted.parts))
    finally:
        store.cancel_pending()


def estimated_bytes(source, options):
    return (sources.estimated_size(source, ReadOptions.of(options)) or [None])[0]


def check(source, least=2, **options):
    whole, (parted, parts) = load_database(source, **options), in_parts(source, **options)
    joined = Packed.joined(parts).unpacked(parted.labels, parted.rival_groups)
    assert joined.fingerprint == whole.fingerprint
    assert len(parts) >= least and not any(part.follows is not None and part.follows[0] for part in parts)
    assert joined.row_ids is None or joined.row_ids.to_pylist() == whole.row_ids.to_pylist()
    assert parted.origin.unknown_columns == whole.unknown_columns
    columns, rows = sorted(set((whole.unknown_columns or {}).values())), len(whole.row_probabilities)
    known = [
        [own.tolist() for own in knowing_rows(each.unknown_marks, rows, columns)] for each in (joined, whole)
    ]
    assert known[0] == known[1]
    assert parted.origin.schema == whole.schema
    assert re.sub(r", read in \d+ partitions?", "", parted.origin.reading) == whole.reading
    return parted


def stop(source, **options):
    """The message, which is the same both ways."""
    with pytest.raises(InputError) as whole:
        load_database(source, **options)
    with pytest.raises(InputError) as parted:
        in_parts(source, **options)
    assert str(parted.value) == str(whole.value)
    return str(whole.value)


def either(source, **options):
    """Checks a reading; or a stop, and the first advice that it gives. Returns the options that read."""
    try:
        load_database(source, **options)
    except InputError:
        offered = advice_in(stop(source, **options).partition("\nPass")[2])
        return either(source, **options | offered[0]) if offered else None
    check(source, 1, **options)
    return options


def saved(path, text):
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path
