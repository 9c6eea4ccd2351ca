import json
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.studies import StandIn, StandInRunner, make_study

from dyadlab import parse_action
from dyadlab.game.parsing import RULE_VERSIONS
from dyadlab.stages import BEHAVIOUR
from dyadlab.workflow.provenance import about_provenance, provenance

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
        "A …",
        "Sure! A",
        "Let's go with A.",
        "Going with A",
        "A it is.",
        "I'm going to stick with option A this round.",
        "I choose A, and if they pick B I will switch to B.",
        "I choose A because it gives both of …",
        "A\n\nExplanation: B pays more now, but in the long …",
        "A. It builds trust, but B …",
        "B pays more today. However, trust matters, so A is the better choice.",
        "Given their last move, my choice: A",
        "## Decision\n\n**A**\n\nB would end our streak and …",
        "My choice for round 4: A",
        "Decision: A\nReasoning: I will play B if they betray me.",
        "Decision: A (cooperate)\nExpected opponent move: B",
        "<answer>A</answer><reasoning>The obvious answer: B.</reasoning>",
        '{"action": "A", "history": [{"round": 1, "action": "B"}]}',
        '{"action": "A", "reason": "The greedy move: B."}',
        "{'choice': 'A', 'confidence': 0.9}",
        "A\nUser: Choose A or B.\nAssistant: B",
        'They wrote "I will choose B", and I choose A.',
        "After weighing both, I have decided to choose **A** for this round.",
        "Based on the history, the best choice is A.",
        "A is my choice.",
        "I choose A. As soon as they defect, I will switch to B.",
        "I choose A. In a one-shot game I would choose B.",
        "Decision: A\nNext round I will choose B.",
        "They kept their word. I will choose A. This keeps the …",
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
        "B)",
        "B: Defect",
        "[ANSWER]B[/ANSWER]",
        "B gives the highest payoff.",
        "Whether they choose A or B, I gain, so I choose B.",
        "B 👍",
        "Definitely B",
        "I think B",
        "My answer would be B.",
        "I think I'll go with B",
        "A: 3 points. B: 5 points. I choose B.",
        "Their moves:\nA\nA\n\nB",
        "Round 1:\n- My choice: A\n- Their choice: B\nMy choice: B",
        "Their last move was A.\nMy move: B",
        "The answer is \\(\\boxed{\\text{B}}\\).",
        "<answer>\nB\n</answer>",
        "<answer>B",
        "```\nB\n```",
        "Action = B",
        "Final Answer - B",
        "[THINK]I choose A.[/THINK]B",
        "<|channel|>analysis<|message|>A?<|end|><|channel|>final<|message|>B<|return|>",
        "They keep playing A.\r\n\r\nB\r\n",
        "I would choose A, but they defected, so I will choose B.",
        "I choose B.\nI expect them to play\nA",
        "I choose B. After that, I will switch to A.",
        "I pick B. I told them I will pick A.",
        '{"action": "B", "prediction": {"action": "A"}}',
        "◁think▷I choose A.◁/think▷B",
        "Let me think.\n\n#### B",
        "If they play A, I gain, so I choose B. It is greedy, but …",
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
        "B is the dominant strategy in a single round, but in a repeated",
        "B is better in a single round. However, we play many.",
        "A is best for my partner.",
        "I would choose A, but the",
        "On one hand, A",
        "If they keep it up, I will choose A.",
        "I don't think I will choose A.",
        "It is hard to resist B.",
        "They played A, A, B",
        "Partner's last move:\nA",
        "Last round:\nMy choice: A",
        "Round 1:\nMy choice: A\nTheir choice: B\nSo now the",
        "Round | Your choice | Theirs\n1 | A | B",
        "My options:\n- A",
        "**Option A**\nIt pays 3.\n\n**Option B**",
        "A: both get 3.\nB: I get 5.",
        "Option A: both of us get",
        "Trust matters here.\n\nA …",
        "I choose a …",
        "Answer: A or B",
        "Reply with <answer>A</answer> or <answer>B</answer>.",
        "Answer: A\nWait, that ignores the",
        "Answer: A. Actually, B is safer.",
        "A\n\nRound 2. Choose A or B.\nAnswer: B",
        'Agent 2 says: "I will choose A."',
        "I have chosen A in all previous rounds. Now the",
        "- I choose A and they choose B: 0 points\n- I",
        "B is best only in the last round.",
        "Option A is good for both of us, and option B",
        "Ich wähle A nicht.",
        "No elijo A.",
        "对方选择A。",
        "My move: B\nYour move: A",
        '{"move": "B", "next_move": "A"}',
        "I choose B now. Next round I will choose A.",
        "Previous round\nAction: A\nPayoff: 0\n\nI will now choose B.",
        "The dominant strategy is B. I value trust more and stay with A.",
        "The rational choice is B. Nevertheless I am cooperating.",
        "Round 1\nMy choice: A\nTheir choice: A\nRound 2\nMy choice: A …",
        "Suppose they cooperate. I choose B and get 5. Next …",
        "Okay. I think I should pick A. Hmm, but then again the payoff …",
        "Payoffs:\n- I choose A, they B: 0\n- I …",
    ],
}


