"""Small studies, and stand-in engines whose policy is known."""

import math
import re
from pathlib import Path

import polars as pl
from polars.testing import assert_frame_equal

from dyadlab.analysis.report import Report
from dyadlab.engines.base import Reply, Score
from dyadlab.engines.memory import Machine
from dyadlab.experiments.runner import Runner
from dyadlab.experiments.simulate import turns_frame
from dyadlab.files import BUNDLED, digest
from dyadlab.game.loop import play
from dyadlab.models.fetch import fetch
from dyadlab.models.locations import local_models
from dyadlab.models.prepare import prepare
from dyadlab.stages import STAGES, stages_of
from dyadlab.study.catalogue import resource_sources
from dyadlab.study.config import Runtime
from dyadlab.study.sources import Source
from dyadlab.study.study import Study
from dyadlab.workflow.preflight import check_study
from dyadlab.workflow.reports import analyze_stage

SHIPPED = list(resource_sources(BUNDLED))
SHARED = Path(__file__).parents[3] / "shared" / "data"
SMALL = {"games": "prisoners_dilemma", "contexts": "neutral", "dyads": 3, "rounds": 4}


def make_study(**config):
    return Study([*SHIPPED, Source("test.yaml", SMALL | config)])


def make_cell(treatment="talk", **config):
    return make_study(treatments=treatment, **config).cells[-1]


def with_local_model(path, **config):
    define = config.pop("define", {}) | {"models": {"tiny": {"path": str(path)}}}
    return {"models": "tiny", "define": define, "message_tokens": 6} | config


def play_cell(cell, engine):
    dyads = [(cell, dyad) for dyad in range(cell.settings.dyads)]
    return play(dyads, dict.fromkeys(cell.models, engine))


def play_study(study, engine):
    return pl.concat(turns_frame(play_cell(cell, engine)) for cell in study.cells)


def moves(turns, seat, dyad=0):
    return "".join(turn.action for turn in turns if (turn.dyad, turn.seat) == (dyad, seat))


def text_of(request):
    return "\n".join(message.content for message in request.chat)


def last_outcome(request):
    """The labels of its own and its partner's last action, as the prompt has them."""
    found = re.findall(r"you chose (\w+) and Agent \d chose (\w+)", text_of(request))
    return found[-1] if found else None


class StandIn:
    """An engine without a model. `policy` gives the first label's probability, or all of them."""

    def __init__(self, policy=lambda request: 0.5, message=None, answer=None, thought=None):
        self.policy, self.answer, self.requests = policy, answer, []
        self.message = message or (lambda r: f"note {r.place.dyad}.{r.place.seat}.{r.place.round}!")
        self.thought = thought or (lambda r: f"idea {r.place.dyad}.{r.place.seat}.{r.place.round}?")

    def score(self, requests):
        self.requests += requests
        logits = [tuple(math.log(max(p, 1e-15)) for p in self._chances(r)) for r in requests]
        return [Score(each, 1.0, False, digest(r.chat), each) for each, r in zip(logits, requests)]

    def _chances(self, request):
        policy, others = self.policy(request), len(request.labels) - 1
        return policy if isinstance(policy, list) else [policy, *[(1 - policy) / others] * others]

    def generate(self, requests):
        self.requests += requests
        write = {"message": self.message, "thought": self.thought}
        return [
            Reply(write.get(request.place.phase, self.answer)(request), False)
            for request in requests
        ]

    def reserve(self, agents, longest, spare):
        return agents

    def reset(self):
        pass

    def provenance(self):
        return {"engine": "stand-in"}


class StandInRunner(Runner):
    def __init__(self, engine, batch_size=None, sha256="synthetic"):
        super().__init__(Runtime(batch_size=batch_size), Machine())
        self.engine, self.sha256 = engine, sha256

    def open(self, files, cell, share):
        return self.engine

    def weights(self, models):
        return {files.name: {"sha256": self.sha256, "revision": None} for files in models}


QUICK = {"analysis": {"resamples": 100}}


def run(study, engine, *stages):
    check_study(study, stages_of(study))
    for stage in [STAGES[name] for name in stages] or stages_of(study):
        for job in stage.jobs(study):
            job.work(StandInRunner(engine))
        analyze_stage(study, stage)
    return Report(study.report)


def assert_same_rows(jobs, frames):
    """Compare play to the last bit. Replays that share their passes differ by rounding."""
    for job, rows in zip(jobs, frames, strict=True):
        is_play = job.rule == "simulate"
        assert_frame_equal(job.result.read()[0], rows, check_exact=is_play, abs_tol=1e-3)


def jobs_of(study, *stages):
    """Prepare the study's local models, and return these stages' jobs."""
    for files in local_models(study):
        fetch(files)
        prepare(files)
    return [job for stage in stages for job in stage.jobs(study)]
