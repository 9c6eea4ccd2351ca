"""Experiments 1 and 2: score recorded decisions again, under prompts that they never had."""

from collections.abc import Iterator
from functools import partial

from dyadlab.analysis.inference.estimates import Estimator
from dyadlab.analysis.inference.pooling import Stratum
from dyadlab.analysis.tables.replay import analyze_replay
from dyadlab.engines.server.ledger import ledger_of
from dyadlab.errors import DyadlabError
from dyadlab.experiments.estimate import Rehearsal
from dyadlab.experiments.replay import (
    history_conditions,
    message_conditions,
    replay,
    score_recordings,
)
from dyadlab.experiments.result_files import ResultFile
from dyadlab.files import digest
from dyadlab.models.locations import ModelFiles
from dyadlab.reporting.section import FigureEntry, LatexTable
from dyadlab.reporting.sections.replay.findings import findings, methods
from dyadlab.stages.behaviour import played
from dyadlab.stages.costs import scoring_cost
from dyadlab.stages.play_checks import check_can_be_scored
from dyadlab.stages.stage import (
    Job,
    Sharing,
    Stage,
    Tables,
    not_in_study,
    playing_engine,
    playing_group,
)
from dyadlab.study.cell import CellName
from dyadlab.study.study import Study

EXPERIMENTS = ("message_replay", "history_message")


def _obstacle(study: Study, variant: str) -> tuple[str, str] | None:
    """Return a setting under which recorded decisions can't be scored again, and the reason."""
    settings = study.settings(variant)
    if settings.reasoning != "none":
        return "reasoning", "a thought was written about the very message that would be changed"
    if settings.continuation:
        return "continuation", "its contrasts need matches of one length"
    if settings.rounds == 1:
        return "rounds: 1", "a match of one round has no switching"
    return None


def is_crossable(study: Study, name: CellName) -> bool:
    """Say whether the cell's game has the one last action that Experiments 2 and 3 set."""
    game = study.game(name.variant, name.game)
    return game.is_two_by_two and not game.in_turns


def _experiments(study: Study, name: CellName) -> tuple[str, ...]:
    return EXPERIMENTS if is_crossable(study, name) else EXPERIMENTS[:1]


def _refusals(stage: str, study: Study, variants: tuple[str, ...]) -> list[str]:
    obstacles = ((variant, _obstacle(study, variant)) for variant in variants)
    return [
        f"`{stage}` can't take the variant '{variant}', which sets `{why[0]}`: {why[1]}."
        for variant, why in obstacles
        if why
    ]


def is_replayable(study: Study, name: CellName) -> bool:
    by_model = name.treatment == "talk" and name.model in study.catalogue.models
    return by_model and not _obstacle(study, name.variant)


def talk_cells(study: Study, variants: tuple[str, ...]) -> list[CellName]:
    return [name for name in study.grid if name.variant in variants and is_replayable(study, name)]


def lacks_talk(stage: str, study: Study, variants: tuple[str, ...]) -> str | None:
    """Say why the stage has no talk cell to work on, if it has none."""
    if talk_cells(study, variants):
        return None
    if refusals := _refusals(stage, study, variants):
        return refusals[0]
    return f"`{stage}` works on `talk` dyads, and no model here has any. Add talk to `treatments`."


def check_variants(stage: str, study: Study, variants: tuple[str, ...]) -> None:
    if refusals := _refusals(stage, study, variants):
        raise study.sources.error((stage, "variants"), refusals[0])


def check(study: Study) -> None:
    check_variants("replay", study, study.config.replay.variants)
    for name in talk_cells(study, study.config.replay.variants):
        cell, cure = study.cell(name), "Leave replay out of `stages`"
        check_can_be_scored(study, cell, name.model, "stages", "replay", cure)


def wordings(study: Study, context: str) -> list[tuple[str, str]]:
    return [(p.mutual_benefit, p.self_prioritizing) for p in study.message_pairs(context)]


