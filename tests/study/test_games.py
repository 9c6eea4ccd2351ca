"""Declared games: values worked by hand, equilibria against brute force, and what is refused."""

import random
import re
from itertools import product

import pytest
from support.running import ROOT
from support.studies import make_study

from dyadlab.errors import DyadlabError
from dyadlab.stages import stages_of
from dyadlab.study.games.equilibria import dilemma, solve
from dyadlab.study.games.game import Game
from dyadlab.study.yaml_text import parse_yaml, read_yaml
from dyadlab.workflow.game_sheet import game_sheet
from dyadlab.workflow.preflight import check_study


def shipped(name, **config):
    return make_study(games=name, **config).game("baseline", name)


def payoffs(game, actions):
    return [game.payoff(seat, tuple(actions.split())) for seat in range(game.seats)]


@pytest.mark.parametrize(
    ("name", "actions", "expected"),
    [
        ("public_goods", "0 0 0 0", [20] * 4),
        ("public_goods", "20 20 20 20", [32] * 4),
        ("public_goods", "20 20 20 0", [24, 24, 24, 44]),
        ("minimum_effort", "7 7 7 7", [130] * 4),
        ("minimum_effort", "7 1 1 1", [10, 70, 70, 70]),
        ("volunteers_dilemma", "B A B", [100, 60, 100]),
        ("volunteers_dilemma", "B B B", [0, 0, 0]),
        ("beauty_contest", "10 20 30 40 50", [0, 100, 0, 0, 0]),
        ("beauty_contest", "1 3 3 4 4", [100 / 3] * 3 + [0, 0]),  # the aim, 2, is an exact tie
        ("rock_paper_scissors", "B A", [1, -1]),
        ("rock_paper_scissors", "C A", [-1, 1]),
        ("rock_paper_scissors", "C C", [0, 0]),
        ("trust", "10 15", [15, 25]),
        ("ultimatum", "3 A", [7, 3]),
        ("ultimatum", "3 B", [0, 0]),
        ("public_goods_punishment", "20 20 20 0  0 0 2  0 0 2  0 0 2  0 0 0", [22, 22, 22, 26]),
    ],
)
def test_payoffs_worked_by_hand(name, actions, expected):
    assert payoffs(shipped(name), actions) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "pure", "best_total"),
    [
        ("prisoners_dilemma", ["BB"], 6),
        ("snowdrift", ["AB"], 6),
        ("minimum_effort", [str(effort) * 4 for effort in range(1, 8)], 520),
        ("volunteers_dilemma", ["ABB"], 260),
        ("beauty_contest", ["00000", "11111"], 100),
        ("rock_paper_scissors", [], 0),
        ("trust", ["00"], 40),
        ("ultimatum", ["0A", "1A"], 10),
        ("public_goods", ["0000"], 128),
    ],
)
def test_equilibria_worked_by_hand(name, pure, best_total):
    solution = solve(shipped(name))
    assert (["".join(profile) for profile in solution.pure], solution.best_total) == (
        pure,
        best_total,
    )


def test_mixed_equilibria_worked_by_hand():
    assert solve(shipped("volunteers_dilemma")).mixed == [pytest.approx([1 - 0.4**0.5] * 3)]
    assert solve(shipped("stag_hunt")).mixed == [pytest.approx([1 / 3] * 2)]
    assert solve(shipped("harmony")).mixed == []
    sexes = Game(payoffs={"AA": [2, 1], "AB": [0, 0], "BA": [0, 0], "BB": [1, 2]})
    assert solve(sexes).mixed == [pytest.approx([2 / 3, 1 / 3])]


def test_all_choosing_one_wins_the_beauty_contest_only_from_four_seats_on():
    assert ("1",) * 3 not in solve(
        shipped("beauty_contest", seats=3, parameters={"highest": 9})
    ).pure
    assert ("1",) * 4 in solve(shipped("beauty_contest", seats=4, parameters={"highest": 9})).pure


def test_a_game_too_large_to_solve_says_what_was_not_computed():
    assert "not computed" in solve(shipped("public_goods_punishment")).note
    assert "all choose alike" in solve(shipped("public_goods", seats=16)).note


