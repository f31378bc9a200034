"""Ready-made models, each with a dial for the strength of each path.

A dial at 0 removes its edge, so ``model.graph.implied_absent()`` says which kinds of prejudice are ruled out.
Each docstring gives the answers that follow by hand.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from causalfair.arguments import check_count
from causalfair.errors import CausalFairError, listing, suggestion
from causalfair.generative.mechanisms import LinearGaussian, Table
from causalfair.generative.model import GenerativeModel
from causalfair.graph.declaration import FairnessGraph

_HALF = np.array([-0.5, 0.5])  # A binary parent's two levels, a whole unit apart and centred.


def admissions(
    direct: float = 0.1,
    choice: float = 0.6,
    selectivity: float = 0.2,
    score: float = 0.1,
    score_gap: float = 0.0,
) -> GenerativeModel:
    """University admissions: women apply more often to the harder programme, which is explainable.

    The default is Žliobaitė, Kamiran and Calders's second example (CV score 0.22, of which 0.10 is
    unexplained), and ``direct=0`` their first (0.12, all explained). The explained gap is
    ``choice * selectivity``, and the unexplained gap ``direct + score * score_gap``.

    Parameters
    ----------
    direct : float
        How much likelier a man is to be admitted than a like woman.
    choice : float
        How much likelier a woman is to apply to medicine than a man.
    selectivity : float
        How much likelier admission is in computer science than in medicine.
    score : float
        How much likelier admission is with a high score than with a low one.
    score_gap : float
        How much likelier a man is to score high than a woman. The score is unexplainable.

    Returns
    -------
    GenerativeModel

    References
    ----------
    Žliobaitė, I., Kamiran, F. and Calders, T. (2011). Handling conditional discrimination. IEEE ICDM.

    Examples
    --------
    >>> import causalfair as cf
    >>> print(cf.scenarios.admissions(direct=0).true_indices()["explained_gap"])
    0.12
    """
    return _scenario(
        "Gender -> Program -> Admit; Gender -> Score -> Admit; Gender -> Admit",
        {"sensitive": "Gender", "outcome": "Admit", "explainable": ["Program"]},
        Gender=_binary(("female", "male")),
        Program=_binary(("medicine", "computer science"), Gender=choice),
        Score=_binary(("low", "high"), Gender=score_gap),
        Admit=_binary(("rejected", "admitted"), 0.3, Gender=direct, Program=selectivity, Score=score),
    )


def red_lining(
    segregation: float = 0.6,
    neighborhood: float = 0.3,
    direct: float = 0.0,
    income: float = 0.3,
    income_gap: float = 0.0,
) -> GenerativeModel:
    """A lender who never looks at race, but does look at a neighbourhood that goes with it.

    By default there is indirect prejudice and no direct. The unexplained gap is
    ``segregation * neighborhood + direct``, and the explained gap ``income_gap * income``.

    Parameters
    ----------
    segregation : float
        How much likelier the majority is to live outside the red-lined area.
    neighborhood : float
        How much likelier a loan is outside that area.
    direct : float
        How much likelier a loan is for the majority, all else equal.
    income : float
        How much likelier a loan is with a high income, which is explainable.
    income_gap : float
        How much likelier the majority is to have a high income.

    Returns
    -------
    GenerativeModel

    Examples
    --------
    >>> import causalfair as cf
    >>> print(cf.scenarios.red_lining().true_indices()["unexplained_gap"])
    0.18
    """
    return _scenario(
        "Race -> Neighborhood -> Loan; Race -> Income -> Loan; Race -> Loan",
        {"sensitive": "Race", "outcome": "Loan", "explainable": ["Income"]},
        Race=_binary(("minority", "majority"), 0.7),
        Neighborhood=_binary(("red-lined", "other"), Race=segregation),
        Income=_binary(("low", "high"), Race=income_gap),
        Loan=_binary(("denied", "approved"), Race=direct, Neighborhood=neighborhood, Income=income),
    )


def red_lining_linear(
    proxy: float = 1.0, effect: float = 1.0, direct: float = 0.0, noise: float = 1.0
) -> GenerativeModel:
    """Kamishima's example: S = proxy·X + ε and Y = effect·X + direct·S + ε, with ``noise`` the sd of each ε.

    By default Y is independent of S given X, yet their correlation is 1 / (1 + noise²).

    Parameters
    ----------
    proxy, effect, direct : float
        The slopes.
    noise : float
        The standard deviation of each ε.

    Returns
    -------
    GenerativeModel

    Examples
    --------
    >>> import causalfair as cf
    >>> print(cf.scenarios.red_lining_linear().true_prejudice()["indirect"].effect)
    0.5
    """
    return _scenario(
        "S <- X -> Y; S -> Y",
        {"sensitive": "S", "outcome": "Y"},
        X=LinearGaussian(),
        S=LinearGaussian({"X": proxy}, sd=noise),
        Y=LinearGaussian({"X": effect, "S": direct}, sd=noise),
    )


def latent_prejudice(
    latent: float = 0.4, merit: float = 0.4, leak: float = 0.0, direct: float = 0.0
) -> GenerativeModel:
    """Fair decisions from features that give the group away: Y depends on X1 alone, and S on X2 alone.

    By default there is latent prejudice only, with Cramér's V equal to ``latent``. The CV score is
    ``latent * leak + direct``.

    Parameters
    ----------
    latent : float
        How much likelier the unprotected group is when X2 is high.
    merit : float
        How much likelier the favourable outcome is when X1, which is explainable, is high.
    leak : float
        How much likelier it is when X2 is high.
    direct : float
        How much likelier it is for the unprotected group, all else equal.

    Returns
    -------
    GenerativeModel

    Examples
    --------
    >>> import causalfair as cf
    >>> print(cf.scenarios.latent_prejudice().true_prejudice()["latent"].effect)
    0.4
    """
    return _scenario(
        "X1 -> Y; X2 -> S -> Y; X2 -> Y",
        {"sensitive": "S", "outcome": "Y", "explainable": ["X1"]},
        X1=_binary(("low", "high")),
        X2=_binary(("low", "high")),
        S=_binary(("protected", "unprotected"), X2=latent),
        Y=_binary(("rejected", "accepted"), X1=merit, X2=leak, S=direct),
    )


def latent_prejudice_linear(
    latent: float = 1.0, merit: float = 1.0, leak: float = 0.0, direct: float = 0.0
) -> GenerativeModel:
    """Kamishima's example: S = latent·X2 + ε and Y = merit·X1 + leak·X2 + direct·S + ε.

    The features are the vector (X1, X2). Their sum would be a collider, and given it Y and S would have a
    partial correlation of -1/3. The latent prejudice is ln(1 + latent²) / 2 nats.

    Parameters
    ----------
    latent, merit, leak, direct : float
        The slopes.

    Returns
    -------
    GenerativeModel

    Examples
    --------
    >>> import causalfair as cf
    >>> print(cf.scenarios.latent_prejudice_linear().true_prejudice()["latent"].information)
    0.346574
    """
    return _scenario(
        "X1 -> Y; X2 -> S -> Y; X2 -> Y",
        {"sensitive": "S", "outcome": "Y", "explainable": ["X1"]},
        X1=LinearGaussian(),
        X2=LinearGaussian(),
        S=LinearGaussian({"X2": latent}),
        Y=LinearGaussian({"X1": merit, "X2": leak, "S": direct}),
    )


def hidden_fair_label(
    direct: float = 0.1, merit: float = 0.7, signal: float = 0.5, proxy: float = 0.2, features: int = 4
) -> GenerativeModel:
    """Calders and Verwer's model: a hidden fair label L, independent of S, behind a biased recorded one.

    By default the favourable rates are 0.1 and 0.2 when L is unfavourable, and 0.8 and 0.9 when it is
    favourable. The CV score is ``direct``. ``sample(n, hidden=True)`` shows L.

    Parameters
    ----------
    direct : float
        How much likelier the favourable outcome is for the unprotected group, given L.
    merit : float
        How much likelier it is when L is favourable.
    signal : float
        How much likelier each feature is to be high when L is favourable.
    proxy : float
        How much likelier each feature is to be high in the unprotected group.
    features : int
        How many features there are.

    Returns
    -------
    GenerativeModel

    References
    ----------
    Calders, T. and Verwer, S. (2010). Three naive Bayes approaches for discrimination-free classification.
    Data Mining and Knowledge Discovery 21, 277-292.

    Examples
    --------
    >>> import causalfair as cf
    >>> print(cf.scenarios.hidden_fair_label().true_indices()["cv_score"])
    0.1
    """
    names = [f"X{number + 1}" for number in range(check_count("features", features))]
    return _scenario(
        [(cause, effect) for cause in ("L", "S") for effect in ("Y", *names)],
        {"sensitive": "S", "outcome": "Y", "hidden": ["L"]},
        L=_binary(("rejected", "accepted")),
        S=_binary(("protected", "unprotected")),
        Y=_binary(("rejected", "accepted"), L=merit, S=direct),
        **{name: _binary(("low", "high"), L=signal, S=proxy) for name in names},
    )


def hidden_confounder(
    selection: float = 0.4, confounding: float = 0.4, direct: float = 0.0, merit: float = 0.3
) -> GenerativeModel:
    """A hidden cause U of both group and outcome, so that tests find prejudice that S does not cause.

    The CV score is ``selection * confounding + direct``, while PNS is ``max(direct, 0)``.

    Parameters
    ----------
    selection : float
        How much likelier the unprotected group is when U is high.
    confounding : float
        How much likelier the favourable outcome is when U is high.
    direct : float
        How much likelier it is for the unprotected group, all else equal.
    merit : float
        How much likelier it is when the explainable feature X is high.

    Returns
    -------
    GenerativeModel

    Examples
    --------
    >>> import causalfair as cf
    >>> print(cf.scenarios.hidden_confounder().true_indices()["cv_score"])
    0.16
    """
    return _scenario(
        "S <- U -> Y; S -> Y <- X",
        {"sensitive": "S", "outcome": "Y", "explainable": ["X"], "hidden": ["U"]},
        U=_binary(("low", "high")),
        X=_binary(("low", "high")),
        S=_binary(("protected", "unprotected"), U=selection),
        Y=_binary(("rejected", "accepted"), U=confounding, S=direct, X=merit),
    )


SCENARIOS: dict[str, Callable[..., GenerativeModel]] = {
    scenario.__name__: scenario
    for scenario in (
        admissions,
        red_lining,
        red_lining_linear,
        latent_prejudice,
        latent_prejudice_linear,
        hidden_fair_label,
        hidden_confounder,
    )
}


def scenario_named(name: str) -> Callable[..., GenerativeModel]:
    if name not in SCENARIOS:
        raise CausalFairError(
            f"There is no scenario {name!r}.{suggestion(name, SCENARIOS)} Choose from {listing(SCENARIOS)}."
        )
    return SCENARIOS[name]


def dialled(scenario: Callable[..., GenerativeModel], dials: Mapping[str, Any]) -> GenerativeModel:
    """Call a scenario, or any function that builds a model, with dials that are checked against its own."""
    signature = inspect.signature(scenario)
    try:
        signature.bind(**dials)
    except TypeError as error:
        raise CausalFairError(
            f"The dials do not fit the scenario ({error}). It has {listing(signature.parameters) or 'none'}."
        ) from None
    if not isinstance(model := scenario(**dials), GenerativeModel):
        raise CausalFairError(f"A scenario should return a GenerativeModel; got a {type(model).__name__}.")
    return model


def _scenario(edges: Any, roles: dict[str, Any], **mechanisms: Any) -> GenerativeModel:
    """The first level of a binary S is protected, and the second of Y favourable."""
    sensitive, outcome = mechanisms[roles["sensitive"]], mechanisms[roles["outcome"]]
    if isinstance(outcome, Table) and outcome.levels:
        roles |= {"protected": sensitive.levels[0], "favorable": outcome.levels[1]}
    return GenerativeModel(FairnessGraph(edges, **roles), mechanisms).pruned()


def _binary(levels: Sequence[str], middle: float = 0.5, **differences: float) -> Table:
    """The chance of the second level is ``middle``, moved up or down by half of each parent's difference."""
    chance = np.array(middle)
    for parent, difference in differences.items():
        if not isinstance(difference, Real):
            raise CausalFairError(f"The dial of the path from {parent} is a number; got {difference!r}.")
        chance = np.add.outer(chance, difference * _HALF)
    chance = chance.round(14)
    if not np.all((chance >= 0) & (chance <= 1)):
        raise CausalFairError(
            f"These dials put the chance of {levels[1]!r} between {chance.min():g} and {chance.max():g}. "
            f"Lower those of the paths from {', '.join(differences)}, whose sizes may add up to "
            f"{2 * min(middle, 1 - middle):g}."
        )
    return Table(np.stack([1 - chance, chance], axis=-1), list(differences), levels)
