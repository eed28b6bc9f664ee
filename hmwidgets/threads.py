"""Spread independent array work over the cores."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from loky import cpu_count
from threadpoolctl import ThreadpoolController

_this_thread = threading.local()


def thread_count() -> int:
    """Return ``HMW_THREADS``, or else the number of cores that this process may use."""
    return max(1, int(os.environ.get("HMW_THREADS") or _cores()))


@cache
def _cores() -> int:
    return int(cpu_count())


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # its BLAS must be loaded before it can be limited

    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS on one thread, so that results do not depend on the number of cores."""
    with _libraries().limit(limits=1, user_api="blas"):
        yield


def _mark_as_worker() -> None:
    _this_thread.is_worker = True


def thread_map[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return ``work`` of each item, in order. A call from inside ``work`` uses no more threads."""
    items = list(items)
    if getattr(_this_thread, "is_worker", False):
        return [work(item) for item in items]
    with single_threaded_blas():
        if min(len(items), thread_count()) <= 1:
            return [work(item) for item in items]
        with ThreadPoolExecutor(thread_count(), initializer=_mark_as_worker) as pool:
            return list(pool.map(work, items))
