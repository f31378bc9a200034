import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import causalfair as cf
from causalfair.models import NeutralRecommender
from causalfair.models.recommender import estimator, factorization
from causalfair.models.recommender.neutrality import neutralize

USERS, ITEMS, NOISE = 120, 100, 0.3


def simulate():
    """Every pair. Odd items are rated 0.6 higher, and tastes in them differ twice as much."""
    rng = np.random.default_rng(0)
    user, item = np.divmod(np.arange(USERS * ITEMS), ITEMS)
    taste = np.vecdot(rng.normal(size=(USERS, 2))[user], rng.normal(size=(ITEMS, 2))[item])
    biases = rng.normal(0, 0.3, USERS)[user] + rng.normal(0, 0.2, ITEMS)[item]
    truth = 3 + 0.6 * (item % 2) + biases + 0.25 * (1 + item % 2) * taste
    frame = pd.DataFrame({"user": user, "item": item, "viewpoint": np.where(item % 2, "new", "old")})
    return frame.assign(truth=truth, rating=truth + rng.normal(0, NOISE, len(frame)))


PAIRS = simulate()
TRAIN = PAIRS.sample(frac=0.5, random_state=0)
TEST = PAIRS.drop(TRAIN.index)


def fit(frame=TRAIN, **options):
    return NeutralRecommender(**options).fit(frame, frame.rating)


def gaps(predictions, viewpoints):
    table = pd.Series(predictions).groupby(np.asarray(viewpoints)).agg(["mean", "std"])
    return table.max() - table.min()


@pytest.fixture(scope="module")
def model():
    return fit()


def test_without_the_penalty_it_recovers_the_true_ratings():
    error = fit(eta=0).predict(TEST) - TEST.truth
    assert np.sqrt(np.mean(error**2)) < NOISE / 2


def test_the_defaults_cut_the_held_out_gap_tenfold(model):
    plain = gaps(fit(eta=0).predict(TEST), TEST.viewpoint)["mean"]
    assert plain > 0.5
    assert gaps(model.predict(TEST), TEST.viewpoint)["mean"] < plain / 10


def test_only_the_spread_term_matches_spreads(model):
    matched = fit(term="spread")
    assert gaps(model.predict(PAIRS), PAIRS.viewpoint)["std"] > 0.2
    assert gaps(matched.predict(TRAIN), TRAIN.viewpoint).max() < 0.01
    # Over all pairs, since by chance the true gap in spreads differs by 0.06 between the two halves.
    assert gaps(matched.predict(PAIRS), PAIRS.viewpoint).max() < 0.05


@pytest.mark.parametrize("rows", [1_500, len(TRAIN)])
def test_eta_means_the_same_at_any_size(rows):
    part = TRAIN[:rows]
    plain, penalised = (gaps(fit(part, eta=eta).predict(part), part.viewpoint)["mean"] for eta in (0, 3))
    assert penalised == pytest.approx(plain / 4, rel=1e-3)


@given(st.integers(0, 1000), st.floats(0, 30), st.sampled_from(["mean", "spread"]), st.integers(2, 4))
def test_the_adjustment_minimises_the_penalised_error(seed, eta, term, n_viewpoints):
    rng = np.random.default_rng(seed)
    viewpoints = rng.permutation(np.arange(50) % (n_viewpoints + 1) % n_viewpoints)
    scores = rng.normal(viewpoints, 1 + viewpoints)
    shares = np.bincount(viewpoints) / len(scores)

    def objective(parameters):
        levels, gains = parameters.reshape(2, -1)
        predictions = levels[viewpoints] + gains[viewpoints] * scores
        penalty = 0
        for statistic in [np.mean, np.std][: 1 + (term == "spread")]:
            values = np.array([statistic(predictions[viewpoints == code]) for code in range(n_viewpoints)])
            penalty += shares @ (values - shares @ values) ** 2
        return np.mean((predictions - scores) ** 2) + eta * penalty

    levels, gains = neutralize(scores, viewpoints, n_viewpoints, (-100, 100), eta, term)
    searched = minimize(objective, np.repeat([0.0, 1.0], n_viewpoints))
    assert objective(np.r_[levels[:-1], gains[:-1]]) == pytest.approx(searched.fun, abs=1e-5)


def test_means_match_although_predictions_are_clipped():
    capped = TRAIN.assign(rating=TRAIN.rating.clip(2.8, 3.6))
    predictions = fit(capped, eta=np.inf).predict(capped)
    assert predictions.min() >= 2.8 and predictions.max() <= 3.6
    assert gaps(predictions, capped.viewpoint)["mean"] < 1e-5


def test_a_viewpoint_may_belong_to_the_user_and_have_three_values():
    frame = TRAIN.assign(viewpoint=TRAIN.user % 3, rating=TRAIN.rating + TRAIN.user % 3)
    model = fit(frame)
    assert model.viewpoint_owner_ == "user"
    assert gaps(model.predict(TEST[["user", "item"]]), TEST.user % 3)["mean"] < 0.1


