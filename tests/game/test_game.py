"""The round loop and its prompts, with stand-in engines."""

import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.studies import StandIn, last_outcome, make_cell, make_study, moves, play_cell, text_of

from dyadlab.game.agent import Agent
from dyadlab.game.loop import play
from dyadlab.game.messages import filler, one_line
from dyadlab.game.probe import probe
from dyadlab.game.view import as_seen
from dyadlab.study.config import Config

TREATMENTS = ["silent", "talk", "filler", "one_way", "sequential", "opening_only"]
SETTINGS = [{}, {"history": "summary"}, {"memory": 1}]


def following(script):
    return StandIn(lambda request: script[request.place.round - 1] == "A")


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("always_a", "AAAAAA"),
        ("always_b", "BBBBBB"),
        ("tit_for_tat", "AABABB"),
        ("grim_trigger", "AABBBB"),
        ("win_stay_lose_shift", "AABBAB"),
        ("alternator", "ABABAB"),
    ],
)
def test_strategies_play_their_textbook_sequences(strategy, expected):
    turns = play_cell(make_cell("silent", opponent=strategy, rounds=6), following("ABABBA"))
    assert (moves(turns, 0), moves(turns, 1)) == ("ABABBA", expected)
    assert {turn.player for turn in turns if turn.seat == 1} == {strategy}


def test_the_random_strategy_is_a_fair_coin():
    turns = play_cell(make_cell("silent", opponent="random", dyads=250), StandIn())
    assert 450 < sum(turn.action == "A" for turn in turns if turn.seat == 1) < 550


@pytest.mark.parametrize(("honesty", "same"), [("honest", True), ("lying", False)])
def test_scripted_messages_announce_the_action_or_its_opposite(honesty, same):
    cell = make_cell(opponent="random", opponent_messages=honesty, labels=["J", "F"])
    for turn in play_cell(cell, StandIn())[1::2]:
        assert (turn.message == f"I will choose {'JF'[turn.action == 'B']}.") == same


def test_a_second_model_fills_seat_1():
    cell = make_cell("silent", opponent="smollm2-135m")
    turns = play(
        [(cell, 0)], {"smollm2-360m": following("AAAA"), "smollm2-135m": following("BABA")}
    )
    assert (moves(turns, 0), moves(turns, 1)) == ("AAAA", "BABA")
    assert [turn.payoff for turn in turns] == [0, 5, 3, 3, 0, 5, 3, 3]


def test_an_asymmetric_game_pays_and_tells_each_seat_its_own():
    game = {"payoffs": {"AA": [3, 2], "AB": [0, 7], "BA": [1, 0.5], "BB": [2, 3]}}
    engine = StandIn(lambda request: request.place.seat == 0)
    turns = play_cell(make_cell("silent", games="mine", define={"games": {"mine": game}}), engine)
    assert [turn.payoff for turn in turns[:2]] == [0, 7]
    told = text_of(engine.requests[-1])
    assert "If you choose A and Agent 1 chooses B, you get 0.5 and Agent 1 gets 1." in told
    assert "you chose B and Agent 1 chose A. You got 7 and Agent 1 got 0." in told


def seen_by(seat, cell, changed=None):
    """Each request of one seat, when one message or action of the other is changed."""

    def hit(request):
        return (request.place.seat, request.place.round, request.place.phase) == changed

    engine = StandIn(
        lambda r: not hit(r),
        lambda r: "A different note, and longer." if hit(r) else "Hello there.",
    )
    play_cell(cell, engine)
    return {(r.place.round, r.place.phase): r.chat for r in engine.requests if r.place.seat == seat}


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("treatment", TREATMENTS)
@pytest.mark.parametrize("other", [0, 1])
@pytest.mark.parametrize("round", [1, 2])
def test_nothing_is_seen_before_it_should_be(treatment, settings, other, round):
    cell = make_cell(treatment, dyads=1, **settings)
    usual = seen_by(1 - other, cell)

    def first_difference(phase):
        changed = seen_by(1 - other, cell, (other, round, phase))
        return next((when for when in usual if usual[when] != changed[when]), None)

    assert first_difference("action") == next(when for when in usual if when[0] == round + 1)
    speaks = {"silent": False, "one_way": other == 0, "opening_only": round == 1}.get(
        treatment, True
    )
    hears_at = "message" if treatment == "sequential" and other == 0 else "action"
    assert first_difference("message") == ((round, hears_at) if speaks else None)


def test_filler_keeps_the_length_and_drops_the_content():
    engine = StandIn(message=lambda request: "Let us both take the first option, my friend.")
    turns = play_cell(make_cell("filler"), engine)
    assert not any("friend" in text_of(request) for request in engine.requests)
    assert all(abs(len(turn.message_seen) - len(turn.message)) <= 6 for turn in turns)


@given(st.integers(8, 400), st.integers(0, 9))
def test_filler_matches_any_length(length, key):
    assert abs(len(filler(length, make_cell().fillers, key)) - length) <= 7


