"""How dpfci compiles: one policy for every numba function.

`fastmath` stays off everywhere, so that every processor of a mixed cluster gives the same bits.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import codegen, compiler, typed_passes, untyped_passes
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.core.typing import templates
from numba.extending import lower_builtin

from dpfci.collector import collector_paused
from dpfci.compiled import checks
from dpfci.compiled.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Without the runtime (`_nrt`), compiled code cannot allocate, and in return it counts no references:
# those atomic counts would cost more than the work of a small function. Callers pass the memory in.
_POLICY: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
    "boundscheck": checks.CHECKED,
}


_UNUSED_PASSES = (
    untyped_passes.InlineClosureLikes,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
)
"""These passes serve closures and whole arrays, which no kernel has, and take a tenth of the time."""


class _Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (checks.LOWERING if step is typed_passes.NativeLowering else step, name)
            for step, name in pipeline.passes
            if step not in _UNUSED_PASSES
        ]
        pipeline.finalize()
        return [pipeline]


def kernel(function: Function) -> Function:
    """Compile a function that Python calls: free of the GIL, and cached on disk."""
    checks.trace_lines(function)
    dispatcher = numba.njit(**_POLICY, pipeline_class=_Pipeline)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def routine(function: Function) -> Function:
    """Compile, as a part of its kernel, a function that compiled code calls with positional arguments."""
    return _register_part(function, "noinline")


def inlined(function: Function) -> Function:
    """Compile a function as `routine` does, but inline it. This is for small functions in hot loops."""
    return _register_part(function, "alwaysinline")


class _PartLibrary(codegen.JITCodeLibrary):
    """This library holds code that is only ever linked into a kernel.

    numba would optimise and assemble each function anew with all that it calls, at every level of calls.
    Doing that once, for the kernel, makes the first run several times shorter.
    """

    def __init__(self, function: Callable[..., Any], inlining: str) -> None:
        super().__init__(cpu_target.target_context.codegen(), function.__qualname__)
        self._inlining = inlining
        self.needs: dict[Any, None] = {self: None}
        """A kernel must link these libraries: this one, and all that it calls."""

    def add_linking_library(self, library: Any) -> None:
        self.needs[library] = None

    def add_ir_module(self, module: Any) -> None:
        next(function for function in module.functions if function.blocks).attributes.add(self._inlining)
        _keep_loops_plain(module)
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _keep_loops_plain(module: Any) -> None:
    """Stop LLVM from vectorising or unrolling loops. Most are short, and the long ones use `lanes`.

    LLVM would make each into two or three, for whole vectors and for the rest, all with unpredictable ends.
    """
    hints = ["llvm.loop.unroll.runtime.disable"], ["llvm.loop.isvectorized", ir.IntType(32)(1)]
    loop = module.add_metadata([module.add_metadata(hint) for hint in hints])
    loop.operands = (loop, *loop.operands)
    for function in module.functions:
        for block in function.blocks:
            block.terminator.set_metadata("llvm.loop", loop)


class _CachedTypingContext:
    """This caches numba's typing, which would try all its rules again for every sum of two integers."""

    def __init__(self) -> None:
        self._known: dict[tuple[Any, ...], Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu_target.typing_context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        key = function, tuple(arguments), tuple(dict(keywords).items())
        if key not in self._known:
            self._known[key] = cpu_target.typing_context.resolve_function_type(function, arguments, keywords)
        return self._known[key]


_TYPING = _CachedTypingContext()


def _register_part(function: Function, inlining: str) -> Function:
    checks.trace_lines(function)

    @functools.cache
    def compile_for(arguments: tuple[Any, ...]) -> Any:
        flags: Any = compiler.Flags()
        context = cpu_target.target_context
        cpu_target.options.parse_as_flags(flags, {**_POLICY, "nopython": True, "no_cpython_wrapper": True})
        flags.no_compile = True
        library = _PartLibrary(function, inlining)
        with ConfigStack().enter(flags.copy()), collector_paused():
            return compiler.compile_extra(
                _TYPING,
                context,
                function,
                arguments,
                None,
                flags,
                {},
                library,
                _Pipeline,
            )

    class Typing(templates.AbstractTemplate):
        key = function

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            return None if keywords else compile_for(tuple(map(types.unliteral, arguments))).signature

    templates.infer_global(function, types.Function(Typing))

    @lower_builtin(function, types.VarArg(types.Any))
    def _lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        part = compile_for(signature.args)
        context.add_linking_libs(list(part.library.needs))
        return context.call_internal(builder, part.fndesc, signature, arguments)

    return function
