"""A classifier's decisions and probabilities, in the outcome's own labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.base import ClassifierMixin

from causalfair.data.columns import Floats
from causalfair.data.encoding import FramedDataset
from causalfair.limits import within_memory
from causalfair.models.fair.model import FairModel

_NEARLY_CERTAIN = 1e-12


@dataclass(eq=False, repr=False)
class Decider(ClassifierMixin, FairModel):
    """A subclass supplies ``_decide``."""

    score = FairModel.score

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.poor_score = True
        return tags

    def _decide(self, people: FramedDataset) -> tuple[Floats, Floats, Floats]:
        """Each row's chance of the favourable outcome less one half, its threshold, and its acceptance."""
        raise NotImplementedError

    def _values(self, people: FramedDataset) -> Floats:
        return self._decide(people)[2]

    @within_memory
    def predict(self, X: Any) -> NDArray[Any]:
        """Decide for each row.

        Parameters
        ----------
        X : data frame, path, Sample or array
            Rows with the features and, if the model uses it, the sensitive column.

        Returns
        -------
        numpy.ndarray
            The decisions, in the outcome's own labels.

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
        >>> model.predict(cf.berkeley().head(1)).tolist()
        ['Admitted']
        """
        people = self._read(X)
        chance = self._values(people)
        lots = (lot_keys(people.frame.index, self._seed) >> 11) / 2**53 if np.any(chance % 1) else 0
        accepted = lots < chance
        return self.labels_[accepted.astype(np.intp)]

    def acceptance(self, X: Any) -> Floats:
        """Give each row's chance of the favourable decision.

        Parameters
        ----------
        X : data frame, path, Sample or array
            Rows with the features and, if the model uses it, the sensitive column.

        Returns
        -------
        numpy.ndarray
            0 or 1, except in a lottery.

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
        >>> model.acceptance(cf.berkeley().head(1)).tolist()
        [1.0]
        """
        return self._values(self._read(X))

    @within_memory
    def predict_proba(self, X: Any) -> Floats:
        """Give probabilities that are moved so that each row's threshold lies at one half.

        Parameters
        ----------
        X : data frame, path, Sample or array
            Rows with the features and, if the model uses it, the sensitive column.

        Returns
        -------
        numpy.ndarray
            With a column for each of ``classes_``. They are not calibrated to the outcome.

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
        >>> model.predict_proba(cf.berkeley()).shape
        (24, 2)
        """
        favourable = self._corrected_chance(self._read(X))
        return np.stack([1 - favourable, favourable], axis=1)[:, self._class_order]

    def _corrected_chance(self, people: FramedDataset) -> Floats:
        *margins, accepted = self._decide(people)
        own, needed = (
            logit(np.clip(0.5 + margin, _NEARLY_CERTAIN, 1 - _NEARLY_CERTAIN)) for margin in margins
        )
        moved = expit(np.maximum(np.abs(own - needed), _NEARLY_CERTAIN) * np.where(accepted, 1, -1))
        return np.where(accepted % 1, accepted, moved)


def lot_keys(labels: "pd.Index[Any]", seed: int) -> NDArray[np.uint64]:
    """Random bits for each row's label, so that chance treats a row alike in any batch."""
    hashed = pd.util.hash_pandas_object(labels, index=False)
    repeat = hashed.groupby(hashed.to_numpy()).cumcount().to_numpy(dtype=np.uint64)
    key = np.random.default_rng(seed).integers(2**64, dtype=np.uint64)
    return np.asarray(pd.util.hash_array((hashed.to_numpy() ^ key) + repeat))
