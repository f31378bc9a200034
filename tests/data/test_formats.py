import gzip
import io
import json
import tarfile
import traceback
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import causalfair as cf
from causalfair.data import content, files
from causalfair.data.dataset import encode

pytestmark = pytest.mark.usefixtures("here")
ARFF = """% Loans
@RELATION loans
@ATTRIBUTE sex {F, M}
@attribute 'loan' {yes,no}
@attribute region string
@attribute\tincome\tinteger [0,99]
@attribute day date "yyyy-MM-dd"
@DATA
"""


def csv(frame):
    return frame.to_csv(index=False).encode()


def arff(frame, path):
    rows = (f"{sex}, {loan},'{region}',{income},?\n" for sex, loan, region, income in frame.to_numpy())
    Path(path).write_text(ARFF + "".join(rows), encoding="utf-8", newline="\r\n")


def labelled(write):
    def save(frame, path):
        coded = frame.assign(sex=(frame["sex"] == "M") + 1, loan=(frame["loan"] == "yes") * 1)
        write(coded, path, variable_value_labels={"sex": {1: "F", 2: "M"}, "loan": {0: "no", 1: "yes"}})

    return save


def mac_zip(frame, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("data/", "data/.DS_Store", "__MACOSX/data/._loans.jsonl"):
            archive.writestr(name, b"")
        archive.writestr("data/loans.jsonl", frame.to_json(orient="records", lines=True))


def mac_tar(frame, path):
    for name in ("loans.csv", "._loans.csv"):
        Path(name).write_bytes(csv(frame))
    with tarfile.open(path, "w:gz") as archive:
        archive.add("._loans.csv")
        archive.add("loans.csv")


def wrapped_json(frame, path):
    Path(path).write_text(json.dumps({"count": 200, "results": frame.to_dict("records")}), "utf-16")


WRITERS = {
    "f.csv": lambda frame, path: frame.to_csv(path),
    "f.csv.xz": lambda frame, path: frame.to_csv(path),
    "f.asc": lambda frame, path: frame.to_csv(path, sep=" ", index=False),
    "f.xlsx": lambda frame, path: frame.to_excel(path),
    "f.parquet": lambda frame, path: frame.to_parquet(path),
    "f.parquet.gzip": lambda frame, path: frame.to_parquet(path, compression="gzip"),
    "folder": lambda frame, path: frame.to_parquet(path, partition_cols=["region"]),
    "f.dta": lambda frame, path: frame.to_stata(path, version=118),
    "old.dta.gz": lambda frame, path: frame.astype({"sex": "category"}).to_stata(path, version=114),
    "labelled.DTA": labelled(pyreadstat.write_dta),
    "labelled.sav": labelled(pyreadstat.write_sav),
    "f.zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    "f.xpt": pyreadstat.write_xport,
    "f.arff": arff,
    "f.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "lines.json.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "lists.json": lambda frame, path: Path(path).write_text(json.dumps(frame.to_dict("list"))),
    "wrapped.json": wrapped_json,
    **{
        f"{shape}.json": lambda frame, path, shape=shape: frame.to_json(path, orient=shape)
        for shape in ("records", "columns", "index", "split", "table")
    },
    "mac.zip": mac_zip,
    "mac.tgz": mac_tar,
}


@pytest.mark.parametrize("name", WRITERS)
def test_an_audit_gives_the_same_figures_from_every_format(loans, graph, seen, name):
    WRITERS[name](loans, name)
    assert seen(name) == seen(loans)
    graph = graph.replace(explainable=["region"])
    result, expected = (cf.audit(data, graph).to_dict() for data in (name, loans))
    assert result["indices"]["cv_score"]["value"] == pytest.approx(0.2)
    assert (result["indices"], result["prejudice"]) == (expected["indices"], expected["prejudice"])


def test_an_spss_portable_file(loans, seen):
    loans["region"] = loans["region"].str.replace("Î", "I")
    pyreadstat.write_por(loans.rename(columns=str.upper), "f.por")
    assert seen("f.por", explainable=["region"]) == seen(loans, explainable=["region"])


def test_a_label_for_one_value_leaves_the_others_numbers(loans, seen):
    loans.loc[:5, "income"] = [999, 999, 999, -1, -1, np.nan]
    pyreadstat.write_sav(
        loans, "f.sav", variable_value_labels={"income": {999: "Refused"}}, missing_ranges={"income": [-1]}
    )
    assert seen("f.sav") == seen(loans.astype({"income": object}).replace({999: "Refused", -1: None}))


def test_statas_single_precision_reads_as_it_was_typed(loans, seen):
    loans["income"] = np.tile([0.1, 0.7], 100)
    loans.astype({"income": "float32"}).to_stata("f.dta", version=118)
    assert seen("f.dta") == seen(loans)


@pytest.mark.parametrize("name", ["f.dta", "f.jsonl", "f.arff"])
def test_a_format_with_types_keeps_codes_as_codes(loans, seen, name):
    loans["region"] = (10_000 + np.arange(200) % 25).astype(str)
    WRITERS[name](loans, name)
    assert seen(name) == seen(loans)


def test_json_that_quotes_every_number(loans, seen):
    loans["income"] = np.arange(200) % 40
    loans.astype(str).to_json("f.json", orient="records")
    assert seen("f.json") == seen(loans)


def test_nested_json_has_dotted_names(loans, seen):
    records = [
        {"sex": row.sex, "loan": row.loan, "home": {"region": row.region}} for row in loans.itertuples()
    ]
    Path("f.json").write_text(json.dumps(records))
    flat = loans.rename(columns={"region": "home.region"})
    assert seen("f.json", explainable=["home.region"]) == seen(flat, explainable=["home.region"])


def test_several_files_of_any_format_are_one_table(loans, seen):
    loans[:50].to_csv("a.csv")
    loans[50:120].rename(columns=str.upper).iloc[:, ::-1].to_excel("b.xlsx", index=False)
    loans[120:].assign(branch=1).to_parquet("c.parquet")
    assert seen(["a.csv", Path("b.xlsx"), "c.parquet"]) == seen(loans)


@pytest.mark.parametrize(
    ("other", "message"),
    [("b.csv", r"'income' is in some.*b\.csv"), ("./a.csv", "twice"), ("c.csv", "no file"), ("", "is empty")],
)
def test_files_that_do_not_belong_together_are_refused(loans, graph, other, message):
    loans.to_csv("a.csv")
    loans.drop(columns="income").to_csv("b.csv")
    with pytest.raises(cf.DataError, match=message):
        encode(["a.csv", other], graph)


CALLS = {
    "audit": lambda data, graph: cf.audit(data, graph, situations=True).situations.to_frame(),
    "model=": lambda data, graph: cf.audit(data, graph, model=lambda rows: rows["income"] > 50).to_frame(),
    "fit": lambda data, graph: pd.DataFrame(cf.models.FairTree(graph).fit(data).predict_proba(data)),
    "background": lambda data, graph: cf.indirect_rules(data, graph, data).to_frame(unfiltered=True),
}


@pytest.mark.parametrize("call", CALLS)
def test_what_reads_twice_takes_standard_input_and_several_files(loans, graph, monkeypatch, call):
    loans.to_csv("all.csv", index=False)
    loans[:70].to_csv("a.csv", index=False)
    loans[70:].to_csv("b.csv", index=False)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(csv(loans)), encoding="ascii"))
    expected = CALLS[call]("all.csv", graph)
    for data in ("-", ["a.csv", "b.csv"]):
        pd.testing.assert_frame_equal(CALLS[call](data, graph), expected)


