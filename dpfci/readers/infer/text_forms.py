"""The text forms are told apart by a file's first lines."""

from __future__ import annotations

import itertools
import re
from collections import Counter

from dpfci.readers import cells
from dpfci.readers.cells import FRACTION, LABEL_WITH_PROBABILITY
from dpfci.readers.decode.lines import blank_comments
from dpfci.readers.infer.advice import Choice, Question
from dpfci.readers.schema import EXAMPLES, TextForm
from dpfci.readers.sources.files import blocks_of

SPACED_BY_R = re.compile(rb'"[^"\n]+"(?: "[^"\n]+")*\n"1" ')
AS_FIMI = Choice({"format": "fimi"}, "every word is an item")

_VALUE = rf"(?:(?![-+]?0[0-9]|,){cells.NUMBER}|(?i:nan|[-+]?inf))"
"""The zeros of 3:00 or GO:0008150 make no number."""
_SAMPLE = 300
_MARKS = ("#", "%", "@")
_WEIGHT = re.compile(rf"(?:^|\s+):\s*{_VALUE}$")
_TOTALLED = re.compile(rf"(.*?):\s*({_VALUE})\s*:\s*({_VALUE}(?:\s+{_VALUE})*)")


def first_lines(text: bytes, form: str | None = None) -> list[str]:
    """Return the first lines that are neither blank nor comments."""
    for block in blocks_of(text, 1 << 16):
        block = blank_comments(block, form)[0]
        lines = (match[0].decode().strip() for match in re.finditer(rb"[^\0- ].*", block))
        if found := list(itertools.islice(filter(None, lines), _SAMPLE)):
            return found
    return []


def _telling(lines: list[str]) -> list[str]:
    return [line for line in lines if not line.startswith(_MARKS)] or lines


def is_delimited(lines: list[str], headerless: bool) -> bool:
    """Tell whether lines that are in no form with probabilities are parted by other marks than spaces."""
    grid, lines = is_grid(lines), _telling(lines)
    if not lines or (form_of(lines[0]) != "fimi" and not re.search(rf"[,;\t|].*\b{cells.CLOCK}$", lines[0])):
        return False
    several = [re.sub(rf"\s{FRACTION}$", "", line) for line in lines if re.search(r"[\s,;|]", line)]
    tabbed = [line for line in several if "\t" in line]
    if 2 * len(tabbed) > len(several) and any(re.search(r"[^\W\d] [^\W\d]", line) for line in tabbed):
        return True
    if headerless and len({len(line.split()) for line in lines}) == 1 and several:
        return True
    # Words that all hold a bar, as in `TP53|7157 EGFR|1956`, are labels.
    barred = [line for line in several if " " in line and all("|" in word for word in line.split())]
    return 2 * (sum(bool(re.search("[,;|]", line)) for line in several) - len(barred)) > len(several) or grid


def is_grid(lines: list[str]) -> bool:
    """Tell whether lines of words are the rows of a matrix, perhaps with names above and before them."""

    def is_cell(word: str) -> bool:
        return word.lower() in ("0", "1", "na", "nan", *cells.BOOLEANS) or cells.is_fraction(word)

    first, *rows = [line.split() for line in lines] or [[]]
    if len(rows) < 2 or len(set(map(len, rows))) > 1 or len(rows[0]) - len(first) not in (0, 1):
        return False
    headed = len(first) > 1 and not any(map(is_cell, first)) and not all(map(str.isdigit, first))
    return len(rows[0]) > 2 - headed and all(map(is_cell, {word for row in rows for word in row[headed:]}))


def form_of(line: str) -> str:
    words = line.split()
    if all(re.fullmatch(rf".+\({_VALUE}\)", word) for word in words):
        return "spmf"
    if all(re.fullmatch(rf".+:{_VALUE}", word) for word in words):
        return "peterson"
    if len(words) > 2 and _is_numbered(line):
        return "numbered"
    items, colon, rest = line.rpartition(":")
    if colon and (not items or items[-1].isspace()):
        return "dpfci"
    numbers = rest.split()
    if colon and numbers and all(re.fullmatch(_VALUE, number) for number in numbers):
        return "dpfci" if len(numbers) == 1 else "pami"
    return "fimi"


