"""These are small parts of messages and summaries."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Mapping
from typing import Any

_NO_BREAK = dict.fromkeys(map(ord, "\N{NO-BREAK SPACE}\N{FIGURE SPACE}\N{NARROW NO-BREAK SPACE}"), " ")


def counted(count: Any, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def note(count: Any, noun: str, fate: str) -> str:
    """Return words like `3 comment lines skipped`, or nothing if the count is 0."""
    return f"{counted(count, noun)} {fate}" if count else ""


def summary(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def printable(text: str) -> str:
    """Escape the characters that a terminal would obey or hide."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def canonical(label: str) -> str:
    """Return the label with its accents composed, and plain spaces for those that do not break."""
    return unicodedata.normalize("NFC", label.translate(_NO_BREAK))


def spelled(options: Mapping[str, Any]) -> str:
    """Spell options as they are typed in Python, in the backticks by which the command line finds them."""

    def literal(value: Any) -> str:
        if isinstance(value, list | tuple):
            return literal(value[0]) if len(value) == 1 else f"[{', '.join(map(literal, value))}]"
        if isinstance(value, Mapping):
            return "{" + ", ".join(f"{literal(key)}: {literal(own)}" for key, own in value.items()) + "}"
        if isinstance(value, str):
            return printable(json.dumps(value, ensure_ascii=False)).replace("`", r"\x60")
        return repr(value)

    return "`" + ", ".join(f"{name}={literal(value)}" for name, value in options.items()) + "`"
