"""Draws cases in child processes, because LiteRT aborts on some models."""

import multiprocessing
import os
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import TypeVar

import numpy as np

from .case import Case, make_case
from .graph import Unsuitable
from .litert import Refused
from .recipes import RECIPES

Job = TypeVar("Job")
Done = TypeVar("Done")

MAX_DRAWS = 300
TIMEOUT_S = 60

# A fork server has no threads to copy, and restarts a worker without importing LiteRT again.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__])


@dataclass
class Drawn:
    """The first good draw of a recipe, if any, and why the earlier ones were dropped."""

    recipe: str
    case: Case | None = None
    refused: Counter[str] = field(default_factory=Counter)
    unsuitable: Counter[str] = field(default_factory=Counter)

    def failure(self) -> str:
        ((cause, _),) = (self.refused + self.unsuitable).most_common(1)
        return f"no model in {MAX_DRAWS} draws, mostly: {cause}"


def _serve(pipe: Connection) -> None:
    # LiteRT logs straight to standard error.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    np.seterr(all="ignore")
    while True:
        recipe, key, tiny = pipe.recv()
        try:
            pipe.send(make_case(RECIPES[recipe], key, tiny))
        except (Refused, Unsuitable) as cause:
            pipe.send(cause)
        except Exception:
            pipe.send(traceback.format_exc())


class Worker:
    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self._pipe, theirs = _CONTEXT.Pipe()
        self._process = _CONTEXT.Process(target=_serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _attempt(self, recipe: str, key: Sequence[int], tiny: bool) -> object:
        try:
            self._pipe.send((recipe, key, tiny))
            if self._pipe.poll(TIMEOUT_S):
                return self._pipe.recv()
            cause = f"no answer in {TIMEOUT_S} s"
        except (EOFError, ConnectionError):
            self._process.join()
            cause = f"the process died with status {self._process.exitcode}"
        self.stop()
        self._start()
        return Refused(cause)

    def draw(self, recipe: str, key: Sequence[int], tiny: bool = False) -> Drawn:
        """Depends on nothing but its arguments."""
        drawn = Drawn(recipe)
        for attempt in range(MAX_DRAWS):
            match self._attempt(recipe, [*key, attempt], tiny):
                case Case() as case:
                    drawn.case = case
                    break
                case Refused() as cause:
                    drawn.refused[str(cause)] += 1
                case Unsuitable() as cause:
                    drawn.unsuitable[str(cause)] += 1
                case report:
                    raise RuntimeError(f"recipe {recipe} failed on key {[*key, attempt]}:\n{report}")
        return drawn


def run_all(task: Callable[[Worker, Job], Done], jobs: Iterable[Job], threads: int) -> Iterator[Done]:
    """The results of `task`, in order. Each thread has a worker of its own."""
    workers: dict[int, Worker] = {}

    def run(job: Job) -> Done:
        thread = threading.get_ident()
        if thread not in workers:
            workers[thread] = Worker()
        return task(workers[thread], job)

    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(run, jobs)
    finally:
        pool.shutdown(cancel_futures=True)
        for worker in workers.values():
            worker.stop()
