"""The manual's examples work: each page's `python` and `sh` blocks run in order, beside `examples/`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from dpfci import cli

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^(<!-- not run -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def examples(page):
    blocks = BLOCK.findall(page.read_text())
    return [
        (language, code) for skipped, language, code in blocks if language in ("python", "sh") and not skipped
    ]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    names = {"__name__": "example"}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True, timeout=600)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!\w+://)([^)#]+)", BLOCK.sub("", page.read_text()))
    assert [link for link in links if not (page.parent / link).exists()] == []


def documented(reference):
    """The options that have a row in a table, or stand in the list of reading or generating options."""
    cells = re.findall(r"^\| ([^|]*) \|", reference, re.MULTILINE) + re.findall(
        r"options[^\n]*\n((?:`\w+`[, and]*\n?)+)", reference
    )
    spans = [span for cell in cells for span in re.findall(r"`([^`]*)`", cell)]
    return {
        word.lstrip("-").replace("-", "_")
        for span in spans
        for word in span.split()
        if word == span or word[:2] == "--"
    }


def undocumented(reference):
    flags = {
        flag.name
        for command in cli.main.commands.values()
        for flag in command.params
        if isinstance(flag, click.Option)
    }
    return (flags - documented(reference)) | {
        name for name in cli.main.commands if f"`dpfci {name}" not in reference
    }


def test_the_reference_has_every_command_and_flag():
    reference = "".join(
        (ROOT / "docs" / name).read_text() for name in ("reference.md", "findings.md", "results.md")
    )
    assert undocumented(reference) == set()
    # The word is still all over the page, but that does not describe the option.
    assert undocumented(re.sub(r"\| `kind` .*\n", "", reference)) == {"kind"}
