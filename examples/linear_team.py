"""Teams of six programs f with a = B f: first six numbers, then six functions of x."""

import torch

from torchgp import CustomProblem, Expression, Run, Settings

MEMBERS = 6
X = torch.linspace(0.2, 3, 40, dtype=torch.float64)[:, None]
FUNCTIONS = Expression.parse("x**2; sin(x); exp(-x); 1/(1 + x); 1 + 2*x; sqrt(x)")


def random_matrix(seed: int, columns: int) -> torch.Tensor:
    rng = torch.Generator().manual_seed(seed)
    return torch.randn(MEMBERS, columns, dtype=torch.float64, generator=rng)


def numbers(seed: int = 0) -> Run:
    B, a = random_matrix(seed, MEMBERS + 1).split(MEMBERS, 1)

    def absolute_error(f: torch.Tensor) -> torch.Tensor:  # (programs, members) -> (programs,)
        return (f @ B.T - a.T).abs().sum(1)

    return Run(CustomProblem(absolute_error, members=MEMBERS), Settings(seed=seed, max_time=5))


def functions(seed: int = 0) -> Run:
    B = random_matrix(seed, MEMBERS)
    a = B @ torch.from_numpy(FUNCTIONS(X)).T

    def residuals(f: torch.Tensor) -> torch.Tensor:  # both are (programs, members, rows)
        return B @ f - a

    problem = CustomProblem(residuals, X, members=MEMBERS, variables=["x"])
    return Run(problem, Settings(seed=seed, loss="absolute", max_time=5))


if __name__ == "__main__":
    for run in (numbers(), functions()):
        best = run.execute().result.best
        print(f"error {best.loss:.1e}: {best.expression.format(6)}")
