import pytest

from tests.clusters import Cluster, private_network


@pytest.fixture
def cluster():
    made = []
    with private_network() as holder:
        yield lambda *names: made.append(Cluster(holder, *names)) or made[-1]
        for each in made:
            each.codes(seconds=0)
