"""Labels as text: for people, as the *words* of CSV and text files, and as JSON.

An itemset in a file is its words with spaces between. An ordinary name or a short run of digits is its own
word. Any other string is a Python literal in single quotes, so that no spreadsheet, terminal or CSV reader
takes it for a formula, number, date, missing value or command. An itemset of integers stands in brackets.
"""

from __future__ import annotations

import ast
import contextlib
import json
import re
from collections.abc import Callable, Iterable

import pyarrow as pa

from dpfci.results.batches import coded_lists, strings, unwrap

_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    "|nov(ember)?|dec(ember)?"
)
_NEEDS_QUOTES = (
    r"^$|^[^\pL\d_]|[^\pL\pM\pN\pP\pS]|['\",;\\]"
    r"|^0.|^\d+\D|^\d{12}"
    rf"|(?i:^(n/?a|nan|null|none|inf|infinity|true|false|({_MONTH})[-./]?\d*)$)"
)
_QUOTED = r"'(?:[^'\\]|\\.)*'"
_WORD = rf"({_QUOTED}|[^ ]+) *"


def show(labels: Iterable[str | int]) -> str:
    """Format an itemset for people, with quotes only where a label would otherwise be unclear."""
    texts = map(str, labels)
    return " ".join(
        text if text and text.isprintable() and " " not in text and text[0] != "'" else _quote(text)
        for text in texts
    )


def to_words(labels: pa.Array) -> pa.Array:
    if pa.types.is_primitive(labels.type):
        return labels.cast(pa.large_string())
    return _rewrite(labels, _NEEDS_QUOTES, _quote)


def to_json(labels: pa.Array) -> pa.Array:
    if pa.types.is_integer(labels.type):
        return labels.cast(pa.large_string())
    return strings([json.dumps(label, ensure_ascii=not label.isprintable()) for label in labels.to_pylist()])


def from_cells(cells: pa.Array, kind: pa.DataType) -> pa.ListArray:
    """Parse an itemset column into coded lists. Raise ValueError for a word that dpfci never writes."""
    import pyarrow.compute as pc

    integers = pa.types.is_integer(kind)
    cells = pc.utf8_trim(cells, "[ ]" if integers else " ")
    if pc.any(pc.match_substring_regex(cells, "'|  ")).as_py():
        lines = pc.utf8_rtrim(pc.replace_substring_regex(cells, _WORD, "\\1\n"), "\n")
        lists = pc.split_pattern(lines, "\n")
    else:
        lists = pc.split_pattern(cells, " ")
    words = lists.values.dictionary_encode()
    used = words.dictionary if integers else from_words(words.dictionary)
    return coded_lists(unwrap(lists.offsets), unwrap(words.indices), used.cast(kind))


def from_words(words: pa.Array) -> pa.Array:
    return _rewrite(words, r"'|^$|^\[", _unquote)


def _quote(label: str) -> str:
    # With a double quote in it, repr always chooses single ones.
    return "'" + repr('"' + label)[2:]


def _unquote(word: str) -> str:
    if not word:
        raise ValueError("an itemset is empty, or a cell that should hold a word")
    if re.fullmatch(_QUOTED, word):
        with contextlib.suppress(SyntaxError):
            return str(ast.literal_eval(word))
    raise ValueError(f"the quotes or brackets of the label {word} are not as dpfci writes them")


def _rewrite(texts: pa.Array, pattern: str, change: Callable[[str], str]) -> pa.Array:
    """Apply `change` to the texts that match the pattern."""
    import pyarrow.compute as pc

    texts = texts.cast(pa.large_string())
    chosen = pc.match_substring_regex(texts, pattern)
    changed = strings([change(text) for text in texts.filter(chosen).to_pylist()])
    return pc.replace_with_mask(texts, chosen, changed)
