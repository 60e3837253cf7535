"""LoRA of rank 8 on SmolLM2-135M, in batches of 4 by 128 tokens, beside PEFT's own loop.

The rivals take turns, each in a process of its own. A speed is that of the median round in the best
turn, and memory is the peak of the whole process, with PyTorch's libraries and Hansa's import.
"""

import argparse
import importlib
import importlib.util
import json
import resource
import subprocess
import sys
import time
from typing import Any

import numpy as np
import torch

NAME = "HuggingFaceTB/SmolLM2-135M"
CLIENTS, ROWS, TOKENS, RATE = 2, 4, 128, 1e-3
# Hansa reads the base in the file's bfloat16, and computes in float32. PEFT needs a copy for that.
RIVALS = {"Hansa": "bfloat16", "PEFT": "float32"}
ON_A_DEVICE = {"JAX": "in_jax", "pfl": "in_pfl"}


def load(dtype: str) -> tuple[Any, Any]:
    transformers, peft = map(importlib.import_module, ("transformers", "peft"))
    base = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=dtype)
    torch.manual_seed(0)
    model = peft.get_peft_model(base, peft.LoraConfig(r=8, task_type="CAUSAL_LM"))
    return model, transformers.AutoTokenizer.from_pretrained(NAME)


def texts() -> dict[str, list[str]]:
    """Each word is one token, so no row is padded."""
    words = np.array([" the", " of", " and", " king", " night", " speaks", " to", " her", " sea"])
    drawn = np.random.default_rng(0).choice(words, (CLIENTS, ROWS, TOKENS))
    return {str(at): ["".join(row) for row in rows] for at, rows in enumerate(drawn)}


def ours(model: Any, tokenizer: Any, asked: argparse.Namespace) -> list[tuple[float, float]]:
    """The seconds and the loss of each round."""
    options = {"rounds": asked.rounds, "threads": asked.threads[0], "test_fraction": 0}
    options |= {"progress": False, "device": asked.device, "engine": asked.device and "torch"}
    run = importlib.import_module("hansa").train(
        texts(), model=model, tokenizer=tokenizer, sequence_length=TOKENS, **options
    )
    return [(row["seconds"], row["train_loss"]) for row in run.history]


def theirs(model: Any, tokenizer: Any, asked: argparse.Namespace) -> list[tuple[float, float]]:
    """A round is the same batches, with none of a federation's work."""
    batches = [tokenizer(own, return_tensors="pt").input_ids for own in texts().values()]
    if asked.rival in ON_A_DEVICE:
        peers = importlib.import_module("drivers.lora_peers")
        return list(getattr(peers, ON_A_DEVICE[asked.rival])(model, batches, RATE, asked))
    model, batches = model.to(asked.device), [ids.to(asked.device) for ids in batches]
    assert all(ids.shape == (ROWS, TOKENS) for ids in batches)
    optimizer = torch.optim.Adam([x for x in model.parameters() if x.requires_grad], RATE)

    def loss_of(ids: Any) -> Any:
        return model(input_ids=ids, labels=ids, use_cache=False).loss

    with torch.no_grad():
        first = float(np.mean([float(loss_of(ids)) for ids in batches]))
    found = []
    for _ in range(asked.rounds):
        start = time.perf_counter()
        for ids in batches:
            optimizer.zero_grad()
            loss_of(ids).backward()
            optimizer.step()
        # Reading a number waits for the device.
        optimizer.param_groups[0]["params"][-1].flatten()[0].item()
        found.append((time.perf_counter() - start, first))
    return found


def run_rival(asked: argparse.Namespace) -> None:
    torch.set_num_threads(asked.threads[0])
    # The PyTorch engine calls the very module that the peer does.
    model, tokenizer = load("float32" if asked.device else RIVALS[asked.rival])
    start = time.perf_counter()
    found = (ours if asked.rival == "Hansa" else theirs)(model.train(), tokenizer, asked)
    seconds = [each for each, _ in found]
    result = {
        "speed": CLIENTS * ROWS * TOKENS / float(np.median(seconds[1:])),
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6,
        "loss": found[0][1],
        "overhead": time.perf_counter() - start - sum(seconds),
    }
    print(json.dumps(result))


def measure(rival: str, threads: int) -> dict[str, float]:
    flags = [*sys.argv[1:], f"--rival={rival}", f"--threads={threads}"]
    done = subprocess.run([sys.executable, __file__, *flags], capture_output=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{rival} failed:\n{done.stderr.decode()}")
    return dict(json.loads(done.stdout.splitlines()[-1]))


def require_same_loss(own: dict[str, float], peer: dict[str, float], rival: str) -> None:
    if abs(own["loss"] - peer["loss"]) > 1e-3:
        sys.exit(f"Hansa's first loss is {own['loss']}, and {rival}'s is {peer['loss']}")


def compare(threads: int, turns: int) -> None:
    found = [[measure(rival, threads) for rival in RIVALS] for _ in range(turns)]
    own, peer = (max(each, key=lambda x: x["speed"]) for each in zip(*found, strict=True))
    require_same_loss(own, peer, "PEFT")
    print(
        f"LoRA, {threads} thread(s): {own['speed']:.0f} tokens a second in {own['megabytes']:.0f}"
        f" MB, after {own['overhead']:.0f} s to import and compile; PEFT {peer['speed']:.0f} in"
        f" {peer['megabytes']:.0f} MB; so {own['speed'] / peer['speed']:.2f} times as fast in"
        f" {own['megabytes'] / peer['megabytes']:.0%} of the memory",
        flush=True,
    )


def compare_on_device(threads: int, asked: argparse.Namespace) -> None:
    has = {"JAX": asked.jax_python, "pfl": importlib.util.find_spec("pfl")}
    rivals = [*RIVALS, *filter(has.get, ON_A_DEVICE)]
    found = [[measure(rival, threads) for rival in rivals] for _ in range(asked.turns)]
    own, *peers = (max(each, key=lambda x: x["speed"]) for each in zip(*found, strict=True))
    print(f"LoRA on {asked.device}: {own['speed']:.0f} tokens a second")
    for rival, peer in zip(rivals[1:], peers, strict=True):
        require_same_loss(own, peer, rival)
        print(f"  {own['speed'] / peer['speed']:.2f} times as fast as {rival}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--turns", type=int, default=2)
    parser.add_argument("--device", help="runs them there, with Hansa's PyTorch engine")
    parser.add_argument("--jax-python", help="one whose JAX can use that device")
    parser.add_argument(
        "--rival", choices=[*RIVALS, *ON_A_DEVICE], help="runs this one alone, and prints JSON"
    )
    asked = parser.parse_args()
    if asked.rival is not None:
        run_rival(asked)
        return
    for threads in asked.threads:
        if asked.device:
            compare_on_device(threads, asked)
        else:
            compare(threads, asked.turns)


if __name__ == "__main__":
    main()
