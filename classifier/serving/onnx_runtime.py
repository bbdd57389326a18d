"""Runs a graph in ONNX Runtime."""

import os
from collections.abc import Callable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from classifier.tokens import Reading

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads

import onnxruntime

BATCH_TOKENS = 256  # enough to keep the matrix kernels busy, few enough to stay in cache
_FATAL_ONLY = 4  # failures reach us as exceptions


def thread_count(threads: int | None) -> int:
    """`threads`, or else the cores that this process may use."""
    if threads:
        return threads
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def batches(readings: Sequence[Reading]) -> Iterator[list[int]]:
    """The indices of the readings that have tokens, in runs of about `BATCH_TOKENS`."""
    batch: list[int] = []
    tokens = 0
    for index, reading in enumerate(readings):
        if reading.windows:
            batch.append(index)
            tokens += len(reading)
        if tokens >= BATCH_TOKENS:
            yield batch
            batch, tokens = [], 0
    if batch:
        yield batch


class Engine:
    def __init__(self, graph: Path | bytes, threads: int | None) -> None:
        onnxruntime.disable_telemetry_events()
        onnxruntime.set_default_logger_severity(_FATAL_ONLY)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.intra_op_num_threads = 1  # see `map`
        options.enable_mem_pattern = False  # it keeps a plan for every shape, and ours never repeat
        # Its fallback would print to standard output, and has no other provider to turn to.
        self._session = onnxruntime.InferenceSession(
            graph, options, ["CPUExecutionProvider"], enable_fallback=False
        )
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._threads = thread_count(threads)

    def map[Answered](
        self, work: Callable[[list[int]], Answered], parts: list[list[int]]
    ) -> Iterator[Answered]:
        """Each batch's result, in order.

        Threads take whole batches. That scales better than sharing each small product, and the
        results do not depend on the number of threads.
        """
        with ThreadPoolExecutor(self._threads) as pool:  # it starts no thread until it has work
            yield from (pool.map if min(self._threads, len(parts)) > 1 else map)(work, parts)

    def run_in_batches(
        self, readings: Sequence[Reading], features: NDArray[np.float32] | None = None
    ) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """Each batch's rows, in order, with the number of readings that are done by then."""

        def run(batch: list[int]) -> tuple[int, NDArray[np.float32]]:
            rows = None if features is None else features[batch]
            return batch[-1] + 1, self.run([readings[index] for index in batch], rows)

        return self.map(run, list(batches(readings)))

    def run(
        self, readings: Sequence[Reading], features: NDArray[np.float32] | None = None
    ) -> NDArray[np.float32]:
        """A whole model takes `features` and gives a row a note; a trunk gives a row a token."""
        return self.outputs(readings, features)[0]

    def outputs(
        self, readings: Sequence[Reading], features: NDArray[np.float32] | None = None
    ) -> list[NDArray[np.float32]]:
        """Since format 2, a whole model's scores are followed by a vector for each token."""
        windows = [window for reading in readings for window in reading.windows]
        inputs = {
            "tokens": np.concatenate(windows),
            "positions": np.concatenate([np.arange(len(w), dtype=np.int32) for w in windows]),
            "window_lengths": _lengths(windows),
        }
        if features is not None:
            words = [reading.words for reading in readings]
            inputs["words"] = np.concatenate(words)
            inputs["word_counts"] = _lengths(words)
            inputs["features"] = features
            inputs["note_lengths"] = _lengths(readings)
        return list(self._session.run(None, {name: inputs[name] for name in self._inputs}))


def _lengths(runs: Sequence[Sized]) -> NDArray[np.int64]:
    return np.array(list(map(len, runs)), dtype=np.int64)
