"""TensorFlow's sessions for one graph, which are reused, and closed if their call is cancelled."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf

from hansa._native import Pointer, lib

_WATCH_SECONDS = 0.05


class _Watcher:
    """A thread in `session.run` sees nothing else, and only closing the session stops it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: dict[Any, Pointer] = {}
        self._thread: threading.Thread | None = None

    def add(self, session: Any) -> None:
        with self._lock:
            self._running[session] = lib.hansa_cancellation()
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._watch, daemon=True)
                self._thread.start()

    def remove(self, session: Any) -> bool:
        """Whether it is still open."""
        with self._lock:
            return self._running.pop(session, None) is not None

    def _watch(self) -> None:
        while True:
            time.sleep(_WATCH_SECONDS)
            with self._lock:
                for session, cancellation in list(self._running.items()):
                    if lib.hansa_is_cancelled(cancellation):
                        del self._running[session]
                        session.close()
                if not self._running:
                    self._thread = None
                    return


_watcher = _Watcher()


def new_session(graph: Any) -> Any:
    # With no pool between operations, a session works on the thread that calls it.
    config = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=-1)
    return tf.compat.v1.Session(graph=graph, config=config)


class Sessions:
    def __init__(self, graph: Any, are_reusable: bool) -> None:
        self._graph, self._are_reusable = graph, are_reusable
        self._idle: list[Any] = []

    @contextmanager
    def borrow(self) -> Iterator[Any]:
        try:
            session = self._idle.pop()
        except IndexError:
            session = new_session(self._graph)
        _watcher.add(session)
        is_sound = False
        try:
            yield session
            is_sound = self._are_reusable
        finally:
            if _watcher.remove(session) and is_sound:
                self._idle.append(session)
            else:
                session.close()
