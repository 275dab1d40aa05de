"""A well-known tool's export is one row of `TOOLS`: the columns that it has, and the options to offer."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

from dpfci.readers.infer.advice import Choice, Question
from dpfci.readers.options import ReadOptions


class Tool(NamedTuple):
    name: str
    condition: str
    """This completes `Pass these options if ...`."""
    columns: dict[str, str]
    """Each option names the first column that matches its pattern, in any case. All must be there."""
    options: Mapping[str, Any] = MappingProxyType({})
    implied: Mapping[str, str] = MappingProxyType({})
    """Once the user has named the columns, each of these options gets all the columns that match."""
    lines: str = ""
    """Where the tool writes a folder of files with no header, every line matches this."""


_BIRDNET = {"item": "common.?name", "probability": "confidence"}
_RECORDING = {"transaction": "recording|file(.?(name|path))?|begin.?(path|file)"}
_START = {"window": r"(start|begin)(.?time)?( \(s\))?"}
_BOX = r"[0-9]+( +[01](\.[0-9]+)?(e-[0-9]+)?){4}"
_SPLINK = {
    "alternatives": "source_dataset_l|(.*_)?id_l",
    "ignore": "match_(weight|key)|source_dataset_[lr]|(.*_)?id_[lr]|(tf|bf)_.*",
}

TOOLS = (
    Tool("BirdNET", "a transaction is a recording", _RECORDING | _BIRDNET),
    Tool("BirdNET", "a transaction is a minute", _RECORDING | _BIRDNET | _START, {"window": 60}),
    Tool("BirdNET", "a transaction is a minute", _BIRDNET | _START, {"window": 60}),
    Tool(
        "YOLOv5",
        "each row is a detection",
        {"transaction": "image name", "item": "prediction", "probability": "confidence"},
    ),
    Tool(
        "YOLO",
        "each file is an image",
        {},
        {"per_file": True, "item": 1, "probability": 6},
        lines=_BOX + r" +[01](\.[0-9]+)?",
    ),
    Tool(
        "YOLO", "each file is an image", {}, {"per_file": True, "item": 1, "ignore": [2, 3, 4, 5]}, lines=_BOX
    ),
    Tool(
        "Splink",
        "each record has one true link at most",
        {"probability": "match_probability", "links": "(.*_)?id_[lr]", "": "match_weight"},
        implied=_SPLINK,
    ),
    Tool(
        "Splink",
        "a left record's pairs are its rival versions",
        {"probability": "match_probability", "": "match_weight"},
        implied=_SPLINK,
    ),
)


def _matching(pattern: str, titles: list[Any]) -> list[Any]:
    matches = re.compile(pattern, re.IGNORECASE).fullmatch
    return [title for title in titles if isinstance(title, str) and matches(title)]


def _ask(offers: Sequence[tuple[Tool, Mapping[str, Any]]]) -> None:
    """A tool that lacks one of the first offer's roles would read the same table in a worse way."""
    if offers:
        keyed = "transaction" in offers[0][1]
        offers = [(tool, own) for tool, own in offers if "transaction" in own or not keyed]
        choices = (Choice(dict(own), tool.condition) for tool, own in offers)
        raise Question(None, f"this looks like the output of {offers[0][0].name}", *choices)


def ask_about_lines(lines: list[str]) -> None:
    tools = [own for own in TOOLS if own.lines and all(re.fullmatch(own.lines, line) for line in lines)]
    _ask([(tool, tool.options) for tool in tools])


def with_implied(titles: list[Any], options: ReadOptions) -> ReadOptions:
    """Stop at a tool's table that the options say nothing of, or return them with what they imply for it."""
    if options.layout or options.item or options.transaction or options.per_file:
        return options
    offers, taken = [], {*options.named_columns, *options.ignore}
    for tool in TOOLS:
        found: dict[str, Any] = {}
        for option, pattern in tool.columns.items():
            if not (columns := _matching(pattern, titles)):
                break
            found[option] = {columns[0]: tool.options[option]} if option in tool.options else columns[0]
            found |= {option: columns[:2]} if option == "links" else {}
        if not found or len(found) < len(tool.columns) or found["probability"] in options.ignore:
            continue
        named = options.probability or options.row_probability
        if tool.implied and (found["probability"] in named or (options.links and not named)):
            options = options if named else replace(options, probability=(found["probability"],))
            free = [title for title in titles if title not in taken]
            records = (
                _matching(tool.implied["alternatives"], free)
                if options.alternatives == () and not options.links
                else []
            )
            records = records if any("id" in title.lower() for title in records) else []
            ignored = [title for title in _matching(tool.implied["ignore"], free) if title not in records]
            alternatives = tuple(records) or options.alternatives
            ignore = (*options.ignore, *ignored)
            return replace(options, layout="attributes", alternatives=alternatives, ignore=ignore)
        offers.append((tool, {option: own for option, own in found.items() if option}))
    _ask([] if options.probability or options.row_probability else offers)
    return options
