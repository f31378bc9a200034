"""The information-neutral recommender of Kamishima et al., as a scikit-learn regressor."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, RegressorMixin

from causalfair.arguments import check_choice, check_count, check_number, random_source
from causalfair.data.alignment import refuse_reordered
from causalfair.data.columns import Codes, Floats
from causalfair.data.labels import folded, label
from causalfair.data.sources import read_frame, sample_of
from causalfair.errors import CausalFairError, DataError
from causalfair.limits import refuse_past, within_memory
from causalfair.models.archive import Saveable
from causalfair.models.recommender.factorization import Posterior, Side, factorize
from causalfair.models.recommender.lists import balanced_best, best
from causalfair.models.recommender.neutrality import TERMS, Neutrality, measure, neutralize
from causalfair.models.recommender.ratings import column, encode_ratings, find_identifiers, find_viewpoints

MAX_FACTORS = 1_000
MAX_PARAMETERS = 100_000_000
MAX_LISTED = 100_000_000
_CELLS_AT_ONCE = 1 << 18


class Members(NamedTuple):
    """The fitted users or items, then a typical newcomer of each viewpoint. The last one's is unknown."""

    ids: "pd.Index[Any]"
    vectors: Floats
    viewpoints: Codes


class NeutralRecommender(Saveable, RegressorMixin, BaseEstimator):
    """Biased matrix factorisation whose predictions are nearly independent of a viewpoint.

    Parameters
    ----------
    user, item, viewpoint : str
        Columns of ``X``. The viewpoint has one value for each user, or one for each item.
    eta : float, default 100
        The penalty's strength. It divides the gaps between viewpoints by ``1 + eta``; 0 turns it off.
    term : {"mean", "spread"}, default "mean"
        Match the viewpoints' mean predictions, or their standard deviations as well.
    n_factors : int, default 14
        The most latent factors to use. Those that the ratings do not support shrink to nothing.
    max_iter : int, default 15
        Sweeps over the ratings.
    random_state : int, RandomState or None, default 0
        Seeds the starting factors.

    Attributes
    ----------
    viewpoint_owner_ : {"user", "item"}
    viewpoints_ : Index of the viewpoint's values.
    rating_range_ : The lowest and highest rating seen, which bound the predictions.

    References
    ----------
    Kamishima, Akaho, Asoh and Sakuma (2012). Enhancement of the neutrality in recommendation. Workshop on
    Human Decision Making in Recommender Systems.

    Examples
    --------
    >>> import pandas as pd
    >>> import causalfair as cf
    >>> X = pd.DataFrame({"user": [1, 1, 2], "item": ["a", "b", "a"], "viewpoint": ["old", "new", "old"]})
    >>> model = cf.models.NeutralRecommender(n_factors=1).fit(X, [5, 2, 4])
    >>> model.recommend(2).item.tolist()
    ['b']
    """

    def __init__(
        self,
        user: str = "user",
        item: str = "item",
        viewpoint: str = "viewpoint",
        *,
        eta: float = 100.0,
        term: str = "mean",
        n_factors: int = 14,
        max_iter: int = 15,
        random_state: Any = 0,
    ) -> None:
        self.user = user
        self.item = item
        self.viewpoint = viewpoint
        self.eta = eta
        self.term = term
        self.n_factors = n_factors
        self.max_iter = max_iter
        self.random_state = random_state

    @within_memory
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from ratings.

        Parameters
        ----------
        X : data frame or path
            With the three columns. A ``Sample`` with weights, clusters or strata is refused.
        y : array-like
            The rating of each row.
        sample_weight : array-like, optional
            Each rating's weight in the error and in the viewpoints' means. Only their ratios matter.

        Returns
        -------
        NeutralRecommender

        Examples
        --------
        >>> import pandas as pd
        >>> import causalfair as cf
        >>> X = pd.DataFrame({"user": [1, 1, 2], "item": ["a", "b", "a"], "viewpoint": ["old", "new", "old"]})
        >>> model = cf.models.NeutralRecommender(n_factors=1).fit(X, [5, 2, 4])
        """
        self._check_parameters()
        refuse_reordered(X, y=y, sample_weight=sample_weight)
        names = self.user, self.item, self.viewpoint
        ratings = encode_ratings(
            read_frame(sample_of(X).refuse("The recommender"), names), y, *names, sample_weight
        )
        users, items = ratings.users, ratings.items
        parameters = (len(ratings.user_ids) + len(ratings.item_ids)) * (self.n_factors + 1)
        remedy = "Lower n_factors, or drop the users and items with fewest ratings."
        refuse_past(MAX_PARAMETERS, parameters, "parameters", remedy)
        self.viewpoint_owner_, self.viewpoints_ = ratings.owner, ratings.viewpoint_values
        self.rating_range_ = float(ratings.values.min()), float(ratings.values.max())
        self._mean, self._scale = ratings.values.mean(), ratings.values.std()
        standardized = (ratings.values - self._mean) / (self._scale or 1.0)
        rng = random_source(self.random_state)
        of_users, of_items = factorize(
            users, items, standardized, ratings.weights, self.n_factors, self.max_iter, rng
        )
        self._users = _members(ratings.user_ids, users, of_users)
        self._items = _members(ratings.item_ids, items, of_items)
        self._rated = csr_array(
            (np.ones(len(standardized), dtype=bool), (users.members, items.members)),
            shape=(len(self._users.vectors), len(ratings.item_ids)),
        )
        scores = self._scores(users.members, items.members)
        self._adjustment = neutralize(
            scores,
            ratings.viewpoints,
            len(self.viewpoints_),
            self.rating_range_,
            self.eta,
            self.term,
            ratings.weights,
        )
        return self

    @within_memory
    def predict(self, X: Any) -> Floats:
        """Predict the rating of each row.

        Parameters
        ----------
        X : data frame or path
            With the user and item columns. The viewpoint column is optional: it places new users or items.

        Returns
        -------
        numpy.ndarray

        Examples
        --------
        >>> import pandas as pd
        >>> import causalfair as cf
        >>> X = pd.DataFrame({"user": [1, 1, 2], "item": ["a", "b", "a"], "viewpoint": ["old", "new", "old"]})
        >>> model = cf.models.NeutralRecommender(n_factors=1).fit(X, [5, 2, 4])
        >>> model.predict(X).shape
        (3,)
        """
        return self._predict(X)[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the share of the ratings' variance that the predictions explain.

        Parameters
        ----------
        X : data frame or path
        y : array-like
        sample_weight : array-like, optional

        Returns
        -------
        float

        Examples
        --------
        >>> import pandas as pd
        >>> import causalfair as cf
        >>> X = pd.DataFrame({"user": [1, 1, 2], "item": ["a", "b", "a"], "viewpoint": ["old", "new", "old"]})
        >>> model = cf.models.NeutralRecommender(n_factors=1).fit(X, [5, 2, 4])
        >>> model.score(X, [5, 2, 4]) < 1
        True
        """
        refuse_reordered(sample_of(X).refuse("The recommender"), y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))

    def neutrality(self, X: Any) -> Neutrality:
        """Measure how the predictions differ by viewpoint.

        Parameters
        ----------
        X : data frame or path
            Held-out rows give an unbiased figure.

        Returns
        -------
        Neutrality

        Examples
        --------
        >>> import pandas as pd
        >>> import causalfair as cf
        >>> X = pd.DataFrame({"user": [1, 1, 2], "item": ["a", "b", "a"], "viewpoint": ["old", "new", "old"]})
        >>> model = cf.models.NeutralRecommender(n_factors=1).fit(X, [5, 2, 4])
        >>> model.neutrality(X).mean_gap < 0.1
        True
        """
        predictions, viewpoints = self._predict(sample_of(X).refuse("The recommender"))
        known = viewpoints < len(self.viewpoints_)
        present, codes = np.unique(viewpoints[known], return_inverse=True)
        labels = tuple(map(label, self.viewpoints_[present]))
        if len(labels) < 2:
            raise DataError(
                f"These rows hold fewer than two values of {self.viewpoint!r}. Give rows of both."
            )
        return measure(predictions[known], codes, labels)

    @within_memory
    def recommend(
        self, users: Any, n: int = 10, *, exclude_rated: bool = True, balanced: bool = True
    ) -> pd.DataFrame:
        """List each user's best items, with each viewpoint in proportion.

        Parameters
        ----------
        users : identifier, list or data frame
            A frame has the user column, and perhaps the viewpoint.
        n : int, default 10
        exclude_rated : bool, default True
            Leave out the items that the user rated in training.
        balanced : bool, default True
            Where the viewpoint belongs to the items, give each value its share of the items that could be
            listed; the gap from that share is divided by ``1 + eta``. False lists the highest predictions.

        Returns
        -------
        pandas.DataFrame
            The user, rank, item and prediction.

        Examples
        --------
        >>> import pandas as pd
        >>> import causalfair as cf
        >>> X = pd.DataFrame({"user": [1, 1, 2], "item": ["a", "b", "a"], "viewpoint": ["old", "new", "old"]})
        >>> model = cf.models.NeutralRecommender(n_factors=1).fit(X, [5, 2, 4])
        >>> model.recommend([1, 2], n=1)[["user", "item"]].values.tolist()
        [[2, 'b']]
        """
        self._check_fitted()
        check_count("n", n, 1)
        if not hasattr(users, "columns"):
            users = pd.DataFrame({self.user: list(users) if pd.api.types.is_list_like(users) else [users]})
        frame = read_frame(users)
        frame = frame[~column(frame, self.user).duplicated().to_numpy()]
        rows = self._find(frame, self.user, self._users, self.viewpoint_owner_ == "user")
        n = min(n, len(self._items.ids))
        refuse_past(MAX_LISTED, len(rows) * n, "listed items", "Lower n, or ask for fewer users at a time.")
        items, scores = np.empty((len(rows), n), dtype=int), np.empty((len(rows), n))
        for chunk in _chunks(len(rows), len(self._items.ids)):
            items[chunk], scores[chunk] = self._best_items(rows[chunk], n, exclude_rated, balanced)
        listed, rank = np.nonzero(scores > -np.inf)
        return pd.DataFrame(
            {
                self.user: column(frame, self.user).to_numpy()[listed],
                "rank": rank + 1,
                self.item: self._items.ids[items[listed, rank]],
                "prediction": scores[listed, rank].clip(*self.rating_range_),
            }
        )

    def _best_items(self, users: Codes, n: int, exclude_rated: bool, balanced: bool) -> tuple[Codes, Floats]:
        items = np.arange(len(self._items.ids))
        left, right = self._users.vectors[users], self._items.vectors[: len(items)]
        scores = self._mean + self._scale * (left[:, :1] + right[:, 0] + left[:, 1:] @ right[:, 1:].T)
        scores = self._adjustment.apply(scores, self._viewpoints_of(users[:, None], items))
        if exclude_rated:
            scores[self._rated[users].nonzero()] = -np.inf
        if not (balanced and self.eta and self.viewpoint_owner_ == "item"):
            return best(scores, n)
        return balanced_best(scores, n, self._items.viewpoints[items], len(self.viewpoints_), self.eta, users)

    def _predict(self, X: Any) -> tuple[Floats, Codes]:
        self._check_fitted()
        frame = read_frame(X, [self.user, self.item])
        users = self._find(frame, self.user, self._users, self.viewpoint_owner_ == "user")
        items = self._find(frame, self.item, self._items, self.viewpoint_owner_ == "item")
        viewpoints = self._viewpoints_of(users, items)
        predictions = self._adjustment.apply(self._scores(users, items), viewpoints)
        return predictions.clip(*self.rating_range_), viewpoints

    def _find(self, frame: pd.DataFrame, name: str, members: Members, owns_viewpoint: bool) -> Codes:
        places = find_identifiers(column(frame, name), members.ids)
        if owns_viewpoint and folded(self.viewpoint) in map(folded, frame.columns):
            newcomers = len(members.ids) + find_viewpoints(column(frame, self.viewpoint), self.viewpoints_)
            return np.where(places < 0, newcomers, places)
        return np.where(places < 0, len(members.vectors) - 1, places)

    def _viewpoints_of(self, users: Codes, items: Codes) -> Codes:
        return (
            self._users.viewpoints[users]
            if self.viewpoint_owner_ == "user"
            else self._items.viewpoints[items]
        )

    def _scores(self, users: Codes, items: Codes) -> Floats:
        scores = np.empty(len(users))
        for chunk in _chunks(len(users), self._users.vectors.shape[1]):
            left, right = self._users.vectors.take(users[chunk], 0), self._items.vectors.take(items[chunk], 0)
            scores[chunk] = left[:, 0] + right[:, 0] + np.vecdot(left[:, 1:], right[:, 1:])
        return np.asarray(self._mean + self._scale * scores)

    def _check_parameters(self) -> None:
        if len({folded(name) for name in (self.user, self.item, self.viewpoint)}) < 3:
            raise CausalFairError("user, item and viewpoint must name three different columns.")
        check_number("eta", self.eta, 0)
        check_choice("term", self.term, TERMS)
        check_count("n_factors", self.n_factors, 0)
        refuse_past(MAX_FACTORS, self.n_factors, "factors", "Lower n_factors.")
        check_count("max_iter", self.max_iter, 1)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_adjustment")


def _members(ids: "pd.Index[Any]", side: Side, posterior: Posterior) -> Members:
    vectors = np.vstack([posterior.means, posterior.centres], dtype=float)
    return Members(ids, vectors, np.append(side.viewpoints, np.arange(side.n_viewpoints)))


def _chunks(rows: int, width: int) -> Iterator[slice]:
    step = max(_CELLS_AT_ONCE // width, 1)
    return (slice(start, start + step) for start in range(0, rows, step))
