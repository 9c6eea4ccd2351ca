"""Refusals of a config's names: those that nothing defines, and those that are taken."""

from collections.abc import Iterator, Sequence

from dyadlab.study.catalogue import Catalogue
from dyadlab.study.config import AXES, Config
from dyadlab.study.sources import Key, Sources


def check_names(
    config: Config, catalogue: Catalogue, variants: Sequence[str], sources: Sources
) -> None:
    """Raise for the first name that is unknown or taken. `variants` are those of the study."""
    check, defined_variants = sources.check_known, dict.fromkeys(["baseline", *catalogue.variants])
    for axis in AXES:
        check((axis,), axis[:-1], getattr(config, axis), catalogue.entries(axis))
    check(("variants",), "variant", variants, defined_variants)
    for axis, names in (pair for selection in config.exclude for pair in selection):
        valid = defined_variants if axis == "variants" else catalogue.entries(axis)
        check(("exclude", axis), axis[:-1], names or (), valid)
    for stage in ("comprehension", "beliefs", "replay", "activations"):
        chosen = getattr(config, stage).variants
        check((stage, "variants"), "variant of this study", chosen, variants)
    chosen_from = {"activations": ("models", "games"), "replay": ("conditions", "message_pairs")}
    for stage, kinds in chosen_from.items():
        for kind in kinds:
            chosen = getattr(getattr(config, stage), kind) or ()
            check((stage, kind), kind[:-1], chosen, getattr(catalogue, kind))
    for name, context in catalogue.contexts.items():
        key = ("define", "contexts", name)
        check(key, "treatment", context.instructions, catalogue.treatments)
        check(key, "message pair", context.message_pairs, catalogue.message_pairs)
    candidates = config.analysis.strategies
    check(("analysis", "strategies"), "strategy", candidates, catalogue.strategies, listed=True)
    named_stages = () if config.stages == Config().stages else config.stages
    for stage in ("comprehension", "beliefs"):
        if stage in named_stages and not getattr(config, stage).dyads:
            raise sources.error(("stages",), f"{stage} needs `{stage}: {{dyads: 4}}`")
    for place, reason in _taken_names(config, catalogue):
        raise sources.error(place, f"'{place[-1]}' {reason}. Give yours another name")


def _taken_names(config: Config, catalogue: Catalogue) -> Iterator[tuple[Key, str]]:
    """Yield each entry whose name means something else, with what that is."""
    players = {name.casefold() for name in catalogue.players}
    for name in config.imported:
        if name.casefold() in players:
            yield ("imported", name), "is a model or a strategy"
    for name in catalogue.variants:
        if name.casefold() == "baseline":
            yield ("define", "variants", name), "is the study itself"
    if catalogue.conditions["none"].text:
        yield ("define", "conditions", "none"), "must have no text"
    for name in ("content", "framing"):
        if name in catalogue.conditions:
            yield ("define", "conditions", name), "names a contrast"
    if catalogue.treatments["silent"].has_messages:
        yield ("define", "treatments", "silent"), "has no speakers"
    for name in catalogue.strategies:
        if name in catalogue.models:
            yield ("define", "models", name), "is a strategy"
