"""The HTTP engine against a scripted server and a real llama-server, both on loopback."""

import shutil
import threading
import time
from email.utils import formatdate

import pytest
from support.engines import ask, engine_for
from support.servers import KEY, engine_on, run_study
from support.tiny_models import write_leaning_model

from benchmarks.server import serving
from dyadlab.analysis.report import Report
from dyadlab.engines.base import softmax
from dyadlab.engines.server.engine import HttpEngine
from dyadlab.engines.server.failures import retry_after
from dyadlab.engines.server.settings import check_sampler
from dyadlab.errors import DyadlabError
from dyadlab.stages import BEHAVIOUR
from dyadlab.study.config import Sampler
from dyadlab.study.models import Model


def test_requests_go_out_together_with_every_setting(server):
    server.on_request = threading.Barrier(4, timeout=10).wait
    engine_on(server, repeat_penalty=1.1).generate([ask("<answer>", n) for n in range(4)])
    _, authorization, body = server.seen[0]
    assert authorization == f"Bearer {KEY}"
    assert body.items() >= Sampler(repeat_penalty=1.1).model_dump().items()
    assert body["messages"][1]["content"] == "<answer>"
    assert len({body["seed"] for *_, body in server.seen}) == 4


def test_retry_after_is_honoured(server):
    server.script = [(429, {"Retry-After": "2"}, {})]
    assert engine_on(server).generate([ask("x")])[0].text == "B"
    assert server.seen[1][0] - server.seen[0][0] >= 2
    assert retry_after(formatdate(time.time() + 60, usegmt=True)) == pytest.approx(60, abs=2)
    assert retry_after("soon") == 0


def test_a_setting_that_cannot_be_honoured_is_refused_or_recorded(server, folder):
    hosted = server.entry | {"server": "openai"}
    with pytest.raises(DyadlabError, match="can't honour top_k"):
        check_sampler("m", Model(**hosted), Sampler(), forced=False)
    with pytest.raises(DyadlabError, match="under forced decoding"):
        check_sampler("m", Model(**server.entry), Sampler(repeat_penalty=1.1), forced=True)
    warnings = Report(run_study(hosted | {"accept_server_sampler": True}).report)[
        "behaviour_warnings"
    ]
    assert (
        "could not be told min_p, repeat_penalty, top_k"
        in warnings.filter(kind="sampler")["warning"].item()
    )
    assert not any("top_k" in body for *_, body in server.seen)


@pytest.mark.skipif(not shutil.which("llama-server"), reason="no llama-server on PATH")
def test_a_real_llama_server_agrees_with_the_local_engine(folder):
    # Random weights, leaning toward letters so that the labels are in the top 20.
    path = write_leaning_model(folder / "tiny.gguf", "ABxyz", lead=4)
    with serving(
        "llama-server", path, ["--parallel", 4, "--ctx-size", 8192, "--threads", 1]
    ) as url:
        entry = {"url": url, "served_as": "tiny", "server": "llama-server"}
        requests = [ask("Choose" + " you" * n, n) for n in range(6)]
        remote = HttpEngine("m", Model(**entry), Sampler()).score(requests)
        strata = Report(run_study(entry).report)["replay_strata"]
        free = run_study(entry, decoding="free", action_tokens=1, sampler={"repeat_penalty": 1.1})
    assert not any(score.censored for score in remote)
    for ours, theirs in zip(engine_for(path).score(requests), remote):
        assert softmax(theirs.logits)[0] == pytest.approx(softmax(ours.logits)[0], abs=0.01)
        assert theirs.label_mass == pytest.approx(ours.label_mass, abs=0.01)
    assert strata.select("dyads", "censored").row(0) == (2, 0)
    assert strata["gap_max"].item() < 0.01
    answers = next(BEHAVIOUR.results(free)).read()[0]
    assert answers["truncated"].all()
    assert (
        answers["error"]
        .is_null()
        .equals(answers["reply"].str.strip_chars().is_in(["A", "B", "a", "b"]), check_names=False)
    )


@pytest.mark.skipif(not shutil.which("llama-server"), reason="no llama-server on PATH")
def test_a_stray_byte_from_a_real_llama_server_is_just_text(folder):
    path = write_leaning_model(folder / "tiny.gguf", ["x", "\xa9"], lead=9)  # the byte, alone
    with serving("llama-server", path, ["--ctx-size", 2048, "--threads", 1]) as url:
        model = Model(url=url, served_as="tiny", server="llama-server")
        requests = [ask("Choose", n)._replace(max_tokens=12) for n in range(4)]
        replies = HttpEngine("m", model, Sampler(temperature=5, top_k=2)).generate(requests)
    assert set("".join(reply.text for reply in replies)) == {"x", "\ufffd"}
    assert [len(reply.text) for reply in replies] == [12] * 4
