"""tests/fixtures/interface.txt lists what programs may rely on. A line may be added, by running
this with HANSA_UPDATE=1, and may gain optional parameters; none may go."""

import inspect
import os
import re

from conftest import ROOT, lines

import hansa
from hansa._native import NULL, decode, lib

LISTED = ROOT / "tests/fixtures/interface.txt"
MADE_BY_HANSA = hansa.Answer, hansa.Computation, hansa.Fit, hansa.Run, hansa.TrainedModel


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return inspect.Signature(
        [
            p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else ...)
            for p in found
        ]
    )


def python_names(owner, prefix):
    for name in getattr(owner, "__all__", None) or vars(owner):
        if name.startswith("_") and (name != "__init__" or owner in MADE_BY_HANSA):
            continue
        thing = inspect.getattr_static(owner, name, None) or getattr(owner, name)
        thing = getattr(thing, "__func__", thing)
        signature = (
            str(parameters(thing)).replace("Ellipsis", "") if inspect.isfunction(thing) else ""
        )
        yield f"python {prefix}.{name}{signature}"
        if inspect.isclass(thing) or inspect.ismodule(thing):
            yield from python_names(thing, f"{prefix}.{name}")


def until_null(at):
    index = 0
    while (found := at(index)) != NULL:
        yield found
        index += 1


def flags():
    for command in until_null(lib.hansa_command_at):
        for option in until_null(lambda i, name=command.name: lib.hansa_command_option(name, i)):
            yield f"flag {decode(command.name)} {decode(option.name)}"


def library_names():
    for module in lines("show"):
        text = hansa.command("show", module["name"])[0]["source"]
        if not module["summary"].startswith("Internal"):
            for found in re.findall(r"(?ms)^pub fn (.*?) \{|^pub let (\w+)|^(setting \w+)", text):
                yield f"library {module['name']} {' '.join(''.join(found).split())}"


def test_the_public_names_are_the_listed_ones():
    found = sorted([*python_names(hansa, "hansa"), *flags(), *library_names()])
    if "HANSA_UPDATE" in os.environ:
        LISTED.write_text("\n".join(found) + "\n")
    assert found == LISTED.read_text().splitlines()
