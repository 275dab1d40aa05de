"""The checked mode, in which compiled code tests every access to memory and notes the lines that it runs.

`DPFCI_CHECKED=1` turns it on for a process. It changes no result, and is several times slower.
"""

from __future__ import annotations

import ctypes
import linecache
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba.core import compiler_machinery, lowering, typed_passes
from numba.core.registry import cpu_target

CHECKED = os.environ.get("DPFCI_CHECKED", "0") not in ("", "0")

_BYTE = ir.IntType(8)
_flags: dict[str, ctypes.Array[ctypes.c_uint8]] = {}
"""Each source file has a byte for each line here, which compiled code sets when it runs that line."""


class OutOfBounds(IndexError):
    """Compiled code reached outside the memory that its pointer was made for."""


def require(builder: Any, condition: Any) -> None:
    """Emit code that raises OutOfBounds, with the line being compiled, unless the condition holds."""
    place = getattr(builder, "source_line", None)
    where = f"{Path(place.filename).name} line {place.line}" if place else builder.function.name
    with builder.if_then(builder.not_(condition), likely=False):
        message = f"access out of bounds in {where}"
        cpu_target.target_context.call_conv.return_user_exc(builder, OutOfBounds, (message,))


def trace_lines(function: Callable[..., Any]) -> None:
    """Allocate the flags for the lines of a function's file. Code from the cache needs them too."""
    file = function.__code__.co_filename
    if CHECKED and file not in _flags:
        _flags[file] = (ctypes.c_uint8 * (len(linecache.getlines(file)) + 1))()
        llvmlite.binding.add_symbol(_symbol(function.__module__), ctypes.addressof(_flags[file]))


def lines_run() -> dict[str, list[int]]:
    """Return the lines that compiled code has run in this process, by source file."""
    return {file: [line for line, ran in enumerate(flags) if ran] for file, flags in _flags.items()}


def _symbol(module: str) -> str:
    return f"lines_of.{module}"


class _TracingLower(lowering.Lower):
    def lower_inst(self, instruction: Any) -> None:
        place = self.builder.source_line = instruction.loc
        if 0 < place.line < len(_flags.get(place.filename, ())):
            name = _symbol(self.func_ir.func_id.func.__module__)
            flags = self.module.globals.get(name) or ir.GlobalVariable(self.module, _BYTE, name)
            self.builder.store(_BYTE(1), self.builder.gep(flags, [ir.IntType(64)(place.line)]))
        super().lower_inst(instruction)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _TracingPass(typed_passes.NativeLowering):
    _name = "dpfci_tracing"
    lowering_class = _TracingLower  # type: ignore[assignment]


LOWERING: Any = _TracingPass if CHECKED else typed_passes.NativeLowering
