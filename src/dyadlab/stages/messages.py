"""What the messages say. Its cells are the behavioural stage's."""

from dyadlab.analysis.inference.estimates import Estimator
from dyadlab.analysis.tables.messages import analyze_messages
from dyadlab.reporting.section import FigureEntry
from dyadlab.reporting.sections.messages.findings import findings, methods
from dyadlab.stages.behaviour import BEHAVIOUR, all_turns
from dyadlab.stages.stage import Parts, Questions, Stage, Tables, lacks_two_by_two
from dyadlab.study.study import Study


def skip_reason(study: Study) -> str | None:
    treatments = {name.treatment for name in study.grid}
    talks = any(study.catalogue.treatments[name].has_messages for name in treatments)
    if not talks:
        return "`messages` needs a treatment in which agents write, such as talk."
    return lacks_two_by_two("messages", study)


def analyze_turns(parts: Parts, estimator: Estimator, _: Questions) -> Tables | None:
    tables = analyze_messages(parts, estimator.settings)
    return tables if len(tables["messages"]) else None


MESSAGES = Stage(
    name="messages",
    title="Messages",
    results=BEHAVIOUR.results,
    skip_reason=skip_reason,
    analyze=lambda study, estimator: analyze_messages(all_turns(study), estimator.settings),
    analyze_turns=analyze_turns,
    tables=("promises", "messages"),
    latex={},
    figures={
        "promises": FigureEntry(
            "What messages say, and what comes of them",
            "With 95% intervals. Under filler nobody reads what was written. That is only a rough "
            "control: agents who read filler may write less about the game, which leaves few "
            "promises to count.",
        )
    },
    signs="Rates are averaged over the games and contexts that have every treatment with messages. "
    "A promise or proposal is kept if its writer then takes the action that it names, and "
    "followed if the partner does. That needn't be because of the message: under filler, nobody "
    "reads it.",
    findings=findings,
    methods=methods,
)
