"""Saved models, and the pickles of version 0.1.0.

Each zip under ``saved/`` holds models of simulated loans, new applicants, and what the code that wrote the
models decided for them. The pickles come from ``causalfair fit --save`` of 0.1.0 under pandas 2 and 3.
Never write them again: they stand for the files that users have.
"""

import datetime
import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression

import causalfair as cf
from causalfair import models

SAVED = Path(__file__).with_name("saved")
KEPT = [
    (path.name, name)
    for path in sorted(SAVED.glob("*.zip"))
    for name in zipfile.Path(path).iterdir()
    if name.suffix in (".pickle", ".model")
]


def reopened(model, folder, **options):
    model.save(folder / "model")
    return models.load(folder / "model", **options)


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("bundle", "file"), KEPT, ids=[f"{bundle} {file.name}" for bundle, file in KEPT])
def test_files_of_earlier_releases_decide_as_they_did(bundle, file, tmp_path):
    held = contents(SAVED / bundle)
    (tmp_path / "old").write_bytes(held[file.name])
    rows, expected = (
        pd.read_csv(io.BytesIO(held["applicants.csv"])),
        json.loads(held["expected.json"])[file.stem],
    )
    opened = models.load(tmp_path / "old")
    for model in opened, reopened(opened, tmp_path, allow_pickle=False):
        assert model.predict(rows).tolist() == expected["decisions"]
        assert model.predict_proba(rows)[:, 0] == pytest.approx(expected["probabilities"], abs=1e-12)
        assert "600 decisions" in str(model.report_)
        assert model.evaluate(rows, expected["decisions"]).people == 39


def test_a_recommender_and_a_clustering_of_format_1_open(tmp_path):
    held = contents(SAVED / "format_1.zip")
    expected = json.loads(held["expected.json"])
    for name in "recommender", "clustering":
        (tmp_path / name).write_bytes(held[name])
    lists = models.load(tmp_path / "recommender").recommend([0, 99], 2)
    pd.testing.assert_frame_equal(lists, pd.DataFrame(expected["recommender"]))
    clusters = models.load(tmp_path / "clustering").predict([[0, 0], [9, 2], [9, 0]], known=[0, 1, 1])
    assert clusters.tolist() == expected["clustering"]


def test_a_file_names_no_module_and_does_not_grow_with_the_rows(lending, loans, tmp_path):
    sizes = []
    for rows in 500, 5_000:
        loans(rows).set_axis([f"person {row}" for row in range(rows)]).to_parquet(tmp_path / "loans.parquet")
        models.TwoNaiveBayes(lending).fit(tmp_path / "loans.parquet").save(tmp_path / "model")
        held = b"".join(contents(tmp_path / "model").values())
        assert not any(word in held for word in (b"causalfair.", b"person ", b"loans.parquet", b"conjugate"))
        sizes.append(len(held))
    assert sizes[1] < 1.1 * sizes[0]
    model = models.load(tmp_path / "model")
    assert len(model.sample(5)) == 5
    with pytest.raises(cf.CausalFairError, match="saved model does not keep"):
        model.posterior()


def test_withheld_figures_are_not_saved(lending, loans, tmp_path):
    model = models.TwoNaiveBayes(lending, min_cell=200).fit(loans(300))
    assert np.isfinite(model.report_.cv_score)
    assert np.isnan(reopened(model, tmp_path).report_.cv_score)


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [
        ([True, False], "boolean"),
        ([1, 2], "Int64"),
        (["yes", "no"], "category"),
        ([1, "no"], object),
        ([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)], object),
    ],
)
def test_labels_dates_and_bins_keep_their_types(labels, dtype, lending, loans, tmp_path):
    frame = loans(400)
    frame = frame.assign(
        loan=pd.Series([labels[refused] for refused in (frame["loan"] == "refused").tolist()], dtype=dtype),
        district=pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(frame.index % 90, "D"),
        grade=pd.cut(frame["income"].fillna(0), 3),
    )
    model = models.TwoNaiveBayes(lending.replace(favorable=labels[0], bins={"income": 3}), remove=None).fit(
        frame
    )
    loaded = reopened(model, tmp_path, allow_pickle=False)
    np.testing.assert_array_equal(loaded.predict(frame), model.predict(frame), strict=True)
    np.testing.assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
    pd.testing.assert_series_equal(
        loaded.sample(9)["loan"].astype(object), model.sample(9)["loan"].astype(object)
    )


def incomes_apart(first, second):
    return cdist(first[["income"]], second[["income"]]) / 100


def test_only_the_users_own_parts_are_pickled(lending, loans, tmp_path):
    frame = loans(300).dropna()
    for model in (
        models.GroupThresholds(lending, LogisticRegression()),
        models.LipschitzClassifier(lending, metric=incomes_apart),
    ):
        loaded = reopened(model.fit(frame), tmp_path)
        assert np.array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
        with pytest.raises(cf.DataError, match="holds a pickle"):
            models.load(tmp_path / "model", allow_pickle=False)
    assert list(loaded.individual_rows_) == list(lending.features)
    with pytest.raises(cf.CausalFairError, match="cannot be pickled"):
        model.set_params(metric=lambda *pair: incomes_apart(*pair)).save(tmp_path / "model")


def test_bad_files_and_unfitted_models_are_named(lending, tmp_path):
    later = io.BytesIO()
    with zipfile.ZipFile(later, "w") as archive:
        archive.writestr("model.json", '{"format_version": 3}')
    for content, message in (
        (later.getvalue(), "needs a newer causalfair"),
        (later.getvalue()[:40], "Cannot open"),
        (b"", "Cannot open"),
        (pickle.dumps([1]), "holds a list"),
    ):
        (tmp_path / "file").write_bytes(content)
        with pytest.raises(cf.DataError, match=message):
            models.load(tmp_path / "file")
    with pytest.raises(cf.DataError, match="No such file"):
        models.load(tmp_path / "absent")
    with pytest.raises(cf.CausalFairError, match="not fitted"):
        models.FairTree(lending).save(tmp_path / "model")
