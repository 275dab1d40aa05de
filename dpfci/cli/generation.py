"""This command makes synthetic data."""

from __future__ import annotations

from typing import Any

import click

import dpfci
from dpfci.cli.flags import flag
from dpfci.cli.program import main, say, target_of, typed_flags


@main.command()
@click.argument("name")
@flag("--distribution", "SHAPE", "gaussian or uniform. [gaussian]")
@flag("--mean", "M", "The probabilities' mean. [0.8; uniform: 0.5]", type=float)
@flag("--variance", "V", "The probabilities' variance. [0.1; uniform: 1/12]", type=float)
@flag("--on", "WHAT", "Give a probability to rows, items or both. [rows]")
@flag("--alternatives", "K", "Make each K rows the rival versions of one record.", type=int)
@flag("--exclusive", "K", "Make each K items rival labels.", type=int)
@flag("--seed", "N", "The same seed gives the same data. [0]", type=int)
@flag("-o --output", "PATH", "A text file, also .gz, or a FOLDER/ of parts. [standard output]")
def generate(name: str, output: str | None, **flags: Any) -> None:
    """Write synthetic data in the IBM Quest model.

    The NAME T20I10D30KP40 means rows of mean length 20, patterns of mean length 10, 30,000 rows and 40 items.
    """
    from dpfci.api.foreground import foreground

    with foreground():
        dpfci.generate(name, output=target_of("-" if output is None else output), **typed_flags(flags))
    if output not in (None, "-"):
        say(f"{name} written to {output}")
