"""The word mover's distance, plain and supervised."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from benchmarks import datasets
from benchmarks.pairwise_workloads import documents
from kantor._pairwise.collection import Reader
from kantor._pairwise.measure import Measure
from kantor.text import SupervisedWordMover, WordFlow, WordMover
from kantor.text._learning import Metric, Objective

from .oracles import highs

WORDS = [f"w{k}" for k in range(30)]


@pytest.fixture
def vectors(rng):
    return dict(zip(WORDS, rng.normal(size=(30, 5)), strict=True))


@pytest.fixture
def tokens(rng):
    return [[*rng.choice(WORDS, rng.integers(1, 15)).tolist(), "unknown"] for _ in range(12)]


@pytest.mark.parametrize(("name", "queries"), [("twitter", 20), ("bbcsport", 3)])
def test_stored_distances_and_neighbours(name, queries):
    corpus, stored = documents(name), datasets.load(f"wmd_{name}")
    mover = WordMover(corpus.support).fit(corpus.train)
    matrix = mover.pairwise(corpus.test[:queries], corpus.train)
    assert_allclose(matrix, stored["ref_wmd"][:queries], atol=1e-12)

    distances, indices = mover.kneighbors(corpus.test[: 10 * queries], 19)
    assert_allclose(distances, stored["ref_neighbour_wmd"][: 10 * queries], atol=1e-9)
    assert_array_equal(indices[:queries], np.argsort(matrix, kind="stable")[:, :19])
    # The stored order breaks ties after rounding to nine decimals.
    is_alone = np.diff(distances) > 1e-8
    is_alone[:, 1:] &= is_alone[:, :-1].copy()
    expected = stored["ref_neighbours"][: 10 * queries, :18]
    assert_array_equal(indices[:, :18][is_alone], expected[is_alone])


def test_agrees_with_gensim_on_unit_vectors(vectors, tokens):
    keyed = pytest.importorskip("gensim.models").KeyedVectors(5)
    keyed.add_vectors(WORDS, [v / np.linalg.norm(v) for v in vectors.values()])
    expected = [[keyed.wmdistance(x, y) for y in tokens] for x in tokens[:3]]
    assert_allclose(WordMover(keyed).pairwise(tokens[:3], tokens), expected, atol=1e-6)


def test_every_form_of_document_gives_the_same_matrix(vectors, tokens):
    vectorizer = CountVectorizer(vocabulary=WORDS)
    counts, table = vectorizer.transform(map(" ".join, tokens)), np.array(list(vectors.values()))
    shares = counts.toarray() / counts.toarray().sum(axis=1, keepdims=True)
    expected = [[highs(cdist(table, table), shares[0], b) for b in shares[:4]]]
    with_unknown = sparse.hstack([counts, np.ones((12, 1))]).tocsr()
    frame = pd.DataFrame(table, index=WORDS)
    reordered = pd.DataFrame(shares, columns=WORDS)[WORDS[::-1]]
    for mover, form in [
        (WordMover(vectors), tokens),
        (WordMover(vectors), pd.Series(tokens)),
        (WordMover(table), counts),
        (WordMover(table), list(counts)),
        (WordMover(table.tolist()), shares.tolist()),
        (WordMover(table, vocabulary=vectorizer.vocabulary_), tokens),
        (WordMover(vectors, vocabulary=[*WORDS, "unknown"]), with_unknown),
        (WordMover(vectors, vocabulary=WORDS), shares.tolist()),
        (WordMover(pd.Series(vectors)), tokens),
        (WordMover(frame), tokens),
        (WordMover(frame), counts),
        (WordMover(frame, vocabulary=WORDS[::-1]), counts[:, ::-1]),
        (WordMover(frame), reordered),
        (WordMover(vectors), reordered),
        (WordMover(table, vocabulary=WORDS), reordered),
        (WordMover(table, vocabulary=WORDS), pd.DataFrame(shares).add_prefix("x")),
    ]:
        assert_allclose(mover.pairwise(form[:1], form[:4]), expected, atol=1e-9)
    streams = map(iter, tokens[:1]), map(iter, tokens[:4])
    assert_allclose(WordMover(table, vocabulary=WORDS).pairwise(*streams), expected, atol=1e-9)


def test_token_ids_in_tensors():
    torch = pytest.importorskip("torch")
    ids = [torch.tensor([0, 1]), torch.tensor([1])]
    assert WordMover({0: [0], 1: [4]}).pairwise(ids)[0, 1] == 2


def test_flows_between_rows_of_a_frame():
    frame = pd.DataFrame({"b": [1, 0], "a": [0, 2]})
    assert WordMover({"a": [0], "b": [3]}).flows(frame.loc[0], frame.loc[1]) == [("b", "a", 1, 3)]
    assert WordMover([[3], [0]]).flows(frame.loc[0], frame.loc[1]) == [WordFlow(0, 1, 1, 3)]


@pytest.mark.parametrize(("vocabulary", "error"), [([], ValueError), (iter("ab"), TypeError)])
def test_a_bad_vocabulary_is_named(vocabulary, error):
    with pytest.raises(error, match="vocabulary"):
        WordMover([[0], [1]], vocabulary=vocabulary).pairwise([[1, 1]])


def test_flows_are_an_optimal_plan(vectors, tokens):
    mover = WordMover(vectors)
    flows = mover.flows(tokens[0], tokens[1])
    assert_allclose(sum(f.mass * f.distance for f in flows), mover.pairwise(tokens[:2])[0, 1])
    for side, document in enumerate(tokens[:2]):
        for word in document[:-1]:
            moved = sum(flow.mass for flow in flows if flow[side] == word)
            assert_allclose(moved, document.count(word) / (len(document) - 1))
    by_column = WordMover([[0], [3], [4]]).flows(
        sparse.csr_matrix([[0, 2, 0]]), np.array([1, 0, 3])
    )
    assert by_column == [(1, 2, 0.75, 1), (1, 0, 0.25, 3)]


@pytest.mark.parametrize(
    ("vectors", "bad", "error", "message"),
    [
        ({"a": [1]}, [["a"], ["b"], []], ValueError, r"document 1 of A is empty.*1 more"),
        ({"a": [1]}, [["b"]], ValueError, "document 0 of A is empty"),
        ([[1], [2]], [[1, 0], [0, 0]], ValueError, "document 1 of A is empty"),
        ({"a": [1]}, [], ValueError, "A has no documents"),
        ({"a": [1]}, ["a a"], TypeError, "document 0 of A must be a list of tokens"),
        ({"a": [1]}, [[["a"]]], TypeError, "document 0 of A must be a flat list"),
        ({"a": [1]}, np.ones((1, 1)), ValueError, "vocabulary must name the columns"),
        ([[1], [2]], [["a"]], ValueError, "token lists need vocabulary"),
        ([[1], [2]], [[1, 2, 3]], ValueError, "each of the 2 rows of vectors"),
        ([[1], [2]], [[1, -2]], ValueError, r"A\[0\]\[1\] is -2"),
        ({"a": [1], "b": [1, 2]}, [["a", "b"]], ValueError, r"vectors\['b'\] has shape"),
        ({"a": [np.nan]}, [["a"]], ValueError, r"vectors\['a'\] contains NaN"),
        ("glove.txt", [["a"]], TypeError, "vectors must be a table"),
    ],
)
def test_bad_input_is_named(vectors, bad, error, message):
    with pytest.raises(error, match=message):
        WordMover(vectors).pairwise(bad)


def test_only_the_vectors_in_use_are_copied():
    table = np.broadcast_to(np.arange(10**6, dtype=np.float32)[:, None], (10**6, 400))
    counts = sparse.csr_array(([1, 1], [7, 999_999], [0, 1, 2]), (2, 10**6))
    tracemalloc.start()
    distance = clone(WordMover(table)).pairwise(counts)[0, 1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert distance == 20 * 999_992
    assert peak < 2e7


def test_a_pipeline_from_raw_text(vectors, tokens):
    texts, labels = [" ".join(document) for document in tokens], list("ab" * 6)
    model = make_pipeline(
        TfidfVectorizer(vocabulary=WORDS),
        WordMover(vectors, vocabulary=WORDS, n_neighbors=3),
        KNeighborsClassifier(metric="precomputed"),
    )
    search = GridSearchCV(
        model, {"kneighborsclassifier__n_neighbors": [1]}, cv=2, error_score="raise"
    )
    assert pickle.loads(pickle.dumps(search.fit(texts, labels))).predict(texts).tolist() == labels


@pytest.mark.kernels
@pytest.mark.parametrize(("words", "dims"), [(12, 2), (60, 2), (60, 1)])
def test_the_supervised_gradient_matches_finite_differences(rng, words, dims):
    counts = rng.random((7, words)) * (rng.random((7, words)) < 0.7)
    items = Reader().collection(counts, None, rng.normal(size=(words, 3)), ("X", ""))
    measure = Measure.read(2, "euclidean", True, None, False)
    objective, batch = Objective(items, np.arange(7) % 2, 6, measure), np.array([0, 3, 4])
    metric = Metric(rng.normal(size=(dims, 3)), rng.normal(size=len(items.points)) / 3)
    loss, gradient = objective.evaluate(metric, batch)
    for name, part in metric._asdict().items():
        step = 1e-7 * rng.normal(size=part.shape)
        up, down = (
            objective.evaluate(metric._replace(**{name: part + s}), batch)[0] for s in (step, -step)
        )
        assert_allclose((up - down) / 2, np.vdot(getattr(gradient, name), step), rtol=1e-4)
    scaled = metric._replace(log_weights=metric.log_weights + 1)
    assert_allclose(objective.evaluate(scaled, batch)[0], loss)


def test_supervision_finds_the_few_words_and_directions_that_matter(rng):
    table = rng.normal(size=(120, 8)) * [0.1, *[1] * 7]
    table[:20, 0] += np.repeat([-1, 1], 10)
    labels = rng.integers(2, size=240)
    texts = [[*rng.integers(20, 120, 18), *(10 * k + rng.integers(10, size=2))] for k in labels]
    vectors, names = dict(enumerate(table)), np.array(["no", "yes"])[labels]
    plain = make_pipeline(WordMover(vectors), KNeighborsClassifier(metric="precomputed"))
    learnt = SupervisedWordMover(vectors, n_components=8, steps=30, candidates=20, rng=0)
    errors = [
        1 - m.fit(texts[:120], names[:120]).score(texts[120:], names[120:]) for m in (plain, learnt)
    ]
    assert errors[0] > 0.1
    assert errors[1] < errors[0] / 4

    weights = np.array([learnt.word_weights_.get(word, 1) for word in range(120)])
    assert weights[:20].mean() > weights[20:].mean()
    mapped = table @ learnt.components_.T
    a, b = (np.bincount(text, minlength=120) * weights for text in texts[-2:])
    expected = highs(cdist(mapped, mapped, "sqeuclidean"), a / a.sum(), b / b.sum())
    assert_allclose(learnt.pairwise(texts[-2:])[0, 1] ** 2, expected, rtol=1e-7)


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
def test_supervision_does_not_depend_on_the_scale(vectors, tokens, scale):
    scaled = {word: vector * scale for word, vector in vectors.items()}
    expected, found = (
        SupervisedWordMover(table, steps=3, rng=0).fit(tokens, [0, 1] * 6).pairwise(tokens)
        for table in (vectors, scaled)
    )
    assert_allclose(found, expected)


def test_the_supervised_estimator_keeps_to_scikit_learn(vectors, tokens):
    model = SupervisedWordMover(vectors, n_components=2, steps=3, rng=0)
    with pytest.raises(NotFittedError):
        model.predict(tokens)
    with pytest.raises(ValueError, match="y has 2 labels and X has 12"):
        model.fit(tokens, [0, 1])
    with pytest.raises(ValueError, match="at least 2 classes"):
        model.fit(tokens, [0] * 12)
    first, second = (clone(model).fit(tokens, [0, 1, 2] * 4) for _ in range(2))
    assert first.components_.shape == (2, 5)
    again = pickle.loads(pickle.dumps(second))
    assert_array_equal(first.predict_proba(tokens), again.predict_proba(tokens))
    assert_allclose(first.predict_proba(tokens).sum(axis=1), 1)


def test_a_vocabulary_that_is_changed_in_place_is_indexed_again():
    words = ["near", "far", "here"]
    mover = WordMover(np.array([[1.0], [5.0], [0.0]]), vocabulary=words)
    assert mover.pairwise([["here"]], [["near"]]) == 1
    words[:2] = "far", "near"
    assert mover.pairwise([["here"]], [["near"]]) == 5
