"""What lets an estimator be saved."""

from os import PathLike
from typing import Any, ClassVar

import numpy as np
from sklearn import exceptions

from causalfair.data.archive import is_ours, write_archive
from causalfair.errors import CausalFairError


class NotFittedError(CausalFairError, exceptions.NotFittedError):
    """The model is used before a fit has succeeded."""


class Saveable:
    """An estimator that ``save`` writes. ``_unsaved`` names the attributes that decisions do not need."""

    _unsaved: ClassVar[tuple[str, ...]] = ()

    def __sklearn_is_fitted__(self) -> bool:
        raise NotImplementedError

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to a file that ``causalfair.models.load`` opens.

        The file holds what decisions need, in a versioned format that later releases read.

        Parameters
        ----------
        path : path-like
            The file, which is written whole or not at all.

        Examples
        --------
        >>> import tempfile
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/admit.model")
        """
        self._check_fitted()
        if not is_ours(self):
            raise CausalFairError(f"save() writes causalfair's own models. Pickle a {type(self).__name__}.")
        write_archive(path, self)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted. Call fit(X, y) first.")

    def _check_kept(self, name: str, purpose: str) -> None:
        self._check_fitted()
        if not hasattr(self, name):
            raise CausalFairError(f"{purpose} needs counts that a saved model does not keep. Fit it again.")

    def _saved_state(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in self._unsaved}
        if isinstance(state["random_state"], np.random.RandomState):
            state["random_state"] = None
        return state
