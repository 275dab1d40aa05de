"""Small parts of messages and summaries."""

from __future__ import annotations

from typing import Any


def counted(count: Any, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def note(count: Any, noun: str, fate: str) -> str:
    """Like `3 comment lines skipped`; empty if there are none."""
    return f"{counted(count, noun)} {fate}" if count else ""


def summary(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def printable(text: str) -> str:
    """Escape the characters that a terminal would obey or hide."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
