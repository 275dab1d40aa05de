"""A source's dialect is inferred from the names and the first lines of its files."""

from __future__ import annotations

import itertools
import re
from dataclasses import replace

from dpfci.errors import InputError
from dpfci.readers import cells, names
from dpfci.readers.decode.lines import ALTERNATIVES, plain_spaces
from dpfci.readers.infer import headers, text_forms, tools
from dpfci.readers.infer.advice import Choice, Question
from dpfci.readers.infer.headers import AS_BASKETS, Opening
from dpfci.readers.infer.spread import Spread, unevenness
from dpfci.readers.options import TABLE_FORMATS, ReadOptions
from dpfci.readers.schema import RESULT_COLUMNS, Dialect, TextForm
from dpfci.readers.sources import delimited, documents
from dpfci.readers.sources.files import Chunk, suffix_of
from dpfci.readers.sources.formats import BY_SUFFIX, FORMATS, as_text, format_of
from dpfci.readers.sources.source import Source

_ENOUGH = 1 << 16


def dialect_of(source: Source, options: ReadOptions) -> tuple[Dialect, bool]:
    """Also tell whether the text declares its lines to be versions of records."""
    container = options.format
    if container not in TABLE_FORMATS:
        container = format_of(source.name, source.files)
        if options.format and container != "xlsx":  # Only a sheet may hold a text form.
            container = None
    first = max(source.files, key=lambda file: file.size > 0)
    dialect = Dialect(container or "csv", suffix_of(first.name), options.encoding or "utf-8", options.sheet)
    dialect = dialect._replace(missing=options.missing, per_file=bool(options.per_file))
    if options.sheet is not None and not FORMATS[dialect.format].sheets:
        raise InputError(f"{first.name} is not a workbook: leave out `sheet`")
    if FORMATS[dialect.format].read is not delimited.read:
        if options.header is False:
            raise InputError(f"{first.name} names its columns apart from its rows: leave out `header`")
        if container in ("json", "jsonl"):
            # A small part may hold a single record, which does not tell.
            with max(source.files, key=lambda file: file.size).unpacked() as stream:
                start = stream.read(4 << 20).decode(dialect.encoding, "replace").lstrip("\ufeff")
            named = BY_SUFFIX.get(dialect.suffix) == "jsonl"
            lined = documents.has_lines(start.replace("\r", "\n").encode(), named)
            dialect = dialect._replace(format="jsonl" if lined else "json")
        return dialect, False
    name, head, text = _start_of(source, dialect)
    fixed = "\t" if dialect.format == "xlsx" else ""
    opening = Opening(name, text if options.header is False else head, bool(container), fixed)
    if not (opening.lines or container):
        raise InputError(f"{source.name} holds no transactions")
    form = None if options.format in TABLE_FORMATS else options.format
    if dialect.suffix == ".basket" and not (form or options.shapes_table):
        form = "basket"
    if not (form or container or options.shapes_table) and first.relative:
        tools.ask_about_lines(text_forms.first_lines(text))
    if not form and (container or _is_table(opening, options)):
        if not _holds_baskets(opening, options):
            return _with_header(dialect, opening, options), False
        form = "basket"
    what = f"{source.name} has a transaction on each line"
    options.allow_only(what, "format", "header", "sheet", "encoding")
    if form == "basket":
        delimiter = Opening(name, text, True, opening.delimiter).basket_delimiter()
        basket = TextForm(form, totals=dialect.suffix == ".basket")
        return dialect._replace(form=basket, delimiter=delimiter), False
    declared, lines = bool(ALTERNATIVES.search(text)), text_forms.first_lines(plain_spaces(text), form)
    if not lines:
        raise InputError(f"{source.name} holds no transactions")
    with_ids = declared or options.alternatives is True
    return dialect._replace(form=text_forms.text_form(lines, form, with_ids)), declared


def _start_of(source: Source, dialect: Dialect) -> tuple[str, bytes, bytes]:
    """Return the name and the start of the first file with rows, and the start of all the files together."""
    name, head, text = source.name, b"", b""
    for file in (own for own in source.files if own.size or not own.relative):
        start = len(text)
        for block in as_text(Chunk(file), dialect).blocks(dialect):
            text += block
            if len(text) >= _ENOUGH and text_forms.first_lines(block):
                break
        if not head and text_forms.first_lines(text[start:]):
            name, head = file.name, text[start:]
        if head and len(text) >= _ENOUGH:
            break
    return name, head, text


def _is_table(opening: Opening, options: ReadOptions) -> bool:
    """Tell whether a file of no known suffix has cells: by a header of usual names, or by its delimiters."""
    if options.shapes_table or options.header or text_forms.SPACED_BY_R.match(opening.text):
        return True
    lines = [line[:2000] for line in opening.lines[:10] if not line.startswith("#")]
    rows = [[cell.strip(' "') for cell in re.split(r"[\t;,|]", line)] for line in lines]
    words = rows[0][0].split() if rows else []
    first, *below = [row for row in rows if len(row) > 1] or [[]]
    if headers.known_names(words, options) == len(words) > 1 or RESULT_COLUMNS.issubset(first):
        return True
    if not any(re.search(r"[:(] ?[0-9]", cell) for cell in first):
        ignored = set(first).intersection(map(str, options.ignore)).difference(*below)
        regular = all(len(row) == len(first) for row in below)
        if headers.known_names(first, options) >= 2 or (ignored and regular):
            return True
    return text_forms.is_delimited(opening.lines, headerless=options.header is False)


