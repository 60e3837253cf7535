"""Shows a job's notes and rounds, in a terminal, a notebook or a log."""

import html
import shutil
import sys
import time
from typing import Any

_BAR_WIDTH = 20
_SECONDS_BETWEEN_LOG_LINES = 2


def _in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def can_show() -> bool:
    """A process that began with no standard error has None for it."""
    return sys.stderr is not None and not getattr(sys.stderr, "closed", False)


def show_line(text: str) -> None:
    if can_show():
        print(text, file=sys.stdout if _in_notebook() else sys.stderr, flush=True)


class Progress:
    def __init__(self) -> None:
        self._first: tuple[int, float] | None = None
        self._shown_at = -float("inf")
        self._is_line_open = False
        self._display: Any = None

    def note(self, text: str) -> None:
        self.end_line()
        show_line(text)

    def end_line(self) -> None:
        if self._is_line_open:
            print(file=sys.stderr)
        self._is_line_open = False

    def round(self, number: int, count: int, text: str) -> None:
        line = f"round {number}/{count}: {text}{self._time_left(number, count)}"
        if _in_notebook():
            self._show_in_notebook(number, count, line)
        elif sys.stderr.isatty():
            bar = ("#" * (_BAR_WIDTH * number // count)).ljust(_BAR_WIDTH, "-")
            fitted = f"[{bar}] {line}"[: shutil.get_terminal_size().columns - 1]
            print(f"\r{fitted}\033[K", end="", file=sys.stderr, flush=True)
            self._is_line_open = True
        elif number == count or time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_LOG_LINES:
            print(line, file=sys.stderr, flush=True)
            self._shown_at = time.monotonic()

    def _time_left(self, number: int, count: int) -> str:
        first, began = self._first = self._first or (number, time.monotonic())
        if number in (first, count):
            return ""
        seconds = round((time.monotonic() - began) / (number - first) * (count - number))
        return f", {seconds // 60}:{seconds % 60:02} left"

    def _show_in_notebook(self, number: int, count: int, line: str) -> None:
        bar = f'<progress value="{number}" max="{count}"></progress> {html.escape(line)}'
        shown = {"text/html": bar, "text/plain": line}
        if self._display is None:
            self._display = sys.modules["IPython.display"].display(shown, raw=True, display_id=True)
        else:
            self._display.update(shown, raw=True)