def test_a_model_is_probed_with_the_types_that_a_file_has(loans, graph):
    loans.assign(region="007").to_parquet("f.parquet")
    given = []
    cf.audit(
        "f.parquet", graph, model=lambda rows: given.append(rows["region"].iloc[0]) or rows["income"] > 50
    )
    assert set(given) == {"007"}


def zipped(**members):
    written = io.BytesIO()
    with zipfile.ZipFile(written, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return written.getvalue()


RECORD = b"F,yes,Kim Doe,12.5\n"
WHOLE = b"sex,loan,region,income\n" + RECORD * 50
BROKEN = {
    **dict.fromkeys(["a.zip", "a.gz", "a.bz2", "a.xz", "a.zst", "a.tar", "a.tar.gz"], (WHOLE, "Cannot read")),
    **dict.fromkeys(["a.dta", "a.sav", "a.sas7bdat", "a.xpt", "a.ods", "a.xls"], (WHOLE, "Cannot read")),
    "garbled.csv.gz": (gzip.compress(WHOLE, mtime=0)[:10] + b"\xff" * 40, "damaged"),
    "garbled.zip": (zipped(a=WHOLE)[:31] + b"\xff" * 9 + zipped(a=WHOLE)[40:], "damaged"),
    "two.zip": (zipped(a=WHOLE, b=WHOLE), "holds 'a', 'b'"),
    "none.zip": (zipped(), "no file"),
    "short.arff": (ARFF.encode() + RECORD, "Line 9"),
    "undeclared.arff": (ARFF.encode() + b"'Kim Doe',yes,a,1,?\n", "Line 9"),
    "cut.jsonl": (b'{"sex": "F"}\n{"name": "Kim Doe', "line 2"),
    "rows.json": (b'[["F", "yes", "Kim Doe"]]', "named columns"),
    "keyed.json": (b'{"Kim Doe": {"a": 1}, "Al Roe": {"a": 2}}', "no column"),
    "deep.json": (b"[" * 200_000, "Cannot read"),
    "headless.csv": (RECORD * 50, "No header"),
    "one_row.csv": (b"F,yes,Kim Doe\n", "No header"),
    "headless_words.csv": (b"F,yes,Kim Doe\n" + b"M,yes,Al Roe\nF,no,Jo Poe\n" * 25, "No header"),
    "headless_with_a_name.csv": (b"F,loan,Kim Doe\n" + b"M,loan,Al Roe\n" * 25, "No header"),
    "headless_spaces.txt": (b"F yes Kim Doe\nM no Al\n", "No header"),
    "lines.txt": (b'{"sex": "F", "name": "Kim Doe"}\n{"sex": "M", "name": "Al Roe"}\n', "No header"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_an_error_names_the_cause_and_quotes_nobody(graph, name):
    written, message = BROKEN[name]
    Path(name).write_bytes(written)
    with pytest.raises(cf.DataError, match=message) as caught:
        encode(name, graph)
    assert "Kim" not in "".join(traceback.format_exception(caught.value))


def test_a_header_with_other_names_is_shown(loans, graph):
    loans.add_prefix("applicant ").to_csv("f.csv", index=False)
    with pytest.raises(cf.DataError, match="They have 'applicant sex', 'applicant loan'"):
        encode("f.csv", graph)


def test_what_does_not_fit_in_memory_is_a_limit(graph, monkeypatch):
    Path("f.zip").write_bytes(zipped(a=WHOLE))
    monkeypatch.setattr(files, "decode", lambda *_: bytearray(2**60))
    with pytest.raises(cf.LimitError, match="not enough memory"):
        encode("f.zip", graph)
    monkeypatch.setattr(content, "MAX_TEXT_FILE_BYTES", 500)
    with pytest.raises(cf.LimitError, match="Save it as Parquet"):
        encode("f.zip", graph)


def test_a_result_is_written_over_none_of_its_files(loans, graph, here, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(here))
    Path("f").mkdir()
    loans[:70].to_csv("a.csv")
    loans[70:].to_parquet("f/b.parquet")
    graph.replace(explainable=["region"]).save("~/graph.toml")
    result = cf.audit(["~/a.csv", "f"], cf.FairnessGraph.load("~/graph.toml"))
    for target in ("~/a.csv", "f/b.parquet"):
        with pytest.raises(cf.CausalFairError, match="is an input"):
            result.to_json(target)
    assert result.to_json("f/result.json") == result.to_json("f/result.json")