def _with_header(dialect: Dialect, opening: Opening, options: ReadOptions) -> Dialect:
    """Columns that the user knows only by their numbers have no header, if the first line looks like data."""
    named = options.named_columns
    by_number = options.header is None and named and all(str(own).isdigit() for own in named)
    nameless = replace(options, item=(), transaction=(), probability=())
    header = headers.find(opening, nameless if by_number else options)
    if by_number and header.known < 2 and not header.numbers_its_columns:
        first = header.record.cells
        if headers.is_data(first, header.rows) or not set(map(str, named)) <= set(first):
            header = headers.find(opening, replace(options, header=False))
    headers.check(opening, header, options)
    start, end = (delimited.offset_of(opening.text, line) for line in header.record[:2])
    return dialect._replace(
        delimiter=header.delimiter,
        header=opening.text[start:end].decode(),
        names=tuple(header.record.cells),
        header_recurs=header.known >= 2,
        ragged="any" if options.layout == "slots" else "short" if header.heads_slots else "",
    )


def _holds_baskets(opening: Opening, options: ReadOptions) -> bool:
    """Tell whether the lines list items: they differ in length, and the first is like the others."""
    if options.shapes_table or options.header or not opening.lines:
        return False
    header = headers.find(opening, ReadOptions(stored=options.stored))
    own, regular = header.record.cells, header.regular
    is_header = header.known >= 2 or header.two_levels or header.numbers_its_columns or header.heads_lists
    if is_header or not own[0]:
        return False
    delimiter = header.delimiter if regular else opening.basket_delimiter()
    rows = [record.cells for record in opening.records(delimiter)[0]]
    if not rows or (header.known and header.delimiter != delimiter and header.fitting == len(header.rows)):
        return False
    below = set(itertools.chain(*rows[1:])) - {""}
    words, label = {*below, *rows[0]}, re.compile(cells.LABEL_WITH_PROBABILITY)
    if below <= {"0", "1"} or any(map(cells.is_fraction, words)) or any(map(label.search, words)):
        return False
    # A table's name may be a cell by chance, so above rows that all fit, most of the names have to be.
    opens_with_data = options.header is False or _recurring(rows[0], opening.text, delimiter) > regular / 2
    body = rows if opens_with_data else rows[1:]
    ragged, spread = unevenness(map(len, body)) > 0.1, Spread.of(rows[1:] if len(rows) > 10 else body)
    keyed, first_is_data = Spread.of([row[1:] for row in rows]), any(map(str.isdigit, rows[0][0]))
    if _opens_with_ids(rows) and (ragged or (first_is_data and keyed.like_baskets and keyed.uneven > 0.1)):
        ids = 1 if first_is_data else rows[0][0]
        slots = {"layout": "slots", "header": not first_is_data, "transaction": ids}
        raise Question(
            opening.name,
            f"the lines differ in length, and start with cells like {rows[1][0][:60]!r}",
            Choice(slots, "a line's first cell is not an item"),
            AS_BASKETS if all(map(str.isdigit, below)) else None,
        )
    if not spread.packed or not (ragged or (spread.like_baskets and spread.uneven > 0.1)):
        return False
    doubtful = spread.like_baskets and not opens_with_data
    if doubtful and (not regular or _recurring(own, opening.text, delimiter) > 0.5):
        raise Question(
            opening.name,
            f"the lines seem to list items, but nothing in the first, {delimiter.join(rows[0])[:60]!r}, "
            "comes again",
            AS_BASKETS if names.USUAL.isdisjoint(map(names.plain, rows[0])) else None,
            Choice({"layout": "slots", "header": True}, "the first line is a header or a title"),
        )
    return opens_with_data


def _recurring(line: list[str], text: bytes, delimiter: str) -> float:
    """Return the share of a line's first cells that are also cells of another line."""
    edges = b"\n" + delimiter.encode()

    def recurs(cell: str) -> bool:
        found = re.finditer(rb'%s(?= *"? *[%s])' % (re.escape(cell.encode()), edges), text)
        before = (text[max(match.start() - 9, 0) : match.start()].rstrip(b' "')[-1:] for match in found)
        return any(itertools.islice((True for edge in before if edge in edges), line.count(cell), None))

    tried = set(filter(None, line[:20]))
    return sum(map(recurs, tried)) / max(len(tried), 1)


def _opens_with_ids(rows: list[list[str]]) -> bool:
    """Tell whether the first cells are numbers, codes or dates among words, or else count the lines."""
    rest = {cell for row in rows for cell in row[1:] if cell}
    shapes = {re.sub(r"[0-9]+", "0", row[0]) for row in rows[1:]}
    if not rest or not shapes or not all("0" in shape for shape in shapes):
        return False
    alike = len(shapes) == 1 and shapes.isdisjoint(re.sub(r"[0-9]+", "0", cell) for cell in rest)
    return alike or (len(rows) > 2 and text_forms.count_up([row[0] for row in rows]))
