"""Checks the shape of the source.

A folder under src/ includes only itself and the folders before it in LAYERS, and no folder grows
past MOST_FILES.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

LAYERS = (
    "base",
    "types",
    "values",
    "kernels",
    "ir",
    "ops",
    "bundles",
    "lang",
    "compiler",
    "runtime",
    "formats",
    "data",
    "privacy",
    "service",
    "hub",
    "programs",
    "jobs",
    "clients",
    "site",
    "coordinator",
    "learning",
    "analysis",
    "render",
    "runs",
    "commands",
    "api",
    "convert",
    "remote",
    "mpi",
    "cli",
)
MOST_FILES = 40
SOURCE_SUFFIXES = {".c", ".h", ".inc", ".hansa", ".py"}
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')
ROOT = Path(__file__).resolve().parent.parent
GENERATED = (".inc", ".pb-c.h")


def objection(layer: str, header: PurePosixPath, quoted: bool) -> str | None:
    """Why a file of that layer may not include the header, if it may not."""
    folder = header.parts[0]
    if folder not in LAYERS or ".." in header.parts:
        ours = (
            quoted
            and header.name not in ("hansa.h", "hansa_engine.h")
            and not header.name.endswith(GENERATED)
        )
        return 'name our own headers as "folder/file.h"' if ours else None
    if layer == "cli" and folder != "cli":
        return "the command line uses only hansa.h and its own headers"
    if LAYERS.index(folder) > LAYERS.index(layer):
        return f"{folder} is built on {layer}, so {layer} cannot include it"
    return None


def violations(path: Path) -> Iterator[str]:
    name = path.relative_to(ROOT)
    layer = name.parts[1]
    if layer not in LAYERS:
        yield f"{name}: give its folder a place in LAYERS, in tools/check_layers.py"
        return
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        match = INCLUDE.match(line)
        if match and (reason := objection(layer, PurePosixPath(match[2]), match[1] == '"')):
            yield f"{name}:{number}: {match[2]}: {reason}"


def crowded_folders() -> Iterator[str]:
    paths = (path for top in ("src", "library", "python") for path in (ROOT / top).rglob("*"))
    sizes = Counter(path.parent for path in paths if path.suffix in SOURCE_SUFFIXES)
    for folder, size in sorted(sizes.items()):
        if size > MOST_FILES:
            yield f"{folder.relative_to(ROOT)}: {size} files; give some of them a subfolder"


def main() -> int:
    sources = sorted(p for p in (ROOT / "src").rglob("*") if p.suffix in {".c", ".h", ".inc"})
    found = [violation for path in sources for violation in violations(path)]
    found += crowded_folders()
    for violation in found:
        print(violation, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
