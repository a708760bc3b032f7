"""Where jobs run: local processes with one core each, or a Dask cluster.

Nothing here imports NumPy, so a new worker can limit its threads before any library starts them.
"""

import hashlib
import json
import multiprocessing
import os
import platform
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

Row = dict[str, Any]
Record = dict[str, Any]  # a job's "rows" and its "cost"

BATCH_SIZES = (4, 6, 8, 10)  # those of the figures: Table 2 sets the batch size to R
PACKAGE = Path(__file__).parents[1]
NO_EFFECT_ON_RESULTS = {"__init__.py", "cli", "experiments", "style.py", "traces"}
WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",  # these two let several workers share a GPU
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}
_ONE_TASK_AT_A_TIME = threading.Lock()  # Dask workers may have threads; training is not re-entrant


@cache
def describe_worker() -> dict:
    """What results depend on besides their settings: device, versions and our own source."""
    from ..learning.backend import device
    from ..learning.training import stack_size

    source = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*.py")):
        if path.relative_to(PACKAGE).parts[0] not in NO_EFFECT_ON_RESULTS:
            source.update(path.read_text("utf-8").encode())
    libraries = ("numpy", "scipy", "keras", device().split()[0])
    return {
        "device": device(),
        "stack_sizes": {size: stack_size(size) for size in BATCH_SIZES},
        "versions": {"python": platform.python_version()} | {n: version(n) for n in libraries},
        "source": source.hexdigest()[:16],
    }


def run_task(jobs: Sequence[Callable], describe: Callable[[], dict], setup: dict) -> list[Record]:
    """Run jobs in this worker, which must match the setup that names their checkpoints."""
    with _ONE_TASK_AT_A_TIME:
        if describe() != setup:
            raise ValueError(f"workers must be alike, got {describe()} and {setup}")
        return [_measure(job) for job in jobs]


def _measure(job: Callable) -> Record:
    started, cpu_started = time.time(), time.process_time()
    rows = json.loads(json.dumps(job(), default=lambda scalar: scalar.item()))
    cost = {
        "job": hashlib.sha256(str(job).encode()).hexdigest()[:12],
        "worker": os.getpid(),
        "hardware": f"{processor()}, {platform.system()} {platform.machine()}",
        "started": round(started, 1),
        "wall_s": round(time.time() - started, 2),
        "cpu_s": round(time.process_time() - cpu_started, 2),
        "peak_mb": _proc_field("/proc/self/status", "VmHWM", lambda kb: int(kb[:-2]) // 1024),
    }
    return {"rows": rows, "cost": cost}


def processor() -> str:
    """The name of this machine's CPU, and its family: virtual machines give many the same name."""
    name = _proc_field("/proc/cpuinfo", "model name", str.strip) or platform.processor()
    family = _proc_field("/proc/cpuinfo", "cpu family", str.strip)
    return f"{name} (family {family})" if family else name


def _proc_field(file: str, name: str, parse: Callable[[str], Any]) -> Any:
    """A ``name: value`` line of one of Linux's status files; None on other systems."""
    lines = Path(file).read_text().splitlines() if Path(file).exists() else []
    return next((parse(line.split(":", 1)[1]) for line in lines if line.startswith(name)), None)


@contextmanager
def open_workers(
    workers: int | None, scheduler: str | None, describe: Callable[[], dict]
) -> Iterator[tuple[Executor, int, dict]]:
    """Yield an executor, how many tasks to give it at once, and a description of its workers."""
    if scheduler is None:
        with _local_pool(workers or len(_allowed_cores())) as pool:
            setup = pool.submit(describe).result()
            default = len(_allowed_cores()) if setup["device"].endswith("CPU") else 1
            yield pool, workers or default, setup
        return
    if find_spec("distributed") is None:
        raise ValueError(f"scheduler {scheduler!r} needs Dask: install outage-tutorial[dask]")
    from distributed import Client

    with Client(scheduler, set_as_default=False) as client:
        executor = client.get_executor(pure=False)
        setup = executor.submit(describe).result()
        yield executor, workers or len(client.nthreads()), setup


def _allowed_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


@contextmanager
def _local_pool(workers: int) -> Iterator[Executor]:
    context = multiprocessing.get_context("spawn")  # TensorFlow does not survive a fork
    lifeline, held_end = context.Pipe(duplex=False)
    arguments = (context.Value("i", 0), lifeline)
    with ProcessPoolExecutor(workers, context, _start_worker, arguments) as pool:
        try:
            yield pool
        except BrokenExecutor:
            raise ChildProcessError("a worker died, perhaps for lack of memory") from None
        finally:
            held_end.close()


def _start_worker(started: Any, lifeline: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    os.environ.update(WORKER_ENVIRONMENT)
    with started.get_lock():
        index, started.value = started.value, started.value + 1
    if hasattr(os, "sched_setaffinity"):
        cores = _allowed_cores()
        os.sched_setaffinity(0, {cores[index % len(cores)]})
    threading.Thread(target=_exit_with_parent, args=(lifeline,), daemon=True).start()


def _exit_with_parent(lifeline: Any) -> None:
    """The pipe closes when the run ends, even by a kill, so no worker is left behind."""
    with suppress(EOFError, OSError):
        lifeline.recv()
    os._exit(0)