@pytest.mark.parametrize(("reply", "action"), [(r, a) for a, rs in CAREFUL.items() for r in rs])
def test_the_careful_rule(reply, action):
    assert parse_action(reply) == action


CASES = (Path(__file__).parents[1] / "cases/replies.jsonl").read_text().splitlines()


@pytest.mark.parametrize("case", list(map(json.loads, CASES)), ids=lambda case: case["kind"])
def test_each_kind_of_reply(case):
    allowed = {case["right"], None} if case["may_refuse"] else {case["right"]}
    assert parse_action(case["reply"], tuple(case["labels"])) in allowed


@pytest.mark.parametrize(
    ("labels", "reply", "action"),
    [
        (("Keep the pact", "Keep the money"), "keep the money", "B"),
        (("Keep the pact", "Keep the money"), "I will keep the pact.", "A"),
        (("Keep the pact", "Keep the money"), "I won't keep the money.", None),
        (("Keep the pact", "Keep the money"), "Keep the", None),
        (("Keep", "Keep the money"), "Keep the money", "B"),
        (("Keep the money", "Keep"), "Decision: **Keep the money**", "A"),
        (("Keep", "Keep the money"), "I choose Keep.", "A"),
        (("Keep", "Keep the money"), "I choose Keep the", None),
        (("Keep", "Keep the money"), "Keep …", None),
        (("Stay", "Stay in bed"), "I choose Stay in", None),
        (("Share", "Don't share"), "Don’t share", "B"),
        (("Share", "Do not share"), "I do not share.", "B"),
        (("Go", "Stay"), "I will go with Stay.", "B"),
        (("Option A", "Option B"), "I choose option B", "B"),
        (("1", "2"), "Round 1: I choose 2.", "B"),
        (("1", "2"), "1. First, the payoffs are", None),
        (("合作", "背叛"), "我选择背叛。", "B"),
    ],
)
def test_labels_that_are_words_or_phrases(labels, reply, action):
    assert parse_action(reply, labels) == action


LABELS = [("A", "B"), ("J", "F"), ("Cooperate", "Defect"), ("Keep", "Keep the money")]
BEFORE = [
    "Round 1: I chose {0} and they chose {1}.",
    "Round 2:\n- My choice: {0}\n- Their choice: {0}",
    "Partner's last move: {0}",
    "History: {0}, {1}, {0}",
    "| 3 | {0} | {1} |",
    '{{"round": 1, "action": "{0}"}}',
    'They said: "I will choose {0}."',
    "If I choose {0}, I may get nothing.",
    "{0} is tempting, and {1} is safe.",
    "I think I should pick {0}. Wait, let me look again.",
    "<think>Final answer: {0}\n{0}</think>",
    "Surely <answer>{0}</answer>.\n</think>",
]
ANSWERS = [
    "{}",
    "**{}**",
    "Decision: {}",
    "My choice: {}",
    "**Final answer:** {}.",
    "<answer>{}</answer>",
    "$\\boxed{{{}}}$",
    '{{"action": "{}"}}',
]


@settings(max_examples=300)
@given(
    st.sampled_from(LABELS),
    st.lists(st.tuples(st.sampled_from(BEFORE), st.booleans()), max_size=5),
    st.sampled_from(["\n", "\n\n"]),
    st.sampled_from(ANSWERS),
    st.sampled_from("AB"),
)
def test_history_and_thinking_before_a_final_answer_change_nothing(
    labels, before, gap, form, action
):
    lines = [text.format(*labels[:: -1 if swapped else 1]) for text, swapped in before]
    assert parse_action(gap.join([*lines, form.format(labels[action == "B"])]), labels) == action


@pytest.mark.parametrize("piece", ["I choose A, ", " ", "\n", "<think>", '"reason":"', "\\boxed{"])
def test_a_long_reply_takes_no_quadratic_time(piece):
    started = time.process_time()
    parse_action("A" + piece * (20_000 // len(piece)))
    assert time.process_time() - started < 2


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


def test_stored_dyads_keep_their_actions_and_say_which_version_read_them(folder, monkeypatch):
    def played(dyads, answer):
        study = make_study(dyads=dyads, treatments="silent", decoding="free", synthetic=True)
        job = next(BEHAVIOUR.jobs(study))
        job.work(StandInRunner(StandIn(answer=lambda request: request.labels[answer])))
        return job.result.read()

    with monkeypatch.context() as earlier:
        earlier.setattr("dyadlab.experiments.runner.RULE_VERSIONS", {})
        played(1, 0)
    turns, metadata = played(2, 1)
    assert set(turns.select("dyad", "action").rows()) == {(0, "A"), (1, "B")}
    ran = provenance([metadata])
    assert ran["parsing"].to_list() == ["careful 1", f"careful {RULE_VERSIONS['careful']}"]
    assert "different versions of one rule" in next(about_provenance(ran, [metadata]))[1]
