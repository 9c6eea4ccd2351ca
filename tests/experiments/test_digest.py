"""Every setting either changes what a result is found by, or is named here as one that mustn't.

A new setting fails these tests until it is put in one of the two lists.
"""

import pytest
from pydantic import BaseModel
from support.studies import make_study

from dyadlab.stages import STAGES
from dyadlab.study import definitions
from dyadlab.study.config import Config
from dyadlab.study.sources import merge

SERVED = {"url": "http://127.0.0.1:1/v1", "served_as": "x"}
PAYOFFS = {"AA": 3, "AB": 0, "BA": 5, "BB": 1}
ENTRIES = {
    "models": {"repo": "a/b", "depth": 4},
    "games": {"payoffs": PAYOFFS},
    "contexts": {"text": "Hello."},
    "treatments": {"instructions": "Talk."},
    "strategies": {"opening": 1, "after": dict.fromkeys(PAYOFFS, 1)},
    "conditions": {"text": "fixed", "wording": "Hello."},
    "message_pairs": {"mutual_benefit": "Us.", "self_prioritizing": "Me."},
}
# A study in which every setting is in use.
STUDY = dict.fromkeys(["models", "games", "contexts"], "x") | {
    "treatments": ["x", "talk", "filler"],
    "decoding": "free",
    "opponent": "y",
    "define": {kind: {"y" if kind == "strategies" else "x": e} for kind, e in ENTRIES.items()},
}
CHANGES = {
    "parameters": {"BA": 4}, "in_turns": True,
    "rounds": 5, "decoding": "forced", "parsing": "paper", "message_tokens": 9, "seed": 1,
    "single_sentence": True,
    "trim_messages": True, "action_tokens": 3, "labels": ["J", "F"], "option_order": "BA",
    "payoff_order": "BA", "history": "summary", "memory": 1, "announce_end": True,
    "opponent": "random", "opponent_messages": "lying",
    "reasoning": "scratchpad", "personas": "You are bold.", "continuation": 0.5, "noise": 0.1,
    "prompts": {"round": "Go."}, "framings": {"x": "Bye."}, "instructions": {"x": "Chat."},
    "names": ["P", "Q"], "fillers": ["So."],
    "sampler.temperature": 0.5, "sampler.top_k": 5, "sampler.top_p": 0.5, "sampler.min_p": 0.5,
    "sampler.repeat_penalty": 1.5, "sampler.repeat_last_n": 5,
    "replay.conditions": "dummy_plain", "replay.message_pairs": "aim",
    "activations.layers": [1, 3], "activations.grid": 2, "activations.strengths": [0, 3],
    "activations.random_controls": 9, "activations.repeat_penalty": 1.5,
    "models.repo": "a/c", "models.file": "c.gguf", "models.revision": "abc",
    "models.quantization": "F16", "models.safetensors": "a/c", "models.depth": 8,
    "models.template_options": {"enable_thinking": True},
    "games.payoffs": PAYOFFS | {"BB": 2},
    "contexts.text": "Bye.", "contexts.names": ["P", "Q"], "contexts.prompts": {"round": "Go."},
    "contexts.instructions": {"x": "Chat."}, "contexts.fillers": ["So."],
    "contexts.message_pairs": ["aim"],
    "treatments.instructions": "Chat.", "treatments.speakers": [0], "treatments.sequential": True,
    "treatments.opening_only": True, "treatments.filler": True,
    "strategies.opening": 0, "strategies.after": dict.fromkeys(PAYOFFS, 0),
    "conditions.wording": "Bye.", "conditions.shown_as": "own",
    "message_pairs.mutual_benefit": "We.", "message_pairs.self_prioritizing": "I.",
}  # fmt: skip
# Those that need another entry to start from: the entry before, and after.
REPLACEMENTS = {
    "models.path": ({"path": "a.gguf"}, {"path": "b.gguf"}),
    "models.ollama": ({"ollama": "a"}, {"ollama": "b"}),
    "models.served_as": (SERVED, SERVED | {"served_as": "y"}),
    "models.server": (SERVED, SERVED | {"server": "vllm"}),
    "models.system_role": (SERVED, SERVED | {"system_role": False}),
    "models.request": (SERVED, SERVED | {"request": {"reasoning_effort": "none"}}),
    "conditions.text": ({"text": "own"}, {"text": "dummy"}),
}
MUST_NOT = {
    # They choose which results are made, or how many dyads of each.
    "study": "other", "dyads": 9, "stages": "behaviour", "variants": "no-penalty",
    "exclude": [{"treatments": "filler"}], "models": ["x", "smollm2-135m"],
    "games": ["x", "harmony"], "treatments": ["x", "talk", "silent"], "replay.dyads": 2,
    "replay.variants": "baseline", "activations.dyads": 2, "activations.variants": "baseline",
    "activations.models": "x", "activations.games": "x", "sweep": {"rounds": [5, 6]},
    "comprehension.dyads": 2, "comprehension.variants": "baseline",
    "beliefs.dyads": 2, "beliefs.variants": "baseline", "games.best_total": 6,
    # They bear on checks, the machine or the report alone.
    "imported": {"people": {"files": "people.csv"}},
    "reuse": True, "budget": 5, "analysis.failed_dyads": "drop",
    "context_tokens": 4000, "synthetic": True, "analysis.resamples": 200, "analysis.alpha": 0.1,
    "analysis.test": "bootstrap", "analysis.measure": "rate_a", "engine.device": "cpu",
    "engine.backend": "torch", "analysis.strategies": "random",
    "contrasts": [{"levels": ["talk", "filler"]}], "analysis.figure_width": "one-column",
    "engine.threads": 2, "engine.batch_size": 2, "engine.dequantize": True, "engine.concurrency": 2,
    "models.billions": 3, "models.cache_kb": 50,
    "models.key_env": "KEY", "models.accept_server_sampler": True,
    **{f"{kind}.title": "Title" for kind in ENTRIES},
}  # fmt: skip
GROUP = {"seats": 3, "actions": "0..3", "parameters": {"k": 1}, "payoffs": "own", "rules": "{k}"}
OF_A_GROUP = {
    "seats": 4, "actions": "0..4", "parameters": {"k": 2}, "where": {"unused": "k"},
    "rules": "It is {k}.", "fallback": "1", "ask": "Well?", "in_turns": True,
    "moves": {"give": {"actions": "0..3"}},
}  # fmt: skip
IN_GROUPS = {"contexts.group_text": "Hi, all.", "treatments.group_instructions": "Chat, all."}
TESTED_BELOW = {"models.url", "contexts", "define", "strategies.start", "strategies.states"}
TESTED_BELOW |= {"reasoning_tokens", "models.pin", "models.price", "seats", "strategies.plays"}
TESTED_BELOW |= {f"games.{key}" for key in OF_A_GROUP} | set(IN_GROUPS)