def test_items_without_a_viewpoint_are_kept_and_not_penalised():
    frame = TRAIN.assign(viewpoint=TRAIN.viewpoint.where(TRAIN.item > 3))
    model, unknown = fit(frame), frame[frame.item <= 3]
    np.testing.assert_allclose(model.predict(unknown), fit(frame, eta=0).predict(unknown))
    assert sum(model.neutrality(frame).rows) == len(frame) - len(unknown)


def test_a_new_user_gets_each_items_typical_prediction(model):
    typical = pd.Series(model.predict(PAIRS)).groupby(PAIRS.item).mean()
    newcomer = model.predict(pd.DataFrame({"user": "nobody", "item": typical.index}))
    np.testing.assert_allclose(newcomer, typical, atol=0.03)


def test_a_new_item_is_placed_by_its_viewpoint_and_is_neutral_too(model):
    new = pd.DataFrame({"user": -1, "item": -1, "viewpoint": ["old", "new", None, "unheard of"]})
    means = TRAIN.groupby("viewpoint").rating.mean()
    expected = [means["old"], means["new"], means.mean(), means.mean()]
    np.testing.assert_allclose(fit(eta=0).predict(new), expected, atol=0.05)
    np.testing.assert_allclose(model.predict(new), means.mean(), atol=0.05)


@pytest.mark.parametrize("exclude_rated", [True, False])
def test_lists_hold_the_best_predictions(model, exclude_rated):
    candidates = TEST if exclude_rated else PAIRS
    ranked = candidates.assign(prediction=model.predict(candidates))
    expected = ranked.sort_values(["user", "prediction"], ascending=[True, False]).groupby("user").head(5)
    lists = model.recommend(range(USERS), 5, exclude_rated=exclude_rated, balanced=False)
    np.testing.assert_allclose(lists.prediction, expected.prediction)
    np.testing.assert_allclose(lists.prediction, model.predict(lists))
    assert lists["rank"].tolist() == [1, 2, 3, 4, 5] * USERS


@pytest.mark.parametrize("n", [1, 5, 10])
def test_lists_hold_each_viewpoint_in_proportion_and_its_best_items(model, n):
    plain, lists = (model.recommend(range(USERS), n, balanced=balanced) for balanced in (False, True))
    due = (TEST.item % 2).groupby(TEST.user).mean()
    assert abs((plain.item % 2).mean() - due.mean()) > 0.1
    assert (lists.item % 2).mean() == pytest.approx(due.mean(), abs=0.04 / n + 0.005)
    assert ((lists.item % 2).groupby(lists.user).sum() - n * due).abs().max() < 1.05
    assert lists["rank"].tolist() == [*range(1, n + 1)] * USERS
    assert lists.groupby("user").prediction.is_monotonic_decreasing.all()
    left = TEST.merge(lists, how="left").query("rank != rank")
    best_left = pd.Series(model.predict(left), left.index).groupby([left.user, left.item % 2]).max()
    assert not (best_left - lists.prediction.groupby([lists.user, lists.item % 2]).min() > 0).any()
    pd.testing.assert_frame_equal(model.recommend(0, n), lists[:n])


def test_lists_are_balanced_only_as_far_as_the_penalty_reaches():
    off = fit(eta=0)
    pd.testing.assert_frame_equal(off.recommend(range(USERS)), off.recommend(range(USERS), balanced=False))
    model = fit(TRAIN.assign(viewpoint=TRAIN.viewpoint.where(TRAIN.item > 20)))
    plain, lists = (model.recommend(range(USERS), balanced=balanced) for balanced in (False, True))
    unknown = [each.query("item <= 20")[["user", "item"]].to_numpy() for each in (plain, lists)]
    np.testing.assert_array_equal(*unknown)
    assert len(lists) == len(plain)


def test_a_list_ends_when_the_unrated_items_do(model):
    assert set(model.recommend(7, 1000).item) == set(TEST.item[TEST.user == 7])
    assert len(model.recommend("nobody", 1000)) == ITEMS


def test_the_neutrality_report_agrees_with_pandas(model):
    report = model.neutrality(TEST)
    groups = pd.Series(model.predict(TEST)).groupby(TEST.viewpoint.to_numpy())
    np.testing.assert_allclose(report.to_frame(), np.c_[groups.size(), groups.mean(), groups.std(ddof=0)])
    assert report.to_dict()["mean_gap"] == pytest.approx(np.ptp(groups.mean()))
    assert f"{report.spread_gap:.4f}" in str(report)
    assert fit(term="spread").neutrality(TEST).npi < report.npi < fit(eta=0).neutrality(TEST).npi
    with pytest.raises(cf.DataError, match="fewer than two"):
        model.neutrality(TEST[TEST.viewpoint == "old"])


def test_duplicate_ratings_count_as_their_mean(model):
    twice = pd.concat([TRAIN.assign(rating=TRAIN.rating + shift) for shift in (-1, 1)])
    np.testing.assert_allclose(fit(twice).predict(TEST), model.predict(TEST), atol=1e-4)


