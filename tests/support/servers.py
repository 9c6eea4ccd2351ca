"""A scripted model server on loopback."""

import json
import math
import random
import threading
import time
from contextlib import chdir, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import polars as pl
import pytest

from dyadlab.engines.server import client
from dyadlab.engines.server.engine import HttpEngine
from dyadlab.models.fetch import fetch
from dyadlab.models.locations import local_models
from dyadlab.models.prepare import prepare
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
        script = self.server.script
        status, headers, answer = script.pop(0) if script else self.server.respond(body)
        content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        with suppress(ConnectionError):  # the job may have been killed
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128
    block_on_close = False


def completion(content, reason="stop", top=None, message=None, **more):
    """A scripted reply. `top` maps the likeliest first tokens to their probabilities."""
    choice = {"message": {"content": content, **(message or {})}, "finish_reason": reason}
    if top:
        listed = [{"token": token, "logprob": math.log(p)} for token, p in top.items()]
        choice["logprobs"] = {"content": [{"top_logprobs": listed}]}
    return 200, {}, {"choices": [choice], **more}


def refusal(status, message, **more):
    return status, {}, {"error": {"message": message, **more}}


class Player:
    """Answers by the chat and the seed, and bills a token for every 4 characters of a prompt."""

    def __init__(self):
        self.bills = []

    def __call__(self, body):
        draw = random.Random(json.dumps([body["messages"], body.get("seed")])).random()
        is_message = body.get("max_tokens", body.get("max_completion_tokens")) == 40
        text = f"Trust me {draw:.5f}." if is_message else "AB"[draw < 0.5]
        prompt = sum(len(message["content"]) for message in body["messages"]) // 4
        self.bills.append((prompt, len(text.split())))
        usage = {"prompt_tokens": prompt, "completion_tokens": len(text.split())}
        top = {"A": 0.1 + 0.8 * draw, "B": 0.85 - 0.8 * draw} if body.get("logprobs") else None
        return completion(text, top=top, usage=usage, model="x")

    def cost(self, price):
        return sum(price["input"] * sent + price["output"] * got for sent, got in self.bills) / 1e6


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    monkeypatch.setattr(client, "FIRST_WAIT", 0.001)
    with Server(("127.0.0.1", 0), Scripted) as server:
        server.seen, server.script, server.on_request = [], [], lambda: None
        server.respond = lambda body: (200, {}, ANSWER)  # once the script has run out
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


@pytest.fixture(scope="session")
def smollm(tmp_path_factory):
    """Our GGUF of SmolLM2-135M-Instruct, for real servers."""
    with chdir(tmp_path_factory.mktemp("served")):
        (files,) = local_models(make_study(models="smollm2-135m"))
        fetch(files)
        prepare(files)
        return files.weights.absolute()


def engine_on(server, **sampler):
    return HttpEngine("m", Model(**server.entry), Sampler(**sampler), concurrency=4)


def served_study(entry, **config):
    return make_study(models="m", define={"models": {"m": entry}}, **config)


def play_all(study, stage=BEHAVIOUR):
    """Run a stage's jobs, and return the rows of their results."""
    for job in stage.jobs(study):
        job.run(study.config.engine)
    return pl.concat(job.result.read()[0] for job in stage.jobs(study))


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
