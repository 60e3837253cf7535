"""A command with its options, run on a thread of its own so that this one can take Ctrl-C."""

import json
import os
import re
import threading
import weakref
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hansa import _native
from hansa._engine.lent import LentEngine
from hansa._native import NULL, Pointer, check, create, encode, ffi, lib, runtime
from hansa._progress import Progress, can_show, show_line
from hansa._terms import to_term
from hansa._trace import Lent, Trace, hide_own_frames, spell, spell_settings, warn
from hansa._values import as_numpy, tensor_value
from hansa.errors import HansaError, UsageError

_WAIT_SECONDS = 0.1
# What is in quotes is a user's text or a command line, and stays as it is.
_QUOTED_OR_FLAG = re.compile(
    r"`[^`\n]*`|(?<!\w)'[^'\n]*'(?!\w)|(?:serve|site's|sites'|its|their)(?: own)? --[\w-]+"
    r"|(?<![\w-])--(?P<name>[a-z][a-z0-9-]*)(?:(?P<place>:\d)|(?P<word> \w[\w-]*| '[^'\n]*'))?"
)


@dataclass(frozen=True)
class Event:
    kind: int
    text: str
    json: str | None
    round: int
    round_count: int

    def parsed(self) -> Any:
        return self.text if self.json is None else json.loads(self.json)


def _listen(state: Pointer, event: Pointer) -> bool:
    text, as_json = (_native.decode(part) if part else None for part in (event.text, event.json))
    ffi.from_handle(state).append(
        Event(event.kind, text or "", as_json, event.round, event.round_count)
    )
    return True


def _emit_module(state: Pointer, builder: Pointer, _: Pointer) -> Pointer:
    job, make = ffi.from_handle(state)
    trace = Trace(builder)
    trace.lent = job.lent
    job.traces.append(trace)
    try:
        with trace.running():
            return to_term(trace, make())
    except BaseException as exception:
        trace.failure = exception
        return NULL


_listener = _native.callback("HansaListener", _listen)
_module_emitter = _native.callback("HansaEmitter", _emit_module)


def as_plain(value: Any) -> Any:
    """Arrays and pandas' indexes become lists. A float32 keeps only the digits that it has."""
    is_kept = isinstance(value, np.floating) or not hasattr(value, "tolist")
    return list(value) if isinstance(value, set | range) else value if is_kept else value.tolist()


def _options_of(command: str) -> dict[str, Pointer]:
    found: dict[str, Pointer] = {}
    while option := lib.hansa_command_option(encode(command), len(found)):
        found[_native.decode(option.name)] = option
    return found


