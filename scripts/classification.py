"""Held-out accuracy on public tables, beside logistic regression and gplearn."""

import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bench import datasets, options, workers
from bench.workers import Record

TOOLS = ("torchgp", "logistic", "gplearn")
LEVEL = 0.01  # accuracies this close count as level


def gplearn_scores(
    split: datasets.Split, wanted: np.ndarray, seconds: float, seed: int
) -> np.ndarray:
    from gplearn.genetic import SymbolicClassifier

    model = SymbolicClassifier(generations=1, warm_start=True, random_state=seed)
    scaler, end = StandardScaler().fit(split.X_train), time.perf_counter() + seconds
    while time.perf_counter() < end:
        model.fit(scaler.transform(split.X_train), wanted).generations += 1
    return model.predict_proba(scaler.transform(split.X_test))[:, 1]


def accuracy(task: tuple[Path, str, int], seconds: float, settings: dict) -> Record:
    path, tool, seed = task
    _, X, y = datasets.read_table(path)
    split = datasets.shuffled_split(X, y, datasets.generator(path.stem, seed))
    if tool == "gplearn":  # it knows two classes only, so more are fitted one against the rest
        classes = np.unique(y)
        fitted = classes[1:] if len(classes) == 2 else classes
        scores = [
            gplearn_scores(split, split.y_train == c, seconds / len(fitted), seed) for c in fitted
        ]
        found = classes[np.argmax([1 - scores[0], *scores] if len(classes) == 2 else scores, 0)]
        return {"accuracy": float(np.mean(found == split.y_test))}
    from torchgp import SymbolicClassifier

    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    if tool == "torchgp":
        model = SymbolicClassifier(
            **{"max_time": seconds, "random_state": seed, "n_jobs": 1} | settings
        )
    model.fit(split.X_train, split.y_train)
    size = model.expression_.size if tool == "torchgp" else 0
    return {"accuracy": model.score(split.X_test, split.y_test), "size": size}


def warm_up() -> None:
    from torchgp import SymbolicClassifier

    SymbolicClassifier(generations=2).fit(np.arange(30.0)[:, None], np.arange(30) % 3)


def main() -> None:
    parser = options.parser(__doc__, seconds=10)
    parser.add_argument("--splits", type=options.positive, default=5)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    args = parser.parse_args()
    if args.data is None:
        parser.error("it needs --data")
    paths = {path.stem: path for path in sorted(args.data.glob("classification/[a-z]*.csv"))}
    names, seeds = options.select(list(paths), args.only), range(args.seed, args.seed + args.splits)
    tasks = [(paths[name], tool, seed) for name in names for tool in args.tools for seed in seeds]
    work = partial(accuracy, seconds=args.seconds, settings=dict(args.set))
    done = dict(workers.run(work, tasks, warm_up=warm_up, jobs=args.jobs, timeout=600))

    def mean(name: str, tool: str, key: str = "accuracy") -> float:
        return statistics.mean(done[paths[name], tool, seed][key] for seed in seeds)

    print(f"| Table | {' | '.join(args.tools)} | Size | Level or ahead |")
    for name in names:
        own, *peers = (mean(name, tool) for tool in args.tools)
        cells = " | ".join(f"{each:.3f}" for each in (own, *peers))
        ahead = all(own >= each - LEVEL for each in peers)
        print(f"| {name} | {cells} | {mean(name, args.tools[0], 'size'):.0f} | {ahead} |")


if __name__ == "__main__":
    main()
