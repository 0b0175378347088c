"""Compile recorded functions to machine code in this process."""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import llvmlite.binding as llvm

from rewarp import lang
from rewarp.lang import Function, Type, Value
from rewarp.targets import llvm as printer
from rewarp.targets.target import Target, current, host_architecture, lock

Body = Callable[..., Value | None]
Kept = TypeVar("Kept")

_addresses: dict[Hashable, int] = {}
_numbers = itertools.count()  # an interrupted compilation may leave its name behind in the engine


def keep_forever(item: Kept) -> Kept:
    """Pool threads outlive the interpreter's modules, so their code and state must never be freed."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(item))
    return item


def compiled(body: Body, parameters: Sequence[Type], *constants: Hashable) -> int:
    """The address of `body(*constants, *parameters)` for the current target, which is compiled once.

    The constants are what the function is specialised on. They must never be sizes, since code is never freed.
    """
    target = current()
    key = (target.name, body, constants)
    address = _addresses.get(key)
    if address is None:
        with lock:
            address = _addresses.get(key)
            if address is None:
                name = f"{body.__name__}_{next(_numbers)}"
                function = lang.trace(name, functools.partial(body, *constants), parameters, target.lowerings)
                address = _addresses[key] = _load(function, target)
    return address


def machine_code(function: Function, target: Target) -> str:
    """The assembly listing of a function, for any target."""
    with lock:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        return str(_machine(target).emit_assembly(_optimised(function, target)))


def _load(function: Function, target: Target) -> int:
    code = _machine(target).emit_object(_optimised(function, target))
    if folder := os.environ.get("REWARP_DUMP"):
        Path(folder, f"{function.name}.ll").write_text(printer.assembly(function))
        Path(folder, f"{function.name}.s").write_text(machine_code(function, target))
    engine = _engine(target)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return int(engine.get_function_address(function.name))


def _optimised(function: Function, target: Target) -> Any:
    machine = _machine(target)
    module = llvm.parse_assembly(printer.assembly(function))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # Kernels arrive vectorised and unrolled, so they need only tidying, which takes a fraction of a full pipeline.
    passes = llvm.create_new_function_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module.get_function(function.name), llvm.create_pass_builder(machine, _tuning()))
    return module


@functools.cache
def _tuning() -> Any:
    return keep_forever(llvm.create_pipeline_tuning_options(speed_level=2))


def _new_machine(target: Target) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    native = target.architecture == host_architecture()
    triple = llvm.get_process_triple() if native else f"{target.architecture}-unknown-linux-gnu"
    features = ",".join(f"+{feature}" for feature in sorted(target.features))
    if "avx2" in target.features:  # otherwise LLVM spells one byte shuffle as two or three others
        features += ",+fast-variable-perlane-shuffle"
    return llvm.Target.from_triple(triple).create_target_machine(features=features, opt=2, jit=True)


_machine = functools.cache(_new_machine)


@functools.cache
def _engine(target: Target) -> Any:
    return keep_forever(llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(target)))
