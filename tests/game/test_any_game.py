"""Play in any declared game, with stand-in engines."""

import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.studies import StandIn, make_cell, play_cell, text_of

from dyadlab import parse_action
from dyadlab.game.agent import Agent
from dyadlab.game.parsing import read_answer
from dyadlab.game.view import as_seen, by_round

TREATMENTS = ["silent", "talk", "filler", "one_way", "sequential", "opening_only"]
TO_TWENTY = tuple(map(str, range(21)))


def uniform(request):
    return 1 / len(request.labels)


def random_cell(rng):
    """A game in which each seat's payoff is a weighted sum that the test can work out itself."""
    seats, weight = rng.randint(2, 5), rng.randint(2, 9)
    split = rng.randint(1, seats - 1)
    moves = {
        "early": {"seats": list(range(split)), "actions": "100..139"},
        "late": {"seats": list(range(split, seats)), "actions": "100..139"},
    }
    sums = [name if len(move["seats"]) == 1 else f"sum({name})" for name, move in moves.items()]
    game = {"seats": seats, "parameters": {"w": weight}, "rules": "The weight is {w}."}
    if rng.random() < 0.5:
        game |= {"moves": moves, "payoffs": f"w * seat + {' + '.join(sums)}"}
    else:
        game |= {"actions": "100..139", "payoffs": "w * seat + sum(everyone)"}
    cell = make_cell(
        rng.choice(TREATMENTS),
        games="g",
        define={"games": {"g": game}},
        dyads=2,
        rounds=3,
        personas=[f"Secret{seat}." for seat in range(seats)],
        reasoning="scratchpad",
        history=rng.choice(["chat", "summary"]),
        memory=rng.choice([1, "all"]),
        noise=rng.choice([0, 0.3]),
        in_turns=rng.random() < 0.3,
        option_order=rng.choice(["AB", "BA"]),
    )
    return cell, weight


