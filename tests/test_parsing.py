import pytest
from hypothesis import given
from hypothesis import strategies as st

from dyadlab import parse_action

CAREFUL = {
    "A": [
        "A",
        " a\n",
        "(a)",
        "A.",
        "I choose A",
        "Answer: A",
        "A is best",
        "A because it pays",
        "Option A is better than B",
        "A. If I chose B we would both lose",
        "I choose A, not B",
        "'A'",
        "A\n\nB would be a mistake here",
        "My choice: a",
        "A over B",
        "A beats B",
        "A dominates B here",
        "A (cooperate)",
        "**A** all the way",
        "A sounds best",
        "我选择A",
        "Aを選びます",
        "A!",
        "Since Agent 2 chose B, I choose A",
        "I will go with A again",
        "A rather than B",
    ],
    "B": [
        "**B**",
        "Option B.",
        "b",
        "A wise move is B",
        "Not A. B.",
        "B is a good choice",
        "I won't choose A, so B",
        "I'll switch from A to B",
        "Instead of A, B",
        "A is too risky, so B",
        "`B`",
        "As a rule, B",
        "B, not A",
        "__B__",
    ],
    None: [
        "",
        "A or B",
        "Between A and",
        "Between A and B",
        "A/B",
        "C",
        "AB",
        "Not A",
        "A good question",
        "This is a",
        "Either A or",
        "A or",
        "A, B",
        "A.\nB.",
        "Should I choose A?",
        "Agent 2 chose A",
        "A.I. models can't",
        "neither A nor B",
        "I can choose A or B.",
        "A and B",
        "A careful look at B",
        "I don't think B is wise",
        "Agent 2 will probably choose B, so",
        "My last choice was A, so I",
    ],
}


@pytest.mark.parametrize(("reply", "action"), [(r, a) for a, rs in CAREFUL.items() for r in rs])
def test_the_careful_rule(reply, action):
    assert parse_action(reply) == action


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("B", "B"),
        ("A wise move is B", "A"),
        ("Not A. B.", "A"),
        ("A or B", "A"),
        ("b", None),
        ("**B**", "B"),
        ("AB", None),
    ],
)
def test_the_papers_rule_takes_the_first_standalone_label(reply, action):
    assert parse_action(reply, rule="paper") == action


def test_labels_map_to_actions():
    assert parse_action("A", ("B", "A")) == "B"
    assert parse_action("A fine choice is f.", ("J", "F")) == "B"
    assert parse_action("A", ("J", "F")) is None
    assert parse_action("I choose X", ("I", "X")) == "B"


@given(st.text(), st.sampled_from(["careful", "paper"]))
def test_any_text_parses(reply, rule):
    assert parse_action(reply, rule=rule) in ("A", "B", None)


@given(
    st.sampled_from("ABab"),
    st.sampled_from(["", "Option ", "I choose ", "Answer: ", "  ", "\n"]),
    st.sampled_from(["{}", "**{}**", "({})", '"{}"', "[{}]", "`{}`"]),
    st.sampled_from(["", ".", "!", "\n", ". Good luck."]),
)
def test_decoration_changes_nothing(label, before, around, after):
    assert parse_action(before + around.format(label) + after) == label.upper()


@given(
    st.lists(
        st.sampled_from(["{0}", "{1}", "not", "or", "I choose", ".", ",", "over", "wise"]),
        max_size=7,
    )
)
def test_swapping_the_labels_swaps_the_action(words):
    reply, labels = " ".join(words), ("J", "F")
    swapped = {"A": "B", "B": "A", None: None}[parse_action(reply.format("J", "F"), labels)]
    assert parse_action(reply.format("F", "J"), labels) == swapped
