"""Time each reader on a million rows beside its yardstick, and print a Markdown table.

Text is held against Python's `line.split()` over the file, and should take at most half as long.
A table is held against pyarrow's own read (or conversion) and the dictionary encoding of its items and ids,
and should take at most twice as long. Baskets and ARFF are held against Python's `csv`, and JSON and
workbooks against the library that parses them. ARFF and workbooks have a tenth of the rows.
"""

from __future__ import annotations

import argparse
import csv
import functools
import gzip
import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
import python_calamine
import scipy.sparse
from measure import duration, medians, print_table

from dpfci import Database, generate
from dpfci.generator.synthetic import draw_probabilities
from dpfci.readers.loading import load_database

TEXT_FORMS = (
    "dpfci",
    "dpfci, gzip",
    "FIMI",
    "Peterson",
    "Peterson, 17 digits",
    "SPMF",
    "PAMI",
    "PAMI, totals",
    "numbered",
)
LAYOUTS = ("long", "lists", "slots", "attributes", "matrix")
OTHERS = ("invoices", "baskets", "JSON", "ARFF", "Excel", "from_rows")


class Case(NamedTuple):
    name: str
    ours: Callable[[], object]
    yardstick: Callable[[], object]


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
    if form.startswith("PAMI"):
        left, right = (pc.binary_join(per_row(database, side), "\t") for side in (items, chances))
        return joined(left, ":" if form == "PAMI" else ":2.5:", right)
    pairs = joined(items, "(", chances, ")") if form == "SPMF" else joined(items, ":", chances)
    lines = pc.binary_join(per_row(database, pairs), " ")
    return joined(words(np.arange(len(lines))), " ", lines) if form == "numbered" else lines


def split_lines(path: Path) -> None:
    with gzip.open(path, "rt") if path.suffix == ".gz" else open(path) as file:
        for line in file:
            line.split()


def text_cases(database: Database, form: str, folder: Path) -> Iterator[Case]:
    text = "\n".join(lines_of(database, form).to_pylist()).encode()
    path = folder / ("data.txt.gz" if form.endswith("gzip") else "data.txt")
    path.write_bytes(gzip.compress(text, 1) if form.endswith("gzip") else text)
    yield Case(f"text: {form}", lambda: load_database(path), lambda: split_lines(path))


def table_of(database: Database, layout: str) -> pa.Table:
    rows, random = len(database), np.random.default_rng(0)
    items = joined("item", database.labels).take(database.items)
    if layout == "long":
        ids = np.repeat(np.arange(rows), np.diff(database.offsets))[:rows]
        return pa.table({"id": ids, "item": items[:rows], "score": draw_probabilities(rows)})
    if layout == "lists":
        return pa.table({"items": per_row(database, items), "probability": database.row_probabilities})
    if layout == "slots":
        starts, lengths = database.offsets[:-1], np.diff(database.offsets)
        places = (pa.array(starts + slot, mask=slot >= lengths) for slot in range(12))
        return pa.table({f"Item{slot + 1}": items.take(own) for slot, own in enumerate(places)})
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
        if name not in ("score", "probability", "quantity"):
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
        ours, yardstick = functools.partial(load_database, source), functools.partial(encode, read, source)
        yield Case(f"{layout}: {name}", ours, yardstick)
    if layout == "matrix":
        dense = np.column_stack(table.columns)
        sparse = scipy.sparse.csr_array(dense)
        yield Case("matrix: numpy", lambda: load_database(dense), lambda: encode(pa.table, table))
        yield Case(
            "matrix: scipy.sparse",
            lambda: load_database(sparse),
            lambda: encode(pa.table, table),
        )


def case_of(name: str, path: Path, read: Callable[[Path], object]) -> Case:
    return Case(name, lambda: load_database(path), lambda: read(path))


def invoice_cases(database: Database, folder: Path) -> Iterator[Case]:
    table = table_of(database, "long").drop_columns("score")
    amounts = np.random.default_rng(0).choice([-1, 1, 2, 6], len(table), p=[0.02, 0.5, 0.28, 0.2])
    table = table.append_column("quantity", pa.array(amounts))
    read = functools.partial(encode, pyarrow.csv.read_csv)
    pyarrow.csv.write_csv(table, path := folder / "data.csv", pyarrow.csv.WriteOptions(quoting_style="none"))
    yield case_of("long with returns: CSV", path, read)