class Job:
    def __init__(self, command: str) -> None:
        self._pointer = ffi.gc(create(lib.hansa_job_create, encode(command)), lib.hansa_job_destroy)
        self._command = command
        self.engine = LentEngine(self.ask_caller)
        self.engine.lend_to(self._pointer)
        # Only a fit takes such columns whole. Any other command would have to spell them itself.
        self.lends_numbers = command == "fit"
        # Its results, such as its address, are shown as they come, and its log to the last line.
        self.is_server = False
        self.options = _options_of(command)
        self.traces: list[Trace] = []
        self.lent: Lent = weakref.WeakValueDictionary()
        self._states: list[Pointer] = []
        self._given: dict[str, str] = {}
        # Work that the job's thread hands to the caller's, which None ends; and its results.
        self._errands: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._answers: SimpleQueue[object] = SimpleQueue()
        self._is_stopping = False
        # Phrases of the library's messages, each with what to say in its place.
        self.wordings: dict[str, str] = {}
        # Once it has run: the columns of each table that it gave.
        self.tables: dict[str, list[dict[str, Any]]] = {}

    def set(self, keyword: str, value: Any) -> None:
        """None leaves the default. A list repeats the flag, or is joined with commas."""
        name = keyword.replace("_", "-")
        option = self.options.get(name)
        if option is None:
            self._refuse_keyword(name)
        value = as_plain(value)
        if isinstance(value, Mapping):
            value = spell_settings(value)
        is_several = option and option.repeatable and isinstance(value, list | tuple)
        for each in value if is_several else [] if value is None else [value]:
            text = os.fspath(each) if isinstance(each, os.PathLike) else spell(each)
            text = os.path.expanduser(text) if text.startswith("~/") else text  # noqa: PTH111
            text = text.lower() if option and option.kind == lib.HANSA_OPTION_FLAG else text
            if option and not option.repeatable and self._given.setdefault(name, text) != text:
                raise UsageError(f"{keyword} is given twice, as {self._given[name]!r} and {text!r}")
            self.check(lib.hansa_job_set, encode(name), encode(text))

    def check(self, function: Callable[..., int], *arguments: object) -> None:
        """Calls a function of the job. Its errors speak of keywords, and not of flags."""
        try:
            check(function, self._pointer, *arguments)
        except HansaError as error:
            error.args = (self.with_keywords(str(error)),)
            raise

    def with_keywords(self, message: str) -> str:
        """Writes `--min-rows` as `min_rows=`, and `--errors robust` as `errors="robust"`."""

        for phrase, better in self.wordings.items():
            message = message.replace(phrase, better)

        def rewrite(found: re.Match[str]) -> str:
            if (option := self.options.get(found["name"])) is None:
                return found[0]
            keyword, word = found["name"].replace("-", "_"), found["word"] or ""
            choices = _native.decode(option.placeholder).split("|") if option.placeholder else []
            if option.kind == lib.HANSA_OPTION_FLAG:
                return f"{keyword}=True{word}"
            if found["place"]:
                return keyword + found["place"]
            if len(choices) > 1 and word[1:] in choices:
                return f'{keyword}="{word[1:]}"'
            is_value = word[1:2].isdigit() or word[1:2] == "'" or word[1:].isupper()
            return f"{keyword}={word[1:] if is_value else word}"

        def in_a_list(found: re.Match[str]) -> str:
            keyword = rewrite(found)
            is_last = keyword.endswith((" and", " or")) or keyword == found[0]
            return keyword + "," * (not is_last and message.startswith(" --", found.end()))

        return _QUOTED_OR_FLAG.sub(in_a_list, message)

    def _refuse_keyword(self, name: str) -> None:
        try:
            check(lib.hansa_job_set, self._pointer, encode(name), b"")
        except UsageError as error:
            message = re.sub(r"--(?!help)([\w-]+)", lambda at: at[1].replace("-", "_"), str(error))
            message = message.replace("--help", f"`hansa {self._command} --help`")
            raise UsageError(message) from None

    def attach(self, name: str, array: NDArray[Any]) -> None:
        self.attach_value(name, tensor_value(array, lend=True))

    def attach_value(self, name: str, value: Pointer) -> None:
        check(lib.hansa_job_attach, self._pointer, encode(name), value)

    def attach_parameters(self, lent: Lent) -> None:
        """A saved run uses those that are unchanged, and does not map its own copy of them."""
        for key, array in list(lent.items()):
            self.attach(f"parameters/{key}", as_numpy(array))

    def attach_module(self, name: str, make: Callable[[], Any]) -> None:
        """`make` is called inside a trace."""
        arguments = runtime, encode(name), _module_emitter, self.keep((self, make))
        check(lib.hansa_job_attach_module, self._pointer, *arguments)

    def supervise(self, supervisor: Pointer, state: object) -> None:
        lib.hansa_job_supervise(self._pointer, supervisor, self.keep(state))

    def keep(self, state: object) -> Pointer:
        """A callback's state, which lasts until the job has ended."""
        self._states.append(handle := ffi.new_handle(state))
        return handle

    def ask_caller(self, errand: Callable[[], object]) -> object:
        """Waits while the thread that called `run` does it. If that raises, the job stops."""
        if self._is_stopping:
            return None
        self._errands.put(errand)
        return self._answers.get()

    def run(self, progress: bool, hidden: str | None = None) -> list[Event]:
        """Gives the rounds and the results. No note that holds the hidden text is shown."""
        running = _Running(self, Progress() if progress and can_show() else None, hidden)
        try:
            running.wait()
        except BaseException:
            lib.hansa_job_interrupt(self._pointer)
            self._is_stopping = True
            self._answers.put(None)  # the job may be waiting for one, or about to
            running.ended.wait()
            if self.is_server:
                running.show()
            raise
        finally:
            if running.progress is not None:
                running.progress.end_line()
        if running.failure is not None:
            failures = (trace.failure for trace in self.traces if trace.failure is not None)
            raise hide_own_frames(next(failures, running.failure))
        return running.kept

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        # These refer to the job, which would then hold its arrays until a collection.
        self.traces, self._states = [], []
        self.engine.close()


class _Running:
    def __init__(self, job: Job, progress: Progress | None, hidden: str | None) -> None:
        self._job, self.progress, self._hidden = job, progress, hidden
        self.ended = threading.Event()
        self.failure: BaseException | None = None
        self.kept: list[Event] = []
        self._events: deque[Event] = deque()
        # The thread holds what the job uses, in case a second Ctrl-C leaves it behind.
        held = job, job.traces, job._states
        threading.Thread(target=self._work, args=held, daemon=True).start()

    def _work(self, job: Job, *_: object) -> None:
        try:
            job.check(lib.hansa_job_run, _listener, ffi.new_handle(self._events))
        except BaseException as exception:
            self.failure = exception
        self.ended.set()
        job._errands.put(None)

    def wait(self) -> None:
        while True:
            try:
                errand = self._job._errands.get(timeout=_WAIT_SECONDS)
            except Empty:
                self.show()
                continue
            self.show()
            if errand is None:
                return
            self._job._answers.put(errand())

    def show(self) -> None:
        events = [self._events.popleft() for _ in range(len(self._events))]
        latest = next((x for x in reversed(events) if x.kind == lib.HANSA_EVENT_ROUND), None)
        for event in events:
            if event.kind == lib.HANSA_EVENT_WARNING:
                self._warn(event.text)
            elif event.kind == lib.HANSA_EVENT_PRINT:
                (show_line if self.progress is None else self.progress.note)(event.text)
            elif event.kind == lib.HANSA_EVENT_RESULT and self._job.is_server:
                print(event.text, flush=True)
            elif event.kind in (lib.HANSA_EVENT_ROUND, lib.HANSA_EVENT_RESULT):
                self.kept.append(event)
            elif event.kind == lib.HANSA_EVENT_TABLE:
                self._job.tables[event.text] = event.parsed()["columns"]
            if self.progress is None:
                continue
            if event is latest:
                self.progress.round(event.round, event.round_count, event.text)
            elif event.kind == lib.HANSA_EVENT_NOTE and (self._hidden or "\0") not in event.text:
                self.progress.note(event.text)

    def _warn(self, text: str) -> None:
        if self.progress is not None:
            self.progress.end_line()
        warn(self._job.with_keywords(text))
