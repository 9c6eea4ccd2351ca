"""`single_sentence`: where a sentence ends, and that a message ends there."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.studies import StandIn, make_cell, play_cell, text_of
from support.tiny_models import write_leaning_model

from dyadlab.engines.memory import Machine
from dyadlab.game.sentences import first_sentence
from dyadlab.models.opening import llama_engine

# The first sentence, and what follows it.
SENTENCES = [
    ("I choose A.", " Let us both."),
    ("I trust Agent 2.", ' Agent 2 says: "Agreed."'),
    ('"Let us pick A."', " Choose A or B."),
    ("\"Let's keep 'A'.\"", " A"),
    ('"Let us pick A"', ' Agent 2 says: "Yes"'),
    ("“Pick A!”", " (waits)"),
    ('"A" is my choice.', " Yours?"),
    ('You said "Pick A. Trust me." and I did.', " So."),
    ('You said "Trust me."', " I did."),
    ('"Shall we?" is all I ask.', " Well?"),
    ("Shall we pick A?!", " yes"),
    ("**Pick A.**", " Now."),
    ("We get 3.5 points, or .5 more.", " Good."),
    ("See example.org for more.", " Bye."),
    ("Dr. Lee prefers A vs. B, e.g. Round 2.", " Yes."),
    ("The U.S. Senate picks No. 1 today.", " Yes."),
    ("No.", " Pick B."),
    ("1. Pick A.", " 2. Win."),
    ("Well... maybe A (it pays. Really) is best.", " Yes."),
    ("Wir wählen z. B. A.", " Gut."),
    ("„Wähle A.“", " Gut."),
    ("« Choisis A ! »", " Bien."),
    ("Выбираю А.", " Ты тоже."),
    ("Let us pick A", "\n\nAgent 2: fine"),
    ("Dear Agent 2,\n\nLet us pick A.", "\nBest"),
    ("我们都选A吧。", "你觉得呢？"),
    ("我们得3.5分!", "好吗"),
    ("「Aにしよう。」", "相手は言った。"),
    ("彼は「はい。」と言った。", "次です。"),
    ("मैं A चुनूँगा।", " आप भी।"),
    ("هل نختار A؟", " نعم."),
]


@pytest.mark.parametrize(("sentence", "rest"), SENTENCES)
def test_a_sentence_ends_once_something_follows_it(sentence, rest):
    assert first_sentence(sentence + rest) == sentence
    assert first_sentence(f" \n{sentence}{rest}") == sentence
    assert first_sentence(sentence) is None


@pytest.mark.parametrize(
    ("text", "sentence"),
    [('"Pick A. Trust me."', '"Pick A."'), ("「Aにしよう。いいね。」", "「Aにしよう。」")],
)
def test_quotation_marks_around_the_message_are_closed(text, sentence):
    assert first_sentence(text) == sentence


PIECES = [*"Aa3.!?\"“”「」()。我, \n'*", "Dr", "e.g", "No", "go"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_stopping_early_gives_the_sentence_of_the_whole_text(text):
    """So a local model, which is stopped, and a server, which is not, send the same message."""
    early = (first_sentence(text[:end]) for end in range(len(text) + 1))
    assert next(filter(None, early), None) == first_sentence(text)


def test_both_chats_and_the_turns_hold_just_the_sentence():
    engine = StandIn(message=lambda request: '"Pick A." Agent 2 says: "Never."')
    turns = play_cell(make_cell(single_sentence=True), engine)
    assert {(turn.message, turn.message_seen) for turn in turns} == {('"Pick A."', '"Pick A."')}
    assert text_of(engine.requests[-1]).count("Pick A.") == 8
    assert not any("Never" in text_of(request) for request in engine.requests)


def test_a_local_model_is_stopped_there_and_writes_the_same_up_to_there(tmp_path):
    path = write_leaning_model(tmp_path / "wordy.gguf", ["ĠYou", "ĠIf", "."], lead=8)
    messages, generated = {}, {}
    for single in (False, True):
        cell = make_cell(single_sentence=single, rounds=2, message_tokens=30)
        engine = llama_engine("wordy", path, cell.settings, Machine())
        messages[single] = [turn for turn in play_cell(cell, engine) if turn.round == 1]
        generated[single] = engine.provenance()["tokens"]["generated"]
    assert all(turn.message_truncated for turn in messages[False])
    assert not any(turn.message_truncated for turn in messages[True])
    assert [turn.message for turn in messages[True]] == [
        first_sentence(turn.message) for turn in messages[False]
    ]
    assert generated[True] < generated[False] / 2
