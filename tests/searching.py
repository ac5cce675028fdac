"""Small searches, which a number of generations limits."""

from torchgp import Search, Settings

SMALL = {"population_size": 80, "guided_sites": 24, "library_size": 200, "invented_terms": 100}


def search(problem, generations=12, **settings):
    """A finished `Search`."""
    given = SMALL | {"seed": 0, "n_jobs": 1, "generations": generations} | settings
    found = Search(problem, Settings(**given))
    for _ in found:
        pass
    return found


def best(problem, generations=12, **settings):
    return search(problem, generations, **settings).result().best
