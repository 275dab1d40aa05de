"""Time each reader on a million rows beside its yardstick, and print a Markdown table.

Text is held against Python's `line.split()` over the file, and should take at most half as long.
A table is held against pyarrow's own read (or conversion) and the dictionary encoding of its items and ids,
and should take at most twice as long.
"""

from __future__ import annotations

import argparse
import functools
import gzip
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
import scipy.sparse
from measure import duration, medians, print_table

from dpfci import Database, generate
from dpfci.compiled.lanes import load
from dpfci.generator.synthetic import draw_probabilities
from dpfci.readers.loading import load_database

TEXT_TARGET, TABLE_TARGET = 0.5, 2.0
TEXT_FORMS = ("dpfci", "dpfci, gzip", "FIMI", "Peterson", "Peterson, 17 digits", "SPMF", "PAMI")
LAYOUTS = ("long", "lists", "attributes", "matrix")


class Case(NamedTuple):
    name: str
    ours: Callable[[], object]
    yardstick: Callable[[], object]
    target: float


def joined(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def words(numbers: np.ndarray) -> pa.Array:
    return pa.array(numbers).cast(pa.string())


def per_row(database: Database, entries: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(database.offsets.astype(np.int32), entries)


def lines_of(database: Database, form: str) -> pa.Array:
    items = database.labels.take(database.items)
    if form.startswith(("dpfci", "FIMI")):
        lines = pc.binary_join(per_row(database, items), " ")
        return lines if form == "FIMI" else joined(lines, " : ", words(database.row_probabilities))
    long = form.endswith("digits")
    chances = words(np.random.default_rng(0).random(len(items)) if long else draw_probabilities(len(items)))
    if form == "PAMI":
        left, right = (pc.binary_join(per_row(database, side), "\t") for side in (items, chances))
        return joined(left, ":", right)
    pairs = joined(items, "(", chances, ")") if form == "SPMF" else joined(items, ":", chances)
    return pc.binary_join(per_row(database, pairs), " ")


def split_lines(path: Path) -> None:
    with gzip.open(path, "rt") if path.suffix == ".gz" else open(path) as file:
        for line in file:
            line.split()


def text_cases(database: Database, form: str, folder: Path) -> Iterator[Case]:
    text = "\n".join(lines_of(database, form).to_pylist()).encode()
    path = folder / ("data.txt.gz" if form.endswith("gzip") else "data.txt")
    path.write_bytes(gzip.compress(text, 1) if form.endswith("gzip") else text)
    yield Case(f"text: {form}", lambda: load_database(path), lambda: split_lines(path), TEXT_TARGET)


def table_of(database: Database, layout: str) -> pa.Table:
    rows, random = len(database), np.random.default_rng(0)
    items = joined("item", database.labels).take(database.items)
    if layout == "long":
        ids = np.repeat(np.arange(rows), np.diff(database.offsets))[:rows]
        return pa.table({"id": ids, "item": items[:rows], "score": draw_probabilities(rows)})
    if layout == "lists":
        return pa.table({"items": per_row(database, items), "probability": database.row_probabilities})
    if layout == "attributes":
        cells = {f"a{i}": joined("value", words(random.integers(20, size=rows))) for i in range(8)}
        return pa.table({**cells, "probability": database.row_probabilities})
    return pa.table(
        {f"c{i}": draw_probabilities(rows, seed=i) * (random.random(rows) < 0.2) for i in range(20)}
    )


def encode(read: Callable[[Any], pa.Table], source: Any) -> None:
    table = read(source)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name == "items":
            column = pc.list_flatten(pc.split_pattern(column, " ") if column.type == pa.string() else column)
        if name not in ("score", "probability"):
            column.dictionary_encode()


def table_cases(database: Database, layout: str, folder: Path) -> Iterator[Case]:
    table = table_of(database, layout)
    flat = table.set_column(0, "items", pc.binary_join(table[0], " ")) if layout == "lists" else table
    pyarrow.csv.write_csv(flat, folder / "data.csv", pyarrow.csv.WriteOptions(quoting_style="none"))
    pyarrow.parquet.write_table(table, folder / "data.parquet")
    sources = {
        "CSV": (folder / "data.csv", pyarrow.csv.read_csv),
        "Parquet": (folder / "data.parquet", pyarrow.parquet.read_table),
        "pandas": (table.to_pandas(), pa.table),
        "Polars": (pl.DataFrame(table), pa.table),
    }
    for name, (source, read) in sources.items():
        ours, yardstick = functools.partial(load, source), functools.partial(encode, read, source)
        yield Case(f"{layout}: {name}", ours, yardstick, TABLE_TARGET)
    if layout == "matrix":
        dense = np.column_stack(table.columns)
        sparse = scipy.sparse.csr_array(dense)
        yield Case(
            "matrix: numpy", lambda: load_database(dense), lambda: encode(pa.table, table), TABLE_TARGET
        )
        yield Case(
            "matrix: scipy.sparse",
            lambda: load_database(sparse),
            lambda: encode(pa.table, table),
            TABLE_TARGET,
        )


def list_cases(database: Database) -> Iterator[Case]:
    rows = [line.split() for line in lines_of(database, "FIMI").to_pylist()]
    kind = pa.list_(pa.string())
    yield Case(
        "from_rows",
        lambda: load_database(rows),
        lambda: pa.array(rows, kind).values.dictionary_encode(),
        TABLE_TARGET,
    )


def row_of(case: Case, repeats: int) -> list[str]:
    runs = {"ours": case.ours, "yardstick": case.yardstick}
    medians(runs, 1)
    ours, yardstick = medians(runs, repeats).values()
    verdict = f"≤ {case.target:g}" + ("" if ours <= case.target * yardstick else ", missed")
    return [case.name, duration(ours), duration(yardstick), f"{ours / yardstick:.2f}", verdict]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="5,000 rows, only to see that it works")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=(*TEXT_FORMS, *LAYOUTS, "from_rows"), metavar="FORM")
    arguments = parser.parse_args()
    database = generate("T10I4D5K" if arguments.quick else "T10I4D1M")
    assert database is not None
    with tempfile.TemporaryDirectory() as folder:
        groups = {form: text_cases(database, form, Path(folder)) for form in TEXT_FORMS}
        groups |= {layout: table_cases(database, layout, Path(folder)) for layout in LAYOUTS}
        groups["from_rows"] = list_cases(database)
        print_table(
            f"Readers, on {len(database):,} rows",
            ["reader", "dpfci", "yardstick", "ratio", "target"],
            (row_of(case, arguments.repeats) for group in arguments.only or groups for case in groups[group]),
        )


if __name__ == "__main__":
    main()
