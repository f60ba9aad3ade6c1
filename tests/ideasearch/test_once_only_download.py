import pytest
from django.db import OperationalError

from portal import blobs
from tests.fakes import idea_database
from tests.ideasearch.conftest import look


def test_a_download_outlives_a_database_that_is_away_when_it_arrives(launched, station, monkeypatch):
    def away(source):
        raise OperationalError

    run, job = launched
    idea_database.succeed(station, job, 4)
    with monkeypatch.context() as patch:
        patch.setattr(blobs, "put", away)
        with pytest.raises(OperationalError):
            look(run)

    assert (look(run).state, run.candidate_count) == ("completed", 4)
