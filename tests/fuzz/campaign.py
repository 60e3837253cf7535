"""Usage: campaign.py BUILD SECONDS [TARGET...]

Fuzzes each target for that long, one on each core. What has been learnt stays in BUILD/work/TARGET,
with the log and any input that found a fault.
"""

import os
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from seeds import TARGETS, write_seeds

ROOT = Path(__file__).resolve().parents[2]
BUILD, SECONDS = Path(sys.argv[1]).resolve(), sys.argv[2]
# A large request must fail as it would on a small machine, and not end the run.
SANITIZER = "allocator_may_return_null=1:max_allocation_size_mb=128:quarantine_size_mb=32"


def write_dictionary():
    """Names are looked up by hash, so libFuzzer cannot learn them from comparisons."""
    pages = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("operations", "language"))
    numbers = [str(sign * (2**bits - 1)) for bits in (0, 1, 16, 31, 32, 63) for sign in (1, -1)]
    words = sorted({*re.findall(r"`(\w+)", pages), *numbers, "1e308", "nan"})
    Path("dictionary").write_text("".join(f'"{word}"\n' for word in words))
    return "-dict=dictionary"


def faults_in_converter():
    """The reports of the converter's process, less those that start within ReadStat or below it."""
    reports = {path: path.read_text(errors="replace") for path in Path().glob("converter.*")}
    first = {path: re.search(r"libreadstat|/src/\w+/", text) for path, text in reports.items()}
    return [path for path, found in first.items() if found and found[0] != "libreadstat"]


def fuzz(target):
    folder = BUILD / "work" / target
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    for report in folder.glob("converter.*"):
        report.unlink()
    limits = f"-max_total_time={SECONDS} -timeout=30 -rss_limit_mb=4096 -malloc_limit_mb=2000000000"
    command = [
        BUILD / "hansa_fuzz",
        *limits.split(),
        write_dictionary(),
        "corpus",
        write_seeds(target),
    ]
    settings = {
        "HANSA_FUZZ_TARGET": target,
        "ASAN_OPTIONS": SANITIZER,
        "UBSAN_OPTIONS": "print_stacktrace=1",
    }
    with Path("log").open("w") as log:
        status = subprocess.run(command, env=os.environ | settings, stderr=log).returncode
    if ours := faults_in_converter():
        print(f"{target}: a fault; see {folder / ours[0]}", flush=True)
        return False
    last = Path("log").read_text(errors="replace").splitlines()[-1]
    print(f"{target}: {last if status == 0 else f'a fault; see {folder}/log'}", flush=True)
    return status == 0


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        sys.exit(not all(list(pool.map(fuzz, sys.argv[3:] or TARGETS))))
