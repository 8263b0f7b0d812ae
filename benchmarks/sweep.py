"""Every operator, solver and task, at three sizes and through each interface, beside its peers.

Peers that are not installed are left out. Linux only.
"""

import argparse
import ctypes
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, suppress

import sweep_operators
import sweep_solvers
import sweep_tasks
import torch
from common import SIZES, added_memory, best_time, header, row

PARTS = {"operators": sweep_operators, "solvers": sweep_solvers, "tasks": sweep_tasks}


def milliseconds(seconds):
    return (
        ""
        if seconds is None
        else f"{1e3 * seconds:,.{3 if seconds < 1e-4 else 2 if seconds < 0.01 else 0}f}"
    )


def command_time(words, **environment):
    started = time.perf_counter()
    command = [sys.executable, "-m", "invkit", *words.split()]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - started


def measure(name, size, job, device):
    tensor = torch.as_tensor(job.data, device=device)

    def on_device():
        job.run(tensor)
        if tensor.is_cuda:
            torch.cuda.synchronize()

    ours = best_time(lambda: job.run(job.data), 30, 0.3)
    ctypes.CDLL(None).malloc_trim(0)
    started, memory = time.perf_counter(), added_memory(on_device)[0]
    in_torch = time.perf_counter() - started if ours > 2 else best_time(on_device, 30, 0.3)
    times = ours, in_torch, job.command and command_time(job.command())
    peers = []
    for peer, timing in job.peers.items():
        with suppress(ImportError):
            peers.append((timing(), peer))
    seconds, peer = min(peers, default=(None, ""))
    is_unfinished = seconds == sweep_solvers.MOST_SECONDS
    ratio = seconds and f"{'>' * is_unfinished}{seconds / ours:.1f}x"
    row(
        name,
        size,
        *map(milliseconds, times),
        f"{memory / 1e6:.0f}",
        peer,
        milliseconds(seconds),
        ratio or "",
    )


def start_up():
    header("start-up", "seconds")
    row("`invkit --help`", f"{min(command_time('--help') for _ in range(3)):.2f}")
    words = sweep_tasks.denoise("small").command() + " --prior tv"
    with tempfile.TemporaryDirectory() as cache:
        for state in "compiling", "cached":
            row(
                f"`invkit denoise --prior tv`, {state}",
                f"{command_time(words, NUMBA_CACHE_DIR=cache):.1f}",
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", default=[*PARTS, "start-up"], help="parts, or words in rows"
    )
    parser.add_argument("--sizes", nargs="+", choices=list(SIZES), default=list(SIZES))
    parser.add_argument("--device", default="cpu", help="where the torch column runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for part, module in PARTS.items():
            header(
                part, "size", "NumPy", "torch", "command", "MB", "fastest peer", "its time", "ratio"
            )
            for name, make in module.JOBS.items():
                if part in options.only or any(word in name for word in options.only):
                    for size in options.sizes:
                        measure(name, size, make(size), options.device)
        if "start-up" in options.only:
            start_up()
