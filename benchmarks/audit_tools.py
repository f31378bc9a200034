"""The tools built on an audit, at two sizes, beside fairlearn and statsmodels."""

from dataclasses import replace
from functools import partial

import numpy as np

import causalfair as cf
from benchmarks.answers import PAY, RATES, firm, loans
from benchmarks.harness import adult, parser, report, seconds


def pay(rows):
    import statsmodels.formula.api as smf
    from statsmodels.stats.oaxaca import OaxacaBlinder

    staff = firm(rng := np.random.default_rng(0), rows).assign(site=rng.choice(list("abcdefghij"), rows))
    result, size = cf.audit(staff, PAY), f"{rows:,} staff"
    terms = staff[["s", "years", "rating"]].assign(job=1 * (staff["job"] == "a"))
    peer = partial(OaxacaBlinder, staff["pay"], terms, "s", hasconst=False)
    ours = seconds(lambda: replace(result).contributions, 3)
    for bootstrap, does in (False, "one total and no interval"), (True, "one total, with 200 bootstraps"):
        theirs = seconds(lambda std=bootstrap: peer().two_fold(std, 200), 1, warm=False)
        report(f"`contributions`, {size}", ours, f"statsmodels `OaxacaBlinder`, {does}", theirs)
    formulas = [f"{y} ~ s{x}" for x in ("", " + years + rating + job") for y in ("pay", "np.log(pay)")]
    theirs = seconds(lambda: [smf.ols(formula, staff).fit().conf_int() for formula in formulas], 3)
    ours = seconds(lambda: replace(result).conventional, 3)
    report(f"`conventional`, {size}", ours, "statsmodels, the same four regressions", theirs)
    report(f"`shortfalls`, {size}", seconds(result.shortfalls, 1, warm=False))
    report(
        f"`audit_slices`, 10 sites, {size}", seconds(lambda: cf.audit_slices(staff, PAY, "site"), 1, False)
    )


def predictions(rows):
    from fairlearn.metrics import MetricFrame, false_positive_rate, true_positive_rate
    from sklearn.metrics import precision_score

    batch, size = loans(np.random.default_rng(0), rows), f"{rows:,} loans"
    metrics = {"tpr": true_positive_rate, "fpr": false_positive_rate, "ppv": precision_score}
    columns = {"y_true": batch["repaid"], "y_pred": batch["y"], "sensitive_features": batch["s"]}
    theirs = seconds(lambda: MetricFrame(metrics=metrics, **columns), 1)
    ours = seconds(lambda: cf.audit_predictions(batch, RATES, "repaid"), 3)
    report(f"`audit_predictions`, {size}", ours, "fairlearn `MetricFrame`, no intervals or tests", theirs)
    ours = seconds(lambda: cf.audit_predictions(batch, RATES, "repaid", "score").details(), 1, warm=False)
    report(f"The same with a score, its sweep and `details()`, {size}", ours)


def groups(frame):
    graph = cf.FairnessGraph(outcome="income", favorable=">50K", sensitive=["race", "sex"])
    ours = seconds(lambda: cf.audit_groups(frame, graph, "highest").summary(), 3)
    report(f"`audit_groups` with `summary()`, 10 intersections, {len(frame):,} Adult rows", ours)
    result = cf.audit(frame, graph.replace(sensitive="race", protected="Black", explainable="education"))
    ours = seconds(lambda: cf.gate(result, "impact_ratio < 0.3"), 3)
    report(f"`gate`, four groups pooled on one side, {len(frame):,} Adult rows", ours)
    report(f"`to_html`, {len(frame):,} Adult rows", seconds(lambda: replace(result).to_html(), 1))


if __name__ == "__main__":
    train = adult(parser(__doc__).parse_args().data)
    for times in (1, 10):
        pay(2_000 * times)
        predictions(5_000 * times)
        groups(train.loc[train.index.repeat(times)])