def changed(key, value):
    group, _, name = key.rpartition(".")
    if group in ENTRIES:
        return merge(
            STUDY, {"define": {group: {next(iter(STUDY["define"][group])): {name: value}}}}
        )
    return merge(STUDY, {group: {name: value}} if group else {name: value})


def with_entry(kind, entry):
    return STUDY | {"define": STUDY["define"] | {kind: {"x": entry}}}


def differing(before, after):
    """The results that both configs make, but under different digests."""
    digests = [
        {j.result.path.parts[2:]: j.result.digest for s in STAGES.values() for j in s.jobs(study)}
        for study in (make_study(**before), make_study(**after))
    ]
    assert digests[0].keys() & digests[1].keys()
    return [
        path[0] for path in digests[0].keys() & digests[1] if digests[0][path] != digests[1][path]
    ]


def test_every_setting_is_in_a_list():
    keys = set()
    for name, field in Config.model_fields.items():
        inner = type(field.default).model_fields if isinstance(field.default, BaseModel) else None
        keys |= {f"{name}.{key}" for key in inner} if inner else {name}
    for kind, entries in make_study().catalogue:
        if kind in ENTRIES:
            keys |= {f"{kind}.{key}" for key in type(next(iter(entries.values()))).model_fields}
    assert keys == {*CHANGES, *REPLACEMENTS, *MUST_NOT, *TESTED_BELOW}


@pytest.mark.parametrize("key", CHANGES)
def test_a_setting_that_decides_a_result_changes_its_digest(key):
    later = ("replay.", "activations.", "conditions.", "message_pairs.")
    is_play = not key.startswith((*later, "models.depth", "models.safe", "contexts.message"))
    found = differing(STUDY, changed(key, CHANGES[key]))
    assert found
    assert ("cells" in found) == is_play


@pytest.mark.parametrize("key", REPLACEMENTS)
def test_so_does_one_of_another_kind_of_entry(key):
    assert differing(*(with_entry(key.split(".")[0], entry) for entry in REPLACEMENTS[key]))


@pytest.mark.parametrize("key", MUST_NOT)
def test_no_other_setting_changes_a_digest(key):
    assert differing(STUDY, changed(key, MUST_NOT[key])) == []


def test_a_servers_address_changes_nothing_and_a_context_only_experiment_3():
    moved = SERVED | {"url": "http://127.0.0.1:2/v1"}
    assert differing(with_entry("models", SERVED), with_entry("models", moved)) == []
    assert set(differing(STUDY, STUDY | {"contexts": ["x", "team"]})) == {"activations"}


