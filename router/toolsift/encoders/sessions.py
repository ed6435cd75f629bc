"""ONNX Runtime sessions: two cores for a lone caller, and one each for callers side by side."""

import threading
import weakref
from collections.abc import Callable
from typing import Any

import onnxruntime

from toolsift.runtime.cores import usable_cores
from toolsift.runtime.locks import RenewedAtFork, at_fork


class Sessions(RenewedAtFork):
    def __init__(self, read_graph: Callable[[], bytes]) -> None:
        super().__init__()
        self._read_graph, self._has_two_cores = read_graph, usable_cores() > 1
        self._shared, self._lone = _start(read_graph(), threads=1), None
        _instances.add(self)

    def renew(self) -> None:
        self._lone_in_use = threading.Lock()

    def run(self, inputs: dict[str, Any], *, hurry: bool) -> Any:
        if not (hurry and self._has_two_cores and self._lone_in_use.acquire(blocking=False)):
            return self._shared.run(None, inputs)
        try:
            self._lone = self._lone or _start(self._read_graph(), threads=2)
            return self._lone.run(None, inputs)
        finally:
            self._lone_in_use.release()

    def stop_threads(self) -> None:
        """Until the fork is over. A child would inherit a pool without its thread, and wait for that as it exits."""
        self._lone_in_use.acquire()
        self._lone = None

    def resume(self) -> None:
        self._lone_in_use.release()


def _start(graph: bytes, *, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or the pool burns CPU after each run
    # Higher levels fuse Add and LayerNormalization into an operator that is four times slower.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.enable_mem_pattern = False  # it keeps a plan for every length of text
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


_instances: weakref.WeakSet[Sessions] = weakref.WeakSet()
_forking = threading.local()


def _before_fork() -> None:
    _forking.stopped = sorted(_instances, key=id)  # in one order, so that two threads that fork cannot deadlock
    for sessions in _forking.stopped:
        sessions.stop_threads()


def _after_fork() -> None:
    while _forking.stopped:
        _forking.stopped.pop().resume()


at_fork(before=_before_fork, after_in_parent=_after_fork)
