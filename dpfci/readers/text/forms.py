"""Telling the text forms apart, and saying why a line does not fit."""

from __future__ import annotations

import itertools
import re
from collections import Counter

from dpfci.errors import InputError
from dpfci.readers.advice import Choice, Doubt
from dpfci.readers.reading import Dialect
from dpfci.wording import note, summary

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
NAMES = {"fimi": "FIMI", "spmf": "SPMF", "peterson": "Peterson", "pami": "PAMI"}
SPACED_BY_R = re.compile(rb'"[^"\n]+"(?: "[^"\n]+")*\n"1" ')

# The zeros of 3:00 or GO:0008150 make no number.
_NUMBER = r"(?i:[-+]?(?:(?:(?:0|[1-9][0-9]*)(?:[.,][0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?%?|nan|inf))"
_FRACTION = r"(?:[01]?[.,][0-9]+|[0-9](?:[.,][0-9]+)?[eE]-[0-9]+|[0-9.,]+%)"

STRAY = rf"[:(]-?{_FRACTION}(?:[),; \t]|$)"
"""A label that holds a probability: a sign that its line is in another form."""
STRAY_IN_TEXT = STRAY + r'|:$|^"[^"]*$'
STRAY_IN_FIMI = STRAY_IN_TEXT + r"|[:(]-?(?:[01]|[0-9]+\.[0-9]+)\)?$|^:|^#.|^%[^0-9]"

_AS_FIMI = Choice({"format": "fimi"}, "every word is an item")
_SAMPLE = 300
"""The lines from which a form is recognised."""
_MARKS = ("#", "%", "@")
_COMMENT = rb"(?:#+|%+|//)(?:[ \t].*)?"
_COMMENT += rb"|@(?:CONVERTED_FROM|ITEM=|FILETYPE|SOURCE|NAME|DESCRIPTION|EXCLUSIVE=|ALTERNATIVES\b).*"
_REMARK = rb"[#%@][^\n:(]*|[#%@].*[^0-9)%\s][ \t]*"
_CELL = re.compile(rf"(?i)[01]|true|false|nan?|{_FRACTION}")
_WEIGHT = re.compile(rf"(?:^|\s+):\s*{_NUMBER}$")
_PAIRED = ("peterson", "spmf", "numbered")
_TOTALLED = re.compile(rf"(.*?):\s*({_NUMBER})\s*:\s*({_NUMBER}(?:\s+{_NUMBER})*)")


def blank_comments(block: bytes, form: str | None, marked: bool = False) -> tuple[bytes, int]:
    """Empty the comment lines, and count them.

    `# text` is a comment. Since items may be hashtags, `#text` is one only if the dialect is `marked`, or
    where a row would have a probability and it has none.
    """
    if not any(mark in block for mark in (b"#", b"%", b"@", b"/")):
        return block, 0
    pattern = _COMMENT if form in (None, "fimi", "basket") else _COMMENT + b"|" + _REMARK
    pattern += rb"|[#%@].*" * marked
    blanked, count = re.subn(rb"\n[ \t]*(?:%s)(?=\n)" % pattern, b"\n", b"\n" + block)
    return blanked[1:], count


def first_lines(text: bytes) -> list[str]:
    lines = (match[0].decode().strip() for match in re.finditer(rb"[^\0- ].*", text))
    return list(itertools.islice(filter(None, lines), _SAMPLE))


def opening(head: bytes) -> list[str]:
    """The first lines that are no comments, from the start of a text."""
    return first_lines(blank_comments(head[: head.find(b"\n", 1 << 16) + 1 or None], None)[0])


def _telling(lines: list[str]) -> list[str]:
    return [line for line in lines if not line.startswith(_MARKS)] or lines


def is_delimited(head: bytes, headerless: bool) -> bool:
    """Whether lines in no form with probabilities have something other than spaces between their cells."""
    lines = _telling(opening(head))
    if not lines or form_of(lines[0]) != "fimi":
        return False
    several = [re.sub(rf"\s{_FRACTION}$", "", line) for line in lines if re.search(r"[\s,;|]", line)]
    tabbed = [line for line in several if "\t" in line]
    if 2 * len(tabbed) > len(several) and any(re.search(r"[^\W\d] [^\W\d]", line) for line in tabbed):
        return True
    if headerless and len({len(line.split()) for line in lines}) == 1 and several:
        return True
    # Words that all hold a bar, as in `TP53|7157 EGFR|1956`, are labels.
    barred = [line for line in several if " " in line and all("|" in word for word in line.split())]
    separated = sum(bool(re.search("[,;|]", line)) for line in several) - len(barred)
    return 2 * separated > len(several) or is_grid(head)


def is_grid(head: bytes) -> bool:
    """Whether lines between blanks are the rows of a matrix, perhaps with names above and before them."""
    first, *rows = [line.split() for line in opening(head)] or [[]]
    if len(rows) < 2 or len(set(map(len, rows))) > 1 or len(rows[0]) - len(first) not in (0, 1):
        return False
    headed = len(first) > 1 and not any(map(_CELL.fullmatch, first)) and not all(map(str.isdigit, first))
    cells = {cell for row in rows for cell in row[headed:]}
    return len(rows[0]) > 2 - headed and all(map(_CELL.fullmatch, cells))


