"""Masks what a server on stdio writes to its standard error, which the SDK hands a file for."""

from __future__ import annotations

import inspect
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from ._native import LogFilter, Session

_DRAIN_SECONDS = 0.2


class MaskedLog:
    """As much of a file as starting a process takes. Its lines reach `target` masked."""

    def __init__(self, target: TextIO | Path, session: Callable[[], Session]) -> None:
        self._target, self._session = target, session
        self._entry: int | None = None

    def fileno(self) -> int:
        if self._entry is None:
            place = (
                self._target if isinstance(self._target, Path) else os.dup(self._target.fileno())
            )
            sink, log_filter = open(place, "ab"), self._session().log_filter()  # noqa: SIM115
            source, self._entry = os.pipe()
            self._release = weakref.finalize(self, os.close, self._entry)
            self._relay = threading.Thread(
                target=_relay, args=(source, log_filter, sink), daemon=True
            )
            self._relay.start()
        return self._entry

    def close(self) -> None:
        """Waits for the server's last lines, which say why it ended."""
        if self._entry is not None:
            self._release()
            self._relay.join(_DRAIN_SECONDS)


@contextmanager
def with_masked_log(transport: Any, session: Callable[[], Session]) -> Iterator[Any]:
    """`transport`, made anew with another `errlog` if it came from `stdio_client`."""
    # `asynccontextmanager` keeps a transport's function and arguments until it is entered.
    if inspect.isasyncgenfunction(make := getattr(transport, "func", None)):
        call = inspect.signature(make).bind(*transport.args, **transport.kwds)
        call.apply_defaults()
        if hasattr(call.arguments.get("errlog"), "fileno"):
            with closing(MaskedLog(call.arguments["errlog"], session)) as call.arguments["errlog"]:
                yield asynccontextmanager(make)(*call.args, **call.kwargs)
            return
    yield transport


def _relay(source: int, log_filter: LogFilter, sink: BinaryIO) -> None:
    with suppress(OSError), open(source, "rb", 0) as log, sink:
        while True:
            piece = log.read(1 << 16)
            # A log that cannot be written must not stop the server that writes it.
            with suppress(OSError):
                sink.write(log_filter.feed(piece).encode())
                sink.flush()
            if not piece:
                return
