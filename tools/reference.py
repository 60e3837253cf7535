"""Prints docs/flags.md or docs/python-reference.md, as read from the installed Python package.

PYTHONPATH=build/python python tools/reference.py flags
"""

import argparse
import ast
import functools
import inspect
import itertools
import operator
import re
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import hansa
from hansa._native import Pointer, decode, lib

GENERATED = """This page is generated from the source by [reference.py](../tools/reference.py), and
`HANSA_UPDATE=1 make test` rewrites it."""

FLAGS_OPENING = f"""# Commands and flags

`hansa COMMAND --help` describes a command's common flags, and `--help-all` describes them all.
Every command also takes `--json`, which writes results as JSON, one object a line. In
[Python](python.md), each flag is a keyword, with `_` for `-`.

{GENERATED}"""

PYTHON_OPENING = f"""# Python reference

These are the public names of the `hansa` package. [Python](python.md) shows how they are used, and
[Operations](operations.md) describes the operations that the tensor functions call.

{GENERATED}"""

# The sections of the top-level names, each with the modules that define them.
SECTIONS = {
    "Training and analysis": ["_commands", "_runs", "_fits", "_serve"],
    "Computations": ["_computation", "_externals", "_traced", "_printing"],
    "Contexts and clients": ["_contexts", "_clients"],
    "Types": ["_types"],
    "Federated operations and control": ["_intrinsics"],
    "Tensor functions": ["_tensors", "_learning"],
    "Errors": ["errors"],
}
# Users are given these, so their constructors are not public.
MADE_BY_HANSA = {
    "Answer",
    "Computation",
    "Fit",
    "Placement",
    "Run",
    "Tensor",
    "TrainedModel",
    "Value",
}

Row = tuple[str, ...]


def markdown(text: str) -> str:
    """Escapes text outside its `code spans`, sets flags as code, and links the manual's pages."""
    parts = re.split(r"(`[^`]*`)", text)
    for index in range(0, len(parts), 2):
        part = re.sub(r"[\\`*<\[~&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", parts[index])
        part = re.sub(r"(?<![\w-])--[a-z][\w-]*", r"`\g<0>`", part)
        parts[index] = re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)", part)
    return "".join(parts)