def form_of(line: str) -> str:
    words = line.split()
    if all(re.fullmatch(rf".+\({_NUMBER}\)", word) for word in words):
        return "spmf"
    if all(re.fullmatch(rf".+:{_NUMBER}", word) for word in words):
        return "peterson"
    if len(words) > 2 and _is_numbered(line):
        return "numbered"
    items, colon, rest = line.rpartition(":")
    if colon and (not items or items[-1].isspace()):
        return "dpfci"
    numbers = rest.split()
    if colon and numbers and all(re.fullmatch(_NUMBER, number) for number in numbers):
        return "dpfci" if len(numbers) == 1 else "pami"
    return "fimi"


def common_form(lines: list[str]) -> str | None:
    """The form with probabilities that all lines are in, if they are."""
    if not lines or not any(re.search(STRAY + r"|: +[01]", line) for line in lines):
        return None
    if form := _weighted_form(_telling(lines), None):
        return form
    found = set(map(form_of, _telling(lines)))
    if "fimi" in found:
        return None
    return "pami" if "pami" in found else "numbered" if "numbered" in found else form_of(lines[-1])


def _is_numbered(line: str) -> bool:
    return bool(re.fullmatch(rf"(?=\S*[0-9])[^\s:]++:?(?:\s++[^\s:]\S*:{_NUMBER})*+", line))


def dialect_of(lines: list[str], named: str | None, name: str, with_ids: bool) -> Dialect:
    """How the first lines of a file are to be read, in the form that the user named or in their own."""
    if with_ids:
        lines = [line if line.startswith(_MARKS) else " ".join(line.split()[1:]) for line in lines]
        lines = list(filter(None, lines)) or [""]
    telling = _telling(lines)
    if form := _weighted_form(telling, named):
        return Dialect(form, not named, numbered=with_ids or form == "numbered", weighted=True)
    if named != "fimi":
        refuse_other_kinds(telling, name)
    totals = named in (None, "pami") and _have_totals(telling)
    form = named or ("pami" if totals else _recognise(telling, name))
    marked = (form == "spmf" or (form == "fimi" and not named)) and _marks_are_comments(lines, form)
    if form == "fimi" and not named:
        _refuse_fractions([line for line in (telling if marked else lines) if form_of(line) == "fimi"], name)
    tabs = form == "pami" and any("\t" in line for line in lines)
    return Dialect(form, not named, tabs, totals, marked, with_ids or form == "numbered")


def _weighted_form(lines: list[str], named: str | None) -> str | None:
    """The form of the items, if they have probabilities and so has the line, as in `a:0.8 b:0.5 : 0.9`."""
    if not _WEIGHT.search(lines[0]):
        return None
    if named:
        return named if named in _PAIRED else None
    rows = [_WEIGHT.sub("", line) for line in lines]
    if not any(re.search(STRAY, row) for row in rows):  # Then `size:1` is a label.
        return None
    for form in ("peterson", "spmf"):
        if all(form_of(row) == form for row in rows if row):
            return form
    return "numbered" if all(map(_is_numbered, rows)) else None


def refuse_other_kinds(lines: list[str], name: str) -> None:
    """SPMF and PAMI keep sequences and utilities in files that look much like transactions."""
    ends = [line.split("SUtility:")[0].rsplit(None, 2)[-2:] for line in lines]
    if ["-1", "-2"] in ends or (
        all(end[-1:] in (["-1"], ["-2"]) for end in ends) and any(" -1 " in line for line in lines)
    ):
        raise InputError(
            f"{name} holds sequences, in which -1 ends an itemset and -2 a sequence, as in "
            f"{lines[0][:60]!r}. dpfci mines transactions, which have no order: write one itemset a line"
        )
    matches = [match for line in lines if (match := _totalled(line))]
    amounts = [number for match in matches for number in match[3].split()]
    large = sum(
        bool(re.fullmatch(r"-[0-9.]+|[2-9](\.[0-9]+)?|[1-9][0-9]+(\.[0-9]+)?", word)) for word in amounts
    )
    further = all(re.fullmatch(r"[^:]+:[-0-9.]+:[-0-9.\s]+:[-0-9.\s]+", line) for line in lines)
    if (further and any(len(line.split()) > 1 for line in lines)) or (
        2 * len(matches) > len(lines)
        and large
        and (2 * large > len(amounts) or not any("." in word for word in amounts))
    ):
        raise InputError(
            f"{name} holds utilities, as items:total:utilities in {lines[0][:60]!r}. Those are no "
            "probabilities: to mine the items alone, cut each line at its first colon"
        )