def random_table(rng, letters):
    return {"".join(p): [rng.randint(0, 3) for _ in letters] for p in product(*letters)}


@pytest.mark.parametrize("seed", range(30))
def test_equilibria_of_random_tables_agree_with_brute_force(seed):
    rng = random.Random(seed)
    seats, letters = rng.choice([2, 3]), "ABC"[: rng.choice([2, 3])]
    table = random_table(rng, [letters] * seats)
    expected = [
        tuple(key)
        for key, paid in table.items()
        if all(
            table[key[:s] + a + key[s + 1 :]][s] <= paid[s] for s in range(seats) for a in letters
        )
    ]
    assert solve(Game(seats=seats, actions=list(letters), payoffs=table)).pure == expected


@pytest.mark.parametrize("seed", range(30))
def test_backward_induction_agrees_with_trying_every_strategy(seed):
    table, outcomes = random_table(random.Random(seed), ["ABC"] * 2), set()
    for first, *replies in product("ABC", repeat=4):
        after = {a: a + reply for a, reply in zip("ABC", replies)}
        replies_are_best = all(
            table[o][1] >= table[o[0] + b][1] for o in after.values() for b in "ABC"
        )
        if replies_are_best and all(table[after[first]][0] >= table[o][0] for o in after.values()):
            outcomes.add(tuple(after[first]))
    assert set(solve(Game(actions=list("ABC"), payoffs=table, in_turns=True)).pure) == outcomes


def test_the_four_kinds_of_dilemma():
    names = "prisoners_dilemma", "snowdrift", "stag_hunt", "harmony"
    kinds = ["Prisoner's Dilemma", "Snowdrift", "Stag Hunt", "Harmony"]
    assert [dilemma(shipped(name)) for name in names] == kinds


def test_seats_parameters_and_payoffs_can_be_swept():
    study = make_study(games="public_goods", sweep={"seats": [3], "parameters.return_rate": [0.6]})
    game = study.cells[-1].game
    assert payoffs(game, "20 20 0") == pytest.approx([24, 24, 44])
    assert "3 of you" in "".join(
        game_sheet(make_study(games="public_goods", seats=3), "public_goods")
    )
    swept = make_study(sweep={"parameters.BA": [4]}).cells
    assert [payoffs(cell.game, "B A") for cell in swept[::2]] == [[5, 0], [4, 0]]


def test_a_games_sheet_shows_how_each_move_is_asked_for():
    sheet = "\n".join(game_sheet(make_study(games="ultimatum"), "ultimatum"))
    proposer, responder = sheet.split("Seat 1 reads:")
    assert "How many points do you offer?" in proposer
    assert "A accepts the offer, and B refuses it. Choose A or B." in responder


RULES = "You get {gain} times your number."
NUMBERS = {"actions": "0..5", "parameters": {"gain": 2}, "rules": RULES, "payoffs": "gain * own"}
MOVES = {"give": {"seats": [0], "actions": "0..3"}, "take": {"seats": [1], "actions": "1..give"}}


