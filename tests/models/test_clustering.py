import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score, mutual_info_score, normalized_mutual_info_score

import causalfair as cf
from causalfair.models import NonRedundantClustering
from causalfair.models.clustering import rows
from causalfair.models.clustering.k_means import k_means

ROWS, COLUMNS = 400, 12
KNOWN = np.arange(ROWS) % 2


def hidden_groups(rng, overlap=0.0):
    return np.where(rng.random(ROWS) < overlap, KNOWN, rng.integers(2, size=ROWS))


def measurements(seed=0, overlap=0.0):
    rng = np.random.default_rng(seed)
    hidden = hidden_groups(rng, overlap)
    X = rng.normal(size=(ROWS, COLUMNS))
    X[:, :2] += np.c_[15 * KNOWN, 7 * hidden]
    return X, hidden


def counts(seed=0, overlap=0.0):
    rng = np.random.default_rng(seed)
    hidden = hidden_groups(rng, overlap)
    word = np.arange(COLUMNS)
    rates = (1 + 5 * (word // 6 == KNOWN[:, None])) * (1 + 1.5 * (word % 2 == hidden[:, None]))
    return rng.poisson(rates * rng.uniform(2, 3, (ROWS, 1))), hidden


def fit(X, known=KNOWN, sample_weight=None, **options):
    return NonRedundantClustering(**options).fit(X, known=known, sample_weight=sample_weight)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("make", "features"), [(measurements, "continuous"), (counts, "counts")])
def test_k_means_finds_the_known_grouping_and_this_the_hidden_one(make, features, seed):
    X, hidden = make(seed)
    model = fit(X)
    assert adjusted_rand_score(KNOWN, KMeans(2, n_init=3, random_state=0).fit_predict(X)) > 0.9
    assert adjusted_rand_score(hidden, model.labels_) > 0.9
    assert model.features_ == features
    assert model.redundancy_.npi < 0.02


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("make", [measurements, counts])
def test_a_hidden_grouping_that_leans_on_the_known_one_is_found_and_reported(make, seed):
    X, hidden = make(seed, overlap=0.8)
    model = fit(X)
    assert adjusted_rand_score(hidden, model.labels_) > 0.9
    assert model.redundancy_.npi > 0.3
    assert model.redundancy_.p_value < 0.01


def test_a_start_that_blurs_when_warm_does_not_displace_the_hidden_grouping():
    rng = np.random.default_rng(0)
    known = rng.integers(2, size=2000)
    hidden = known ^ (rng.random(2000) < 0.05)
    X = rng.normal(size=(2000, COLUMNS))
    X[:, :2] += np.c_[20 * known, 6 * hidden]
    assert adjusted_rand_score(hidden, fit(X, known).labels_) > 0.9


def test_the_starts_are_as_good_as_scikit_learns():
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(300, 3)) + 3 * rng.integers(2, size=(300, 3)), rng.random(300)
    fits = k_means(points, weights, 8, 10, np.random.RandomState(0))
    centres, labels, _ = min(fits, key=lambda fit: fit.inertia)
    theirs = KMeans(8, n_init=10, random_state=0).fit(points, sample_weight=weights).inertia_
    assert weights @ ((points - centres[labels]) ** 2).sum(axis=1) == pytest.approx(theirs, rel=0.01)


@pytest.mark.parametrize("make", [measurements, counts])
@pytest.mark.parametrize("small_group", [0, 10**6])
def test_blocks_and_threads_change_nothing(make, small_group, monkeypatch):
    X, known = make()[0], np.arange(ROWS) % 6
    whole = fit(X, known)
    for name in "_DENSE_CELLS", "_SPARSE_CELLS", "_CELLS_PER_THREAD":
        monkeypatch.setattr(rows, name, 700)
    monkeypatch.setattr(rows, "_SMALL_GROUP", small_group)
    split = fit(X, known)
    np.testing.assert_allclose(split.objective_path_, whole.objective_path_)
    np.testing.assert_array_equal(split.predict(X[known % 2 == 1], known=known[1::2]), whole.labels_[1::2])