def common_form(lines: list[str]) -> str | None:
    """Return the form with probabilities that all lines are in, if they are."""
    if not any(re.search(LABEL_WITH_PROBABILITY + r"|: +[01]", line) for line in lines):
        return None
    if form := _weighted_form(_telling(lines), None):
        return form
    found = set(map(form_of, _telling(lines)))
    longer = (own for own in ("pami", "numbered") if own in found)
    return None if "fimi" in found else next(longer, form_of(lines[-1]))


def _is_numbered(line: str) -> bool:
    return bool(re.fullmatch(rf"(?=\S*[0-9])[^\s:]++:?(?:\s++[^\s:]\S*:{_VALUE})*+", line))


def text_form(lines: list[str], named: str | None, with_ids: bool) -> TextForm:
    """Return how a file's first lines are to be read, in the form that the user named or in their own."""
    if with_ids:
        lines = [line if line.startswith(_MARKS) else " ".join(line.split()[1:]) for line in lines]
        lines = list(filter(None, lines)) or [""]
    telling = _telling(lines)
    if form := _weighted_form(telling, named):
        return TextForm(form, not named, numbered=with_ids or form == "numbered", weighted=True)
    if named != "fimi":
        refuse_other_kinds(telling)
    totals = named in (None, "pami") and _have_totals(telling)
    form = named or ("pami" if totals else _recognised(telling))
    marked = (form == "spmf" or (form == "fimi" and not named)) and _marks_are_comments(lines, form)
    if form == "fimi" and not named:
        _refuse_fractions([line for line in (telling if marked else lines) if form_of(line) == "fimi"])
    tabs = form == "pami" and any("\t" in line for line in lines)
    return TextForm(form, not named, tabs, totals, marked, with_ids or form == "numbered")


def _weighted_form(lines: list[str], named: str | None) -> str | None:
    """Return the items' form, if they have probabilities and so has the line, as in `a:0.8 b:0.5 : 0.9`."""
    if not _WEIGHT.search(lines[0]):
        return None
    if named:
        return named if named in ("peterson", "spmf", "numbered") else None
    rows = [_WEIGHT.sub("", line) for line in lines]
    if not any(re.search(LABEL_WITH_PROBABILITY, row) for row in rows):  # Then `size:1` is a label.
        return None
    for form in ("peterson", "spmf"):
        if all(form_of(row) == form for row in rows if row):
            return form
    return "numbered" if all(map(_is_numbered, rows)) else None


def refuse_other_kinds(lines: list[str]) -> None:
    """SPMF and PAMI keep sequences and utilities in files that look much like transactions."""
    ends = [line.split("SUtility:")[0].rsplit(None, 2)[-2:] for line in lines]
    closed = all(end[-1:] in (["-1"], ["-2"]) for end in ends)
    if ["-1", "-2"] in ends or (closed and any(" -1 " in line for line in lines)):
        raise Question(
            None,
            "this file holds sequences, in which -1 ends an itemset and -2 a sequence, as in "
            f"{lines[0][:60]!r}. dpfci mines transactions, which have no order: write one itemset a line",
        )
    matches = [match for line in lines if (match := _totalled(line))]
    amounts = [word for match in matches for word in match[3].split()]
    large = sum(not cells.is_fraction(word) and word not in ("0", "1") for word in amounts)
    further = all(re.fullmatch(r"[^:]+:[-0-9.]+:[-0-9.\s]+:[-0-9.\s]+", line) for line in lines)
    mostly_large = large and (2 * large > len(amounts) or not any("." in word for word in amounts))
    several = any(len(line.split()) > 1 for line in lines)
    if (further and several) or (2 * len(matches) > len(lines) and mostly_large):
        raise Question(
            None,
            f"this file holds utilities, as items:total:utilities in {lines[0][:60]!r}. Those are not "
            "probabilities: to mine the items alone, cut each line at its first colon",
        )


