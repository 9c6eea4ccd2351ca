"""llama-server on loopback, running on the same build of llama.cpp as our engine."""

import shlex
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import httpx

from dyadlab.engines.base import Request
from dyadlab.engines.cgroup import usable_cores
from dyadlab.engines.llamacpp.library import may_repack
from dyadlab.engines.server.engine import HttpEngine
from dyadlab.models.llama_source import cache_folder, llama_source

_STARTUP_SECONDS = 120
_LEFT_OUT = ("BUILD_TESTS", "BUILD_EXAMPLES", "BUILD_APP", "BUILD_UI", "USE_PREBUILT_UI")
# `/fast` builds a target without those it depends on, which here are the installed libraries.
_TARGETS = ("llama-ui", "cpp-httplib", "llama-common-base", "server-context/fast")
_TARGETS += ("llama-server-impl/fast", "llama-server/fast")


def build_server() -> Path:
    """Compile the server's own code once, and have it load the libraries that our engine loads."""
    build = cache_folder() / "llama-server"
    program = build / "bin" / "llama-server"
    program.parent.mkdir(parents=True, exist_ok=True)
    for library in distribution("llama-cpp-python").files or ():
        if library.parent.name.startswith("lib") and ".so" in library.suffixes:
            link = program.with_name(library.name)
            link.unlink(missing_ok=True)
            link.symlink_to(Path(library.locate()).absolute())
    if not program.exists():
        flags = [f"-DLLAMA_{part}=OFF" for part in _LEFT_OUT]
        flags += ["-G", "Unix Makefiles", "-DCMAKE_BUILD_TYPE=Release"]
        flags += ["-DCMAKE_EXE_LINKER_FLAGS=-Wl,--disable-new-dtags"]  # so they find each other
        subprocess.run(["cmake", "-S", llama_source(), "-B", build, *flags], check=True)
        for target in _TARGETS:
            subprocess.run(["make", "-C", build, f"-j{usable_cores()}", target], check=True)
    return program


@contextmanager
def serving(program: Path | str, weights: Path, options: Sequence[object]) -> Iterator[str]:
    """Yield the address of a server that is ready."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = ["--host", "127.0.0.1", "--port", port]
    repack = "--repack" if may_repack() else "--no-repack"
    command = list(map(str, [program, "--model", weights, repack, *address, *options]))
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + _STARTUP_SECONDS
            while not _healthy(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"llama-server did not start: {shlex.join(command)}")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _healthy(port: int) -> bool:
    try:
        return httpx.get(f"http://127.0.0.1:{port}/health").is_success
    except httpx.TransportError:
        return False


class PinnedSlots(HttpEngine):
    """Sends each agent to its own slot, so that the server never loses a chat's cache."""

    def _complete(self, api: Any, request: Request, fields: dict[str, Any], *more: Any) -> Any:
        dyads = self.concurrency // 2
        slot = request.place.seat * dyads + request.place.dyad % dyads
        return super()._complete(api, request, fields | {"id_slot": slot}, *more)