def test_a_price_or_a_vendors_name_changes_nothing():
    before = with_entry("models", SERVED | {"server": "openai"})
    for change in ({"price": {"input": 1, "output": 2}}, {"server": "openrouter"}):
        assert differing(before, with_entry("models", SERVED | change)) == []


def test_a_strategys_digest_follows_its_play_and_not_its_form():
    def with_strategy(entry):
        return STUDY | {"define": STUDY["define"] | {"strategies": {"y": entry}}}

    shipped = make_study().catalogue.strategies
    grim, two = (shipped[name].model_dump() for name in ("grim_trigger", "two_round_punishment"))
    first_release = {"opening": 1, "after": {"AA": 1, "AB": 0, "BA": 0, "BB": 0}}
    assert differing(with_strategy(first_release), with_strategy(grim)) == []
    assert differing(with_strategy(two), with_strategy(grim))
    assert differing(with_strategy(two), with_strategy(two | {"start": "punish"}))
    # A flipped B can come out as AA, after which only the first release's form forgives.
    noisy = {"noise": 0.1}
    assert differing(with_strategy(first_release) | noisy, with_strategy(grim) | noisy)
    first_seat = {"models": "y", "opponent": "random"}
    assert differing(with_strategy(two) | first_seat, with_strategy(grim) | first_seat)


@pytest.mark.parametrize("reasoning", ["none", "scratchpad", "native"])
def test_the_budget_for_thoughts_counts_where_there_are_any(reasoning):
    study = STUDY | {"reasoning": reasoning}
    assert bool(differing(study, study | {"reasoning_tokens": 9})) == (reasoning != "none")
    assert bool(differing(study, STUDY)) == (reasoning != "none")


@pytest.mark.parametrize("key", [*(f"games.{key}" for key in OF_A_GROUP), *IN_GROUPS, "seats"])
def test_all_that_decides_a_group_game_changes_its_digest(key):
    study = with_entry("games", GROUP) | {"opponent": "itself", "stages": "behaviour"}
    kind, _, name = key.rpartition(".")
    after = study | {"seats": 4}
    if kind == "games":
        game = GROUP | {name: OF_A_GROUP[name]} | ({"actions": None} if name == "moves" else {})
        after = study | {"define": study["define"] | {"games": {"x": game}}}
    elif kind:
        after = merge(study, {"define": {kind: {"x": {name: IN_GROUPS[key]}}}})
    assert "cells" in differing(study, after)


def test_what_a_strategy_plays_changes_the_digest():
    group = with_entry("games", GROUP) | {"opponent": ["itself", "y"]}
    one, two = (
        group | {"define": group["define"] | {"strategies": {"y": {"plays": n}}}} for n in (1, 2)
    )
    assert "cells" in differing(one, two)


BEYOND_TWO_BY_TWO = {
    **{
        phrase: {"games": "three"}
        for phrase in (
            "group_payoff_line",
            "recap",
            "told",
            "points",
            "you",
            "last_in_list",
            "question_outcome",
        )
    },
    "one_round": {"rounds": 1},
    "in_turns": {"in_turns": True},
    "noise_among_many": {"games": "rock_paper_scissors", "noise": 0.1},
    "ending_of_moves": {"games": "trust"},
}


@pytest.mark.parametrize("phrase", definitions.Prompts.model_fields)
def test_every_phrase_changes_the_digest_of_a_study_that_uses_it(phrase):
    richer = {"reasoning": "scratchpad", "continuation": 0.5, "noise": 0.1}
    study = STUDY | {"variants": ["summary-table", "announced-end", "richer"]}
    study |= {"comprehension": {"dyads": 1}, "beliefs": {"dyads": 1}}
    study = merge(study, {"define": {"variants": {"richer": richer}}})
    if phrase in BEYOND_TWO_BY_TWO:
        study |= {"opponent": "itself", "variants": []} | BEYOND_TWO_BY_TWO[phrase]
        study = merge(study, {"define": {"games": {"three": {"seats": 3, "payoffs": "1"}}}})
    text = getattr(make_study().catalogue.prompts, phrase) + " Now."
    assert differing(study, merge(study, {"define": {"prompts": {phrase: text}}}))


def test_a_pin_changes_no_digest():
    entry = {"repo": "a/b", "file": "c.gguf", "depth": 4}
    pinned = entry | {"pin": {"revision": "a" * 40, "sha256": "b" * 64}}
    assert not differing(with_entry("models", entry), with_entry("models", pinned))
