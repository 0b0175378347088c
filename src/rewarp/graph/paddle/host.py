"""Have Paddle load a model, save parts of it, and run those with its predictor."""

from __future__ import annotations

import os
import re
import tempfile
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import paddle

from rewarp.graph.hosts import Argument, Runner, tensor_type
from rewarp.graph.nodes import Graph
from rewarp.graph.paddle.programs import FirstFormat, NewFormat
from rewarp.graph.partition import Part

_switching = threading.Lock()  # Paddle has one switch for its program format, and one for its current scope


def open_model(model: Any) -> PaddleHost:
    path = os.path.abspath(model)
    os.stat(path)  # Paddle would call a missing file a damaged one
    try:
        return PaddleHost(path)
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"model is not a valid Paddle inference model, or is truncated: {_gist(error)}") from error


def _gist(error: Exception) -> str:
    """Paddle puts a listing of its caller's code before some messages."""
    return "".join(re.findall(r"\([A-Z][A-Za-z]+\) .+", str(error))[-1:]) or str(error)


class PaddleHost:
    name = "Paddle"

    def __init__(self, path: str) -> None:
        stem, self._suffix = os.path.splitext(path)
        self._format = NewFormat if self._suffix == ".json" else FirstFormat
        self._scope = paddle.base.core.Scope()
        with _switching, self._format.guard(), paddle.static.scope_guard(self._scope):
            executor = paddle.static.Executor(paddle.CPUPlace())
            program, feeds, _ = paddle.static.load_inference_model(stem, executor)
            self._program = loaded = self._format(program, self._scope)
        if not loaded.fetches:
            raise ValueError("it fetches no output")
        if (size := loaded.stored_size()) and os.path.getsize(stem + ".pdiparams") < size:
            raise ValueError(f"{stem}.pdiparams must have {size} bytes")  # Paddle would make up its last weight's end
        self.graph = Graph("paddle", loaded.nodes, list(loaded.fetches.values()), loaded.tensors, loaded.constants)
        self.inputs = [self._argument(name, name) for name in feeds]
        self.outputs = [self._argument(*fetch) for fetch in loaded.fetches.items()]
        self.defaults: dict[str, Any] = {}

    def _argument(self, name: str, value: str) -> Argument:
        tensor = self.graph.tensors.get(value)
        return Argument(name, tensor_type(tensor.dtype), list(tensor.shape or ())) if tensor else Argument(name, "", [])

    def compile(self, part: Part | None, threads: int) -> Runner:
        graph = self.graph
        part = part or Part(
            tuple(graph.nodes), tuple(one.name for one in self.inputs), tuple(dict.fromkeys(graph.outputs))
        )
        try:
            with tempfile.TemporaryDirectory() as folder:
                stem = os.path.join(folder, "part")
                with _switching, self._format.guard(), paddle.static.scope_guard(self._scope):
                    self._program.save(part, stem)
                predictor = self._predictor(part, stem, threads)
        except Exception as error:
            raise ValueError(f"model is not valid, or Paddle cannot run it: {_gist(error)}") from error
        feeds = {name: predictor.get_input_handle(name) for name in predictor.get_input_names()}
        fetches, running = dict(zip(part.outputs, predictor.get_output_names(), strict=True)), threading.Lock()

        def run(outputs: Sequence[str], feed: Mapping[str, Any]) -> list[Any]:
            with running:  # a predictor holds one run's tensors
                for name, handle in feeds.items():
                    handle.copy_from_cpu(np.asarray(feed[name], order="C"))
                predictor.run()
                return [predictor.get_output_handle(fetches[name]).copy_to_cpu() for name in outputs]

        return run

    def _predictor(self, part: Part, stem: str, threads: int) -> Any:
        config = paddle.inference.Config(stem + self._suffix, stem + ".pdiparams")
        config.disable_glog_info()
        config.set_cpu_math_library_num_threads(threads)
        if self._format is FirstFormat:  # some of its operators have no translation
            config.enable_new_ir(False)
            config.enable_new_executor(False)
        if any("_interp" in node.op_type for node in part.nodes):  # Paddle 3.3 cannot pass their scales to oneDNN
            config.disable_onednn()
        return paddle.inference.create_predictor(config)
