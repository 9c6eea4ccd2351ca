"""Kept replies, the ledger and the budget, against a scripted server that keeps its own bills."""

import json
import random
import re
import shutil
import signal
import threading
import time

import polars as pl
import pytest
from support.running import call, configure, start
from support.servers import Player, completion, play_all, refusal, served_study

from benchmarks.server import serving
from dyadlab.analysis.report import Report
from dyadlab.engines.server.ledger import BudgetSpent, Ledger, Tokens, ledger_of
from dyadlab.errors import DyadlabError
from dyadlab.experiments.status import running, state
from dyadlab.progress import Progress
from dyadlab.stages import BEHAVIOUR, REPLAY, STAGES
from dyadlab.study.models import Price
from dyadlab.workflow.preflight import check_study
from dyadlab.workflow.reports import analyze_stage
from dyadlab.workflow.spending import still_to_buy

pytestmark = pytest.mark.usefixtures("folder")
PRICE = {"input": 100, "output": 400}
CELL = "results/s/cells/baseline/m/harmony/neutral/talk.parquet"


@pytest.fixture
def player(server):
    server.respond, server.entry["price"] = Player(), PRICE
    return server.respond


def unbroken(server, monkeypatch, folder, **config):
    (folder / "unbroken").mkdir()
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir(folder / "unbroken")
        elsewhere.setattr(server, "respond", player := Player())
        return play_all(served_study(server.entry, **config)), len(player.bills)


@pytest.mark.parametrize("decoding", ["forced", "free"])
def test_after_a_spent_quota_nothing_is_bought_again(server, player, monkeypatch, folder, decoding):
    config = {"treatments": "talk", "dyads": 10, "rounds": 2, "decoding": decoding}
    expected, needed = unbroken(server, monkeypatch, folder, **config)
    study = served_study(server.entry, **config)
    spent = refusal(429, "You exceeded your quota", code="insufficient_quota")
    for quota in (7, 40, 70):
        server.respond = lambda body, n=quota: player(body) if len(player.bills) < n else spent
        with pytest.raises(DyadlabError, match="quota is spent"):
            play_all(study)
    (kept,) = folder.glob("results/store/*/replies.jsonl")
    kept.write_bytes(kept.read_bytes() + b'\n{"key":"torn by a ki')
    server.respond = player
    assert play_all(study).equals(expected)
    assert len(player.bills) == needed == 2 * len(expected) + 1  # with the check of the labels
    assert len(kept.read_text().split("\n")[1:]) == 1


def test_a_budget_is_never_passed_and_raising_it_goes_on(server, player, monkeypatch, folder):
    expected, needed = unbroken(server, monkeypatch, folder, dyads=4)
    for budget in (0.5, 2):
        with pytest.raises(BudgetSpent, match=f"of its budget of {budget:.2f}.*raise `budget`"):
            play_all(served_study(server.entry, dyads=4, budget=budget))
        assert budget - 0.3 < player.cost(PRICE) <= budget
    study = served_study(server.entry, dyads=4, budget=10)
    assert play_all(study).equals(expected)
    assert len(player.bills) == needed
    assert ledger_of(study).spent() == pytest.approx(player.cost(PRICE))


def test_the_page_gives_what_the_server_counted(server, player):
    study = served_study(server.entry, treatments="silent")
    play_all(study)
    analyze_stage(study, BEHAVIOUR)
    report, (sent, written) = Report(study.report), map(sum, zip(*player.bills))
    row = report["behaviour_provenance"].select("tokens", "tokens_in", "tokens_out", "cost").row(0)
    assert row == pytest.approx((sent + written, sent, written, player.cost(PRICE)))
    said = f"{sent:,} tokens in and {written} out, which cost {player.cost(PRICE):.2f}"
    assert said in " ".join(BEHAVIOUR.methods(report))


