"""The functions and commands that take a file, on Adult and on ten times Adult, cold and warm."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import causalfair as cf
from benchmarks.harness import adult, in_new_process, parser

EDGES = (
    "sex -> education -> occupation -> income; sex -> occupation; sex -> income; education -> income;"
    "age -> education; age -> occupation; age -> income; sex <- race -> income"
)
ROLES = {"outcome": "income", "favorable": ">50K", "sensitive": "sex", "protected": "Female"}
GRAPH = cf.FairnessGraph(EDGES, **ROLES, explainable=["education", "age"])
BY_RACE = GRAPH.replace(edges=None, sensitive="race", protected=None, unexplainable=["occupation"])
BY_SEX = cf.FairnessGraph(**ROLES, explainable=["education", "age"])

CALLS = {
    "audit": lambda file: cf.audit(file, GRAPH).details(),
    "audit_groups": lambda file: cf.audit_groups(file, BY_RACE).details(),
    "prejudice_test": lambda file: cf.prejudice_test(file, GRAPH, "direct"),
    **{
        name: lambda file, name=name: str(getattr(cf, name)(file, GRAPH))
        for name in (
            *("fairness_indices", "proxies", "check_graph", "probabilities_of_causation", "decompose"),
            *("sensitivity", "discriminatory_rules", "repair_rules", "situation_test"),
        )
    },
    "audit_slices": lambda file: cf.audit_slices(file, BY_SEX, by="race").details(),
    "audit_predictions": lambda file: cf.audit_predictions(file, BY_SEX, "repaid", "score").details(),
    "causal_effect": lambda file: str(cf.causal_effect(file, GRAPH, "direct")),
    "indirect_rules": lambda file: str(cf.indirect_rules(file, GRAPH, file)),
    "suggest_graph": lambda file: cf.suggest_graph(file, BY_SEX),
    "counterfactual_bounds": lambda file: cf.counterfactual_bounds(
        file, GRAPH, {"Male": ">50K", "Female": "<=50K"}
    ),
    "GenerativeModel.fit": lambda file: cf.GenerativeModel.fit(file, GRAPH),
    "models.massage": lambda file: cf.models.massage(file, GRAPH),
    "models.cross_validate": lambda file: cf.models.cross_validate(cf.models.TwoNaiveBayes(GRAPH), file),
    "models.frontier": lambda file: cf.models.frontier(
        file, GRAPH, cf.models.TwoNaiveBayes(GRAPH), allowed_gaps=[0, None]
    ),
}
COMMANDS = (
    "demo",
    "audit {file} --graph {graph}",
    "audit {file} --graph {graph} --report {report}",
    "effect {file} --graph {graph}",
    "rules {file} --graph {graph}",
    "situation {file} --graph {graph}",
    "fit {file} --graph {graph}",
    "simulate admissions -n {rows}",
    "study admissions --sizes {rows}",
)


def first_and_second(name, file):
    times = []
    for _ in range(2):
        start = time.perf_counter()
        CALLS[name](file)
        times.append(time.perf_counter() - start)
    return "{:.2f} / {:.2f}".format(*times)


def whole_command(command, **values):
    start = time.perf_counter()
    words = [word.format(**values) for word in command.split()]
    subprocess.run([sys.executable, "-m", "causalfair", *words], check=True, stdout=subprocess.DEVNULL)
    return f"{time.perf_counter() - start:.2f}"


if __name__ == "__main__":
    train, rng = adult(parser(__doc__).parse_args().data), np.random.default_rng(0)
    score = (train["income"] == ">50K") + rng.normal(size=len(train))
    train = train.assign(score=score.round(1), repaid=score + rng.normal(size=len(train)) > 0.5)
    with TemporaryDirectory() as folder:
        files = {rows: Path(folder, f"{rows}.csv") for rows in (len(train), 10 * len(train))}
        for rows, path in files.items():
            train.sample(rows, replace=rows > len(train), random_state=0).to_csv(path, index=False)
        others = {"graph": Path(folder, "graph.toml"), "report": Path(folder, "report.html")}
        GRAPH.save(others["graph"])
        for name in CALLS:
            cells = [in_new_process(first_and_second, name, path) for path in files.values()]
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
        for command in COMMANDS:
            cells = [whole_command(command, file=path, rows=rows, **others) for rows, path in files.items()]
            name = command.split()[0] + " --report" * ("--report" in command)
            print(f"| `causalfair {name}` | {' | '.join(cells)} |", flush=True)