def rescore_job(
    study: Study, variant: str, model: str, game: str, context: str, experiment: str
) -> Job:
    name = CellName(variant, model, game, context, "talk")
    is_chosen = name in study and variant in study.config.replay.variants
    if not is_chosen or experiment not in _experiments(study, name):
        raise not_in_study(*name[:4], experiment)
    source, cell = played(study, name), study.cell(name)
    if not is_replayable(study, name):
        raise DyadlabError(lacks_talk("replay", study, (variant,)) or f"{model} is no model.")
    texts: object = wordings(study, context)
    conditions = history_conditions(study.message_pairs(context))
    if experiment == "message_replay":
        texts = (
            [(n, c.text, c.shown_as, c.wording) for n, c in study.conditions.items()],
            cell.wording.fillers,
        )
        conditions = message_conditions(study.conditions)
    phrases = cell.wording.prompts.partner_message, cell.wording.prompts.own_message
    result = ResultFile(
        study.results.joinpath("replay", *name[:4], f"{experiment}.parquet"),
        digest(experiment, source.digest, texts, phrases),
        min(study.config.replay.dyads, source.dyads),
        (source,),
    )
    cost = scoring_cost([cell], result.dyads, study.config.engine, passes=1 + len(conditions) / 3)
    sharing = Sharing(("replay", name), partial(replay, cell), (result, conditions), dyads=0)
    return Job(
        "rescore",
        result,
        partial(replay, cell, [(result, conditions)]),
        playing_engine(study),
        cost._replace(models=[ModelFiles(model, cell.models[model])]),  # not the opponent
        group=playing_group(cell),
        sharing=None if cell.models[model].url else sharing,  # a server's lapse would spoil both
        ledger=ledger_of(study),
        rehearsal=Rehearsal(cell, partial(score_recordings, experiments=[conditions])),
    )


def jobs(study: Study) -> Iterator[Job]:
    for name in talk_cells(study, study.config.replay.variants):
        yield from (rescore_job(study, *name[:4], each) for each in _experiments(study, name))


def analyze(study: Study, estimator: Estimator) -> Tables:
    cells = talk_cells(study, study.config.replay.variants)
    messages, histories = (
        {
            Stratum(*name[:4]): rescore_job(study, *name[:4], experiment).result.read()[0]
            for name in cells
            if experiment in _experiments(study, name)
        }
        for experiment in EXPERIMENTS
    )
    conditions, asked = list(study.conditions), study.config.replay.dyads
    return analyze_replay(messages, histories, conditions, asked, estimator)


REPLAY = Stage(
    name="replay",
    title="Replay",
    rules={"rescore": rescore_job},
    jobs=jobs,
    results=lambda study: (job.result for job in jobs(study)),
    skip_reason=lambda study: lacks_talk("replay", study, study.config.replay.variants),
    check=check,
    analyze=analyze,
    tables=(
        *("message_replay", "message_replay_rounds", "history_message"),
        *("history_message_rounds", "history_message_levels", "replay_strata"),
    ),
    latex={
        "message_replay": LatexTable(
            "model condition drift uncertainty effect q verdict",
            "Expected switching under each condition minus with none, in percentage points with "
            "95% intervals.",
        ),
        "history_message": LatexTable(
            "model game after_a after_b effect q verdict",
            "The interaction of history and message, in percentage points with 95% intervals.",
            {"after_a": "After A", "after_b": "After B"},
        ),
    },
    figures={
        "replay_conditions": FigureEntry(
            "Experiment 1: the current message",
            "Expected switching under each condition minus that with no message, with the history "
            "held fixed. Left of zero, the text stabilizes. Content sets the real message against "
            "dummy text, and framing unattributed dummy text against the partner's. Filled marks "
            "pass the correction; lines are 95% intervals.",
        ),
        "replay_components": FigureEntry(
            "Experiment 1: drift and uncertainty",
            "The same changes in two parts that add up to them: how far the policy moves "
            "between rounds (drift), and how undecided it is (uncertainty). Lines are "
            "95% intervals. The parts are not tested.",
        ),
        "history_message": FigureEntry(
            "Experiment 2: history × message",
            "Expected switching when the partner's last action and its message are set by design. "
            "The interaction is how far the lines are from parallel, and each title says whether "
            "it passes the correction. Bars are 95% intervals.",
        ),
        "replay_rounds": FigureEntry(
            "Experiments 1 and 2 over the rounds",
            "The effect of the partner's message, and the history × message interaction, at the "
            "transition that ends in each round. Filled marks pass the correction; bars are 95% "
            "intervals.",
        ),
    },
    signs="A change is message minus no message, so a negative one means more stable play. A "
    "positive interaction means that a self-prioritizing message unsettles play more after the "
    "partner's A than after its B.",
    findings=findings,
    methods=methods,
)
