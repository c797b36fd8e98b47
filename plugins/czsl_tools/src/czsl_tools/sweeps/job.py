"""One run of a sweep, in a process that ends when the sweep's does, even by `kill -9`.

Its arguments are the sweep's process id, and then those of `czsl`.
"""

import _thread
import runpy
import signal
import sys
import threading
import time
from contextlib import suppress

import psutil


def _stop_with(sweep_id: int) -> None:
    """Poll the sweep's process. On Windows, a blocking read of a pipe would hold up imports."""
    with suppress(psutil.NoSuchProcess):
        sweep = psutil.Process(sweep_id)
        while sweep.is_running() and sweep.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    _thread.interrupt_main(signal.SIGINT)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    threading.Thread(target=_stop_with, args=(int(sys.argv.pop(1)),), daemon=True).start()
    runpy.run_module("czsl_core", run_name="__main__")
