"""The neutral recommender beside scikit-surprise's SVD: time, or with --accuracy the errors on MovieLens."""

import numpy as np
import pandas as pd
from surprise import SVD, Dataset, Reader

from benchmarks.harness import parser, report, seconds
from causalfair.models import NeutralRecommender

FOLDS = 5
RATINGS, HELD_OUT, RANK = 1_000_000, 50_000, 8
PEERS = {
    "defaults": {},
    "14 factors, faster rate": {"n_factors": 14, "lr_all": 0.015, "reg_all": 0.04},
}


def movielens(folder):
    films = pd.read_csv(folder / "movielens.csv.gz").rename(columns={"userId": "user", "movieId": "item"})
    return films.assign(viewpoint=(films.year > 1990).where(films.year.notna()))


def simulated(users, items):
    """Whole stars from biases, tastes and noise, with long tails of activity and popularity."""
    rng = np.random.default_rng(0)
    chances = [rng.lognormal(size=size) for size in (users, items)]
    user, item = (rng.choice(len(p), 2 * RATINGS, p=p / p.sum()) for p in chances)
    user, item = np.divmod(pd.unique(user * items + item)[: RATINGS + HELD_OUT], items)
    recent = (rng.random(items) < 0.6)[item]
    tastes = np.vecdot(rng.normal(size=(users, RANK))[user], rng.normal(size=(items, RANK))[item])
    biases = rng.normal(0, 0.4, users)[user] + rng.normal(0, 0.4, items)[item]
    stars = rng.normal(3.7 - 0.25 * recent + biases + 0.5 * tastes / np.sqrt(RANK), 0.75).round().clip(1, 5)
    return pd.DataFrame({"user": user, "item": item, "viewpoint": recent, "rating": stars})


def fit(train, **options):
    return NeutralRecommender(**options).fit(train, train.rating)


def peer_input(train):
    reader = Reader(rating_scale=(train.rating.min(), train.rating.max()))
    return Dataset.load_from_df(train[["user", "item", "rating"]], reader).build_full_trainset()


def peer_predictions(model, test):
    return np.array([model.predict(*pair).est for pair in zip(test.user, test.item, strict=True)])


def error(predictions, test):
    return np.abs(predictions - test.rating).mean()


def accuracy(films):
    methods = {
        "Surprise `SVD`": lambda train, test: peer_predictions(
            SVD(random_state=0).fit(peer_input(train)), test
        ),
        "`eta=0`": lambda train, test: fit(train, eta=0).predict(test),
        "Defaults": lambda train, test: fit(train).predict(test),
        '`term="spread"`': lambda train, test: fit(train, term="spread").predict(test),
    }
    folds = np.arange(len(films)) % FOLDS
    print("| Model | Mean absolute error | Gap in means | Gap in spreads |\n|---|---|---|---|")
    for name, method in methods.items():
        predictions = np.empty(len(films))
        for fold in range(FOLDS):
            predictions[folds == fold] = method(films[folds != fold], films[folds == fold])
        means, spreads = np.ptp(
            pd.Series(predictions).groupby(films.viewpoint).agg(["mean", "std"]).values, 0
        )
        print(f"| {name} | {error(predictions, films):.4f} | {means:.4f} | {spreads:.4f} |", flush=True)
    recent = films.groupby("item").viewpoint.first()
    print(f"Recent: {recent.mean():.0%} of films, {films.viewpoint.mean():.0%} of ratings")
    for options in ({"eta": 0}, {}, {"term": "spread"}):
        model = fit(films, **options)
        shares = [
            model.recommend(films.user, balanced=each).item.map(recent).mean() for each in (True, False)
        ]
        print("Recent in top-ten lists: {:.0%}, or {:.0%} unbalanced, with".format(*shares), options)


def speed(users, items):
    ratings = simulated(users, items)
    train, test = ratings[:RATINGS], ratings[RATINGS:]
    encoded = peer_input(train)

    def timed(sweeps):
        model = NeutralRecommender(max_iter=sweeps, eta=0)  # The peer has no penalty.
        time = seconds(lambda: model.fit(train, train.rating), repeats=1, warm=False)
        return time, error(model.predict(test), test)

    ours = {sweeps: timed(sweeps) for sweeps in (4, 6, 8, NeutralRecommender().max_iter)}
    size = f"A million raw ratings, {users:,} users, {items:,} items"
    for name, options in PEERS.items():
        peer = SVD(random_state=0, **options)
        theirs = seconds(lambda peer=peer: peer.fit(encoded), repeats=1, warm=False)
        their_error = error(peer_predictions(peer, test), test)
        beside = f"Surprise SVD, encoded, one core, {name}, error {their_error:.4f}"
        equal = min((sweeps for sweeps in ours if ours[sweeps][1] <= their_error), default=max(ours))
        for sweeps in sorted({equal, max(ours)}):
            report(f"{size}: {sweeps} sweeps, error {ours[sweeps][1]:.4f}", ours[sweeps][0], beside, theirs)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--accuracy", action="store_true")
    args = arguments.parse_args()
    if args.accuracy:
        accuracy(movielens(args.data))
    else:
        speed(6_040, 3_706)
        speed(50_000, 10_000)
