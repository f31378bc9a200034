"""How many records it takes to detect a model's prejudice."""

import math
from dataclasses import asdict, dataclass
from numbers import Real
from statistics import NormalDist
from typing import Any

from causalfair.errors import CausalFairError
from causalfair.generative import GenerativeModel
from causalfair.generative.studies.experiment import MAX_RECORDS_IN_A_TABLE, Experiment, check_effort, run
from causalfair.generative.studies.tally import share
from causalfair.prejudice.evidence import Options
from causalfair.stats.estimate import Z_95

MOST_ROWS_SEARCHED = 200_000
_LEAST_RECORDS = 4
_FIRST_GUESS = 500  # Where the model's information is unknown.
_PILOT = 100  # Replicates that tell whether a size is far off.
_NORMAL = NormalDist()


@dataclass(frozen=True)
class RecordsNeeded:
    """``low`` to ``high`` is the simulation's 95% interval. If there is no answer, ``note`` says why."""

    kind: str
    power: float
    records: int | None = None
    low: int | None = None
    high: int | None = None
    note: str = ""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        aim = f"{self.kind} prejudice with {self.power * 100:g}% power"
        if self.records is None:
            return f"No size was found that detects {aim}: {self.note}."
        return f"About {self.records:,} records ({self.low:,} to {self.high:,}) detect {aim}."


def records_needed(
    model: GenerativeModel,
    kind: str,
    power: float = 0.8,
    *,
    replicates: int = 2_000,
    seed: int = 0,
    significance: float = 0.05,
    as_audit: bool = False,
    workers: int | None = None,
) -> RecordsNeeded:
    """The size at which this share of tests detects the prejudice. Other arguments are as in ``study``."""
    options = Options(significance, seed=seed)
    check_effort(replicates, workers)
    check_power(power, significance, replicates)
    return search(Experiment(model, [kind], (), options, as_audit), kind, power, replicates, workers)


def check_power(power: float, significance: float, replicates: int) -> None:
    if not (isinstance(power, Real) and significance < float(power) < 1):
        raise CausalFairError(f"power lies between the significance and 1, such as 0.8; got {power!r}.")
    if replicates < (least := math.ceil(round(10 / min(power, 1 - power), 6))):
        raise CausalFairError(f"A power of {power:g} cannot be measured with under {least:,} replicates.")


def search(
    experiment: Experiment, kind: str, power: float, replicates: int, workers: int | None
) -> RecordsNeeded:
    """Steps that would be exact for a normal test statistic, kept inside a shrinking bracket."""
    truth = experiment.truth(kind)
    if kind not in experiment.kinds:
        return RecordsNeeded(kind, power, note="there is nothing to test")
    if truth is not None and not truth.present:
        return RecordsNeeded(kind, power, note="the model does not have it")
    most = MOST_ROWS_SEARCHED if experiment.tables is None else MAX_RECORDS_IN_A_TABLE
    critical = _NORMAL.inv_cdf(1 - experiment.questions.options.significance / 2)

    def shift(rate: float) -> float:
        return max(critical + _NORMAL.inv_cdf(min(max(rate, 1e-4), 1 - 1e-6)), shift_wanted / 2)

    def rate_at(size: int, runs: int) -> float:
        return run([(experiment, size)], runs, workers)[0][experiment.place(kind)].detected / runs

    def error(runs: int) -> float:
        return share(round(power * runs), runs)[1]

    shift_wanted = critical + _NORMAL.inv_cdf(power)
    # Twice the records times the information is the noncentrality of the best possible test.
    size = _FIRST_GUESS if truth is None else round(shift_wanted**2 / (2 * truth.information))
    too_few, enough = _LEAST_RECORDS - 1, most + 1
    while too_few < most and size <= 2 * most:
        size = min(max(size, too_few + 1), enough - 1)
        pilot = min(max(_PILOT, replicates // 10), replicates)
        rate = rate_at(size, pilot)
        if pilot < replicates and abs(rate - power) <= 3 * error(pilot):
            rate = rate_at(size, replicates)
        too_few, enough = (size, enough) if rate < power else (too_few, size)
        size = round(size * (shift_wanted / shift(rate)) ** 2)
        closed = enough <= most and enough - too_few <= max(1, enough // 100)
        if closed or abs(rate - power) <= 1.5 * error(replicates):
            size = enough if closed else size
            margin = Z_95 * error(replicates) / _NORMAL.pdf(shift_wanted - critical) * 2 / shift_wanted
            low, high = math.floor(size * math.exp(-margin)), math.ceil(size * math.exp(margin))
            return RecordsNeeded(kind, power, size, low, high)
        if too_few >= _LEAST_RECORDS and enough <= most:
            quarter = (enough / too_few) ** 0.25
            size = round(min(max(size, too_few * quarter), enough / quarter))
        size = min(size, most)
    return RecordsNeeded(kind, power, note=f"it takes more than {most:,} records")
