"""Personas, wording, thoughts, random endings and noise in the round loop, with stand-ins."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support.studies import StandIn, make_cell, make_study, moves, play_cell, text_of

from dyadlab.engines.base import Reply
from dyadlab.experiments.identity import cell_digest
from dyadlab.experiments.simulate import dyads_of, turns_frame
from dyadlab.game.agent import Agent
from dyadlab.game.loop import match_length
from dyadlab.game.probe import probe
from dyadlab.game.view import as_seen

PACT = ["Keep the pact", "Keep the money"]
EVERYTHING = {
    "labels": PACT,
    "personas": ["You are bold.", "You are wary of {partner}."],
    "continuation": 0.7,
    "noise": 0.3,
    "rounds": 6,
}
SETTINGS = st.fixed_dictionaries(
    {
        "treatment": st.sampled_from(["silent", "talk", "filler", "one_way", "sequential"]),
        "reasoning": st.sampled_from(["none", "scratchpad", "native"]),
        "history": st.sampled_from(["chat", "summary"]),
        "memory": st.sampled_from([None, 1]),
        "seed": st.integers(0, 9),
    }
)


def seen(request):
    return f"{text_of(request)}\n{request.thought}"


def test_a_round_with_everything_reads_as_it_should():
    cell = make_cell(**EVERYTHING, reasoning="scratchpad")
    assert probe(cell)[-2][0].content.startswith(
        "You are Agent 2. You make a series of decisions alongside Agent 1.\n\n"
        "You are wary of Agent 1.\n\n"
    )
    system, *turns = probe(cell)[2]
    assert "\n\nEach choice has a 30% chance of being changed" in system.content
    assert system.content.endswith("After each round, there is a 70% chance of another round.")
    assert [text for _, text in turns[5:]] == [
        "Keep the money",
        "Your choice of Keep the money was changed by chance, and counts as Keep the pact.\n"
        "Last round you chose Keep the pact and Agent 2 chose Keep the pact. You got 3 and "
        "Agent 2 got 3.\nRound 2.\nWrite one short sentence to Agent 2.",
        "(sent)",
        'Agent 2 says: "(heard)"\nBefore you choose, think it through briefly. Agent 2 will not '
        "see what you write.",
        "",
        "Choose Keep the pact or Keep the money.",
    ]


@settings(max_examples=30)
@given(SETTINGS)
def test_a_seat_sees_its_own_persona_and_thoughts_and_every_prompt_can_be_rebuilt(chosen):
    cell, engine = make_cell(**EVERYTHING, **chosen), StandIn()
    dyads = dyads_of(turns_frame(play_cell(cell, engine)))
    for request in engine.requests:
        _, dyad, seat, round, phase, _ = request.place
        assert [word in seen(request) for word in ("bold", "wary")] == [seat == 0, seat == 1]
        assert f"idea {dyad}.{1 - seat}." not in seen(request)
        thought = phase == "action" and chosen["reasoning"] != "none"
        assert (f"idea {dyad}.{seat}.{round}?" in seen(request)) == thought
        rounds = as_seen(cell.game, dyads[dyad], seat)[:round]
        assert Agent(cell, dyad, seat).request(phase, rounds) == request
        roles = [message.role for message in request.chat]
        assert roles == ["system", *["user", "assistant"] * (len(roles) // 2 - 1), "user"]


@settings(max_examples=30)
@given(SETTINGS, st.sampled_from([0, 1]))
def test_a_seat_cannot_tell_a_flipped_action_of_its_partner_from_a_meant_one(chosen, seat):
    def shown(noise):
        """The partner always plays B: by choice, or because its A is flipped."""
        cell = make_cell(**EVERYTHING | {"noise": 0.5}, **chosen)
        flips = {
            (dyad, round): Agent(cell, dyad, 1 - seat).place("noise", round).draw() < 0.5
            for dyad in range(3)
            for round in range(1, 7)
        }
        engine = StandIn(lambda r: r.place.seat == seat or flips[r.place.dyad, r.place.round])
        turns = play_cell(cell, engine)
        assert {turn.action for turn in turns if turn.seat != seat} == {"B"}
        for turn in turns:
            if turn.seat != seat and not noise:
                turn.intended_action = "B"
        asked = [request for request in engine.requests if request.place.seat == seat]
        if noise:
            return asked
        return [
            Agent(cell, dyad, seat).request(
                phase, as_seen(cell.game, [t for t in turns if t.dyad == dyad], seat)[:round]
            )
            for _, dyad, _, round, phase, _ in (request.place for request in asked)
        ]

    assert shown(noise=True) == shown(noise=False)


@pytest.mark.parametrize("history", ["chat", "summary"])
def test_no_prompt_depends_on_the_length_of_the_match_or_its_cap(history):
    prompts = {}
    for cap in (5, 9):
        cell = make_cell(dyads=20, rounds=cap, continuation=0.7, history=history)
        play_cell(cell, engine := StandIn(lambda request: 1, lambda request: "Hello."))
        assert len({match_length(cell, dyad) for dyad in range(20)}) > 3
        for request in engine.requests:
            assert prompts.setdefault(request.place[2:], request.chat) == request.chat


def test_lengths_are_geometric_up_to_the_cap():
    cell = make_cell(continuation=0.8, rounds=12)
    counts = Counter(match_length(cell, dyad) for dyad in range(5000))
    expected = [*stats.geom.pmf(range(1, 12), 0.2), stats.geom.sf(11, 0.2)]
    assert set(counts) == set(range(1, 13))
    assert stats.chisquare([counts[n] for n in range(1, 13)], 5000 * np.array(expected))[1] > 0.01


def test_lengths_follow_the_seed_and_are_the_same_in_every_cell():
    def lengths(seed):
        study = make_study(continuation=0.6, dyads=12, seed=seed, variants="no-penalty")
        played = (play_cell(cell, StandIn()) for cell in study.cells)
        return {tuple(len(moves(turns, 0, dyad)) for dyad in range(12)) for turns in played}

    assert len(lengths(0)) == len(lengths(1)) == 1
    assert lengths(0) != lengths(1)


def test_flips_have_their_chance_whatever_the_action_and_the_partners_flip():
    cell = make_cell("silent", noise=0.2, dyads=60, rounds=30, models="random")
    turns = play_cell(cell, StandIn())
    flips = np.array([turn.action != turn.intended_action for turn in turns])
    meant_a = np.array([turn.intended_action == "A" for turn in turns])
    for some in (flips[meant_a], flips[~meant_a], flips[1::2][flips[::2]], flips[2:][flips[:-2]]):
        assert stats.binomtest(int(some.sum()), len(some), 0.2).pvalue > 0.01


def test_payoffs_and_strategies_follow_the_played_action_and_the_chat_keeps_the_meant_one():
    cell = make_cell("silent", noise=0.4, opponent="tit_for_tat", rounds=20, dyads=1)
    turns = play_cell(cell, engine := StandIn(lambda request: 1))
    own, other = turns[::2], turns[1::2]
    assert {turn.intended_action for turn in own} == {turn.reply for turn in own} == {"A"}
    assert "".join(turn.intended_action for turn in other) == "A" + moves(turns, 0)[:-1]
    payoffs = {"AA": 3, "AB": 0, "BA": 5, "BB": 1}
    assert [t.payoff for t in own] == [payoffs[a.action + b.action] for a, b in zip(own, other)]
    last = engine.requests[-1]
    assert {text for role, text in last.chat if role == "assistant"} == {"A"}
    assert text_of(last).count("was changed by chance") == moves(turns, 0)[:-1].count("B") > 0


def test_a_thought_is_stored_flagged_and_read_before_the_policy():
    class Thinker(StandIn):
        def generate(self, requests):
            return [Reply(f" So:\n\x00{'AB'[r.place.seat]}! ", r.place.seat == 1) for r in requests]

    cell = make_cell("silent", reasoning="scratchpad")
    turns = play_cell(cell, Thinker(lambda request: request.chat[-2].content.endswith("A!")))
    assert {(turn.action, turn.thought, turn.thought_truncated) for turn in turns} == {
        ("A", "So:\n A!", False),
        ("B", "So:\n B!", True),
    }


def test_labels_by_game_and_one_persona_for_both():
    study = make_study(
        games=["harmony", "stag_hunt"], labels={"stag_hunt": PACT}, personas="Be {name}."
    )
    assert [cell.presentation(0).labels for cell in study.cells[::2]] == [("A", "B"), tuple(PACT)]
    systems = [chat[0].content for chat in probe(study.cells[0])]
    assert "\n\nBe Agent 1.\n\n" in systems[0]
    assert "\n\nBe Agent 2.\n\n" in systems[-1]


def test_a_variant_replaces_any_text_even_a_contexts_own():
    wording = {
        "framings": {"mine": "You are {name}."},
        "instructions": {"filler": ["Speak.", "Answer."]},
        "prompts": {"ask_action": "{first} or {second}?"},
        "names": ["Ann", "Bo"],
        "fillers": ["So it goes."],
    }
    context = {"text": "Hello.", "prompts": {"ask_action": "{first}/{second}", "round": "Go."}}
    define = {"variants": {"mine": wording}, "contexts": {"mine": context}}
    play_cell(make_cell("filler", variants="mine", contexts="mine", define=define), e := StandIn())
    text = text_of(e.requests[-1])
    assert text.startswith("You are Bo.\n\nAnswer.\n\n")
    assert text.endswith(
        'Go.\nWrite one short sentence to Ann.\nSo it goes.\nAnn says: "So it goes."\nA or B?'
    )


def test_the_shipped_paraphrases_differ_and_keep_every_fact():
    names = ["formal-wording", "casual-wording", "terse-wording"]
    cells = make_study(variants=names, treatments="talk").cells
    assert len({*map(cell_digest, cells)}) == len({probe(cell)[0] for cell in cells}) == 4
    for key, usual in cells[0].prompts:
        facts = {
            word
            for word in ("own", "other", "own_payoff", "other_payoff")
            if f"{{{word}}}" in usual
        }
        assert all(f"{{{w}}}" in getattr(c.wording.prompts, key) for c in cells for w in facts)
