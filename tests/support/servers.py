"""A scripted model server on loopback."""

import json
import math
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from dyadlab.engines.server.engine import HttpEngine
from dyadlab.stages import BEHAVIOUR, REPLAY, STAGES, stages_of
from dyadlab.study.config import Sampler
from dyadlab.study.models import Model
from dyadlab.workflow.reports import analyze_stage
from support.studies import make_study

KEY = "sk-very-secret"
TOP = [{"token": token, "logprob": math.log(p)} for token, p in {"A": 0.6, "B": 0.3}.items()]
ANSWER = {
    "model": "x",
    "choices": [{"message": {"content": "B"}, "logprobs": {"content": [{"top_logprobs": TOP}]}}],
}


class Scripted(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        self.server.last = self.path, self.headers["api-key"]
        self.server.seen.append((time.monotonic(), self.headers["Authorization"], body))
        self.server.on_request()
        status, headers, answer = (
            self.server.script.pop(0) if self.server.script else (200, {}, ANSWER)
        )
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.seen, server.script, server.on_request = [], [], lambda: None
        url = f"http://127.0.0.1:{server.server_port}/v1"
        server.entry = {
            "url": url,
            "served_as": "x",
            "key_env": "TEST_KEY",
            "server": "llama-server",
        }
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def engine_on(server, **sampler):
    return HttpEngine("m", Model(**server.entry), Sampler(**sampler), concurrency=4)


def run_study(entry, **config):
    plan = make_study(
        models="m",
        dyads=2,
        rounds=2,
        synthetic=True,
        message_tokens=4,
        define={"models": {"m": entry}},
        **config,
    )
    assert REPLAY in stages_of(plan)
    assert STAGES["activations"] not in stages_of(plan)  # a server shows no activations
    for stage in (BEHAVIOUR, REPLAY):
        for job in stage.jobs(plan):
            job.run(plan.config.engine)
        analyze_stage(plan, stage)
    return plan
