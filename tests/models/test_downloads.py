"""Broken downloads and pins, through the hub's own client and a stand-in hub on loopback."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.running import TINY, call, configure

COMMIT = "c" * 40


class Hub(BaseHTTPRequestHandler):
    """One repository with one file. Each download takes the next of the server's `faults`."""

    def log_message(self, *_):
        pass

    def answer(self, status, length, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": length}).items():
            self.send_header(name, value)
        self.end_headers()

    def do_HEAD(self):
        data = self.server.data
        etag = hashlib.sha256(data).hexdigest()
        self.answer(200, len(data), **{"X-Repo-Commit": COMMIT, "ETag": etag})

    def do_GET(self):
        self.server.paths.append(self.path)
        if self.path.startswith("/api/"):
            file = {
                "type": "file",
                "path": "m.gguf",
                "size": len(self.server.data),
                "oid": "0" * 40,
            }
            about = {"id": "a/b", "sha": COMMIT, "siblings": [{"rfilename": "m.gguf"}]}
            body = json.dumps([file] if "/tree/" in self.path else about).encode()
            self.answer(200, len(body))
            self.wfile.write(body)
            return
        start = int(re.search(r"\d+", self.headers.get("Range", "0"))[0])
        body, fault = self.server.data[start:], next(self.server.faults, None)
        self.answer(206 if start else 200, len(body))
        damaged = {"cut": body[: len(body) // 2], "flipped": body[:-1] + bytes([body[-1] ^ 1])}
        self.wfile.write(damaged.get(fault, body))


@pytest.fixture
def fetch(folder, tiny):
    """Return a function that fetches the pinned model in spite of some faults."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.data, server.paths = tiny["qwen"].read_bytes(), []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    pin = {"revision": COMMIT, "sha256": hashlib.sha256(server.data).hexdigest()}
    call("dyadlab", "init", folder, cwd=folder)
    entry = {"repo": "a/b", "file": "m.gguf", "pin": pin, "depth": 4}
    configure(folder, TINY | {"define": {"models": {"tiny": entry}}})
    env = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(folder / "hub")}
    env |= {"HF_HUB_CACHE": str(folder / "hub/cache"), "HF_HUB_DISABLE_TELEMETRY": "1"}

    def fetch(*faults, fails=False):
        server.faults = iter(faults)
        output = call("snakemake", "models", cwd=folder, env=env, fails=fails)
        weights = [path.read_bytes() for path in folder.glob("models/*/weights.gguf")]
        assert weights == ([] if fails else [server.data])
        assert any(COMMIT in path for path in server.paths if path.startswith("/api/"))
        assert not any("/main" in path for path in server.paths)
        return output

    yield fetch
    server.shutdown()
    server.server_close()


@pytest.mark.slow
def test_a_download_that_breaks_off_is_taken_up_again(fetch):
    fetch("cut")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("faults", "message"), [(["cut"] * 9, "a/b can't be fetched"), (["flipped"], "is pinned to")]
)
def test_a_download_that_stays_broken_fails_plainly_and_is_not_kept(fetch, faults, message):
    output = fetch(*faults, fails=True)
    assert message in output
    assert "Traceback" not in output
    fetch()