def test_digits_are_found_under_a_planted_nuisance():
    images, digits = load_digits(return_X_y=True)
    kept = np.isin(digits, [0, 4, 7])
    shade = np.random.default_rng(0).integers(3, size=kept.sum())
    X = images[kept] + 16 * (np.arange(64) % 8 // 3 == shade[:, None])
    assert adjusted_rand_score(shade, KMeans(3, n_init=3, random_state=0).fit_predict(X)) > 0.9
    assert adjusted_rand_score(digits[kept], fit(X, shade, n_clusters=3).labels_) > 0.9


def test_columns_in_unlike_units_are_standardised():
    X, hidden = measurements()
    model = fit(X * np.r_[1, 0.01, np.full(COLUMNS - 2, 100)])
    assert model.features_ == "standardized"
    assert adjusted_rand_score(hidden, model.labels_) > 0.9


@given(st.integers(0, 10_000), st.sampled_from(["counts", "continuous", "standardized"]), st.floats(0, 10))
def test_the_objective_never_falls(seed, features, coordination):
    rng = np.random.default_rng(seed)
    X = rng.poisson(rng.gamma(0.5, 3, (ROWS, COLUMNS)))
    model = fit(X, features=features, coordination=coordination, n_init=2, max_iter=8, tol=0)
    assert np.diff(model.objective_path_).min() > -1e-10
    assert np.diff(model.temperature_path_).max() <= 0
    assert model.objective_path_[-1] > model.objective_path_[0]


def test_the_information_in_counts_is_the_conditional_mutual_information():
    X, _ = counts()
    model = fit(X)
    expected = 0
    for group in range(2):
        table = np.array([X[(group == KNOWN) & (model.labels_ == c)].sum(axis=0) for c in range(2)])
        expected += table.sum() / X.sum() * mutual_info_score(None, None, contingency=table)
    assert model.information_ == pytest.approx(expected, rel=0.005)


def test_it_reaches_the_best_of_all_partitions():
    known, X = KNOWN[:10], measurements()[0][:10, :3]
    partitions = np.arange(2**10)[:, None] >> np.arange(10) & 1

    def unexplained(labels):
        designs = np.c_[1 - known, known, labels], np.eye(4)[2 * known + labels]
        shared, free = (((X - D @ np.linalg.lstsq(D, X)[0]) ** 2).sum() for D in designs)
        return free + 4 * shared

    assert adjusted_rand_score(min(partitions, key=unexplained), fit(X, known).labels_) == 1


def test_the_redundancy_agrees_with_scikit_learn():
    model = fit(measurements(overlap=0.5)[0], np.array(["a", "b"])[KNOWN])
    report = model.redundancy_
    assert report.mutual_information == pytest.approx(mutual_info_score(KNOWN, model.labels_))
    assert report.npi == pytest.approx(
        normalized_mutual_info_score(KNOWN, model.labels_, average_method="geometric")
    )
    np.testing.assert_array_equal(report.to_frame(), pd.crosstab(KNOWN, model.labels_))
    assert list(report.to_dict()["counts"]) == ["a", "b"]
    assert f"{report.npi:.4f}" in str(report)


def test_without_known_groups_it_finds_the_dominant_one_and_claims_no_independence():
    model = fit(measurements()[0], None)
    assert adjusted_rand_score(KNOWN, model.labels_) == 1
    assert model.redundancy_.p_value is None
    assert "no known groups" in str(model.redundancy_)


def test_sparse_counts_give_what_dense_ones_do():
    X, _ = counts()
    X[:3], X[:, 5] = 0, 0
    dense, sparse = fit(X, features="counts"), fit(csr_matrix(X))
    np.testing.assert_array_equal(sparse.labels_, dense.labels_)
    assert sparse.information_ == pytest.approx(dense.information_)


@pytest.mark.parametrize("make", [measurements, counts])
def test_new_rows_are_assigned_like_the_fitted_ones(make):
    X, hidden = make()
    model = pickle.loads(pickle.dumps(fit(X)))
    np.testing.assert_array_equal(model.predict(X, known=KNOWN), model.labels_)
    new, new_hidden = make(1)
    labels = np.r_[model.labels_, model.predict(new, known=KNOWN)]
    assert adjusted_rand_score(np.r_[hidden, new_hidden], labels) > 0.9
    with pytest.raises(cf.DataError, match="needs known="):
        model.predict(new)
    with pytest.raises(cf.DataError, match="not seen in fitting"):
        model.predict(new, known=KNOWN + 1)


def test_the_order_of_rows_and_the_units_do_not_matter():
    X = np.random.default_rng(0).normal(size=(ROWS, COLUMNS))
    order = np.random.default_rng(1).permutation(ROWS)
    assert adjusted_rand_score(fit(X).labels_[order], fit(1000 * X[order] + 5, KNOWN[order]).labels_) == 1


def test_a_weight_counts_as_repeated_rows():
    X, _ = measurements()
    weights = 1 + (np.arange(ROWS) < 100)
    weighted, repeated = fit(X, sample_weight=weights), fit(X.repeat(weights, axis=0), KNOWN.repeat(weights))
    np.testing.assert_array_equal(weighted.labels_.repeat(weights), repeated.labels_)
    assert weighted.information_ == pytest.approx(repeated.information_)


def test_known_columns_are_crossed_and_a_missing_label_is_a_group():
    X, hidden = measurements()
    second = np.arange(ROWS) // 2 % 2
    X[:, 2] += 15 * (second != KNOWN)
    model = fit(X, pd.DataFrame({"site": KNOWN, "batch": np.where(second, "b", None)}))
    assert len(model.redundancy_.groups) == 4
    assert adjusted_rand_score(hidden, model.labels_) > 0.9


def test_many_rows_are_clustered_from_a_thinned_start():
    parts = [measurements(seed) for seed in range(30)]
    X, hidden = (np.concatenate(column) for column in zip(*parts, strict=True))
    assert adjusted_rand_score(hidden, fit(X, np.tile(KNOWN, 30)).labels_) > 0.99


def test_a_clone_repeats_the_fit_and_leaves_the_callers_state_alone():
    frame = pd.DataFrame(measurements()[0]).add_prefix("x")
    model = fit(frame)
    np.testing.assert_array_equal(clone(model).fit_predict(frame, known=KNOWN), model.labels_)
    np.testing.assert_array_equal(frame, measurements()[0])


TABLE = measurements()[0]


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (TABLE, {"features": "counts"}, "cannot be negative"),
        (TABLE, {"n_clusters": ROWS + 1}, "more clusters"),
        (TABLE, {"n_clusters": 0}, "n_clusters must"),
        (TABLE, {"coordination": -1}, "coordination must"),
        (TABLE, {"features": "words"}, "features cannot be"),
        (TABLE, {"known": KNOWN[1:]}, "one label for each row"),
        (TABLE, {"known": TABLE[:, 0]}, "bin or pool"),
        (TABLE, {"sample_weight": -np.ones(ROWS)}, "0 or more"),
        (TABLE, {"sample_weight": np.zeros(ROWS)}, "positive weight"),
        (TABLE, {"sample_weight": "heavy"}, "must hold numbers"),
        (TABLE * 1e200, {}, "Rescale"),
        (np.where(TABLE > 3, np.nan, TABLE), {}, "finite numbers"),
        (np.ones((ROWS, COLUMNS)) + KNOWN[:, None], {}, "too few rows differ"),
        (np.tile(TABLE, (3, 1)), {"known": None, "n_clusters": 1001}, "past the limit"),
        (csr_matrix((ROWS, 10**7)), {}, "parameters are past"),
        (csr_matrix((10**5 + 1, 2)), {"known": None, "n_clusters": 1000}, "rows times clusters"),
        (csr_matrix((ROWS, 10**6)), {"features": "continuous"}, "continuous cells"),
    ],
)
def test_bad_input_gets_a_clear_error(X, options, message):
    with pytest.raises(cf.CausalFairError, match=message):
        fit(X, **options)


@pytest.mark.parametrize("features", ["continuous", "counts"])
def test_a_saved_clustering_assigns_alike_and_holds_no_rows(features, tmp_path):
    frame = pd.DataFrame(TABLE - TABLE.min()).add_prefix("x")
    model = fit(frame, features=features, random_state=np.random.RandomState(0))
    model.save(tmp_path / "model")
    loaded = cf.models.load(tmp_path / "model", allow_pickle=False)
    np.testing.assert_array_equal(loaded.predict(frame, known=KNOWN), model.labels_)
    assert not {"labels_", "redundancy_"} & vars(loaded).keys()


def test_a_samples_weights_are_used_and_are_no_feature():
    frame, weights = pd.DataFrame(TABLE).add_prefix("x"), 1 + np.arange(ROWS) % 3
    model = fit(cf.Sample(frame.assign(w=weights), weights="w"))
    assert model.information_ == pytest.approx(fit(frame, sample_weight=weights).information_)
    assert (model.n_features_in_, model.redundancy_.p_value) == (COLUMNS, None)