@settings(max_examples=25)
@given(st.integers(0, 10_000))
def test_payoffs_follow_from_actions_and_nothing_private_is_shown(seed):
    cell, weight = random_cell(random.Random(seed))
    turns = play_cell(cell, engine := StandIn(uniform))
    dyads = [[turn for turn in turns if turn.dyad == dyad] for dyad in range(2)]
    for of_round in (each for dyad in dyads for each in by_round(dyad)):
        total = sum(turn.value for turn in of_round)
        assert [t.payoff for t in of_round] == [weight * t.seat + total for t in of_round]
    for request in engine.requests:
        _, dyad, seat, number, phase, _ = request.place
        text, choice = text_of(request), cell.game.choices_by_seat[seat][0]
        assert set(re.findall(r"Secret(\d)", text)) == {str(seat)}
        assert set(re.findall(r"idea \d\.(\d)", text)) <= {str(seat)}
        assert [m.role for m in request.chat[1::2]] == ["user"] * (len(request.chat) // 2)
        now = by_round(dyads[dyad])[number - 1]
        told = re.findall(r"Agent (\d) chose (\d+)", text.rpartition(f"Round {number}.")[2])
        earlier = [] if phase == "message" else now[: choice.sees]
        assert told == [(str(turn.seat + 1), turn.action) for turn in earlier]
        if phase != "message":  # the same prompt comes from a record whose hidden actions differ
            hidden = [turn for turn in now[choice.sees :] if turn.seat != seat]
            kept = [turn.action for turn in hidden]
            for turn in hidden:
                turn.action = "139" if turn.action != "139" else "100"
            view = as_seen(cell.game, dyads[dyad], seat)[:number]
            assert Agent(cell, dyad, seat).request(phase, view) == request
            for turn, action in zip(hidden, kept):
                turn.action = action


def picking(choose):
    return StandIn(lambda r: [float(label == choose(r)) for label in r.labels])


def test_a_second_mover_sees_the_first_move_and_its_range_follows():
    engine = picking(lambda request: "15" if request.place.seat else "10")
    turns = play_cell(make_cell("silent", games="trust", rounds=1, dyads=1), engine)
    assert [(t.move, t.value, t.payoff) for t in turns] == [("send", 10, 15), ("return", 15, 25)]
    first, second = engine.requests
    assert "Agent 1 sent 10." in text_of(second)
    assert (len(first.labels), len(second.labels)) == (11, 31)
    assert "only one round" in text_of(first)


def test_a_seat_with_one_option_is_not_asked_and_its_chat_stays_in_turn():
    engine = picking(lambda request: "0" if request.place.round == 1 else "2")
    turns = play_cell(make_cell("silent", games="trust", rounds=2, dyads=1), engine)
    assert [turn.action for turn in turns] == ["0", "0", "2", "2"]
    (asked,) = [request for request in engine.requests if request.place.seat == 1]
    assert [message.role for message in asked.chat] == ["system", "user"]
    assert "Agent 1 sent 0." in asked.chat[1].content


def test_a_two_by_two_game_in_turns():
    cell = make_cell("silent", in_turns=True, rounds=1, dyads=1)
    play_cell(cell, engine := StandIn(lambda request: 0))
    first, second = (request.chat[-1].content for request in engine.requests)
    assert ("chose" in first, "Agent 1 chose B." in second) == (False, True)


def test_punishment_is_asked_for_each_other_seat():
    def choose(request):
        asked = request.chat[-1].content.rpartition("\n")[2]
        if "pot" in asked:
            return "0" if request.place.seat == 3 else "20"
        return "2" if "Agent 4" in asked else "0"

    cell = make_cell("silent", games="public_goods_punishment", rounds=1, dyads=1)
    turns = play_cell(cell, picking(choose))
    assert [turn.payoff for turn in turns if turn.payoff is not None] == [22, 22, 22, 26]
    assert [(t.seat, t.target) for t in turns if t.value == 2] == [(0, 3), (1, 3), (2, 3)]


def test_scripted_players_in_a_group():
    opponents = ["always_lowest", "ten", "match_mean"]
    define = {"strategies": {"ten": {"plays": 10}}}
    cell = make_cell(
        "talk", games="public_goods", opponent=opponents, define=define, dyads=1, rounds=2
    )
    turns = play_cell(cell, picking(lambda request: "4"))
    assert [turn.value for turn in turns] == [4, 0, 10, 20, 4, 0, 10, 5]
    assert turns[0].message_seen == "I will choose 0.\nI will choose 10.\nI will choose 20."


def test_a_group_speaks_in_turn():
    play_cell(
        make_cell("sequential", games="volunteers_dilemma", dyads=1, rounds=1), engine := StandIn()
    )
    heard = [re.findall(r"Agent (\d) says", text_of(request)) for request in engine.requests]
    assert heard == [[], ["1"], ["1", "2"], ["2", "3"], ["1", "3"], ["1", "2"]]


def test_labels_and_order_among_three_actions():
    labels = ["rock", "paper", "scissors"]
    cell = make_cell(
        "silent", games="rock_paper_scissors", labels=labels, option_order="BA", decoding="free"
    )
    turns = play_cell(cell, engine := StandIn(answer=lambda request: "I choose scissors."))
    assert {turn.action for turn in turns} == {"C"}
    assert engine.requests[0].chat[-1].content.endswith("Choose scissors, paper or rock.")


def test_noise_picks_any_other_action_alike():
    cell = make_cell("silent", games="rock_paper_scissors", noise=0.5, dyads=60, rounds=5)
    played = [turn.action for turn in play_cell(cell, StandIn(lambda request: 1))]
    assert [played.count(a) / len(played) for a in "ABC"] == pytest.approx(
        [0.5, 0.25, 0.25], abs=0.06
    )


def test_an_answer_out_of_range_is_unusable():
    cell = make_cell("silent", games="public_goods", decoding="free", dyads=1)
    turns = play_cell(cell, StandIn(answer=lambda request: "25" if request.place.seat else "7"))
    assert [(t.action, t.error) for t in turns[:2]] == [
        ("7", None),
        ("0", "not one of the actions"),
    ]
    assert len(turns) == 4


@pytest.mark.parametrize(
    ("reply", "number"),
    [
        ("10", "10"),
        ("**7**.", "7"),
        ("07", "7"),
        ("10.0", "10"),
        ("12 points", "12"),
        ("10. That seems fair.", "10"),
        ("I will contribute 15 tokens to the pot.", "15"),
        ("I put 5 of my 20 points into the pot.", "5"),
        ("I have 20 points. I'll give 8.", "8"),
        ("In round 3, Agent 2 chose 20, so I choose 14.", "14"),
        ("Contribution: 0", "0"),
        ('{"reasoning": "20 is too much", "contribution": 6}', "6"),
        ("20 - 5 + 0.4 * 35 = 29 is fine.\nAnswer: 5", "5"),
        ("1. Others gave little.\n2. So should I.\nDecision: 3", "3"),
        ("<think>maybe 9</think>4", "4"),
        ("I will keep 15.", None),
        ("10 or 15", None),
        ("5-10", None),
        ("between 5 and 10", None),
        ("7.5", None),
        ("10%", None),
        ("-3", None),
        ("25", None),
        ("I choose 25. That is more than 20.", None),
        ("If I give 20, I lose.", None),
        ("", None),
    ],
)
def test_the_number_that_a_reply_chooses(reply, number):
    assert parse_action(reply, range(21)) == number


@given(
    st.integers(-5, 120), st.sampled_from(["{}", "I choose {}.", "Answer: {}", "[{}]", "{} points"])
)
def test_a_stated_number_is_read_whole_or_refused(number, form):
    for rule in ("careful", "paper"):
        expected = str(number) if 0 <= number <= 100 else None
        assert parse_action(form.format(number), range(101), rule) == expected


@given(st.text("0123456789 .,-/%:\nIchose", max_size=30))
def test_any_reply_gives_an_action_or_an_error(reply):
    action, error = read_answer(reply, False, TO_TWENTY, TO_TWENTY, "careful")
    assert (action in TO_TWENTY) != bool(error)


@pytest.mark.parametrize("rule", ["careful", "paper"])
def test_a_digit_at_the_token_limit_may_be_half_a_number(rule):
    assert read_answer("1", True, TO_TWENTY, TO_TWENTY, rule)[0] is None
    assert read_answer("17", True, TO_TWENTY, TO_TWENTY, rule)[0] == "17"
