"""Running a generator in its own process, so that its crash or timeout spares the others."""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any
from unittest.mock import patch


class TaskError(Exception):
    """A task raised an exception, crashed or timed out."""


def _serve_generator(
    connection: Connection, function: Callable[..., Iterator[Any]], arguments: tuple[Any, ...]
) -> None:
    for value in function(*arguments):  # an exception prints its traceback and ends the process
        connection.send([value])
        connection.recv()
    connection.send([])


class Task:
    """Starts at once, and waits after each value until the next one is requested."""

    def __init__(
        self, function: Callable[..., Iterator[Any]], *arguments: Any, **environment: str
    ) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, child_connection = context.Pipe()
        self._process = context.Process(
            target=_serve_generator, args=(child_connection, function, arguments)
        )
        with patch.dict(os.environ, environment):
            self._process.start()
        child_connection.close()

    def wait_for_value(self, deadline: float) -> bool:
        """Return whether a value, or the task's end, came before the `time.monotonic` deadline."""
        return self._connection.poll(max(deadline - time.monotonic(), 0))

    def iter_values(self, deadline: float) -> Iterator[Any]:
        """Yield the task's values, and then end its process."""
        try:
            while self.wait_for_value(deadline):
                if not (message := self._connection.recv()):
                    return
                yield message[0]
                self._connection.send(None)
            raise TaskError("timed out")
        except (EOFError, ConnectionError):
            self._process.join(5)
            raise TaskError(f"exit status {self._process.exitcode}") from None
        finally:
            self.stop_process()

    def stop_process(self) -> None:
        self._process.kill()
        self._process.join()
        self._connection.close()
