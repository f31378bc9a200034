"""Moving people's features to the reference group's world, along the paths that the graph calls unfair."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin

from causalfair.data.encoding import labelled_sample, typed_frame
from causalfair.data.labels import find_label, folded, label
from causalfair.data.sources import find_column, sample_of
from causalfair.errors import DataError, GraphError, listing
from causalfair.generative.model import GenerativeModel
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.edges import INTERSECTION
from causalfair.limits import within_memory
from causalfair.models.fair.decisions import lot_keys
from causalfair.models.fair.estimator import GraphEstimator


@dataclass(eq=False, repr=False)
class FairAdapter(TransformerMixin, GraphEstimator):
    """A transformer that gives each person the features that they would have had in the reference group.

    A person keeps their quantile of each feature, given its causes. The explainable features stay as they
    are, and so does what the group passes on through them. Features that the group does not cause stay too.

    Parameters
    ----------
    graph : FairnessGraph
        With its edges.
    reference : value, optional
        The value of S in whose world everyone is put. By default, the commonest that is not protected.
    mechanisms : dict, optional
        As for ``GenerativeModel.fit``. A hidden node that does not cause S is "normal" by default.
    columns, random_state
        As for ``FairClassifier``. Where ties leave a quantile open, it is drawn by seed and index label.

    Attributes
    ----------
    model_ : FittedModel
        The fitted mechanisms.
    reference_ : value
    adapted_ : tuple of str
        The features that an unfair path reaches.

    References
    ----------
    Plečko and Meinshausen (2020). Fair data adaptation with quantile preservation. JMLR 21.

    Examples
    --------
    >>> import pandas as pd
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph("sex -> test -> pay", outcome="pay", sensitive="sex", protected="f")
    >>> test = [person / 7 + 10 * (person % 2) for person in range(60)]
    >>> staff = pd.DataFrame({"sex": list("fm") * 30, "test": test, "pay": [3.5, 7.2, 4.1] * 20})
    >>> cf.models.FairAdapter(graph).fit(staff).adapted_
    ('test',)
    """

    _: KW_ONLY
    reference: Any = None
    mechanisms: Any = None

    _unsaved = ("_callers_labels", "_sklearn_output_config")

    @within_memory
    def fit(self, X: Any, y: Any = None, counts: Any = None, *, sample_weight: Any = None) -> Self:
        """Fit each node's mechanism.

        Parameters
        ----------
        X : data frame, path, Sample or array
            Rows with the sensitive column and the features.
        y : array-like, optional
            The outcome, which is needed only to adapt it or to identify a hidden node. ``X`` may hold it.
        counts, sample_weight
            As for a ``FairClassifier``.

        Returns
        -------
        FairAdapter

        Examples
        --------
        >>> import pandas as pd
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph("sex -> test -> pay", outcome="pay", sensitive="sex", protected="f")
        >>> staff = pd.DataFrame({"sex": [*"fm"] * 30, "test": [1, 2, 5, 7, 9] * 12, "pay": [3, 7, 4] * 20})
        >>> cf.models.FairAdapter(graph).fit(staff).reference_
        'm'
        """
        self.__dict__.pop("model_", None)
        self._check_settings()
        graph, X = self.graph, self._named(X, fitting=True)
        require_edges(graph)
        frame = typed_frame(X, graph, wanted=self._inputs)
        self._keep_columns(frame, (counts, *sample_of(X).columns, graph.outcome if y is None else None))
        self.has_outcome_ = y is not None or folded(graph.outcome) in map(folded, frame)
        stand_in = y if self.has_outcome_ else np.arange(len(frame)) % 2
        sample, counts = labelled_sample(X, frame, graph, stand_in, counts, sample_weight)
        graph = _for_features(graph, self.has_outcome_)
        dag, sensitive = graph.to_networkx(), graph.sensitive
        latents = dict.fromkeys((set(graph.hidden) - nx.ancestors(dag, sensitive)), "normal")
        mechanisms = dict(sorted(latents.items())) | dict(self.mechanisms or {})
        model = GenerativeModel.fit(sample, graph, counts, self._seed, mechanisms=mechanisms, draws=0)
        self.reference_ = self._reference(model)
        reached = nx.descendants(nx.restricted_view(dag, graph.explainable, []), sensitive)
        self.adapted_ = tuple(name for name in graph.features if name in reached)
        model._causes([sensitive])  # Refuses a graph that leaves the counterfactuals unknown.
        self.model_ = model
        return self

    def _reference(self, model: Any) -> Any:
        graph, levels = self.graph, model.levels.get(self.graph.sensitive)
        if not levels:
            raise GraphError(
                f"{graph.sensitive!r} is continuous, and the adapter needs groups. Give it bins=."
            )
        labels = [label(level) for level in levels]
        if self.reference is not None:
            parts = self.reference if isinstance(self.reference, tuple) else (self.reference,)
            if (place := find_label(INTERSECTION.join(map(label, parts)), labels)) is None:
                raise DataError(
                    f"The reference {self.reference!r} is not among the groups, {listing(labels)}."
                )
            return levels[place]
        dataset = model.dataset
        sizes = np.bincount(dataset.sensitive.codes, dataset.mass)
        size_of = dict(zip(dataset.sensitive.levels, sizes, strict=False))
        protected, others = (
            {find_label(one, labels) for one in side} for side in (graph.protected, graph.unprotected)
        )
        if graph.protected and protected == {None}:
            raise DataError(
                f"The protected {listing(graph.protected)} is not among the groups, {listing(labels)}."
            )
        allowed = [
            place
            for place in range(len(labels))
            if place not in protected and (place in others or not others)
        ]
        if not allowed:
            raise DataError(f"None of the groups {listing(labels)} is unprotected. Give reference=.")
        return levels[max(allowed, key=lambda place: size_of.get(labels[place], 0))]

    def _adapted(self, frame: pd.DataFrame, outcome: bool = False) -> pd.DataFrame:
        """The graph's columns in the reference world. Without the ``outcome``, it is no evidence."""
        self._check_fitted()
        names = [*self._inputs, *[self.graph.outcome] * outcome]
        rows = frame.iloc[:, [find_column(name, list(frame))[0] for name in names]].set_axis(names, axis=1)
        keys = lot_keys(frame.index, self._seed)
        worlds = self.model_.counterfactuals(
            rows, [self.reference_], hold=self.graph.explainable, keys=keys, strict=False
        )
        return pd.DataFrame(worlds[self.reference_])

    @within_memory
    def transform(self, X: Any) -> pd.DataFrame:
        """Adapt the features.

        Parameters
        ----------
        X : data frame, path or array
            Rows with the sensitive column and the features. An outcome among them is not read.

        Returns
        -------
        pandas.DataFrame
            The graph's features alone, with the rows' index. The sensitive and unused columns are dropped.

        Examples
        --------
        >>> import pandas as pd
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph("sex -> test -> pay", outcome="pay", sensitive="sex", protected="f")
        >>> staff = pd.DataFrame({"sex": [*"fm"] * 30, "test": [1, 2, 5, 7, 9] * 12, "pay": [3, 7, 4] * 20})
        >>> cf.models.FairAdapter(graph).fit(staff).transform(staff).columns.tolist()
        ['test']
        """
        self._check_fitted()
        frame = typed_frame(self._named(X), self.graph, wanted=self._inputs)
        return self._adapted(frame)[list(self.get_feature_names_out())]

    def adapt_outcome(self, X: Any, y: Any = None) -> "pd.Series[Any]":
        """Give the outcome that each person would have had, for a model to learn from.

        Parameters
        ----------
        X : data frame, path or array
        y : array-like, optional
            By default it is read from ``X``.

        Returns
        -------
        pandas.Series

        Examples
        --------
        >>> import pandas as pd
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph("sex -> test -> pay", outcome="pay", sensitive="sex", protected="f")
        >>> staff = pd.DataFrame({"sex": [*"fm"] * 30, "test": [1, 2, 5, 7, 9] * 12, "pay": [3, 7, 4] * 20})
        >>> cf.models.FairAdapter(graph).fit(staff).adapt_outcome(staff).name
        'pay'
        """
        self._check_fitted()
        if not self.has_outcome_:
            raise DataError("The adapter was fitted without the outcome. Fit it again with y.")
        X = self._named(X)
        frame = typed_frame(X, self.graph, wanted=self._inputs)
        sample = labelled_sample(X, frame, self.graph, y, None, None)[0]
        return self._adapted(sample.data, outcome=True)[self.graph.outcome]

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Name the columns that ``transform`` gives.

        Parameters
        ----------
        input_features : ignored

        Returns
        -------
        numpy.ndarray
            The graph's features, in the order in which ``fit`` was given them.

        Examples
        --------
        >>> import pandas as pd
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph("sex -> test -> pay", outcome="pay", sensitive="sex", protected="f")
        >>> staff = pd.DataFrame({"sex": [*"fm"] * 30, "test": [1, 2, 5, 7, 9] * 12, "pay": [3, 7, 4] * 20})
        >>> cf.models.FairAdapter(graph).fit(staff).get_feature_names_out().tolist()
        ['test']
        """
        self._check_fitted()
        given = list(self.feature_names_in_)
        return np.array(sorted(self.graph.features, key=lambda name: find_column(name, given)), dtype=object)

    def _saved_state(self) -> dict[str, Any]:
        return super()._saved_state() | {"mechanisms": saved_mechanisms(self.mechanisms)}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags


def require_edges(graph: FairnessGraph) -> None:
    if not graph.has_edges:
        raise GraphError(
            "Following the unfair paths needs the graph's edges. Declare them, as in 'S -> X -> Y', or use a "
            "model that meets a target without them, such as GroupThresholds."
        )


def saved_mechanisms(mechanisms: Any) -> dict[str, str] | None:
    """Those that are names. The fitted model holds the rest, as far as it needs them."""
    return mechanisms and {node: own for node, own in mechanisms.items() if type(own) is str}


def _for_features(graph: FairnessGraph, has_outcome: bool) -> FairnessGraph:
    """New people have no outcome yet, so what it causes is made to depend on its causes instead."""
    dag, outcome = graph.to_networkx(), graph.outcome
    causes, effects = list(dag.predecessors(outcome)), list(dag.successors(outcome))
    dag.remove_edges_from([(outcome, effect) for effect in effects])
    dag.add_edges_from((cause, effect) for cause in causes for effect in effects)
    if not has_outcome:
        dag.remove_edges_from([(cause, outcome) for cause in causes])
        return read_as(graph.replace(edges=dag), "categorical")
    # A pipeline may have recoded the outcome, and the mechanisms need not know which label is favourable.
    by_value = [outcome] * bool(graph.favorable and outcome not in graph.bins)
    return graph.replace(
        edges=dag, favorable=None, unfavorable=None, categorical=[*graph.categorical, *by_value]
    )


def read_as(graph: FairnessGraph, reading: str) -> FairnessGraph:
    """The graph for an outcome that has been replaced by "categorical" or "continuous" numbers."""
    outcome = graph.outcome
    readings = {
        own: [name for name in getattr(graph, own) if name != outcome]
        for own in ("categorical", "continuous")
    }
    readings[reading].append(outcome)
    bins = {name: cuts for name, cuts in graph.bins.items() if name != outcome}
    return graph.replace(favorable=None, unfavorable=None, bins=bins, **readings)
