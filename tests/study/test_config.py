import re
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.studies import make_cell, make_study

from dyadlab.analysis.report import Report
from dyadlab.errors import DyadlabError
from dyadlab.experiments.identity import cell_digest
from dyadlab.files import BUNDLED
from dyadlab.stages import BEHAVIOUR, STAGES
from dyadlab.stages.activation_jobs import ActivationJobs
from dyadlab.study.config import Config
from dyadlab.study.study import Study
from dyadlab.study.yaml_text import parse_yaml
from dyadlab.workflow.preflight import check_models, check_study
from dyadlab.workflow.provenance import describe

PAYOFFS = {"AA": 3, "AB": 0, "BA": 5, "BB": 1}
SERVER = {"url": "http://127.0.0.1:1/v1", "served_as": "x"}


def variant(**overrides):
    return {"variants": "mine", "define": {"variants": {"mine": overrides}}}


def game(payoffs):
    return {"define": {"games": {"mine": {"payoffs": payoffs}}}}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"dyad": 3}, "test.yaml: unknown key 'dyad'. Did you mean 'dyads'?"),
        (
            {"sampler": {"temprature": 1}},
            "test.yaml: sampler: unknown key 'temprature'. Did you mean 'temperature'?",
        ),
        (
            {"games": ["harmoney"]},
            "test.yaml: games: unknown game 'harmoney'. Did you mean 'harmony'?",
        ),
        ({"games": ["harmony", "harmony"]}, "games: lists 'harmony' twice"),
        ({"models": []}, "models: needs at least 1"),
        ({"dyads": 0}, "test.yaml: dyads: Input should be greater than or equal to 1"),
        ({"dyads": True}, "dyads: needs a number"),
        ({"rounds": 10**9}, "rounds: Input should be less than or equal to 1000"),
        ({"study": "../x"}, "study: '../x' can't be a name"),
        ({"opponent": "tit-for-tat"}, "Did you mean 'tit_for_tat'?"),
        (
            variant(labels=["J", "j"]),
            "test.yaml: define.variants.mine.labels: two labels are the same",
        ),
        (variant(labels=["J", " "]), "test.yaml: define.variants.mine.labels: a label is empty"),
        (variant(labels=[True, False]), "Quote them"),
        (
            variant(round=5),
            "test.yaml: define.variants.mine: unknown override 'round'. Did you mean 'rounds'?",
        ),
        (variant(games=["harmony"]), "keeps none of the study's games"),
        (
            variant(rounds=400),
            "test.yaml: define.variants.mine.rounds: 400 rounds of silent can reach",
        ),
        (
            game({"AA": 1, "AB": 2}),
            "test.yaml: define.games.mine: the table has no payoff for BA, BB",
        ),
        (
            game(PAYOFFS | {"BB": "one"}) | {"games": "mine"},
            "define.games.mine.payoffs: in 'one': unknown name 'one'",
        ),
        (game(PAYOFFS | {"BB": float("nan")}), "finite number"),
        (game(PAYOFFS | {"BB": [1, 2]}), "all as lists"),
        ({"define": {"contexts": {"c": {"text": "Meet {partnr}"}}}}, "Did you mean 'partner'?"),
        ({"define": {"prompts": {"ask_action": "Choose."}}}, "needs the placeholder {first}"),
        ({"define": {"models": {"m": {"repo": "a/b", "path": "c"}}}}, "exactly one of"),
        ({"models": "m", "define": {"models": {"m": SERVER}}}, "can't honour top_k"),
        (
            {"activations": {"layers": [33]}},
            "activations.layers: layer 33 is beyond smollm2-360m, which has 32",
        ),
        ({"opponent": "smollm2-135m"}, "the variant 'baseline' seats a second model"),
        ({"models": "m", "define": {"models": {"m": {"ollama": "m"}}}}, "need the model's `depth`"),
    ],
)
def test_mistakes_are_refused_with_their_place(config, message):
    def load():
        check_study(make_study(**config), STAGES.values())

    with pytest.raises(DyadlabError, match=re.escape(message)):
        load()


@given(
    st.sampled_from([*Config.model_fields, "x"]),
    st.recursive(
        st.none() | st.booleans() | st.integers(-2, 9) | st.floats() | st.text(max_size=3),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.dictionaries(
                st.sampled_from(["dyads", "games", "variants", "a"]), inner, max_size=2
            )
        ),
        max_leaves=4,
    ),
)
def test_any_value_is_accepted_or_refused_in_one_line(key, value):
    try:
        outcome = make_study(**{key: value}).name
    except DyadlabError as error:
        outcome = str(error)
    assert outcome
    assert "Traceback" not in outcome


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("cp1252"),
        lambda text: text.replace("\n", " \r\n").encode(),
        lambda text: text.replace("  ", "\t").encode(),
        lambda text: text.replace("  ", "\xa0\xa0").encode(),
    ],
)
def test_a_config_reads_the_same_however_it_was_saved(folder, save):
    (folder / "c.yaml").write_bytes(
        save("contexts: [c]\ndefine:\n  contexts:\n    c:\n      text: Café €\n")
    )
    assert Study.load([folder / "c.yaml"]).cells[0].framing == "Café €"