def table(header: Row, rows: Iterable[Row]) -> str:
    """A bar ends a cell even inside a code span, and a line break ends the table."""

    def line(cells: Row) -> str:
        return " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells)

    lines = [f"| {line(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def until_null(at: Callable[[int], Pointer]) -> list[Pointer]:
    return list(itertools.takewhile(bool, map(at, itertools.count())))


def flag_row(option: Pointer) -> Row:
    words = [] if option.positional else [f"--{decode(option.name)}"]
    words += [decode(option.placeholder)] if option.placeholder else []
    repeats = option.repeatable and not option.positional
    meaning = markdown(decode(option.help)) + " (repeatable)" * repeats
    default = f"`{decode(option.default_value)}`" if option.default_value else ""
    return f"`{' '.join(words)}`", meaning, default


def usage(name: str, options: list[Pointer]) -> str:
    words = ["hansa", name]
    for option in options:
        if option.positional:
            word = decode(option.placeholder) + "..." * option.repeatable
            words.append(word if option.required else f"[{word}]")
    return " ".join([*words, "[OPTIONS]"])


def flags_page() -> Iterator[str]:
    commands = {decode(command.name): command for command in until_null(lib.hansa_command_at)}
    yield FLAGS_OPENING
    yield table(
        ("Command", "Purpose"),
        [(f"[`{n}`](#hansa-{n})", markdown(decode(c.summary))) for n, c in commands.items()],
    )
    for name, command in commands.items():
        options = until_null(functools.partial(lib.hansa_command_option, command.name))
        yield f"## hansa {name}"
        yield f"{markdown(decode(command.summary))}."
        yield f"```text\nUsage:   {usage(name, options)}\nExample: {decode(command.example)}\n```"
        if common := until_null(functools.partial(operator.getitem, command.common)):
            yield f"Common flags: {', '.join(f'`--{decode(each)}`' for each in common)}."
        sections: dict[str, list[Row]] = {}
        for option in options:
            sections.setdefault(decode(option.section), []).append(flag_row(option))
        for section, rows in sections.items():
            yield table((markdown(section), "Meaning", "Default"), rows)


def signature(function: Any, is_method: bool = False) -> str:
    """Annotations are left out, since how they print depends on Python's and NumPy's versions."""
    parameters = list(inspect.signature(function).parameters.values())[is_method:]
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    return re.sub(r"<class '([\w.]+)'>", r"\1", str(bare))


def summary(thing: Any) -> str:
    return markdown(inspect.getdoc(thing) or "Undocumented.")


def attributes(owner: type) -> Iterator[Row]:
    """Those that the class's body or `__init__` declares, each with the comment above it."""
    source = inspect.getsource(owner)
    (body,) = [node.body for node in ast.parse(source).body if isinstance(node, ast.ClassDef)]
    declared: list[tuple[str, int]] = []
    for statement in body:
        if isinstance(statement, ast.AnnAssign):
            declared.append((ast.unparse(statement.target), statement.lineno))
        elif isinstance(statement, ast.FunctionDef) and statement.name == "__init__":
            for node in ast.walk(statement):
                if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                    declared += [(node.attr, node.lineno)] * (ast.unparse(node.value) == "self")
    for name, line in sorted(declared, key=lambda each: each[1]):
        above = reversed(source.splitlines()[: line - 1])
        comments = list(itertools.takewhile(lambda text: text.lstrip().startswith("#"), above))
        yield name, markdown(" ".join(text.strip(" #") for text in reversed(comments)))


def members(owner: type, public: dict[Any, str]) -> Iterator[Row]:
    """A class's own members, and those that it inherits from classes that are not public."""
    found: dict[str, Row] = {}
    for base in owner.__mro__:
        if not base.__module__.startswith("hansa") or (base is not owner and base in public):
            break
        for name, comment in attributes(base):
            found.setdefault(name, (f"`{name}`", comment))
        for name in [name for name in vars(base) if not name.startswith("_")]:
            member = getattr(owner, name)
            call = signature(member, inspect.isfunction(member)) if callable(member) else ""
            text = "" if isinstance(member, owner) else summary(member)
            found.setdefault(name, (f"`{name}{call}`", text))
    return (row for name, row in found.items() if not name.startswith("_"))


def describe_class(owner: type, public: dict[Any, str]) -> Iterator[str]:
    yield f"### `{public[owner]}`"
    make = inspect.getattr_static(owner, "__init__")
    if inspect.isfunction(make) and owner.__name__ not in MADE_BY_HANSA:
        yield f"`{owner.__name__}{signature(make, is_method=True)}`"
    yield summary(owner)
    if bases := [f"`{public[base]}`" for base in owner.__bases__ if base in public]:
        yield f"It is a subclass of {' and '.join(bases)}."
    rows = list(members(owner, public))
    if bare := [name for name, text in rows if not text]:
        yield f"Attributes: {', '.join(bare)}."
    if described := [(name, text) for name, text in rows if text]:
        yield table(("Member", "Description"), described)


def describe(things: dict[str, Any], public: dict[Any, str]) -> Iterator[str]:
    """Functions, constants and exceptions take a line each, and other classes a heading."""
    rows: list[Row] = []
    classes: list[type] = []
    for name, thing in things.items():
        if not inspect.isclass(thing):
            rows.append((f"`{name}{signature(thing) if callable(thing) else ''}`", summary(thing)))
        elif issubclass(thing, Exception):
            bases = " and ".join(f"`{base.__name__}`" for base in thing.__bases__)
            rows.append((f"`{name}`", f"{summary(thing)} It is a subclass of {bases}."))
        else:
            classes.append(thing)
    if rows:
        yield table(("Name", "Description"), rows)
    for each in classes:
        yield from describe_class(each, public)


def exported(module: types.ModuleType) -> dict[str, Any]:
    return {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}


def python_page() -> Iterator[str]:
    names = exported(hansa)
    modules = [thing for thing in names.values() if inspect.ismodule(thing)]
    public = {thing: name for m in (hansa, *modules) for name, thing in exported(m).items()}
    titles = {f"hansa.{file}": title for title, files in SECTIONS.items() for file in files}
    sections: dict[str, dict[str, Any]] = {title: {} for title in SECTIONS}
    for name, thing in names.items():
        if not inspect.ismodule(thing):
            sections.setdefault(titles.get(thing.__module__, "Other names"), {})[name] = thing
    yield PYTHON_OPENING
    for title, things in sections.items():
        yield f"## {title}"
        yield from describe(things, public)
    for module in modules:
        yield f"## `{module.__name__}`"
        yield summary(module)
        yield from describe(exported(module), public)


def main() -> None:
    pages = {"flags": flags_page, "python-reference": python_page}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", choices=pages)
    print("\n\n".join(pages[parser.parse_args().page]()))


if __name__ == "__main__":
    main()
