"""Each stage of a study is one record. Targets, checks, commands and the page read this list."""

from dyadlab.errors import DyadlabError, unknown
from dyadlab.stages.actions import ACTIONS
from dyadlab.stages.activations import ACTIVATIONS
from dyadlab.stages.audit import AUDIT
from dyadlab.stages.behaviour import BEHAVIOUR
from dyadlab.stages.beliefs import BELIEFS
from dyadlab.stages.comprehension import COMPREHENSION
from dyadlab.stages.contrasts import CONTRASTS
from dyadlab.stages.dose_response import DOSE_RESPONSE
from dyadlab.stages.dynamics import DYNAMICS
from dyadlab.stages.messages import MESSAGES
from dyadlab.stages.plan import PLAN
from dyadlab.stages.plane import PLANE
from dyadlab.stages.replay import REPLAY
from dyadlab.stages.stage import Stage
from dyadlab.stages.strategies import STRATEGIES
from dyadlab.stages.tournament import TOURNAMENT
from dyadlab.study.study import Study

__all__ = [
    "ACTIVATIONS",
    "AUDIT",
    "BEHAVIOUR",
    "FIGURES",
    "JOBS",
    "REPLAY",
    "STAGES",
    "stage_of_figure",
    "stages_of",
]

STAGES = {
    stage.name: stage
    for stage in (
        *(BEHAVIOUR, ACTIONS, COMPREHENSION, PLAN, CONTRASTS, PLANE, DOSE_RESPONSE, TOURNAMENT),
        *(AUDIT, DYNAMICS, STRATEGIES, MESSAGES, BELIEFS, REPLAY, ACTIVATIONS),
    )
}
JOBS = {rule: job for stage in STAGES.values() for rule, job in stage.rules.items()}
FIGURES = {figure: stage for stage in STAGES.values() for figure in stage.figures}


def stages_of(study: Study) -> list[Stage]:
    """Return what the target `all` covers: those of the config's stages that apply."""
    chosen = (s for s in STAGES.values() if s.name in study.config.stages or not s.optional)
    return [stage for stage in chosen if not stage.skip_reason(study)]


def stage_of_figure(name: str) -> Stage:
    if name not in FIGURES:
        raise DyadlabError(unknown("figure", name, FIGURES))
    return FIGURES[name]