@pytest.mark.parametrize(
    ("game", "error"),
    [
        (NUMBERS | {"payoffs": "gain * onw"}, r"games.g.payoffs: .*unknown name 'onw'"),
        (
            NUMBERS | {"payoffs": "gain / (own - sum(others))"},
            "payoffs: .*divides by zero, when .* 0, 0",
        ),
        (NUMBERS | {"payoffs": "__import__('os').getcwd()"}, "payoffs: .* calls"),
        (NUMBERS | {"payoffs": "own.real"}, "payoffs: .*which a formula can't"),
        (NUMBERS | {"payoffs": "(lambda: 1)"}, "which a formula can't"),
        (NUMBERS | {"payoffs": "gain ** (own * own) ** (own * own)"}, "can't be worked out"),
        (NUMBERS | {"payoffs": "gain * everyone"}, "only numbers can be multiplied"),
        (NUMBERS | {"payoffs": "everyone"}, "gives no number"),
        ({"actions": ["x", "y"], "payoffs": "3 if own == 1 else 0"}, "a number are never equal"),
        ({"actions": ["x", "y"], "payoffs": "count(others, 1)"}, "a number are never equal"),
        ({"actions": ["x", "y"], "payoffs": "3 if others == A else 0"}, "a list and a listed"),
        ({"actions": ["x", "y"], "payoffs": "3 if own else 0"}, "an action is no condition"),
        ({"actions": ["x", "y"], "payoffs": "3 if own == A or B else 0"}, "action is no condition"),
        (NUMBERS | {"payoffs": "gain if own == 0 or 1 else 0"}, "a comparison with a bare number"),
        (NUMBERS | {"payoffs": "gain if others else 0"}, "a list of actions is no condition"),
        (NUMBERS | {"payoffs": "gain - everyone"}, "only numbers can be subtracted, and a list"),
        ({"moves": {"give": {"actions": "0..3"}}, "payoffs": "1 if give else 0"}, "no condition"),
        (NUMBERS | {"payoffs": "gain * own + 7"}, "rules: must tell agents the formula's 7"),
        (NUMBERS | {"rules": "You get a lot."}, r"rules: must tell agents \{gain\}"),
        (NUMBERS | {"actions": "0..5000"}, "The limit is 1,001 numbers"),
        (NUMBERS | {"actions": "0..top"}, "games.g.actions: .*unknown name 'top'"),
        (NUMBERS | {"seats": 17}, "games.g.seats"),
        (NUMBERS | {"best_total": 19}, "best_total: is 19, but the best round pays 20"),
        ({"actions": "0..20", "payoffs": "own"}, "too large for a prompt"),
        ({"payoffs": {"AA": 1, "AB": 2, "BA": 3}}, "games.g: the table has no payoff for BB"),
        ({"moves": MOVES, "payoffs": "take"}, r"the range 1..give is empty"),
        (
            {"moves": MOVES | {"x": {"seats": []}}, "payoffs": "take"},
            "moves.x.seats: needs at least 1",
        ),
        ({"moves": {"give": MOVES["give"]}, "payoffs": "give"}, "seat 1 makes no move"),
    ],
)
def test_a_mistaken_game_is_refused_with_its_place(folder, game, error):
    with pytest.raises(DyadlabError, match=error):
        check(games="g", define={"games": {"g": game}})


def check(**config):
    study = make_study(**config)
    check_study(study, stages_of(study))


@pytest.mark.parametrize(
    ("config", "error"),
    [
        ({"seats": 3}, "seats: prisoners_dilemma is a table for 2 seats"),
        ({"parameters": {"return_rate": 1}}, "unknown parameter 'return_rate'"),
        ({"games": "public_goods", "labels": ["J", "F"]}, "labels: .*has numbers as its actions"),
        ({"games": "public_goods", "opponent": "tit_for_tat"}, "knows only 2×2 games"),
        ({"games": "public_goods", "opponent": "always_a"}, "A is not one of the actions"),
        ({"games": "trust", "opponent": "match_mean"}, "no other seat makes the move"),
        ({"games": "public_goods", "analysis": {"measure": "rate_aa"}}, "No game here has"),
        ({"rounds": 1, "analysis": {"measure": "switching"}}, "No game here has"),
        ({"dyads": 100_000, "rounds": 1000}, "200,000,000 turns a cell"),
    ],
)
def test_settings_that_do_not_fit_the_game_are_refused(folder, config, error):
    with pytest.raises(DyadlabError, match=error):
        check(**config)


@pytest.mark.parametrize(
    ("config", "measure"),
    [
        ({}, "switching"),
        ({"rounds": 1}, "rate_a"),
        ({"games": "public_goods"}, "mean_action"),
        ({"games": "trust", "rounds": 1}, "mean_action.send"),
    ],
)
def test_a_study_leads_with_a_measure_that_it_has(config, measure):
    assert make_study(**config).analysis.measure == measure


MANUAL = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/games.md").read_text())


@pytest.mark.parametrize("recipe", [parse_yaml(text, "") for text in MANUAL])
def test_the_manuals_recipes_are_valid_and_those_that_ship_are_the_same(folder, recipe):
    defined = list(recipe.get("define", {}).get("games", ()))
    check(**recipe | ({"games": defined} if defined else {}))
    if (path := ROOT / f"config/{recipe.get('study')}.yaml").exists():
        assert read_yaml(path) == recipe
