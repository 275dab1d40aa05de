"""Which layout a table has, and what each column is for. Where two readings are possible, it asks."""

from __future__ import annotations

import difflib
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dpfci.errors import InputError
from dpfci.readers import reading as usual
from dpfci.readers.reading import Reading, plain
from dpfci.readers.tables.sheet import MISSING, Column, Sheet


@dataclass
class Roles:
    layout: str = ""
    transaction: Column | None = None
    item: Column | None = None
    probability: Column | None = None
    row_probability: Column | None = None
    others: list[Column] = field(default_factory=list)
    """The items' columns in the attributes and matrix layouts; unused in the others."""
    ignored: list[Column] = field(default_factory=list)


def assign(table: Sheet, reading: Reading) -> Roles:
    return _Assigner(table, reading).assign()


def listed(columns: list[Column]) -> str:
    return ", ".join(repr(column.name) for column in columns[:6]) + ", ..." * (len(columns) > 6)


class _Assigner:
    """Takes columns out of `free` as their roles become known: first the user's, then by their names."""

    def __init__(self, table: Sheet, reading: Reading) -> None:
        self.table, self.reading = table, reading
        self.free = [column for column in table.columns if column.name != "" or self._matters(column)]
        self.plain_names = {column: plain(column.name) for column in self.free}
        self.roles = Roles(reading.layout or "")

    def refuse(self, problem: str) -> InputError:
        return InputError(f"{self.table.name}: {problem}")

    def assign(self) -> Roles:
        roles, reading = self.roles, self.reading
        names = Counter(column.name for column in self.free if column.name not in ("", *reading.ignore))
        if repeated := [name for name, count in names.items() if count > 1]:
            raise self.refuse(f"two columns are named {repeated[0]!r}: rename one")
        for role in ("transaction", "item", "probability", "row_probability"):
            if getattr(reading, role) is not None:
                setattr(roles, role, self._named(role, getattr(reading, role))[0])
        roles.ignored = [
            column for name in dict.fromkeys(reading.ignore) for column in self._named("ignore", name)
        ]
        self._recognise_columns()
        index = [column for column in self.free if column in self.table.index]
        roles.others = [column for column in self.free if column not in index]
        if roles.item and not roles.transaction and len(index) == 1 and index[0].name != "":
            roles.transaction = index[0]
        if not roles.layout:
            roles.layout = (
                self._layout_with_item(roles.item, roles.transaction)
                if roles.item
                else self._layout_without_item()
            )
        self._complete()
        if roles.transaction is None and len(index) == 1:
            roles.transaction = index[0]
        return roles

    def _matters(self, nameless: Column) -> bool:
        """A column with no name is an index, or else must be the empty one that a final comma makes."""
        if nameless not in self.table.index and len(nameless.encoded.labels):
            raise self.refuse(
                f"column {self.table.columns.index(nameless) + 1} has values but no name: give it one"
            )
        return nameless in self.table.index

    def _named(self, option: str, name: Any) -> list[Column]:
        if not isinstance(name, str | int):
            raise self.refuse(f"`{option}` must be a column's name, not a {type(name).__name__}")
        everything = self.table.columns
        found = [column for column in everything if str(column.name) == str(name)]
        alike = found or [column for column in everything if plain(column.name) == plain(name) != ""]
        if not found and len(alike) != 1:
            close = difflib.get_close_matches(str(name), [str(column.name) for column in everything], 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {listed(everything)}"
            raise self.refuse(f"`{option}` names {name!r}, which is no column. {hint}")
        if any(column not in self.free for column in alike):
            raise self.refuse(f"column {name!r} is named for two purposes: give it one")
        self.free = [column for column in self.free if column not in alike]
        return alike

    def _usual(self, option: str, names: frozenset[str]) -> Column | None:
        """The one free column with such a name. One of booleans is an item of a matrix, whatever its name."""
        found = [
            column for column in self.free if self.plain_names[column] in names and not _booleans(column)
        ]
        if len(found) > 1:
            raise self.refuse(
                f'each of {listed(found)} might be the {option}: choose with `{option}="{found[0].name}"`, '
                "or `ignore` the others"
            )
        if found:
            self.free.remove(found[0])
        return found[0] if found else None

    def _recognise_columns(self) -> None:
        roles = self.roles
        self._free_matrix_names()
        if not (roles.probability or roles.row_probability):
            roles.row_probability = self._usual("row_probability", usual.ROW_PROBABILITIES)
            roles.probability = self._usual("probability", usual.PROBABILITIES | usual.ITEM_PROBABILITIES)
        if roles.layout in ("attributes", "matrix"):
            if roles.item:
                raise self.refuse(f"the {roles.layout} layout has no column of items: leave out `item`")
        elif not roles.item:
            roles.item = self._usual("item", usual.ITEMS | usual.LISTS) or self._unnamed_lists()
        if not roles.transaction:
            ids = usual.IDS | usual.LISTS_OR_IDS | (usual.GROUPS if roles.item else frozenset())
            roles.transaction = self._usual("transaction", ids)

    def _free_matrix_names(self) -> None:
        """In a matrix, columns like `basket` and `tags` are items like any other."""
        names = self.plain_names
        if self.roles.item or not usual.ITEMS.isdisjoint(names.values()):
            return
        doubtful = [column for column in self.free if names[column] in usual.LISTS | usual.LISTS_OR_IDS]
        unknown = [column for column in self.free if names[column] and names[column] not in usual.USUAL]
        numeric = (column.content in ("flags", "fractions") for column in doubtful + unknown)
        if doubtful and unknown and all(numeric):
            names.update(dict.fromkeys(doubtful, ""))

    def _unnamed_lists(self) -> Column | None:
        """A column of real lists, or one like the paper's `Transaction` that is no id."""
        has_id = self.roles.transaction or any(self.plain_names[column] in usual.IDS for column in self.free)
        found = [column for column in self.free if column.holds_lists] or [
            column
            for column in self.free
            if self.plain_names[column] in usual.LISTS_OR_IDS and (has_id or len(self.free) == 1)
        ]
        if len(found) > 1:
            raise self.refuse(
                f'each of {listed(found)} might list the items: choose with `item="{found[0].name}"`'
            )
        if found:
            self.free.remove(found[0])
        return found[0] if found else None

    def _layout_with_item(self, item: Column, ids: Column | None) -> str:
        """Long or lists."""
        if item.holds_lists:
            return "lists"
        others, named = self.roles.others, self.reading.item is not None
        plural = self.plain_names[item] in usual.LISTS | usual.LISTS_OR_IDS
        singular = named and self.plain_names[item] in usual.ITEMS
        if ids and _repeats(ids):
            if not (plural and _separated(item)):
                return "long"
        elif plural or (named and not ids and not others):
            return "lists"
        elif ids and (named or not others) and (singular or not _separated(item)):
            return "long"
        ways = ['`layout="lists"` if its cells list several items']
        if ids:
            ways.insert(0, '`layout="long"` if each cell is one item')
        elif others:
            ways.insert(0, f"`transaction` with the column that groups the rows ({listed(others)})")
        if others:
            ways.append('`layout="attributes"` or `layout="matrix"` if the other columns are items too')
        raise self.refuse(f"column {item.name!r} can be read in several ways. Pass " + "; or ".join(ways))

    def _layout_without_item(self) -> str:
        ids, others = self.roles.transaction, self.roles.others
        if not ids or not _repeats(ids):
            return self._wide_layout()
        if len(others) == 1 and others[0].content in ("numbers", "words"):
            return "long"
        layout = self._wide_layout()
        if layout == "matrix" and self.reading.transaction is not None:
            return layout
        raise self.refuse(
            f"the ids in {ids.name!r} repeat. If each row is one item of a transaction, name its column with "
            f'`item` ({listed(others)}); if each is a transaction, pass `layout="{layout}"`'
        )

    def _wide_layout(self) -> str:
        """Matrix or attributes, by what the cells hold."""
        others = self.roles.others
        contents = self.table.each(lambda column: column.content, others)
        counts = Counter(contents)
        if not counts["numbers"] and not counts["words"]:
            return "matrix"
        if counts["words"] and not counts["fractions"] and 2 * counts["flags"] <= len(others):
            return "attributes"
        odd = next(column for column in others if column.content in ("numbers", "words"))
        cells = odd.cells
        assert cells.values is not None
        row = int(cells.rows[((cells.values > 1) | (cells.values < 0)).argmax()])
        fractions = [column for column in others if column.content == "fractions"]
        cell = odd.spelling(row)[:60]
        message = (
            f"{self.table.cell(odd)(row)}: {cell!r} is no probability, so this is no matrix as it stands. If "
            f'the column names the rows, pass `transaction="{odd.name}"`; if it is no item, '
            f'`ignore="{odd.name}"`; if each cell is an item like {odd.name}={cell}, `layout="attributes"`'
        )
        if len(fractions) == 1:
            message += f'. For a column of probabilities, pass `probability="{fractions[0].name}"`'
        raise InputError(message)

    def _complete(self) -> None:
        """Check that the layout has its columns, and that no unused one looks like the probabilities."""
        roles = self.roles
        if roles.probability and roles.row_probability:
            raise self.refuse(
                f"both {roles.probability.name!r} and {roles.row_probability.name!r} hold probabilities, but "
                "data has them on its rows or on its items: give one of `probability` and `row_probability`"
            )
        if roles.layout in ("attributes", "matrix"):
            if not roles.others:
                raise self.refuse("no column is left for the items")
            return
        if not roles.item and len(roles.others) == 1:
            roles.item = roles.others.pop()
        if roles.layout == "long" and not roles.transaction and roles.item and len(roles.others) == 1:
            roles.transaction = roles.others.pop()
        for role in ("item", "transaction")[: 1 + (roles.layout == "long")]:
            if not getattr(roles, role):
                raise self.refuse(
                    f"the {roles.layout} layout needs `{role}`: the columns are {listed(self.table.columns)}"
                )
        if not (roles.probability or roles.row_probability):
            for column in roles.others:
                if column.content == "fractions":
                    raise self.refuse(
                        f"column {column.name!r} looks like probabilities. Pass "
                        f'`probability="{column.name}"` if it is, or `ignore="{column.name}"` for certain '
                        "data"
                    )


def _booleans(column: Column) -> bool:
    if column.typed:
        return len(column.values) > 0 and column.spelling(0).strip().lower() in ("true", "false")
    return pa.types.is_boolean(column.values.type)


def _repeats(column: Column) -> bool:
    codes, labels = column.encoded
    return len(labels) < (codes != MISSING).sum()


def _separated(column: Column) -> bool:
    """Whether a cell might list several items."""
    labels = column.encoded.labels
    return pa.types.is_string(labels.type) and pc.match_substring_regex(labels, r"[\s,;|]").true_count > 0
