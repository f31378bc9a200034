"""Fit a mechanism written in NumPyro, and compare two graphs by leave-one-out cross-validation."""

import arviz as az
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import causalfair as cf

rng = np.random.default_rng(0)
men = rng.random(400) < 0.5
years = rng.gamma(3, 2 + men)
pay = 60 * years / (4 + years) + 3 * men + 2 * rng.standard_t(4, 400)
staff = pd.DataFrame({"sex": np.where(men, "M", "F"), "years": years, "pay": pay})


def saturating(sex, years):
    """Pay levels off with experience, and has heavy tails."""
    ceiling = numpyro.sample("ceiling", dist.Normal(50, 20))
    halfway = numpyro.sample("halfway", dist.LogNormal(1, 1))
    premium = numpyro.sample("premium", dist.Normal(0, 5))
    scale = numpyro.sample("scale", dist.HalfNormal(5))
    return dist.StudentT(4, ceiling * years / (halfway + years) + premium * (sex == "M"), scale)


roles = {"outcome": "pay", "sensitive": "sex", "protected": "F", "explainable": "years"}
direct = cf.FairnessGraph("sex -> years -> pay; sex -> pay", **roles)
fits = {
    "with a direct edge": cf.GenerativeModel.fit(staff, direct, mechanisms={"pay": saturating}),
    "without": cf.GenerativeModel.fit(staff, direct.replace(edges="sex -> years -> pay")),
}
print(repr(fits["with a direct edge"].mechanisms["pay"]))
print(az.compare({name: fitted.to_arviz(draws=200) for name, fitted in fits.items()}))
