"""Numba's compiler, less the work that kernels do not need. That is a third of a first run.

Numba optimises every function and makes machine code for it, and then does both again within
each caller. Here that is done once, in the function that Python calls.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _EntryLibrary(JITCodeLibrary):
    """Numba's early passes serve to prune reference counts, and kernels keep none."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _CalleeLibrary(_EntryLibrary):
    """Callers link in the code as it was written, and none is emitted here."""

    def _optimize_final_module(self) -> None:
        self._shared_module = _with_linkage(self._final_module.clone(), "linkonce_odr")
        _with_linkage(self._final_module, "available_externally")


def _with_linkage(module: Any, linkage: str) -> Any:
    for function in module.functions:
        if not function.is_declaration:
            function.linkage = linkage
    return module


class EntryCompiler(Compiler):
    """For a function that Python calls."""

    library: type[_EntryLibrary] = _EntryLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class CalleeCompiler(EntryCompiler):
    """For a function that only compiled code calls."""

    library = _CalleeLibrary
