"""A real Ollama on loopback, serving our own GGUF of SmolLM2-135M-Instruct. Nothing is pulled."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
from itertools import pairwise, product

import httpx
import pytest
from support.engines import Fresh, ask, engine_for, played_requests
from support.studies import make_cell, make_study

from dyadlab.engines.server.engine import HttpEngine
from dyadlab.errors import DyadlabError
from dyadlab.experiments.simulate import dyads_of
from dyadlab.game.agent import Agent
from dyadlab.game.view import Answer, Round
from dyadlab.stages import BEHAVIOUR
from dyadlab.study.config import Sampler
from dyadlab.study.fields import PAIRS
from dyadlab.study.models import Model

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("ollama"), reason="no ollama on PATH"),
]


@contextlib.contextmanager
def serving(smollm, **variables):
    """Yield a model's entry."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    home = smollm.parent / "ollama"
    variables |= {"OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": "1", "HOME": str(home)}
    options = {"env": os.environ | variables | {"OLLAMA_MODELS": str(home / "models")}}
    options |= {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    home.mkdir(exist_ok=True)
    (home / "Modelfile").write_text(f"FROM {smollm}\nPARAMETER num_thread 1\n")
    with subprocess.Popen(["ollama", "serve"], **options) as server:
        try:
            for _ in range(300):
                with contextlib.suppress(httpx.TransportError):
                    httpx.get(f"http://{address}/api/version")
                    break
                time.sleep(0.1)
            subprocess.run(["ollama", "create", "smol"], cwd=home, check=True, **options)
            yield {"url": f"http://{address}/v1", "served_as": "smol", "server": "ollama"}
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def entry(smollm):
    with serving(smollm) as entry:
        yield entry


def test_it_plays_a_cell_and_counts_the_same_prompt_tokens(entry, smollm):
    with contextlib.chdir(smollm.parent):
        study = make_study(
            models="m", define={"models": {"m": entry}}, treatments="silent", dyads=2
        )
        (job,) = BEHAVIOUR.jobs(study)
        job.run(study.config.engine)
        turns, metadata = job.result.read()
    (block,) = metadata["blocks"]
    assert (len(turns), block["engines"]["m"]["sampler_left_to_server"]) == (16, {})
    played = [turn for dyad in dyads_of(turns).values() for turn in dyad]
    found = list(played_requests(study.cells[0], played))
    encode = engine_for(smollm).format.encode
    assert block["engines"]["m"]["tokens"]["prompt"] == sum(len(encode(r.chat)) for r in found)


@pytest.fixture(scope="module")
def requests():
    """A silent agent's prompts in rounds 3 and 4, after each of 16 pairs of outcomes."""
    agent, found = Agent(make_cell("silent"), 0, 0), []
    for index, pair in enumerate(product(list(map(tuple, PAIRS)), repeat=2)):
        outcomes = [None, *[("A", "A")] * (index >= 8), *pair, ("A", "A")]
        rounds = [
            Round(number, before, answers=(Answer(0, action=after[0]),))
            for number, (before, after) in enumerate(pairwise(outcomes), start=1)
        ]
        found.append(agent.request("action", rounds)._replace(max_tokens=1))
    return found


def test_the_penalty_changes_its_greedy_choices_as_ours_predicts(entry, smollm, requests):
    choices = {}
    for penalty in (1, 1.1):
        sampler = Sampler(temperature=0, repeat_penalty=penalty)
        ours = engine_for(smollm, sampler=sampler).generate(requests)
        theirs = HttpEngine("m", Model(**entry), sampler, concurrency=1).generate(requests)
        choices[penalty] = [reply.text.strip() for reply in theirs]
        # Two builds differ a little in their logits, so a near tie may go either way.
        clear = [abs(r.score.penalized[0] - r.score.penalized[1]) > 0.3 for r in ours]
        pairs = [(a.text.strip(), b) for a, b, c in zip(ours, choices[penalty], clear) if c]
        labelled = [(a, b) for a, b in pairs if {a, b} <= {"A", "B"}]
        assert len(labelled) >= 5
        assert all(a == b for a, b in labelled), labelled
    assert sum({a, b} == {"A", "B"} for a, b in zip(*choices.values())) >= 3


def test_a_chat_beyond_the_context_is_refused_and_not_cut(entry, requests):
    engine = HttpEngine("m", Model(**entry), Sampler(), context_tokens=128)
    with pytest.raises(DyadlabError, match="context"):
        engine.generate(requests[-1:])


OPEN_ENDED = (  # ChatML that leaves a last assistant message open
    "{{- range $i, $m := .Messages }}{{ $last := eq (len (slice $.Messages $i)) 1 }}"
    "<|im_start|>{{ .Role }}\n{{ .Content }}"
    '{{ if not $last }}<|im_end|>\n{{ else if ne .Role "assistant" }}<|im_end|>\n'
    "<|im_start|>assistant\n{{ end }}{{ end }}"
)


def test_it_scores_whole_numbers_only_if_its_template_continues_an_answer(entry, smollm):
    request = ask("Pick a number from 0 to 20. Answer with the number only.")
    request = request._replace(labels=("1", "10", "7", "70"))
    with pytest.raises(DyadlabError, match=r"'1' begins another.*decoding: free"):
        HttpEngine("m", Model(**entry), Sampler()).score([request])
    made = {"model": "open", "from": "smol", "template": OPEN_ENDED, "stream": False}
    httpx.post(entry["url"].replace("/v1", "/api/create"), json=made).raise_for_status()
    (score,) = HttpEngine("m", Model(**entry | {"served_as": "open"}), Sampler()).score([request])
    fresh = Fresh(smollm, engine_for(smollm).format)
    answers = ["1<|im_end|>", "10", "7<|im_end|>", "70"]
    expected = [fresh.log_probability(request.chat, answer) for answer in answers]
    assert score.logits == pytest.approx(expected, abs=0.3)


def test_ollamas_own_engine_is_found_to_ignore_the_penalty(smollm):
    with (
        serving(smollm, OLLAMA_NEW_ENGINE="1") as entry,
        pytest.raises(DyadlabError, match="can't honour repeat_penalty"),
    ):
        HttpEngine("m", Model(**entry), Sampler(repeat_penalty=1.1))