def test_a_reply_that_may_have_been_billed_counts_at_the_most_that_it_can_cost(server, player):
    server.script = [(524, {}, b""), (503, {}, b""), completion("A")]
    study = served_study(server.entry, treatments="silent", decoding="free", dyads=1, budget=9)
    play_all(study)
    lost = ledger_of(study).uncounted()
    prompt = sum(len(message["content"]) for message in server.seen[0][2]["messages"])
    assert (lost.requests, lost.generated_tokens) == (2, 16)
    assert lost.prompt_tokens > 2 * prompt
    assert ledger_of(study).spent() == pytest.approx(player.cost(PRICE) + lost.cost)


def test_a_request_waits_for_those_in_flight_and_a_late_price_counts_back(folder):
    def ledger(**prices):
        return Ledger(folder / "usage.jsonl", prices, budget=10)

    unpriced = ledger()
    unpriced.settle(unpriced.reserve("m", Tokens(9, 0), time.sleep), Tokens(2, 0))
    first, second = (ledger(m=Price(input=1e6, output=0)) for _ in range(2))
    entry, pauses = first.reserve("m", Tokens(6, 0), time.sleep), []

    def pause(seconds):
        pauses.append(first.settle(entry, Tokens(1, 0)))

    second.settle(second.reserve("m", Tokens(6, 0), pause), Tokens(2, 0))
    assert (len(pauses), first.spent()) == (1, 5)
    with pytest.raises(BudgetSpent):
        first.reserve("m", Tokens(6, 0), pause)


def test_a_budget_without_a_price_is_refused(server):
    with pytest.raises(DyadlabError, match="budget: can't be kept without a price for m"):
        check_study(served_study(server.entry, budget=5), [BEHAVIOUR])
    with pytest.raises(DyadlabError, match="`price` applies only to a server"):
        served_study({"path": "m.gguf", "price": PRICE})


@pytest.mark.parametrize(
    "config",
    [
        {"rounds": 2, "comprehension": {"dyads": 2}, "beliefs": {"dyads": 2}},
        {"continuation": 0.5, "dyads": 9, "opponent": "always_a", "decoding": "free"},
    ],
)
def test_the_estimate_counts_the_requests_that_are_then_sent(server, player, config):
    study = served_study(server.entry, synthetic=True, **config)
    estimate = still_to_buy(study)
    for stage in (BEHAVIOUR, REPLAY, STAGES["comprehension"], STAGES["beliefs"]):
        if (stage.name, "m") in estimate:
            player.bills.clear()
            play_all(study, stage)
            assert estimate[stage.name, "m"].requests == pytest.approx(len(player.bills), rel=0.05)
    assert not still_to_buy(study)


def test_the_estimate_leaves_out_kept_replies(server, player):
    study = served_study(server.entry, treatments="silent", budget=0.4)
    with pytest.raises(BudgetSpent):
        play_all(study)
    assert still_to_buy(study)["behaviour", "m"].requests == 24 - len(player.bills) < 24


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("llama-server"), reason="no llama-server on PATH")
def test_the_estimate_is_near_a_real_llama_servers_count(smollm):
    with serving("llama-server", smollm, ["--ctx-size", 4096, "--threads", 1]) as url:
        entry = {"url": url, "served_as": "smol", "server": "llama-server"}
        study = served_study(entry, dyads=1, rounds=4)
        estimate = still_to_buy(study)["behaviour", "m"]
        play_all(study)
    counted = ledger_of(study).counted()["m"]
    assert estimate.prompt_tokens + estimate.generated_tokens == pytest.approx(
        counted.prompt_tokens + counted.generated_tokens, rel=0.25
    )


def test_status_gives_the_share_done_and_the_time_left(server, monkeypatch):
    monkeypatch.setattr("dyadlab.experiments.status._NEWS", 0.01)
    result = next(BEHAVIOUR.results(served_study(server.entry)))
    with running(result):
        progress = Progress("cell", 1000)
        progress.skip(500)  # stored by an earlier run
        time.sleep(0.2)
        progress.advance(1)
        while "left" not in (said := state(result)[1]):
            time.sleep(0.01)
    minutes, seconds = re.fullmatch(r"50%, about 0:(\d+):(\d+) left", said).groups()
    assert 95 < 60 * int(minutes) + int(seconds) < 500


