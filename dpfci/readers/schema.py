"""A `Schema` holds every choice about how a source is read. Results store it, to read other data by."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from dpfci.errors import InputError
from dpfci.version import __version__

VERSION = 1
"""Raise this with any change to a stored schema that an older release would misread."""

Names = tuple[Any, ...]
Groups = tuple[tuple[Any, ...], ...]
Missing = tuple[str, ...] | bool | None
"""These are further spellings of an unknown cell. With False, no cell is unknown."""

ROLES = (
    "transaction",
    "item",
    "probability",
    "row_probability",
    "alternatives",
    "quantity",
    "context",
    "links",
    "by",
)
WORDS, WHOLE, SCORES, MEASURED = "words", "whole numbers", "probabilities", "measurements"
AMOUNTS, SLOTS = "amounts", "slots"
DELIMITERS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
EXAMPLES = {
    "dpfci": "a b c : 0.9",
    "fimi": "a b c",
    "spmf": "a(0.5) b(0.4)",
    "peterson": "a:0.8 b:0.5",
    "numbered": "1 a:0.8 b:0.5",
    "pami": "a<TAB>b:0.3<TAB>0.4",
    "trailing": "a b c 0.9",
    "basket": "a,b,c",
}
"""The text forms, which have one transaction to a line, each have an example."""
RESULT_COLUMNS = frozenset({"itemset", "count", "expected_support"})
"""Every result has these columns."""


def form_in_words(form: str) -> str:
    name = {"fimi": "FIMI", "spmf": "SPMF", "peterson": "Peterson", "pami": "PAMI"}.get(form, form)
    return f"the {name} form ({EXAMPLES[form]})"


class TextForm(NamedTuple):
    """This is a text form, and how a file spells it."""

    name: str
    recognised: bool = False
    """The user did not name the form, so a line that might be in another one does not fit."""
    tabs: bool = False
    """Only tabs part the items."""
    totals: bool = False
    """A total stands between the items and their probabilities, or a count after a basket's item."""
    marked: bool = False
    """Any line that starts with `#`, `%` or `@` is a comment, as in SPMF's files."""
    numbered: bool = False
    """A line's first word is its id."""
    weighted: bool = False
    """A line of items with probabilities ends in its own, as in `a:0.8 b:0.5 : 0.9`."""


class Dialect(NamedTuple):
    """A dialect says how a source's bytes become a table, or lines of text."""

    format: str = ""
    """This is a key of `FORMATS`. It is empty for data that is already in memory."""
    suffix: str = ""
    encoding: str = "utf-8"
    sheet: str | None = None
    form: TextForm | None = None
    delimiter: str = ""
    header: str = ""
    """These are the lines that name the columns, if there are any."""
    names: tuple[str, ...] = ()
    header_recurs: bool = False
    """The header is unmistakable, so a later line that repeats it is not data."""
    ragged: str = ""
    """Rows may be "short", or of "any" length."""
    missing: Missing = None
    per_file: bool = False


class ColumnType(NamedTuple):
    """This says how a column of a wide table gives items."""

    name: Any
    kind: str
    thousands: str | None = None
    """This is the mark between thousands, where numbers are written as in ledgers."""
    edges: tuple[float, ...] = ()
    error: Any = None
    """This is a measurement's standard deviation, or a tuple with the name of the column that holds it."""


class ListStyle(NamedTuple):
    """This says how a cell of text lists its items."""

    bracketed: bool = False
    quoted: bool = False
    separator: str = " "
    """It is empty for any white space."""


class Window(NamedTuple):
    column: Any
    size: float
    of_time: bool
    """The column holds dates or times, and the size is in seconds."""


@dataclass(frozen=True)
class Schema:
    """The fields that name columns are tuples, which are empty where no column has that role."""

    layout: str
    """This is a table's layout; or "lines", "array", "rows", "items" or "database"."""
    dialect: Dialect = field(default_factory=Dialect)
    transaction: Names = ()
    item: Names = ()
    probability: Names = ()
    """These columns hold the items' probabilities."""
    row_probability: Names = ()
    alternatives: Names | bool | None = None
    """These columns hold the records' ids. True stands for the rows' own ids."""
    quantity: Names | bool = ()
    context: Names = ()
    links: Names = ()
    """These hold the ids of a pair's two records. The first is also in `alternatives`."""
    by: Names = ()
    """A contrast takes these columns, of which `outcome` holds numbers."""
    outcome: Names = ()
    window: Window | None = None
    columns: tuple[ColumnType, ...] = ()
    """In a wide table these give the items. In a long one, only the column of quantities is here."""
    list_style: ListStyle | None = None
    left_out: Names = ()
    ignored_items: Names = ()
    item_names: tuple[tuple[str, str], ...] = ()
    """SPMF's `@ITEM` lines give the items these names."""
    duplicates: str = "error"
    total: int | None = None
    exclusive: Groups | bool | None = None
    """It is None where the items are certain, so that the question never came up."""

    @property
    def is_grouped(self) -> bool:
        """Tell whether a transaction may take several rows of the table."""
        return self.layout == "long" and bool(self.transaction or self.window)

    @property
    def has_item_columns(self) -> bool:
        """Tell whether some items have columns of their own, and so are named even if no row holds them."""
        return self.layout == "array" or any(own.kind == SCORES for own in self.columns)

    @property
    def records(self) -> Names:
        """Return the columns that hold the records' ids."""
        return self.alternatives if isinstance(self.alternatives, tuple) else ()

    @property
    def has_compound_ids(self) -> bool:
        """Tell whether several columns, or a column and a window, may make up an id."""
        return len(self.transaction) + len(self.records) > 1 or self.window is not None

    @property
    def used_columns(self) -> set[Any]:
        """Return the columns that have a role or are left out."""
        roles = (getattr(self, role) for role in (*ROLES, "left_out"))
        errors = (column.error for column in self.columns)
        named = {name for own in (*roles, *errors) if isinstance(own, tuple) for name in own}
        return named.union((self.window or ())[:1], (column.name for column in self.columns))

    def to_record(self) -> dict[str, Any]:
        return {"version": VERSION} | {each.name: _plain(getattr(self, each.name)) for each in fields(self)}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Schema:
        if record["version"] > VERSION:
            raise InputError(
                f"this result says how to read data in a way that is newer than dpfci {__version__}: "
                "upgrade dpfci, or give the data as a Database"
            )
        return _restored({name: value for name, value in record.items() if name != "version"}, cls)


_NESTED: dict[str, Any] = {
    "dialect": Dialect,
    "form": TextForm,
    "window": Window,
    "columns": ColumnType,
    "list_style": ListStyle,
}


def _plain(value: Any) -> Any:
    """Return the value in JSON's types. A record leaves out the fields that are at their defaults."""
    if hasattr(value, "_fields"):
        defaults = value._field_defaults
        return {
            name: _plain(own)
            for name, own in zip(value._fields, value, strict=True)
            if name not in defaults or own != defaults[name]
        }
    return list(map(_plain, value)) if isinstance(value, tuple) else value


def _restored(value: Any, kind: Any) -> Any:
    if isinstance(value, dict):
        return kind(**{name: _restored(own, _NESTED.get(name)) for name, own in value.items()})
    return tuple(_restored(each, kind) for each in value) if isinstance(value, list) else value
