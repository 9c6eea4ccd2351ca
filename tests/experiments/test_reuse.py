"""A second study takes its pilot's dyads only when it asks for them."""

import shutil

import pytest
from support.studies import StandIn, StandInRunner, make_study

from dyadlab.errors import DyadlabError
from dyadlab.experiments.store import STORE, recover_cell
from dyadlab.stages import BEHAVIOUR

pytestmark = pytest.mark.usefixtures("folder")


def study_named(name, **config):
    """Make a study that is synthetic, so that no dyad is asked for a check of its labels."""
    defaults = {"study": name, "treatments": "silent", "dyads": 4, "synthetic": True}
    return make_study(**defaults | config)


def play(study, p_a=0.5):
    """The dyads that had to be played, and the cell's turns."""
    BEHAVIOUR.check(study)
    (job,), engine = BEHAVIOUR.jobs(study), StandIn(lambda _: p_a)
    job.work(StandInRunner(engine))
    return {request.place.dyad for request in engine.requests}, job.result.read()[0]


@pytest.mark.parametrize("deleted", ["nothing", "results/pilot", STORE])
def test_a_second_study_stops_until_it_has_a_seed_of_its_own(deleted):
    play(study_named("pilot"))
    shutil.rmtree(deleted, ignore_errors=True)
    with pytest.raises(DyadlabError, match=r"the very dyads that 'pilot' has played.*`seed`"):
        BEHAVIOUR.check(study_named("main", dyads=8))
    assert len(play(study_named("main", dyads=8, seed=1))[0]) == 8


def test_with_reuse_it_plays_only_the_further_dyads_and_both_studies_go_on():
    _, pilot = play(study_named("pilot"))
    played, main = play(study_named("main", dyads=6, reuse=True))
    assert played == {4, 5}
    assert main.head(len(pilot)).equals(pilot)
    assert not play(study_named("pilot"))[0]


def test_two_studies_with_other_dyads_under_one_digest_each_keep_their_own():
    _, first = play(study_named("first"), p_a=1)
    shutil.move("results", "elsewhere")
    _, second = play(study_named("second"), p_a=0)
    shutil.move("elsewhere/first", "results/first")
    shutil.rmtree(STORE)
    for name in ("first", "second"):
        (cell,) = BEHAVIOUR.results(study_named(name))
        recover_cell(cell.path, name)
        cell.path.unlink()
    assert not first.equals(second)
    assert play(study_named("first"))[1].equals(first)
    assert play(study_named("second"))[1].equals(second)
