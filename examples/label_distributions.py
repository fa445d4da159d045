"""Learn star ratings (Movie) and emotions (SJAFFE), both sets of Geng 2016, with their metrics.

The score is the mean Chebyshev distance. Fold k tests on rows k, k + 5, ...; `alpha` is chosen
within the rest.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.datasets import load
from kantor.classify import LabelDistributionLearner

FOLDS = 5
LEARNED = "learned metric"


def models(name, fold):
    """Movie's features are sparse indicators; SJAFFE's vary little, and are standardised."""
    is_movie = name == "movie"
    grid = {"alpha": [1e-4, 3e-4, 1e-3] if is_movie else [0.1, 0.3, 1]}
    splits = ShuffleSplit(1 if is_movie else 5, test_size=0.2, random_state=fold)

    def learner(stiffness):
        search = GridSearchCV(LabelDistributionLearner(stiffness=stiffness), grid, cv=splits)
        return make_pipeline("passthrough" if is_movie else StandardScaler(), search)

    return {
        "training mean": DummyRegressor(),
        "5 nearest": KNeighborsRegressor(5),
        "fixed metric": learner(1e9),
        LEARNED: learner(1),
    }


def run(data, name, fold):
    X, y = data[f"X_{name}"].astype(float), data[f"Y_{name}"]
    is_test = np.arange(len(y)) % FOLDS == fold
    fitted, scores = models(name, fold), {}
    for title, model in fitted.items():
        features = sparse.csr_array(X) if name == "movie" and "metric" in title else X
        predicted = model.fit(features[~is_test], y[~is_test]).predict(features[is_test])
        scores[title] = np.abs(predicted - y[is_test]).max(axis=1).mean()
    return scores, fitted[LEARNED][-1].best_estimator_.cost_


def main(path):
    data = load("label_distributions")
    figure = Figure(figsize=(10, 7), layout="constrained")
    print("| data | model | fold 0 | all folds |\n| --- | --- | ---: | ---: |")
    for (points, image), name in zip(figure.subplots(2, 2), ("movie", "sjaffe"), strict=True):
        scores, costs = zip(*(run(data, name, fold) for fold in range(FOLDS)), strict=True)
        for title in scores[0]:
            folds = np.array([each[title] for each in scores])
            cells = f"{folds[0]:.4f} | {folds.mean():.4f} ± {folds.std(ddof=1):.4f}"
            print(f"| {name} | {title} | {cells} |", flush=True)
            points.plot(folds, [title] * FOLDS, "o", alpha=0.6)
        points.set(title=f"{name}: Chebyshev distance in each fold")
        figure.colorbar(image.imshow(np.mean(costs, axis=0)))
        image.set(title=f"{name}: learned cost between labels")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "label_distributions.png"))