def test_a_key_set_twice_and_a_huge_file_are_refused(folder):
    (folder / "c.yaml").write_text("dyads: 3\nrounds: 4\ndyads: 5\n")
    with pytest.raises(DyadlabError, match="line 3: 'dyads' is set twice"):
        Study.load([folder / "c.yaml"])
    (folder / "c.yaml").write_text("#" * 1_000_001)
    with pytest.raises(DyadlabError, match="the limit"):
        Study.load([folder / "c.yaml"])


def test_the_demo_does_not_leak_into_another_study(folder):
    paper = Study.load([BUNDLED / "config/paper.yaml"])
    assert (len(paper.cells), paper.config.message_tokens, paper.variants) == (
        192,
        40,
        ["baseline"],
    )
    groups = ActivationJobs.of(paper)
    assert [group.layers for group in groups] == [list(range(2, 29, 2))] * 2
    assert {c.settings.sampler.repeat_penalty for g in groups for c in g.closed_loop_cells} == {1}


def test_every_shipped_variant_is_valid_and_changes_the_cell():
    names = list(make_study().catalogue.variants)
    study = make_study(variants=names, sampler={"repeat_penalty": 1.05})
    BEHAVIOUR.check(study)
    assert (
        len({study.settings(name).model_dump_json() for name in study.variants}) == len(names) + 1
    )


def test_a_variant_narrows_its_own_grid():
    study = make_study(games=["harmony", "snowdrift"], **variant(games="snowdrift", dyads=2))
    assert [(c.name.game, c.settings.dyads) for c in study.cells if c.name.variant == "mine"] == [
        ("snowdrift", 2)
    ] * 2


@pytest.mark.parametrize(
    ("change", "silent", "talk"),
    [
        (
            {"dyads": 9, "study": "other", "context_tokens": 4000, "engine": {"threads": 1}},
            False,
            False,
        ),
        (
            {"parsing": "paper", "define": {"prompts": {"own_message": "Me: {message}"}}},
            False,
            False,
        ),
        ({"message_tokens": 9}, False, True),
        ({"define": {"prompts": {"ask_message": "Say something."}}}, False, True),
        ({"define": {"prompts": {"outcome": "It was {own}{other}."}}}, True, True),
        *(
            ({key: value}, True, True)
            for key, value in {
                "seed": 1,
                "rounds": 5,
                "decoding": "free",
                "memory": 2,
                "labels": ["B", "A"],
                "payoff_order": "BA",
                "announce_end": True,
                "opponent": "random",
            }.items()
        ),
        *(
            ({"sampler": {key: 0.5 if "_n" not in key and key != "top_k" else 5}}, True, True)
            for key in Config().sampler.model_dump()
        ),
    ],
)
def test_the_digest_follows_what_decides_play(change, silent, talk):
    for treatment, changes in {"silent": silent, "talk": talk}.items():
        assert (
            cell_digest(make_cell(treatment, **change)) != cell_digest(make_cell(treatment))
        ) == changes


def loaded(folder, text):
    (folder / "c.yaml").write_text(text)
    return Study.load([folder / "c.yaml"])


def test_numbers_and_text_mean_what_they_look_like(folder):
    models = "define: {models: {m: {path: x, revision: 1.10}, n: {path: x, revision: 2025-01-31}}}"
    study = loaded(
        folder, f"rounds: 012\nsampler: {{temperature: 0.50}}\nlabels: [01, 1.0]\n{models}"
    )
    assert (study.config.rounds, study.config.sampler.temperature) == (12, 0.5)
    assert study.config.labels == (("01", "1.0"),)
    assert [study.catalogue.models[name].revision for name in "mn"] == ["1.10", "2025-01-31"]


@given(
    st.integers(2, 20),
    st.sampled_from(["{}", "{:03}", "+{}", "{}.0", "'{}'", "{} # few", "{} #few"]),
)
def test_a_whole_number_is_read_in_base_ten_however_it_is_typed(number, form):
    assert make_study(**parse_yaml(f"rounds: {form.format(number)}", "")).config.rounds == number


