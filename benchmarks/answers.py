"""Error rates of the tools built on an audit: python -m benchmarks.answers [PART ...]."""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

import causalfair as cf

RATES = cf.FairnessGraph(outcome="y", favorable=1, sensitive="s", protected=0)
PAY = RATES.replace(outcome="pay", favorable=None, explainable=["years", "rating", "job"])


def counted(rng, rates, people):
    favoured = rng.binomial(people, rates)
    cells = {"s": np.repeat(range(len(rates)), 2), "y": [1, 0] * len(rates)}
    return pd.DataFrame(cells | {"n": np.c_[favoured, people - favoured].ravel()})


def firm(rng, rows):
    """Years explain 1,350 of the gap, and 2,000 is unexplained."""
    s = 1 * (rng.random(rows) < 0.6)
    years, job = rng.normal(8.5 + 1.5 * s, 3), np.where(rng.random(rows) < 0.4 + 0.2 * s, "a", "b")
    rating = 0.2 * years + rng.normal(size=rows)
    pay = (
        30_000 + 900 * years + 1_500 * rating + 5_000 * (job == "a") + 2_000 * s + rng.normal(0, 2_000, rows)
    )
    return pd.DataFrame({"s": s, "years": years, "rating": rating, "job": job, "pay": pay})


def loans(rng, rows):
    score = expit(1.5 * rng.normal(size=rows))
    columns = {"s": rng.integers(2, size=rows), "score": score, "y": 1 * (score > 0.5)}
    return pd.DataFrame(columns | {"repaid": 1 * (rng.random(rows) < score)})


def covers(estimate, truth):
    low, high = estimate.interval()
    return low <= truth <= high


def report(title, runs, trial):
    shares = pd.DataFrame([trial(np.random.default_rng(1_000 + seed)) for seed in range(runs)]).mean()
    print(
        f"{title} ({runs} runs):",
        "; ".join(f"{name} {share:.1%}" for name, share in shares.items()),
        flush=True,
    )


def highest():
    for rates in np.full(5, 0.5), np.array([0.5, 0.48, 0.45, 0.4, 0.3]):

        def trial(rng, rates=rates):
            result = cf.audit_groups(counted(rng, rates, 200), RATES, "highest", counts="n", draws=1_000)
            covered = [
                covers(each.indices["impact_ratio"], rates[int(name)] / 0.5) for name, each in result.items()
            ]
            found = any(each.prejudice["indirect"].verdict == "detected" for each in result.values())
            return {"any finding": found, "ratios covered": np.mean(covered)}

        report(f"Highest of five groups of 200, rates {rates}", 200, trial)


def slices():
    def trial(rng):
        data = pd.concat(
            [counted(rng, [rate] * 2, 100).assign(job=rate) for rate in np.linspace(0.2, 0.7, 6)]
        )
        result = cf.audit_slices(data, RATES, "job", counts="n", draws=100)
        return {
            "any finding": any(each.prejudice["indirect"].verdict == "detected" for each in result.values())
        }

    report("Six fair slices of 200", 200, trial)


def pay():
    def trial(rng):
        data = firm(rng, 500)
        result = cf.audit(data, PAY, draws=1_000)
        owed = result.shortfalls()
        paid = data.assign(pay=data["pay"].add(owed["raise"], fill_value=0))
        return {
            "years' part covered": covers(result.contributions["years"], 1_350),
            "cost covered": covers(owed.per_person, 2_000),
            "gap found after the raises": cf.prejudice_test(paid, PAY, "direct").verdict == "detected",
        }

    report("A firm of 500", 200, trial)


def predictions():
    def trial(rng):
        result = cf.audit_predictions(loans(rng, 1_000), RATES, "repaid", "score", draws=1_000)
        verdicts = [each.verdict for each in (*result.measures.values(), result.prejudice["indirect"])]
        return {"any finding": "detected" in verdicts} | {
            name: covers(each.gap, 0) for name, each in result.measures.items()
        }

    report("A fair score for 1,000", 200, trial)


def gate():
    for rate, people in (0.4, 500), (0.5, 300):

        def trial(rng, rate=rate, people=people):
            result = cf.audit(counted(rng, [rate, 0.5], people), RATES, counts="n")
            outcome = cf.gate(result, "impact_ratio < 0.8").outcome
            cleared = result.prejudice["indirect"].verdict == "negligible"
            return {"fails": outcome == "fail", "passes": outcome == "pass", "--fail-on passes": cleared}

        report(f"Rates of {rate} and 0.5, in groups of {people}", 400, trial)


if __name__ == "__main__":
    for part in (highest, slices, pay, predictions, gate):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