def _totalled(line: str) -> re.Match[str] | None:
    match = _TOTALLED.fullmatch(line) if line.count(":") == 2 else None
    if match and len(match[3].split()) in (len(match[1].split()), len(match[1].strip().split("\t"))):
        return match
    return None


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


def _recognise(lines: list[str], name: str) -> str:
    """The form of the first line, unless that is short enough to be in another one too."""
    form = form_of(lines[0])
    longer = form_of(next((line for line in lines if len(line.split()) > 1), ""))
    if form == "peterson" and longer == "pami":
        return "pami"
    if form == "numbered" or all(map(_is_numbered, lines)):
        ids = [line.split()[0] for line in lines]
        numbered = Choice({"format": "numbered"}, "a line's first word is no item")
        if any(form_of(line) == "numbered" for line in lines):
            if len(set(ids)) == len(ids):
                return "numbered"
            raise Doubt(f"{name}: the lines start with a word that repeats, and so is no id", [numbered])
        if form == "dpfci" and len(ids) > 2 and ids in ([*map(str, range(n, n + len(ids)))] for n in (0, 1)):
            as_rows = Choice({"format": "dpfci"}, "each line has two items and its own probability")
            raise Doubt(f"{name}: the lines seem to be numbered", [numbered, as_rows])
    if form == "dpfci":
        _refuse_commas([line.rpartition(":")[0].strip() for line in lines], name)
    return form


def _refuse_commas(rows: list[str], name: str) -> None:
    """Refuse rows with commas between their items, unless one shows that spaces part them."""
    marked = [row for row in rows if re.search("[,;]", row)]
    if marked and not any(re.search(r"[^,;\s]\s+[^,;\s]", row) for row in rows):
        pieces = Counter(piece.strip() for row in set(rows) for piece in re.split("[,;]", row))
        whole = max(pieces.values()) == 1 and not any(" " in row for row in marked)
        raise Doubt(
            f"{name}: the items in {marked[0][:60]!r} seem to be parted by commas or semicolons. Put only "
            "spaces between them",
            [Choice({"format": "dpfci"}, "the labels hold those marks")] * whole,
        )


def _fraction(words: list[str]) -> str:
    """A fraction among the words, if most of them could be probabilities."""
    fractions = [word for word in words if re.fullmatch(_FRACTION, word)]
    most = 2 * (len(fractions) + words.count("1") + words.count("0")) > len(words)
    return fractions[0][:60] if fractions and most else ""


def _refuse_fractions(lines: list[str], name: str) -> None:
    trailing = Choice({"format": "trailing"}, "they are")
    for end, where, choices in ((-1, "end in", [trailing]), (0, "start with", [])):
        if fraction := _fraction([line.split()[end] for line in lines]):
            if _fraction([word for line in lines for word in line.split()[1:-1]]):
                choices = [_AS_FIMI]
            raise Doubt(
                f"{name}: the lines {where} fractions like {fraction}, which seem to be the rows' "
                f"probabilities, usually written as {EXAMPLES['dpfci']!r}",
                choices,
            )


def as_labels(text: bytes) -> list[Choice]:
    """With no fraction anywhere and no colon on its own, words like `size:1` may be labels."""
    return [] if re.search(rb"[0-9][.,%]|[.,][0-9]|\s:|:\s", text) else [_AS_FIMI]


def summary_of(form: str, comments: int, weighted: bool = False) -> str:
    return summary(
        f"text in {example_of(form)}" + " with row probabilities" * weighted,
        note(comments, "comment line", "skipped"),
    )


def example_of(form: str) -> str:
    return f"the {NAMES.get(form, form)} form ({EXAMPLES[form]})"


def misfit(place: str, line: str, dialect: Dialect, stray: str = "") -> Doubt:
    """Why a line cannot be read in a form."""
    form, recognised, own = dialect.form, dialect.recognised, form_of(line)
    if dialect.weighted or (dialect.numbered and form != "numbered"):
        example = (
            "17 " * (dialect.numbered and form != "numbered") + EXAMPLES[form] + " : 0.9" * dialect.weighted
        )
        return Doubt(f"{place}: {line[:60]!r} is not in the form {example!r}")
    choices = []
    if stray and not re.search(rf'{STRAY}|:$|^"', stray):
        choices.append(Choice({"format": form}, f"{stray[:60]!r} is an item"))
    if own != form and recognised:
        cause = (
            f"{line[:60]!r} is in {example_of(own)}, but the lines before it are in {example_of(form)}. "
            "A file keeps to one form: mend the line"
        )
    elif stray:
        causes = dict.fromkeys("#%", "a comment, which starts with '# '")
        causes['"'] = "a quoted label that a space cuts in two"
        cause = (
            f"item {stray[:60]!r} looks like {causes.get(stray[0], 'a probability in another form')}, "
            f"and the file is in {example_of(form)}: mend the line"
        )
    else:
        cause = f"{line[:60]!r} is not in {example_of(form)}"
        cause += ": each item needs one probability" * (form == "pami")
    return Doubt(f"{place}: {cause}", choices)
