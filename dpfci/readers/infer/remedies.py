"""The other stages only report faults. Here each kind becomes a question, with what might mend it."""

from __future__ import annotations

import re
from typing import Any

from dpfci.readers import cells, names
from dpfci.readers.faults import At, Fault
from dpfci.readers.infer import text_forms
from dpfci.readers.infer.advice import Choice, Question
from dpfci.readers.infer.evidence import FEW
from dpfci.readers.infer.headers import AS_BASKETS
from dpfci.readers.infer.versions import as_links
from dpfci.readers.options import ReadOptions
from dpfci.readers.parts import Data, Fact
from dpfci.readers.schema import EXAMPLES, Dialect, TextForm, form_in_words
from dpfci.readers.table import Table

_CHOICES = {
    "encoding": [
        Choice({"encoding": "utf-16"}, "it was saved as Unicode text"),
        Choice({"encoding": "cp1252"}, "it was saved on Windows in a Western language"),
    ],
    "duplicates": [
        Choice({"duplicates": "max"}, "the highest of an item's probabilities counts"),
        Choice({"duplicates": "any"}, "an item's repeats are independent detections"),
    ],
    "versions": [Choice({"alternatives": False}, "the rows can be true together")],
    "amounts": [Choice({"quantity": True}, "the cells are amounts")],
}


def question_of(
    fault: Fault, where: str, options: ReadOptions, dialect: Dialect, data: Data | None
) -> Question:
    """`where` is the fault's place in words."""
    kind, subject, cause = fault.kind, fault.subject, fault.cause
    choices: list[Any] = list(getattr(fault, "choices", _CHOICES.get(kind, ())))
    if kind == "encoding" and options.encoding:
        choices = []
    elif (
        kind == "versions" and data and options.alternatives == () and data.source.kind in ("files", "frame")
    ):
        choices = ([] if dialect.form else as_links(data.shape().titles)) or choices
    elif kind == "sheets":
        choices = [Choice({"sheet": name}, "that sheet holds the data") for name in subject]
    elif kind == "cells" and dialect.header and names.plain(dialect.names[-1]) in names.LISTS:
        choices = [Choice({"layout": "slots"}, "the further cells are items too")]
    elif kind == "cells" and subject and not (dialect.header_recurs or options.shapes_table):
        choices = [AS_BASKETS]  # Most rows differ in length.
    elif kind == "probability":  # It differs within a transaction.
        if not (options.row_probability or options.probability):
            choices.append(Choice({"probability": subject}, "it is the items'"))
        if options.alternatives == ():
            choices.append(Choice({"alternatives": True}, "each row is a version with one item"))
    elif kind == "quantity" and data and not data.ask([Fact(_returns, (subject,))])[0]:
        choices = [Choice({"quantity": False}, "every row is a purchase")]
    elif kind == "score" and data and isinstance(fault.where, At) and data.shape().rows > FEW:
        measured = {"bins": {fault.where.column: options.bins if type(options.bins) is int else 3}}
        choices = [Choice(measured, "the column holds measurements")] if options.layout != "matrix" else []
    elif kind in ("line", "number") and data and dialect.form:
        if kind == "line":
            cause, choices = _misfit(cause, subject[0], subject[1], dialect.form)
        # With no fraction anywhere and no colon on its own, words like `size:1` may be labels.
        text = b"".join(chunk.text or b"" for chunk in data.source.first_lines(dialect)[0].chunks)
        guessed = dialect.form.recognised and dialect.form.name in ("dpfci", "peterson")
        if guessed and not re.search(rb"[0-9][.,%]|[.,][0-9]|\s:|:\s", text):
            choices.append(text_forms.AS_FIMI)
    return Question(where, cause, *choices)


def _returns(table: Table, name: Any) -> int:
    """Count the quantities that seem to be 0 or negative."""
    return cells.matching(table[name].encoded.labels, r"^[-(\x{2212}]|^0([^.,]|$)|-$")


def _misfit(cause: str, line: str, stray: str, form: TextForm) -> tuple[str, list[Choice]]:
    """Say why a line cannot be read in a form. `stray` is a label in it that looks like something else."""
    own, ids = text_forms.form_of(line), "17 " if form.numbered and form.name != "numbered" else ""
    if form.weighted or ids:
        example = ids + EXAMPLES[form.name] + (" : 0.9" if form.weighted else "")
        return f"{line[:60]!r} is not in the form {example!r}", []
    if own != form.name and form.recognised:
        cause = (
            f"{line[:60]!r} is in {form_in_words(own)}, but the lines before it are in "
            f"{form_in_words(form.name)}. A file keeps to one form: mend the line"
        )
    elif stray:
        likeness = dict.fromkeys("#%", "a comment, which starts with '# '")
        likeness['"'] = "a quoted label that a space cuts in two"
        cause = (
            f"item {stray[:60]!r} looks like {likeness.get(stray[0], 'a probability in another form')}, and "
            f"the file is in {form_in_words(form.name)}: mend the line"
        )
    elif form.name == "pami":
        cause += ": each item needs one probability"
    may_be_item = stray and not re.search(rf'{cells.LABEL_WITH_PROBABILITY}|:$|^"', stray)
    return cause, [Choice({"format": form.name}, f"{stray[:60]!r} is an item")] if may_be_item else []
