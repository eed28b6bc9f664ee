"""Kernels that run in this Python, whichever others the user has registered."""

import os
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager

_LONGEST_SOCKET_PATH = 90


class Kernels:
    """Starts kernels for papermill, and can end them all at once.

    An ``isolated`` kernel imports nothing from the working folder, which may be a study that
    someone else made.
    """

    def __init__(self, threads: int) -> None:
        self._threads, self.stopped = threads, False
        self._running: set[Any] = set()

    def manager_class(self, *, isolated: bool) -> type[AsyncKernelManager]:
        """Return what papermill takes as ``kernel_manager_class``."""
        kernels, launch = self, ["-m", "ipykernel_launcher", "-f", "{connection_file}"]
        if isolated:
            launch = ["-P", *launch, "--InteractiveShellApp.ignore_cwd=True"]
        spec = KernelSpec(
            argv=[sys.executable, *launch, "--IPKernelApp.log_level=ERROR"],
            language="python",
            env={"HMW_PROGRESS": "0", "HMW_THREADS": str(self._threads)},
        )

        class Manager(AsyncKernelManager):
            kernel_spec = spec

            async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
                self._sockets = tempfile.TemporaryDirectory(prefix="hmw-")
                # Kernels that start together can be given the same port; files cannot clash.
                if os.name == "posix" and len(self._sockets.name) < _LONGEST_SOCKET_PATH:
                    self.transport, self.ip = "ipc", str(Path(self._sockets.name, "k"))
                await super().start_kernel(**options)
                kernels._running.add(self)
                if kernels.stopped:
                    kernels.stop()

            async def cleanup_resources(self, restart: bool = False) -> None:  # type: ignore[override]
                kernels._running.discard(self)
                await super().cleanup_resources(restart)
                self._sockets.cleanup()

        return Manager

    def stop(self) -> None:
        """Kill the kernels that are running, and any that starts later."""
        self.stopped = True
        for manager in list(self._running):
            with suppress(OSError, AttributeError):  # it has just ended by itself
                os.kill(manager.provisioner.pid, signal.SIGTERM)