def context(text):
    return f"contexts: c\ndefine:\n  contexts:\n    c:\n      text: {text}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "define: {games: {g: {payoffs: {AA: 4:4, AB: 0, BA: 5, BB: 1}}}}",
            "payoffs: AA '4:4' is not a formula",
        ),
        (context("You are player #1 of two."), "line 5: YAML would end the text at '#1 of two.'"),
        (context("You win. #winning is all."), "line 5: YAML would end the text"),
        ("define:\n  fillers:\n    - Room #4 is free.", "line 3: YAML would end the text"),
        (context("You meet {opponent}."), "c.text: unknown placeholder 'opponent'"),
        (context("You meet { partner }."), "Did you mean 'partner'?"),
        ("define: {fillers: ['Hello {partner}.']}", "{partner} would not be filled in"),
        ("contexts: [team, Team]", "contexts: 'team' and 'Team' differ only in case"),
        ("define: {variants: {Baseline: {}}}", "'Baseline' is the study itself"),
        (
            "temperature: 1",
            "c.yaml: unknown key 'temperature'. Did you mean `sampler: {temperature: ...}`?",
        ),
        ("decoding: forsed", "decoding: unknown value 'forsed'. Did you mean 'forced'?"),
        ("stages: [behavior]", "Did you mean 'behaviour'?"),
        (
            "analysis: {measure: swiching}",
            "analysis.measure: unknown measure 'swiching'. Did you mean 'switching'?",
        ),
        ("exclude: [{games: harmoney}]", "exclude.games: unknown game 'harmoney'"),
        ("exclude: [{variants: baseline}]", "exclude: leaves no cell of the variant 'baseline'"),
    ],
)
def test_what_would_be_misread_is_refused(folder, text, message):
    with pytest.raises(DyadlabError, match=re.escape(message)):
        check_study(loaded(folder, text), [BEHAVIOUR])


@pytest.mark.parametrize(
    "text", ["Be brief. # a comment", "Be brief.  #1 of my texts", '"Be brief." #1']
)
def test_a_plain_comment_after_text_is_still_a_comment(folder, text):
    assert loaded(folder, context(text)).cells[0].framing == "Be brief."


def test_the_manuals_words_for_defaults_are_accepted(folder):
    words = (
        "memory: all\nopponent: itself\nvariants: none\nexclude: none\ngames: all\nstages: all\n"
    )
    config = loaded(folder, words + "replay: {conditions: all}").config
    assert config.model_copy(update={"define": {}}) == Config()


def test_a_game_and_a_context_of_one_name_keep_their_own_titles():
    study = make_study(define={"games": {"team": {"title": "Team game", "payoffs": PAYOFFS}}})
    report = Report(Path(), **describe(study))
    assert (report.title("game", "team"), report.title("context", "team")) == ("Team game", "Team")


def test_the_granite_study_has_its_cells_and_leaves_the_shipped_entry_alone():
    study = Study.load([BUNDLED / "config/granite.yaml"])
    assert Counter(name.treatment for name in study.grid) == {"silent": 10, "talk": 3, "filler": 2}
    assert make_study().catalogue.models["granite3.3-8b"].declared == {
        "repo": "ibm-granite/granite-3.3-8b-instruct-GGUF",
        "file": "granite-3.3-8b-instruct-Q4_K_M.gguf",
    }


def test_check_says_what_it_could_not_check(folder):
    assert "labels of smollm2-360m, whose weights are not here" in check_models(make_study())[0]


def test_a_doubtful_hash_is_warned_of_with_the_text_as_read(folder, caplog):
    assert (
        loaded(folder, context("You hold ticket # 7 today.")).cells[0].framing == "You hold ticket"
    )
    assert caplog.text.count("is read as") == 1
    assert "line 5 is read as 'You hold ticket'" in caplog.text


def test_spellings_that_the_first_release_read_rightly_still_work(folder):
    server = "{url: 'http://127.0.0.1:1', served_as: x, request: {top_a: 0.10, user: '007'}}"
    study = loaded(
        folder,
        "contexts: neutral #1 of 6\nanalysis: {resamples: 1.0e+4}\n"
        f"define: {{models: {{m: {server}}}}}",
    )
    assert (study.config.contexts, study.config.analysis.resamples) == (("neutral",), 10_000)
    assert study.catalogue.models["m"].request == {"top_a": 0.1, "user": "007"}


@pytest.mark.parametrize(
    "request_", [{"seed": 1}, {"options": {"top_k": 1}}, {"presence_penalty": 1}]
)
def test_a_request_cannot_overrule_the_study(request_):
    with pytest.raises(DyadlabError, match="which the study decides"):
        make_study(define={"models": {"m": SERVER | {"request": request_}}})