def test_order_names_and_units_do_not_matter(model):
    def renamed(frame):
        return frame.assign(user=[f"u{user}" for user in frame.user], item=-frame.item)

    other = fit(renamed(TRAIN[::-1]).assign(rating=100 + 20 * TRAIN.rating))
    np.testing.assert_allclose((other.predict(renamed(TEST)) - 100) / 20, model.predict(TEST), atol=1e-3)


def test_equal_ratings_are_predicted_exactly():
    assert (fit(TRAIN.assign(rating=4), term="spread").predict(TEST) == 4).all()


def test_it_is_a_scikit_learn_estimator_for_any_frame(model):
    frame = TRAIN.copy()
    with pytest.raises(NotFittedError):
        clone(model).predict(TEST)
    for other in (
        pickle.loads(pickle.dumps(model)),
        clone(model).fit(frame, frame.rating),
        clone(model).fit(pl.from_pandas(frame), frame.rating.tolist()),
    ):
        np.testing.assert_array_equal(other.predict(TEST), model.predict(TEST))
    pd.testing.assert_frame_equal(frame, TRAIN)


def test_no_table_of_users_by_items_is_built():
    members = 20_000
    user, step = np.divmod(np.arange(2 * members), 2)
    item = (user + step) % members
    frame = pd.DataFrame({"user": user, "item": item, "viewpoint": item % 2, "rating": user % 5})
    tracemalloc.start()
    lists = fit(frame, n_factors=2, max_iter=2).recommend(range(500), 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(lists) == 1500
    assert peak < 8 * 500 * members / 2


def test_batches_and_threads_change_nothing(monkeypatch):
    expected = fit(max_iter=5).predict(TEST)
    monkeypatch.setattr(factorization, "_CELLS_AT_ONCE", 30_000)
    alone = fit(max_iter=5).predict(TEST)
    monkeypatch.setattr(factorization, "_RATINGS_PER_THREAD", 1)
    np.testing.assert_array_equal(fit(max_iter=5).predict(TEST), alone)
    np.testing.assert_allclose(alone, expected, atol=1e-4)


def test_too_large_a_model_or_list_is_refused(model, monkeypatch):
    monkeypatch.setattr(estimator, "MAX_PARAMETERS", 15 * (USERS + ITEMS) - 1)
    with pytest.raises(cf.LimitError, match="Lower n_factors"):
        fit()
    monkeypatch.setattr(estimator, "MAX_LISTED", 19)
    with pytest.raises(cf.LimitError, match="fewer users"):
        model.recommend([0, 1])


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (TRAIN[:0], {}, "empty"),
        (TRAIN.assign(viewpoint="old"), {}, "at least two values"),
        (TRAIN.assign(viewpoint=np.nan), {}, "at least two values"),
        (TRAIN.assign(viewpoint=TRAIN.rating > 3), {}, "belong to the user or to the item"),
        (TRAIN.assign(viewpoint=TRAIN.rating), {}, "past the limit"),
        (TRAIN.assign(user=TRAIN.user.where(TRAIN.user > 0)), {}, "'user' is missing"),
        (TRAIN.assign(rating=TRAIN.rating.where(TRAIN.user > 0)), {}, "missing or infinite"),
        (TRAIN.assign(rating="good"), {}, "as numbers"),
        (TRAIN.assign(rating=1e200), {}, "Rescale"),
        (TRAIN, {"item": "film"}, "no column 'film'"),
        (TRAIN, {"item": "user"}, "three different columns"),
        (TRAIN, {"eta": -1}, "eta must"),
        (TRAIN, {"eta": np.nan}, "eta must"),
        (TRAIN, {"term": "median"}, "term cannot be"),
        (TRAIN, {"n_factors": 1.5}, "n_factors must"),
        (TRAIN, {"n_factors": 10_000}, "past the limit"),
    ],
)
def test_bad_input_gets_a_clear_error(frame, options, message):
    with pytest.raises(cf.CausalFairError, match=message):
        fit(frame, **options)


def test_a_saved_recommender_recommends_alike(tmp_path):
    frame = TRAIN.assign(item="film " + TRAIN["item"].astype(str))
    model = fit(frame)
    model.save(tmp_path / "model")
    loaded = cf.models.load(tmp_path / "model", allow_pickle=False)
    np.testing.assert_array_equal(loaded.predict(frame), model.predict(frame))
    pd.testing.assert_frame_equal(loaded.recommend([0, 1, -5]), model.recommend([0, 1, -5]))
    assert loaded.neutrality(frame).to_json() == model.neutrality(frame).to_json()


def test_weights_say_whose_ratings_count():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"user": np.repeat(np.arange(60), 10), "item": np.tile(np.arange(10), 60)})
    X["viewpoint"], trusted = X["item"] % 2, rng.random(600) < 0.5
    y = 3 + np.where(trusted, 1, -1) * (X["item"] < 4) + X["viewpoint"]
    model = NeutralRecommender(n_factors=1).fit(X, y, sample_weight=np.where(trusted, 50, 1))
    predicted = pd.Series(model.predict(X))
    assert predicted[X["item"] < 4].mean() - predicted[X["item"] >= 4].mean() > 0.8
