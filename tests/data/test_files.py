import gzip

import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from causalfair.data.content import decode
from causalfair.data.dataset import encode

GRAPH = cf.FairnessGraph(
    outcome="Décision",
    favorable="oui",
    sensitive="Sex",
    protected="F",
    explainable=["Region", "Postcode", "Score"],
)


@pytest.fixture
def clean():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "Décision": rng.choice(["oui", "refusé"], 200),
            "Sex": rng.choice(["F", "M"], 200),
            "Region": rng.choice(["NA", "None", "Île, nord"], 200),
            "Postcode": rng.choice(["01234", "1234", "99999"], 200),
            "Score": rng.normal(1_000, 300, 200).round(2),
        }
    )


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


SAVED_AS = {
    "plain.csv": lambda frame: csv(frame).encode(),
    "compressed.csv.gz": lambda frame: gzip.compress(csv(frame).encode()),
    "tabs.tsv": lambda frame: csv(frame, sep="\t").encode(),
    "european.csv": lambda frame: csv(frame, sep=";", decimal=",").encode("cp1252"),
    "european_tabs.txt": lambda frame: csv(frame, sep="\t", decimal=",").encode("utf-16"),
    "marked.csv": lambda frame: csv(frame, lineterminator="\r\n").encode("utf-8-sig"),
    "old_mac.csv": lambda frame: csv(frame, lineterminator="\r").encode(),
    "titled.csv": lambda frame: ("Loans, by region\n\nSex,all\n" + csv(frame)).encode(),
    "hinted.csv": lambda frame: ("sep=;\n" + csv(frame, sep=";")).encode(),
    "blank_rows.csv": lambda frame: csv(frame).replace("\n", "\n\n,,,,\n", 5).encode(),
    "spaced.csv": lambda frame: csv(frame, sep="|").replace("|", " | ").encode(),
    "trailing.csv": lambda frame: csv(frame).replace("\n", ",\n").replace(",\n", "\n", 1).encode(),
    "headers.csv": lambda frame: csv(frame.rename(columns=lambda name: f" {name.upper()} ")).encode(),
    "capitals.csv": lambda frame: csv(frame).replace("oui", "OUI ", 9).replace(",F,", ",f,", 9).encode(),
    "joined.csv": lambda frame: (csv(frame[:80]) + csv(frame[80:])).encode(),
    "dollars.csv": lambda frame: csv(frame.assign(Score=frame["Score"].map("${:,.2f}".format))).encode(),
    "swiss.csv": lambda frame: (
        csv(frame.assign(Score=frame["Score"].map("{:_.2f}".format))).replace("_", "'").encode()
    ),
    "table.parquet": lambda frame: frame.to_parquet(),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_file_as_people_save_it_equals_the_frame(tmp_path, clean, name):
    (tmp_path / name).write_bytes(SAVED_AS[name](clean))
    dataset = encode(tmp_path / name, GRAPH)
    assert (dataset.fingerprint(), dataset.rows_dropped) == (encode(clean, GRAPH).fingerprint(), 0)
    assert set(dataset.features["Region"].levels) == {"NA", "None", "Île, nord"}
    assert set(dataset.features["Postcode"].levels) == {"01234", "1234", "99999"}


@pytest.mark.parametrize("word", ["Île", "Ñ", "€", "½", "Ærø", "数学", "✅"])
@pytest.mark.parametrize("row", ["F|yes|{}|51.13|\n", "{},1,1\n", "<<{0}>>;#{0}#;~~\n"])
def test_valid_utf8_is_never_taken_for_another_encoding(word, row):
    text = row.format(word) * 200
    assert decode(text.encode(), "the file") == text


def test_a_workbook_with_a_title_and_other_sheets(tmp_path, clean):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="Notes")
        clean.to_excel(book, sheet_name="Loans", startrow=3, startcol=1, index=False)
    assert encode(tmp_path / "book.xlsx", GRAPH).fingerprint() == encode(clean, GRAPH).fingerprint()


def test_two_sheets_with_the_columns_are_ambiguous(tmp_path, clean):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for year in ("2025", "2026"):
            clean.to_excel(book, sheet_name=year)
    with pytest.raises(cf.DataError, match="'2025', '2026'"):
        encode(tmp_path / "book.xlsx", GRAPH)


HEADER = "Décision,Sex,Region,Postcode,Score\n".encode()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "empty"),
        ("a.csv", HEADER, "empty"),
        ("a.csv", HEADER + b"oui,F,a,1,2\noui,M,a,b,1,2\n", "line 3"),
        ("a.csv", HEADER + b"oui,F,a,1,2\noui,M,1,2\n", "line 3"),
        ("a.csv", bytes(range(256)), "not text"),
        ("a.csv.gz", gzip.compress(HEADER * 50, mtime=0)[:-12], "Cannot read"),
        ("a.xlsx", HEADER, "Cannot read"),
        ("a.parquet", HEADER, "Cannot read"),
    ],
)
def test_a_broken_file_is_explained(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(cf.DataError, match=message):
        encode(tmp_path / name, GRAPH)


@pytest.mark.parametrize("negative", ["({})", "{}-", "−{}"])
def test_negative_amounts_as_accountants_write_them(clean, negative):
    clean["Score"] = clean["Score"].abs()
    written = clean.assign(Score=clean["Score"].map(negative.format))
    assert (
        encode(written, GRAPH).fingerprint()
        == encode(clean.assign(Score=-clean["Score"]), GRAPH).fingerprint()
    )


def test_points_that_mark_thousands_need_a_decimal_comma_to_show_it(tmp_path, clean):
    whole = clean.assign(Score=clean["Score"].round())
    written = whole.assign(Score=whole["Score"].map("{:,.0f}".format).str.replace(",", "."))
    written.assign(Rate="0,5").to_csv(tmp_path / "clear.csv", sep=";")
    assert encode(tmp_path / "clear.csv", GRAPH).fingerprint() == encode(whole, GRAPH).fingerprint()
    written.to_csv(tmp_path / "unclear.csv", sep=";")
    with pytest.raises(cf.DataError, match=r"'Score'.*thousands"):
        encode(tmp_path / "unclear.csv", GRAPH)


def test_totals_under_a_table_of_counts(admissions):
    cells = cf.berkeley()
    footer = pd.DataFrame({"Admit": ["Total"], "Freq": ["4,526"]})
    dataset = encode(pd.concat([cells, footer]), admissions, "Freq")
    assert (dataset.rows_used, dataset.outcomes.other) == (4_526, ("Rejected",))
    subtotals = cells.groupby(["Admit", "Dept"], as_index=False)["Freq"].sum().assign(Gender="All")
    with pytest.raises(cf.DataError, match="'Gender' is 'All'"):
        encode(pd.concat([cells, subtotals]), admissions, "Freq")
