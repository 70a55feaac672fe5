import pytest

from tests.support.taste import Team


@pytest.fixture
def team(database, settings):
    return Team(database, settings)