def _totalled(line: str) -> re.Match[str] | None:
    """A line that ends in a time of day has no total."""
    may_have = line.count(":") == 2 and not re.search(rf"\D{cells.CLOCK}$", line)
    match = _TOTALLED.fullmatch(line) if may_have else None
    fits = match and len(match[3].split()) in (len(match[1].split()), len(match[1].strip().split("\t")))
    return match if fits else None


def _have_totals(lines: list[str]) -> bool:
    """Lone items like `size:1:0.5` may be labels with a colon, unless the totals are right."""
    matches = [match for line in lines if (match := _totalled(line))]
    several = any(len(match[3].split()) > 1 for match in matches)
    return 2 * len(matches) > len(lines) and (several or all(match[2] == match[3] for match in matches))


def _marks_are_comments(lines: list[str], form: str) -> bool:
    """SPMF's items are numbers. Hashtags would stand within the lines too."""
    rows = [line for line in lines if not line.startswith(_MARKS)]
    if all(re.fullmatch(r"[0-9]+(\(.*\))?", word) for line in rows for word in line.split()):
        return bool(rows)
    return form == "spmf" and not any(word.startswith(_MARKS) for line in lines for word in line.split()[1:])


def _recognised(lines: list[str]) -> str:
    """Return the form of the first line, unless that is short enough to be in another one too."""
    form = form_of(lines[0])
    if form == "peterson" and form_of(next((line for line in lines if len(line.split()) > 1), "")) == "pami":
        return "pami"
    if form == "numbered" or all(map(_is_numbered, lines)):
        ids = [line.split()[0] for line in lines]
        numbered = Choice({"format": "numbered"}, "a line's first word is not an item")
        if any(form_of(line) == "numbered" for line in lines):
            if len(set(ids)) == len(ids):
                return "numbered"
            raise Question(None, "the lines start with a word that repeats, and so is not an id", numbered)
        if form == "dpfci" and len(ids) > 2 and count_up(ids):
            as_rows = Choice({"format": "dpfci"}, "each line has two items and its own probability")
            raise Question(None, "the lines seem to be numbered", numbered, as_rows)
    if form == "dpfci":
        _refuse_commas([line.rpartition(":")[0].strip() for line in lines])
    return form


def count_up(words: list[str]) -> bool:
    """Tell whether the words count from 0 or from 1."""
    return any(words == [*map(str, range(first, first + len(words)))] for first in (0, 1))


def _refuse_commas(rows: list[str]) -> None:
    """Refuse rows with commas between their items, unless one shows that spaces part them."""
    marked = [row for row in rows if re.search("[,;]", row)]
    if marked and not any(re.search(r"[^,;\s]\s+[^,;\s]", row) for row in rows):
        pieces = Counter(piece.strip() for row in set(rows) for piece in re.split("[,;]", row))
        whole = max(pieces.values()) == 1 and not any(" " in row for row in marked)
        raise Question(
            None,
            f"the items in {marked[0][:60]!r} seem to be parted by commas or semicolons. Put only spaces "
            "between them",
            Choice({"format": "dpfci"}, "the labels hold those marks") if whole else None,
        )


def _fraction(words: list[str]) -> str:
    """Return a fraction among the words, if most of them could be probabilities."""
    fractions = list(filter(cells.is_fraction, words))
    fitting = len(fractions) + words.count("1") + words.count("0")
    return fractions[0][:60] if fractions and 2 * fitting > len(words) else ""


def _refuse_fractions(lines: list[str]) -> None:
    trailing = Choice({"format": "trailing"}, "they are")
    for end, where, choice in ((-1, "end in", trailing), (0, "start with", None)):
        if fraction := _fraction([line.split()[end] for line in lines]):
            raise Question(
                None,
                f"the lines {where} fractions like {fraction}, which seem to be the rows' probabilities, "
                f"usually written as {EXAMPLES['dpfci']!r}",
                AS_FIMI if _fraction([word for line in lines for word in line.split()[1:-1]]) else choice,
            )