def csv_rows(path: Path) -> object:
    with open(path, newline="") as file:
        return list(csv.reader(file))


def basket_cases(database: Database, folder: Path) -> Iterator[Case]:
    items = joined("item ", database.labels).take(database.items)
    for name, cells in (("baskets: CSV", items), ("baskets: CSV, quoted", joined('"', items, '"'))):
        (path := folder / "data.csv").write_text(
            "\n".join(pc.binary_join(per_row(database, cells), ",").to_pylist())
        )
        yield case_of(name, path, csv_rows)


def json_cases(database: Database, folder: Path) -> Iterator[Case]:
    for layout in ("long", "lists"):
        records = table_of(database, layout).to_pylist()
        (folder / "data.json").write_text(json.dumps(records))
        (folder / "data.jsonl").write_text("\n".join(map(json.dumps, records)))
        del records
        yield case_of(f"{layout}: JSON", folder / "data.json", lambda path: json.loads(path.read_bytes()))
        yield case_of(f"{layout}: JSON Lines", folder / "data.jsonl", pyarrow.json.read_json)


def arff_cases(database: Database, folder: Path) -> Iterator[Case]:
    rows, path = len(database) // 10, folder / "data.arff"
    table = table_of(database, "attributes").drop_columns("probability")[:rows]
    dense = [(name, table[name].unique().to_pylist()) for name in table.column_names]
    sparse = [(f"item{label}", ["0", "1"]) for label in database.labels.to_pylist()]
    baskets = per_row(database, pa.array(database.items))[:rows].to_pylist()
    dense_lines = (",".join(row.values()) for row in table.to_pylist())
    sparse_lines = ("{" + ",".join(f"{item} 1" for item in sorted(basket)) + "}" for basket in baskets)
    for name, attributes, lines in (
        ("attributes: ARFF", dense, dense_lines),
        ("matrix: sparse ARFF", sparse, sparse_lines),
    ):
        declared = (f"@attribute {title} {{{','.join(values)}}}" for title, values in attributes)
        path.write_text("\n".join(["@relation data", *declared, "@data", *lines]))
        yield case_of(name, path, csv_rows)


def excel_cases(database: Database, folder: Path) -> Iterator[Case]:
    table, book = table_of(database, "long")[: len(database) // 10], openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in [table.column_names, *(list(row.values()) for row in table.to_pylist())]:
        sheet.append(row)
    book.save(path := folder / "data.xlsx")

    def read(path: Path) -> object:
        return python_calamine.load_workbook(path).get_sheet_by_index(0, load_merged_cells=True).to_python()

    yield case_of("long: Excel", path, read)


def list_cases(database: Database) -> Iterator[Case]:
    rows = [line.split() for line in lines_of(database, "FIMI").to_pylist()]
    kind = pa.list_(pa.string())
    yield Case(
        "from_rows",
        lambda: load_database(rows),
        lambda: pa.array(rows, kind).values.dictionary_encode(),
    )


def row_of(case: Case, repeats: int) -> list[str]:
    runs = {"ours": case.ours, "yardstick": case.yardstick}
    medians(runs, 1)
    ours, yardstick = medians(runs, repeats).values()
    return [case.name, duration(ours), duration(yardstick), f"{ours / yardstick:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="5,000 rows, only to see that it works")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=(*TEXT_FORMS, *LAYOUTS, *OTHERS), metavar="FORM")
    arguments = parser.parse_args()
    database = generate("T10I4D5K" if arguments.quick else "T10I4D1M")
    assert database is not None
    with tempfile.TemporaryDirectory() as folder:
        groups = {form: text_cases(database, form, Path(folder)) for form in TEXT_FORMS}
        groups |= {layout: table_cases(database, layout, Path(folder)) for layout in LAYOUTS}
        makers = (invoice_cases, basket_cases, json_cases, arff_cases, excel_cases)
        groups |= {name: make(database, Path(folder)) for name, make in zip(OTHERS, makers, strict=False)}
        groups["from_rows"] = list_cases(database)
        print_table(
            f"Readers, on {len(database):,} rows",
            ["reader", "dpfci", "yardstick", "ratio"],
            (row_of(case, arguments.repeats) for group in arguments.only or groups for case in groups[group]),
        )


if __name__ == "__main__":
    main()
