"""Reading weights, clusters and strata, and noticing people who stand on several rows."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import causalfair as cf
from causalfair.data import screening
from causalfair.data.dataset import encode

GRAPH = cf.FairnessGraph(outcome="y", favorable=1, sensitive="s", protected="F", explainable="grade")


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    columns = {
        "s": rng.choice([*"FM"], 600),
        "y": rng.integers(2, size=600),
        "grade": rng.integers(3, size=600),
    }
    return pd.DataFrame(columns).assign(person=np.arange(600) + 7_000, w=rng.integers(50, 900, 600))


def forms(frame, folder):
    frame.to_csv(folder / "rows.csv", index=False)
    frame.to_parquet(folder / "rows.parquet")
    return (
        frame,
        folder / "rows.csv",
        folder / "rows.parquet",
        pl.from_pandas(frame).lazy(),
        duckdb.from_df(frame),
    )


@pytest.mark.parametrize("clusters", [None, "unit"])
def test_every_source_gives_the_sums_of_a_design(people, tmp_path, clusters):
    frame = people.assign(unit=people.person % 7, region=np.resize([*"abc"], 600)).drop(columns="person")
    frame.loc[:4, "w"] = 0
    weight = frame.w / frame.w[5:].mean()
    for source in forms(frame, tmp_path):
        dataset = encode(cf.Sample(source, weights="w", clusters=clusters, strata="region"), GRAPH)
        design, women = dataset.design, dataset.sensitive.codes == 0
        assert (dataset.rows_used, design.units.sum()) == (595, 21 if clusters else 595)
        assert dataset.mass[women].sum() == pytest.approx(weight[frame.s == "F"].sum())
        assert (dataset.weights * design.square)[women].sum() == pytest.approx(
            (weight[frame.s == "F"] ** 2).sum()
        )


@pytest.mark.parametrize("bad", [-1.0, np.nan])
def test_a_bad_weight_is_refused_by_every_source(people, tmp_path, bad):
    for source in forms(people.assign(w=people.w.mask(people.index == 9, bad)), tmp_path):
        with pytest.raises(cf.DataError, match="A weight is a number"):
            encode(cf.Sample(source, weights="w"), GRAPH)


def test_a_blank_cluster_is_refused(people):
    with pytest.raises(cf.DataError, match="blank in 3"):
        encode(
            cf.Sample(people.assign(person=people.person.mask(people.index < 3)), clusters="person"), GRAPH
        )


def test_repeated_people_are_found_in_every_source(people, tmp_path):
    years = pd.concat([people.drop(columns="w").assign(year=year) for year in range(5)], ignore_index=True)
    for source in forms(years, tmp_path):
        design = encode(source, GRAPH).design
        assert (design.cluster_columns, design.units.sum(), design.inferred) == (("person",), 600, True)
    assert encode(cf.Sample(years, clusters=False), GRAPH).design is None
    once = encode(years, GRAPH).independent("This")
    assert np.array_equal(once.table(["grade"]).counts, encode(people, GRAPH).table(["grade"]).counts)


def test_copies_of_a_measurement_are_found_and_rounding_is_not(people):
    graph, rng = GRAPH.replace(explainable="x"), np.random.default_rng(1)
    measured = people[["s", "y"]].assign(x=rng.normal(size=600))
    assert encode(measured.loc[measured.index.repeat(2)], graph).design.cluster_columns == ("x",)
    assert encode(measured.round(2), graph).design is None


def test_rows_stay_independent_without_all_three_signs(people):
    copies = people.loc[people.index.repeat(3)].reset_index(drop=True).drop(columns="w")
    rng = np.random.default_rng(1)
    assert encode(copies.drop(columns="person"), GRAPH).design is None
    assert encode(copies.assign(s=rng.permutation(copies.s)), GRAPH).design is None
    assert encode(copies.assign(y=rng.permutation(copies.y)), GRAPH).design is None
    assert encode(copies.assign(person=copies.s + copies.grade.astype(str)), GRAPH).design is None


def test_weights_given_as_counts_are_refused(people, tmp_path):
    rng = np.random.default_rng(1)
    census = people.drop(columns="person").assign(
        age=rng.integers(18, 90, 600), job=rng.integers(30, size=600)
    )
    for source in (*forms(people, tmp_path), census):
        with pytest.raises(cf.DataError, match="weights='w'"):
            encode(source, GRAPH, "w")
    assert encode(cf.Sample(people, clusters=False), GRAPH, "w").rows_used == people.w.sum()


def test_true_tables_of_counts_are_read(people):
    cells = pd.MultiIndex.from_product(
        [[*"FM"], [0, 1], range(3), range(9)], names=["s", "y", "grade", "site"]
    )
    table = cells.to_frame(index=False).assign(n=np.arange(108) + 500, share=np.linspace(0, 1, 108))
    for frame in table, table.reset_index(), table.drop(columns="site"):
        assert encode(frame, GRAPH, "n").rows_used == table.n.sum()


def test_repeated_people_are_found_in_untidy_records(people):
    rng = np.random.default_rng(2)
    years = people.drop(columns="w").loc[people.index.repeat(5)].reset_index(drop=True)
    hours = rng.uniform(5, 45, 3_000)
    hourly = years.assign(grade=hours, y=hours * rng.normal(20, 1, 600).repeat(5))
    long = pd.concat([years.assign(person=years.person + 1_000.0 * copy) for copy in range(20)])
    for frame, graph, counts in (
        (years.assign(s=years.s.mask(rng.random(3_000) < 0.02)), GRAPH, None),
        (years.assign(s=years.s.mask(rng.random(3_000) < 0.02, "Unknown")), GRAPH, None),
        (years.assign(left_on=years.person.where(years.person % 7 == 0) * 3), GRAPH, None),
        (hourly, GRAPH.replace(favorable=None), None),
        (
            years.assign(y=years.y.mask(rng.random(3_000) < 0.2, 0)).value_counts().reset_index(),
            GRAPH,
            "count",
        ),
        (long, GRAPH, None),
    ):
        assert encode(frame, graph, counts).design.cluster_columns == ("person",)


def test_equal_rows_with_a_blank_key_are_different_people(people, tmp_path):
    frame = pd.concat([people] * 3 + [people[:200].assign(person=np.nan)]).drop(columns="w")
    for source in forms(frame, tmp_path)[:3]:
        design = encode(source, GRAPH).design
        assert (design.cluster_columns, design.units.sum()) == (("person",), 800)


@pytest.mark.parametrize("named", [False, True])
def test_people_who_return_far_apart_are_found_in_the_longest_data(people, tmp_path, monkeypatch, named):
    for constant, rows in ("_ROWS_SCREENED", 100), ("ROWS_JUDGED", 200), ("_ROWS_SEARCHED", 300):
        monkeypatch.setattr(screening, constant, rows)
    people = people.drop(columns="w").assign(
        person="p" + people.person.astype(str) if named else people.person
    )
    for source in forms(pd.concat([people] * 3, ignore_index=True), tmp_path):
        assert encode(source, GRAPH).design.cluster_columns == ("person",)
    monkeypatch.setattr(screening, "_names_people", lambda *_: pytest.fail("An identifier was read whole."))
    assert [encode(source, GRAPH).design for source in forms(people, tmp_path)] == [None] * 5
