"""Masked rounds through a hub on loopback: with many sites, and with a slow network."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from conftest import HANSA, run, write_table
from hubs import Hub, Relay, readdress

ROUNDS = 20
DELAY_SECONDS = 0.05
TRAIN = ["train", "--algorithm=fedavg", "--test-fraction=0", "--json"]
FIT = ["fit", "glm", "--formula=y ~ x0 + x1 + x2", "--family=binomial"]


def write_files(folder: Path, count: int) -> list[Path]:
    random = np.random.default_rng(0)
    files = []
    for index in range(count):
        x = random.normal(size=(200, 10)).round(3)
        y = (x[:, :3].sum(1) + random.logistic(size=200) > 0).astype(int)
        columns = {f"x{i}": x[:, i] for i in range(10)}
        files.append(write_table(folder / f"site{index:03}.csv", **columns, y=y))
    return files


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def many_sites(folder: Path, count: int) -> None:
    """A tenth of the sites are killed, one by one, in the first half of the run."""
    hub = Hub(folder / f"hub{count}")
    try:
        sites = hub.join(write_files(folder, count), "--label=y", "--threads=1")
        doomed = sites[: count // 10]
        flags = [f"--rounds={ROUNDS}", "--secure-aggregation", f"--min-sites={count * 8 // 10}"]
        began, ends = time.monotonic(), []
        command = [HANSA, *TRAIN, *hub.flag, *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as train:
            for line in train.stdout or []:
                ends.append(time.monotonic())
                last = json.loads(line)
                if doomed:
                    # So that it goes in the middle of the next round.
                    time.sleep(last.get("seconds", 0) / 2)
                    doomed.pop().kill()
        assert train.returncode == 0 and last["round"] == ROUNDS
        print(
            f"{count} sites: {ROUNDS} masked rounds in {ends[-1] - began:.1f} s, of which "
            f"{ends[0] - began:.1f} s to the end of the first; the median round took "
            f"{np.median(np.diff(ends)):.2f} s; the hub's peak was "
            f"{peak_megabytes(hub.process.pid):.0f} MB",
            flush=True,
        )
    finally:
        hub.close()


def measure(hub: Hub, folder: Path, words: list[str]) -> np.ndarray:
    """The seconds, and the calls to each site. They come in turn, so each is a round trip."""
    began = time.monotonic()
    run(*words, *hub.flag, "--trace", folder / "trace.json")
    seconds = time.monotonic() - began
    events = json.loads((folder / "trace.json").read_text())
    events = events["traceEvents"] if isinstance(events, dict) else events
    calls = sum(each.get("cat") == "Remote" and each["ph"] == "B" for each in events)
    return np.array([seconds, calls / len(hub.sites)])


def slow_network(folder: Path, delay: float) -> None:
    hub = Hub(folder / f"delayed{int(1000 * delay)}")
    try:
        hub.others.append(relay := Relay(hub.address, delay))
        for file in write_files(folder, 4):
            invitation = readdress(hub.invite(file.stem)[0], relay.address)
            hub.sites.append(hub.serve(file, invitation, "--label=y", "--threads=1"))
            hub.sites[-1].says("Connected")
        hub.confirm()
        for name, masks in ("plain", []), ("masked", ["--secure-aggregation"]):
            one, more = (measure(hub, folder, [*TRAIN, *masks, f"--rounds={n}"]) for n in (1, 11))
            (seconds, calls), fit = (more - one) / 10, measure(hub, folder, [*FIT, *masks])
            print(
                f"4 sites, {1000 * delay:.0f} ms, {name}: a round takes {calls:.0f} round trips "
                f"and {seconds:.2f} s; a fit takes {fit[1]:.0f} and {fit[0]:.1f} s",
                flush=True,
            )
    finally:
        hub.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, nargs="*", default=[10, 100])
    counts = parser.parse_args().sites
    with tempfile.TemporaryDirectory() as folder:
        for delay in 0, DELAY_SECONDS:
            slow_network(Path(folder), delay)
        for count in counts:
            many_sites(Path(folder), count)


if __name__ == "__main__":
    main()
