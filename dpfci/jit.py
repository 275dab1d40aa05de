"""How dpfci compiles: one policy for every numba function, and one cache for each machine.

`fastmath` stays off everywhere, so that every processor of a mixed cluster gives the same bits.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba import types
from numba.core import caching, codegen, compiler
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.targetconfig import ConfigStack
from numba.core.typing import templates
from numba.extending import lower_builtin

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent

# Without the runtime (`_nrt`), compiled code cannot allocate, and in return it counts no references:
# those atomic counts would cost more than the work of a small function. Callers pass the memory in.
_POLICY: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls: free of the GIL, and cached on disk."""
    dispatcher = numba.njit(**_POLICY)(function)
    dispatcher._cache = _MachineCache(function)
    return cast(Function, dispatcher)


def routine(function: Function) -> Function:
    """Compile, as a part of its kernel, a function that compiled code calls with positional arguments."""
    return _register_part(function, "noinline")


def inlined(function: Function) -> Function:
    """Like `routine`, for a small function in a hot loop."""
    return _register_part(function, "alwaysinline")


class _PartLibrary(codegen.JITCodeLibrary):
    """Code that is only ever linked into a kernel.

    numba would optimise and assemble each function anew with all that it calls, at every level of calls.
    Doing that once, for the kernel, makes the first run several times shorter.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _register_part(function: Function, inlining: str) -> Function:
    @functools.cache
    def compile_for(arguments: tuple[Any, ...]) -> Any:
        flags: Any = compiler.Flags()
        context = cpu_target.target_context
        cpu_target.options.parse_as_flags(flags, {**_POLICY, "nopython": True, "no_cpython_wrapper": True})
        flags.no_compile = True
        library = _PartLibrary(context.codegen(), function.__qualname__)
        with ConfigStack().enter(flags.copy()):
            part = compiler.compile_extra(
                context.typing_context, context, function, arguments, None, flags, {}, library
            )
        library.get_function(part.fndesc.llvm_func_name).add_function_attribute(inlining)
        return part

    class Typing(templates.AbstractTemplate):
        key = function

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            return None if keywords else compile_for(tuple(map(types.unliteral, arguments))).signature

    templates.infer_global(function, types.Function(Typing))

    @lower_builtin(function, types.VarArg(types.Any))
    def _lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        part = compile_for(signature.args)
        context.add_linking_libs([part.library])
        return context.call_internal(builder, part.fndesc, signature, arguments)

    return function


@functools.cache
def _sources_hash(folder: Path) -> str:
    """Hash a kernel's own folder and all that it may call: numba would miss an edit in another file."""
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted({*folder.glob("*.py"), *(_PACKAGE / "kernels").glob("*.py"), Path(__file__)}):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


class _MachineLocator(caching._CacheLocator):
    """Puts the cache in the user's folder, under the host's name: hosts often share a home."""

    def __init__(self, function: Callable[..., Any], file: str) -> None:
        self._py_file = file
        self._hash = _sources_hash(Path(file).parent)

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> _MachineLocator:
        return cls(function, file)

    def get_cache_path(self) -> str:
        root = os.environ.get("DPFCI_CACHE_DIR") or platformdirs.user_cache_dir("dpfci")
        return os.path.join(root, platform.node(), self._hash)

    def get_source_stamp(self) -> str:
        return self._hash

    def get_disambiguator(self) -> str:
        return "0"


class _MachineCacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = [_MachineLocator]  # noqa: RUF012


class _MachineCache(caching.FunctionCache):
    """A cache that may fail: with no usable folder, dpfci compiles in each process and still runs."""

    _impl_class = _MachineCacheImpl

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # numba would first load all its typing and lowering tables, which only compiling needs.
        rtsys.initialize(target_context)
        with contextlib.suppress(OSError):
            return self._load_overload(signature, target_context)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):
            self._save_overload(signature, compiled)
