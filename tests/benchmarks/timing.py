"""How the benchmarks measure: processor seconds on one thread, which other work moves little."""

import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import psutil
import torch


def side_by_side(*ways, repeats=5):
    """The median seconds of each function. They take turns, after one turn that is not counted."""
    torch.set_num_threads(1)
    turns = [[seconds_of(way) for way in ways] for _ in range(repeats + 1)]
    return [statistics.median(each) for each in zip(*turns[1:], strict=True)]


def seconds_of(function):
    began = time.process_time()
    function()
    return time.process_time() - began


def peak_gb():
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e9
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def alone(function, *arguments):
    """In a process of its own. It is forked from a server: a spawned one inherits our peak."""
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, context, torch.set_num_threads, (1,)) as pool:
        return pool.submit(function, *arguments).result()


def show_ratio(work, ours, plain, target=None):
    wanted = f" (target {target}×)" if target else ""
    print(
        f"{work}: {ours:.3f} s against {plain:.3f} s the plain way, {plain / ours:.1f}×{wanted}, "
        f"peak memory {peak_gb():.1f} GB",
        flush=True,
    )
