"""A damaged result gives the right answer or a clear error, and never another answer."""

import random
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dpfci import InputError, RunError, read_result
from dpfci.results import batches, stored
from dpfci.results.manifest import MANIFEST
from tests.results.samples import Sample


def damages(whole, chance, flips):
    """Single bits, half of them in the footer; a few cuts; and a stretch of zeros."""
    footer = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    for at in chance.sample(range(len(whole)), flips) + chance.sample(range(footer, len(whole)), flips):
        yield whole[:at] + bytes([whole[at] ^ 1 << chance.randrange(8)]) + whole[at + 1 :]
    yield from (whole[:size] for size in (0, 4, footer, len(whole) - 1))
    yield whole[:10] + bytes(50) + whole[60:]


@pytest.mark.parametrize(
    ("name", "victim"), [("r.parquet", "r.parquet"), ("out", "out/part-000001*"), ("out", f"out/{MANIFEST}")]
)
def test_no_damage_gives_other_rows(tmp_path, monkeypatch, name, victim):
    monkeypatch.setattr(batches, "BATCH_SIZE", 80)
    sample = Sample()
    summary = sample.result(tmp_path / name).summary()
    (file,) = tmp_path.glob(victim)
    refused = 0
    for damaged in damages(file.read_bytes(), random.Random(victim), 150):
        file.write_bytes(damaged)
        try:
            result = read_result(tmp_path / name)
        except InputError as error:
            refused += name in str(error)
        else:
            assert (list(result), result.summary()) == (sample.rows, summary)
    assert refused > 300


def test_other_readers_can_check_the_pages(tmp_path):
    sample, path = Sample(), tmp_path / "r.parquet"
    sample.result(path)
    value = sample.columns["probability"][7].tobytes()
    path.write_bytes(path.read_bytes().replace(value, bytes(8)))
    with pytest.raises(OSError, match="CRC"):
        pq.read_table(path, page_checksum_verification=True)


def test_a_large_result_is_checked_when_its_rows_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_SIZE", 40)
    monkeypatch.setattr(stored, "_KEPT_BYTES", 0)
    Sample().result(tmp_path)
    result, last = read_result(tmp_path), max(tmp_path.glob("part*"))
    last.write_bytes(last.read_bytes().replace(b"exact", b"exacT"))
    with pytest.raises(InputError, match=f"{last.name} is damaged"):
        result.to_arrow()


def test_a_sound_part_in_anothers_place_is_refused(tmp_path):
    for seed in (0, 1):
        sample = Sample()
        sample.columns["probability"] /= 1 + seed
        sample.result(tmp_path / str(seed))
    (ours,), (theirs,) = ((tmp_path / name).glob("part*") for name in "01")
    theirs.replace(ours)
    with pytest.raises(InputError, match="damaged"):
        read_result(tmp_path / "0")


def test_a_part_that_is_cut_during_the_run_gets_no_mark(tmp_path):
    sample = Sample()
    with sample.sink(tmp_path) as sink, pytest.raises(RunError, match="has changed"):
        sink.add(part := sink.part_writer(sample.found()))
        (tmp_path / f"_pending-{part.name}.dpfci").write_bytes(b"PAR1")
        sink.finish()
    assert not list(tmp_path.iterdir())


def test_a_damaged_folder_can_be_written_again(tmp_path):
    sample = Sample()
    sample.result(tmp_path)
    (tmp_path / MANIFEST).write_bytes(b"PAR1")
    assert list(sample.result(tmp_path)) == list(read_result(tmp_path)) == sample.rows


def test_a_file_that_pyarrow_saved_again_opens_with_the_rows_that_it_has(tmp_path):
    sample, path = Sample(), tmp_path / "r.parquet"
    provenance = sample.result(path).provenance
    pq.write_table(pq.read_table(path)[:7].append_column("remark", pa.array(["good"] * 7)), path)
    result = read_result(path)
    assert (len(result), list(result), result.provenance) == (7, sample.rows[:7], provenance)


def test_a_folder_of_format_1_must_have_the_rows_that_it_records(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "format1" / "parts", tmp_path / "parts")
    (folder / "_SUCCESS").write_text((folder / "_SUCCESS").read_text().replace('"rows": 2', '"rows": 3'))
    with pytest.raises(InputError, match="2 rows of the 3"):
        read_result(folder)
