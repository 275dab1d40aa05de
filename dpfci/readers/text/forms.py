"""Telling the text forms apart, and saying why a line does not fit."""

from __future__ import annotations

import re

from dpfci.errors import InputError

EXAMPLES = {
    "dpfci": "a b c : 0.9",
    "fimi": "a b c",
    "spmf": "a(0.5) b(0.4)",
    "peterson": "a:0.8 b:0.5",
    "pami": "a<TAB>b:0.3<TAB>0.4",
    "trailing": "a b c 0.9",
    "basket": "a,b,c",
}
NAMES = {"fimi": "FIMI", "spmf": "SPMF", "peterson": "Peterson", "pami": "PAMI"}

# The zeros of 3:00 or GO:0008150 make no number.
_NUMBER = r"(?i:[-+]?(?:(?:(?:0|[1-9][0-9]*)(?:[.,][0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?%?|nan|inf))"
_FRACTION = r"(?:[01]?[.,][0-9]+|[0-9](?:[.,][0-9]+)?[eE]-[0-9]+|[0-9.,]+%)"

STRAY = rf"[:(]-?{_FRACTION}(?:[),; ]|$)"
"""A label that holds a probability: a sign that its line is in another form."""
STRAY_IN_TEXT = STRAY + r'|:$|^"[^"]*$'
STRAY_IN_FIMI = STRAY_IN_TEXT + r"|[:(]-?(?:[01]|[0-9]+\.[0-9]+)\)?$|^:|^#."

_COMMENT = rb"(?:#+|%+|//)(?:[ \t].*)?|@(?:CONVERTED_FROM|ITEM=|FILETYPE|SOURCE|NAME|DESCRIPTION).*"
_REMARK = rb"[#%@][^\n:(]*|[#%@].*[^0-9)%\s][ \t]*"


def blank_comments(block: bytes, form: str | None) -> tuple[bytes, int]:
    """Empty the comment lines, and count them.

    `# text` is a comment. `#text` is one only where a row would have a probability and it has none,
    since items may be hashtags.
    """
    if not any(mark in block for mark in (b"#", b"%", b"@", b"/")):
        return block, 0
    pattern = _COMMENT if form in (None, "fimi", "basket") else _COMMENT + b"|" + _REMARK
    blanked, count = re.subn(rb"\n[ \t]*(?:%s)(?=\n)" % pattern, b"\n", b"\n" + block)
    return blanked[1:], count


def form_of(line: str) -> str:
    words = line.split()
    if all(re.fullmatch(rf".+\({_NUMBER}\)", word) for word in words):
        return "spmf"
    if all(re.fullmatch(rf".+:{_NUMBER}", word) for word in words):
        return "peterson"
    items, colon, rest = line.rpartition(":")
    if colon and (not items or items[-1].isspace()):
        return "dpfci"
    numbers = rest.split()
    if colon and numbers and all(re.fullmatch(_NUMBER, number) for number in numbers):
        return "dpfci" if len(numbers) == 1 else "pami"
    return "fimi"


def recognise(lines: list[str], name: str) -> str:
    """The form of the first telling line: `#text` may be a comment, and a lone `a:0.3` is PAMI too."""
    telling = [line for line in lines if not line.startswith(("#", "%", "@"))] or lines
    form = form_of(telling[0])
    if (
        form == "peterson"
        and form_of(next((line for line in telling if len(line.split()) > 1), "")) == "pami"
    ):
        return "pami"
    if form == "fimi":
        _refuse_lookalikes([line for line in lines if form_of(line) == "fimi"], name)
    if form == "dpfci":
        _refuse_commas([line.rpartition(":")[0].strip() for line in telling], name)
    return form


def _refuse_commas(rows: list[str], name: str) -> None:
    """Refuse rows with commas between their items, unless one shows that spaces part them."""
    marked = [row for row in rows if re.search("[,;]", row)]
    if marked and not any(re.search(r"[^,;\s]\s+[^,;\s]", row) for row in rows):
        raise InputError(
            f"{name}: the items in {marked[0][:60]!r} seem to be parted by commas or semicolons. Put only "
            'spaces between them; or, if the labels hold those marks, pass `format="dpfci"`'
        )


def _fraction(words: list[str]) -> str:
    """A fraction among the words, if most of them could be probabilities."""
    fractions = [word for word in words if re.fullmatch(_FRACTION, word)]
    most = 2 * (len(fractions) + words.count("1") + words.count("0")) > len(words)
    return fractions[0][:60] if fractions and most else ""


def _refuse_lookalikes(lines: list[str], name: str) -> None:
    advice = (
        'If it is a table with a header, pass `format="csv"`; if the words are the items, `format="fimi"`'
    )
    several = [line for line in lines if re.search(r"[\s,;]", line)]
    separated = [line for line in several if re.search("[,;]", re.sub(rf"\s{_FRACTION}$", "", line))]
    if 2 * len(separated) > len(several):
        raise InputError(
            f"{name}: lines like {separated[0][:60]!r} seem to be items between commas or semicolons. "
            f'If so, pass `format="basket"`. {advice}'
        )
    for end, where, flag in ((-1, "end in", 'pass `format="trailing"`, or '), (0, "start with", "")):
        if fraction := _fraction([line.split()[end] for line in lines]):
            raise InputError(
                f"{name}: the lines {where} fractions like {fraction}, which seem to be the rows' "
                f"probabilities. If so, {flag}write them as {EXAMPLES['dpfci']!r}. {advice}"
            )


def example_of(form: str) -> str:
    return f"the {NAMES.get(form, form)} form ({EXAMPLES[form]})"


def misfit(line: str, form: str, recognised: bool, stray: str = "") -> str:
    """Why a line cannot be read in a form."""
    own = form_of(line)
    if own != form and recognised:
        return (
            f"{line[:60]!r} is in {example_of(own)}, but the lines before it are in {example_of(form)}. "
            "A file keeps to one form: mend the line, or name the form with `format`"
        )
    if stray:
        causes = {"#": "a comment, which starts with '# '", '"': "a quoted label that a space cuts in two"}
        cause = causes.get(stray[0], "a probability in another form")
        return (
            f"item {stray[:60]!r} looks like {cause}, and the file is in {example_of(form)}. "
            f'Mend the line or, if it is an item, pass `format="{form}"`'
        )
    return f"{line[:60]!r} is not in {example_of(form)}" + ": each item needs one probability" * (
        form == "pami"
    )
