"""Any classifier or regressor, made fair along the paths that the graph calls unfair."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if

from causalfair.arguments import check_choice
from causalfair.data.columns import Continuous, Floats
from causalfair.data.encoding import FramedDataset
from causalfair.data.framed import MAX_PEOPLE
from causalfair.data.sample import Sample
from causalfair.data.sources import find_column
from causalfair.errors import FitError, GraphError
from causalfair.limits import refuse_past, within_memory
from causalfair.models.fair import learner
from causalfair.models.fair.adapter import FairAdapter, read_as, require_edges, saved_mechanisms
from causalfair.models.fair.reports import note


@dataclass(eq=False, repr=False)
class CounterfactuallyFair(learner.Wrapper):
    """An estimator that learns and predicts in the reference group's world, so unfair paths cannot reach it.

    What the group passes on through the explainable features stays. Predicting reads the sensitive column, to
    undo its effect on the other features.

    Parameters
    ----------
    graph : FairnessGraph
        With its edges.
    estimator : scikit-learn classifier or regressor, optional
        By default a linear one: a classifier if the graph names a favourable outcome. It learns the adapted
        outcome. A regressor's predictions are then all shifted alike, to have the observed mean.
    using : {"features", "latent"}, default "features"
        Learn from the adapted features; or from the hidden nodes' posterior means, given the features, and
        the features that no unfair path reaches.
    reference, mechanisms
        As for ``FairAdapter``.
    raw : bool, default False
        Give the estimator a frame, not a matrix of numbers.
    columns, random_state, min_cell
        As for ``FairClassifier``.

    Attributes
    ----------
    adapter_ : FairAdapter
    estimator_ : estimator
        The fitted copy. A classifier's class 1 is the favourable outcome.
    report_ : DecisionReport or PredictionReport

    References
    ----------
    Kusner, Loftus, Russell and Silva (2017). Counterfactual fairness. NIPS.

    Chiappa (2019). Path-specific counterfactual fairness. AAAI.

    Examples
    --------
    >>> import pandas as pd
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph("sex -> test -> pay", outcome="pay", sensitive="sex", protected="f")
    >>> test = [person / 7 + 10 * (person % 2) for person in range(60)]
    >>> staff = pd.DataFrame({"sex": list("fm") * 30, "test": test, "pay": [3.5, 7.2, 4.1] * 20})
    >>> abs(cf.models.CounterfactuallyFair(graph).fit(staff).report_.gap) < 0.1
    True
    """

    _: KW_ONLY
    using: str = "features"
    reference: Any = None
    mechanisms: Any = None

    _retrains = True
    _runs_users_code = True  # Or NumPyro's, whose handlers are global.

    @property
    def _numeric(self) -> bool:
        kind = learner.kind_of(self.estimator)
        return kind == "regressor" if kind else not getattr(self.graph, "favorable", ())

    def _target(self) -> str:
        return "unfair_paths"

    def _check_settings(self) -> None:
        super()._check_settings()
        require_edges(self.graph)
        check_choice("using", self.using, ("features", "latent"))
        if self.using == "latent" and not self.graph.hidden:
            raise GraphError("using='latent' needs a hidden node. Declare one as hidden=, with its edges.")

    def _rows(self, people: FramedDataset) -> pd.DataFrame:
        places = [find_column(name, list(people.frame))[0] for name in self._inputs]
        return people.frame.iloc[people.rows, places].set_axis(list(self._inputs), axis=1)

    def _train(self, people: FramedDataset) -> Floats:
        graph = read_as(self.graph, "continuous" if self._numeric else "categorical")
        rows, weights = self._rows(people), people.mass if people.is_weighted else None
        truth = people.truth if self._numeric else people.label
        self.adapter_ = FairAdapter(
            graph, reference=self.reference, mechanisms=self.mechanisms, random_state=self._seed
        )
        self.adapter_.fit(Sample(rows, clusters=False), truth, sample_weight=weights)
        if unknown := self.adapter_.model_.unidentified:
            if self.using == "latent":
                raise FitError(
                    note("unidentified", nodes=unknown) + " Give it more children, or use using='features'."
                )
            self._notes.append(note("unidentified", nodes=unknown))
        outcome = self.adapter_.adapt_outcome(rows, truth).to_numpy(truth.dtype)
        if not np.ptp(outcome):
            raise FitError(
                "In the reference group's world everyone has one outcome. Give another reference=."
            )
        world = self._world(people)
        self._learn_formula(world)
        self.estimator_ = self._fitted_learner(world, outcome)
        self.shift_ = 0.0
        scores = self._scores(world)
        if not self._numeric:
            return (scores > 0).astype(float)
        self.shift_ = float(np.average(truth - scores, weights=people.mass))
        return scores + self.shift_

    def _world(self, people: FramedDataset) -> FramedDataset:
        """The people with the features that the estimator may see, and with a frame of those alone."""
        rows, adapter = self._rows(people), self.adapter_
        if self.using == "features":
            frame = adapter._adapted(rows)[list(adapter.get_feature_names_out())]
            features = dict(self.encoding_.read(frame, with_group=False).features)
        else:
            means = adapter.model_.latent(rows, strict=False).select_dtypes("number")
            latents = {str(name): own.to_numpy(float) for name, own in means.items()}
            features = {name: own for name, own in people.features.items() if name not in adapter.adapted_}
            frame = rows[list(features)].assign(**latents)
            known = np.zeros(len(rows), dtype=np.intp)
            features |= {name: Continuous(name, own, known) for name, own in latents.items()}
        return replace(people, features=features, frame=frame, source_rows=np.arange(len(rows)))

    def _input(self, people: FramedDataset, fitted: Any = None) -> Any:
        return people.frame if self.formula_ is None else super()._input(people)

    def _scores(self, world: FramedDataset) -> Floats:
        """Amounts, or log-odds of the favourable outcome."""
        if self._numeric:
            return learner.finite(self.estimator_.predict(self._input(world))) + self.shift_
        return learner.log_odds_of(self.estimator_, self._input(world))

    def _values(self, people: FramedDataset) -> Floats:
        """A row of several people gets their mean, since each has a rank of their own among ties."""
        refuse_past(MAX_PEOPLE, people.rows_used, "people taken one by one", "Give a sample of them.")
        person = np.repeat(np.arange(len(people)), people.weights)
        scores = self._scores(self._world(people.one_of(person)))
        return np.bincount(person, scores if self._numeric else scores > 0) / people.weights

    @within_memory
    def predict(self, X: Any) -> NDArray[Any]:
        """Predict for each row.

        Parameters
        ----------
        X : data frame, path, Sample or array
            Rows with the sensitive column and the features.

        Returns
        -------
        numpy.ndarray
            Amounts, or decisions in the outcome's own labels.

        Examples
        --------
        >>> import pandas as pd
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph("sex -> test -> pay", outcome="pay", sensitive="sex", protected="f")
        >>> staff = pd.DataFrame({"sex": [*"fm"] * 30, "test": [1, 2, 5, 7, 9] * 12, "pay": [3, 7, 4] * 20})
        >>> cf.models.CounterfactuallyFair(graph).fit(staff).predict(staff).shape
        (60,)
        """
        values = self._values(self._read(X))
        return values if self._numeric else np.asarray(self.labels_[values.astype(np.intp)])

    @available_if(lambda self: not self._numeric and hasattr(self._learner, "predict_proba"))  # type: ignore[untyped-decorator]
    @within_memory
    def predict_proba(self, X: Any) -> Floats:
        """Give a classifier's probabilities of the outcome in the reference group's world.

        Parameters
        ----------
        X : data frame, path, Sample or array

        Returns
        -------
        numpy.ndarray
            With a column for each of ``classes_``.

        Examples
        --------
        >>> import pandas as pd
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph("sex -> test -> pay", outcome="pay", sensitive="sex", protected="f")
        >>> staff = pd.DataFrame({"sex": [*"fm"] * 30, "test": [1, 2, 5, 7, 9] * 12, "pay": [3, 7, 4] * 20})
        >>> model = cf.models.CounterfactuallyFair(graph.replace(favorable=7))
        >>> model.fit(staff).predict_proba(staff).shape
        (60, 2)
        """
        favourable = expit(self._scores(self._world(self._read(X))))
        return np.stack([1 - favourable, favourable], axis=1)[:, self._class_order]

    def _saved_state(self) -> dict[str, Any]:
        return super()._saved_state() | {"mechanisms": saved_mechanisms(self.mechanisms)}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.target_tags.required = "regressor" if self._numeric else "classifier", True
        if self._numeric:
            tags.regressor_tags = RegressorTags(poor_score=True)
        else:
            tags.classifier_tags = ClassifierTags(poor_score=True, multi_class=False)
        return tags
