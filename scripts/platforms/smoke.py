"""A short run of all that depends on the platform: compiling, arithmetic, paths, files and the command line.

    python smoke.py            # prints a digest of each result, as JSON
    python smoke.py OTHER.json # fails unless they are those of another platform

It needs only an installed dpfci, and works in a temporary folder.
"""

from __future__ import annotations

import hashlib
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

import dpfci
from dpfci.engines.kinds import KINDS
from dpfci.scheduling.journal import Journal


def _databases() -> Iterator[tuple[str, dpfci.Database, int]]:
    """Long data takes the series, and short data the products, the recurrence and the sampler."""
    draw = random.Random(7).random
    for shape, size, items, density, share in (
        ("long", 900, 8, 0.95, 0.42),
        ("short", 40, 9, 0.8, 0.12),
        ("sparse", 400, 150, 0.03, 0.005),
    ):
        rows = [[item for item in range(items) if draw() < density] for _ in range(size)]
        yield f"{shape} rows", dpfci.Database.from_rows(rows, [draw() for _ in rows]), round(share * size)
        by_item = [{item: 1 - 0.3 * draw() for item in row} for row in rows]
        yield f"{shape} items", dpfci.Database.from_items(by_item), round(share * size)
        ids, weights = [row // 2 for row in range(size)], [0.5 - 0.1 * draw() for _ in rows]
        support = max(round(share * size / 2), 1)
        yield f"{shape} versions", dpfci.Database.from_rows(rows, weights, alternatives=ids), support
        halved = [{item: p / 2 if item < 2 else p for item, p in row.items()} for row in by_item]
        both = dpfci.Database.from_items(halved, probabilities=weights, alternatives=ids, exclusive=[[0, 1]])
        yield f"{shape} versions and rivals", both, support
    noise = np.random.default_rng(0).random((8200, 128))
    yield "many scores", dpfci.Database.from_frame(0.5 + (noise - 0.5) * noise[:, :1]), 4090
    readings = {
        "road": [["wet", "dry"][draw() < 0.3] for _ in range(200)],
        "speed": [90 * draw() for _ in range(200)],
    }
    yield "error bars", dpfci.Database.from_frame(readings, errors={"speed": 8}), 10


def digests() -> dict[str, str]:
    """A hash of every bit of the result, and of one explanation, for each kind, method and sort of data."""
    hashes, sampled = {}, False
    for name, database, support in _databases():
        for kind in KINDS.values():
            for method in kind.methods:
                options: dict[str, Any] = {"kind": kind.name, "method": method}
                rows = list(dpfci.mine(database, support, 0.1, **options))
                assert rows, (name, options)
                sampled |= any(row.get("method") == "sampled" for row in rows)
                why = dpfci.explain(database, rows[0]["itemset"][:1], support, 0.1, **options)
                spelled = repr((rows, why.values, why.absorbers))
                hashes[f"{name}, {kind.name}, {method}"] = hashlib.sha256(spelled.encode()).hexdigest()[:16]
    assert sampled
    return hashes


def check_files(folder: Path) -> None:
    """Write and read every format, twice over, by absolute and relative paths with spaces and accents."""
    (folder / "mes données").mkdir()
    data = folder / "mes données" / "rows.txt.gz"
    dpfci.generate("T6I3D300P20", seed=1, output=data)
    rows = list(dpfci.mine(data, 10))
    rivals: dict[str, Any] = {"alternatives": 2, "exclusive": 3}
    dpfci.generate("T6I3D300P20", output="rivals.txt", **rivals)
    made = dpfci.generate("T6I3D300P20", **rivals)
    assert made is not None and dpfci.read("rivals.txt").fingerprint == made.fingerprint
    assert rows
    for name in ("r.parquet", "r.csv", "r.jsonl.gz", "r.txt", "parts"):
        for path in (data.parent / name, os.path.join("mes données", name)):
            assert list(dpfci.mine(data, 10, output=path)) == list(dpfci.read_result(path)) == rows, path
    for _ in range(2):
        assert list(dpfci.mine(data, 10, output=f"resumed{os.sep}", checkpoint="saved")) == rows
    with closing(Journal("saved")):
        try:
            dpfci.mine(data, 10, checkpoint="saved")
        except dpfci.InputError as error:
            assert "in use" in str(error)
        else:
            raise AssertionError("two runs shared a checkpoint")
    command = [sys.executable, "-m", "dpfci", "mine", str(data), "--min-support", "10"]
    piped = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    assert piped.stdout == (data.parent / "r.txt").read_bytes()
    assert b"compiling" not in piped.stderr, "the cache was not used"


def main() -> None:
    ours = digests()
    if len(sys.argv) == 1:
        print(json.dumps(ours, indent=1))
    elif ours != (theirs := json.loads(Path(sys.argv[1]).read_bytes())):
        raise SystemExit(f"other bits for: {[name for name in ours if ours[name] != theirs.get(name)]}")
    here = os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            check_files(Path(folder))
        finally:
            os.chdir(here)


if __name__ == "__main__":
    main()
