import pytest

from torchgp import Search, Settings

SMALL = {"population_size": 60, "guided_sites": 8, "library_size": 100, "invented_terms": 40}


@pytest.fixture
def search():
    """Makes a small search."""

    def search(problem, **settings):
        return Search(problem, Settings(**SMALL | {"seed": 0, "n_jobs": 1} | settings))

    return search


@pytest.fixture
def fit(search):
    """Runs a small search, and gives its result."""

    def fit(problem, generations=8, **settings):
        made = search(problem, generations=generations, **settings)
        for _ in made:
            pass
        return made.result()

    return fit