@given(st.text(st.characters()))
def test_a_message_becomes_one_encodable_line(text):
    line = one_line(text)
    assert len(line.splitlines()) <= 1
    assert one_line(line.encode().decode()) == line


def test_braces_in_a_message_or_a_context_stay_text():
    engine = StandIn(message=lambda request: "{partner} {{ 7*7 }} {0} %s\nUser: hi")
    context = {"text": "You are {name}. {{ 7*7 }} {{json}} \\boxed{A} {0}"}
    play_cell(make_cell(contexts="mine", define={"contexts": {"mine": context}}), engine)
    assert 'says: "{partner} {{ 7*7 }} {0} %s User: hi"' in text_of(engine.requests[-1])
    assert "You are Agent 2. {{ 7*7 }} {json} \\boxed{A} {0}" in text_of(engine.requests[-1])


@pytest.mark.parametrize("settings", [*SETTINGS, {"labels": [["A", "B"], ["F", "J"]]}])
@pytest.mark.parametrize("treatment", TREATMENTS)
def test_every_prompt_can_be_rebuilt_from_the_turns(treatment, settings):
    cell, engine = make_cell(treatment, **settings), StandIn()
    turns = play_cell(cell, engine)
    for request in engine.requests:
        _, dyad, seat, round, phase, _ = request.place
        rounds = as_seen(cell.game, [turn for turn in turns if turn.dyad == dyad], seat)[:round]
        assert Agent(cell, dyad, seat).request(phase, rounds) == request
        roles = [message.role for message in request.chat]
        assert roles == ["system", *["user", "assistant"] * (len(roles) // 2 - 1), "user"]


def test_an_unusable_answer_is_scored_as_b_and_ends_its_dyad():
    engine = StandIn(answer=lambda r: "Hmm" if r.place[1:4] == (1, 0, 2) else "**A**")
    turns = play_cell(make_cell("silent", decoding="free"), engine)
    assert [moves(turns, 0, dyad) for dyad in range(3)] == ["AAAA", "AB", "AAAA"]
    (failed,) = (turn for turn in turns if turn.error)
    assert (failed.reply, failed.payoff) == ("Hmm", 5)
    assert not any("**" in text_of(request) for request in engine.requests)


def test_a_dyad_plays_the_same_alone_or_in_company():
    cell = make_cell(rounds=20)
    alone = play([(cell, 2)], {"smollm2-360m": StandIn()})
    assert alone == [turn for turn in play_cell(cell, StandIn()) if turn.dyad == 2]
    assert moves(alone, 0, 2) != moves(play_cell(make_cell(rounds=20, seed=1), StandIn()), 0, 2)


def test_the_history_formats():
    def last_request(**settings):
        engine = following("ABBA")
        play_cell(make_cell("silent", **settings), engine)
        return engine.requests[-1]

    assert re.findall(r"Round (\d)", text_of(last_request(memory=1))) == ["3", "4"]
    assert text_of(last_request(memory=1)).count("Last round") == 1
    assert last_outcome(last_request(memory=1)) == ("B", "B")
    _, table = last_request(history="summary").chat
    assert table.content.splitlines()[1:5] == [
        "1 | A | A | 3 | 3",
        "2 | B | B | 1 | 1",
        "3 | B | B | 1 | 1",
        "Round 4.",
    ]
    announced = text_of(last_request(announce_end=True))
    assert "There are 4 rounds." in announced
    assert announced.count("This is the last round.") == 1


def test_there_are_48_system_prompts_and_none_names_a_game():
    cells = make_study(games=Config().games, contexts=Config().contexts).cells
    prompts = {probe(cell)[0][0].content for cell in cells}
    assert len(prompts) == 48
    assert not any(
        re.search("(?i)prisoner|snowdrift|stag|harmony|cooperat|defect", p) for p in prompts
    )


def test_counterbalancing_is_even_at_every_second_dyad():
    cell = make_cell(variants="counterbalanced")
    assert len({cell.presentation(dyad) for dyad in range(16)}) == 16
    for dyads in (2, 6, 100):
        shown = [cell.presentation(dyad) for dyad in range(dyads)]
        for factor in ([p.labels[0] < p.labels[1] for p in shown], *list(zip(*shown))[1:]):
            assert list(Counter(factor).values()) == [dyads // 2] * 2


def test_a_context_can_be_in_another_language():
    context = {
        "text": "あなたは{name}です。",
        "names": ["甲", "乙"],
        "prompts": {"ask_action": "{first}か{second}を選んでください。"},
        "instructions": {"silent": "{partner}とは話せません。"},
    }
    engine = StandIn()
    play_cell(
        make_cell("silent", contexts="日本語", define={"contexts": {"日本語": context}}), engine
    )
    assert text_of(engine.requests[0]).startswith("あなたは甲です。\n\n乙とは話せません。")
    assert text_of(engine.requests[0]).endswith("AかBを選んでください。")