def set_up(folder, server, **more):
    config = {"study": "s", "models": "m", "games": "harmony", "contexts": "neutral"}
    config |= {"treatments": "talk", "stages": "behaviour"}
    config |= {"engine": {"concurrency": 4, "threads": 1}} | more
    call("dyadlab", "init", folder, cwd=folder)
    configure(folder, config | {"define": {"models": {"m": server.entry}}})
    call("snakemake", "--dry-run", CELL, cwd=folder)
    (snapshot,) = folder.glob(".snakemake/dyadlab/*.json")
    job = ["dyadlab", "job", "run", snapshot, "simulate", "baseline", "m", "harmony", "neutral"]
    return [*job, "talk"], {key: config[key] for key in config.keys() - {"models"}}


def wait_until(condition, job):
    while not condition() and job.poll() is None:
        time.sleep(0.002)


@pytest.mark.slow
def test_random_failures_and_kills_change_no_turn(server, player, monkeypatch, folder):
    command, config = set_up(folder, server, dyads=10, rounds=10, budget=1000)
    expected, needed = unbroken(server, monkeypatch, folder, **config)
    chance, kills = random.Random(0), 0
    faults = [(status, {}, b"") for status in (429, 500, 503, 524)]
    faults += [(200, {}, {"error": {"code": "429"}}), (200, {"Content-Encoding": "gzip"}, b"x")]
    server.respond = lambda body: chance.choice(faults) if chance.random() < 0.05 else player(body)
    while not (folder / CELL).exists():
        job, moment = start(*command, cwd=folder), len(player.bills) + chance.randint(1, 100)
        wait_until(lambda moment=moment: len(player.bills) >= moment, job)
        job.kill()
        output = job.communicate()[0]
        assert job.returncode in (0, -signal.SIGKILL), output
        kills += bool(job.returncode)
    print(f"{kills} kills, {len(player.bills)} replies bought, {needed} needed")
    assert kills >= 4
    assert pl.read_parquet(folder / CELL).equals(expected)
    assert needed <= len(player.bills) <= needed + 4 * kills
    spent = re.search(r"Spent: ([\d.]+)", call("dyadlab", "status", cwd=folder))[1]
    assert float(spent) >= player.cost(PRICE) - 0.005


@pytest.mark.slow
@pytest.mark.parametrize("hangs", [False, True])
def test_ctrl_c_stops_a_job_that_waits(server, player, folder, hangs):
    command, over = set_up(folder, server, dyads=4)[0], threading.Event()

    def respond(body):
        if len(server.seen) <= 20:
            return player(body)
        over.wait(60 if hangs else 0)
        return 429, {"Retry-After": "600"}, {}

    server.respond = respond
    job = start(*command, cwd=folder, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL))
    try:
        wait_until(lambda: len(server.seen) >= 21, job)
        job.send_signal(signal.SIGINT)
        assert "Traceback" not in job.communicate(timeout=8)[0]
    finally:
        over.set()
        job.kill()
    (kept,) = folder.glob("results/store/*/replies.jsonl")
    assert len([json.loads(line) for line in kept.read_text().split("\n")[1:]]) == len(player.bills)


@pytest.mark.slow
def test_jobs_side_by_side_share_one_budget(server, player, folder):
    set_up(folder, server, dyads=8, rounds=4, contexts=["neutral", "team"], budget=3)
    run = ["snakemake", CELL, CELL.replace("neutral", "team"), "--cores", 2, "--keep-going"]
    # The first requests of the two jobs wait for each other.
    both = threading.Barrier(2, timeout=120)
    server.on_request = lambda: len(server.seen) <= 2 and both.wait()
    output = call(*run, cwd=folder, fails=True)
    assert output.count("raise `budget`") >= 2
    assert 2.5 < player.cost(PRICE) <= 3
    status = call("dyadlab", "status", cwd=folder)
    assert f"Spent: {player.cost(PRICE):.2f} of the budget of 3.00." in status
    assert "expect the study to stop early" in call("dyadlab", "check", cwd=folder)
    call(*run, "--config", "budget=50", cwd=folder)
    assert len(player.bills) == 2 * (8 * 4 * 4 + 1)
