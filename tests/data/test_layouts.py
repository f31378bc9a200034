"""Headers, quotes, spaces and merged cells."""

import csv
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import causalfair as cf
from causalfair.data.dataset import encode
from causalfair.data.numerals import shown_numbers

pytestmark = pytest.mark.usefixtures("here")


def written(text, name="f.txt"):
    Path(name).write_text(text, encoding="utf-8", newline="")
    return name


def rows(frame, sep=","):
    return "".join(sep.join(map(str, row)) + "\n" for row in frame.to_numpy())


def table(frame, sep=","):
    """With no quoting at all."""
    return sep.join(frame) + "\n" + rows(frame, sep)


@pytest.mark.parametrize(
    "further",
    [
        ["Your sex,Was it granted?,Where you live,Income in 2024"],
        ["Q1,Q2,Q3,Q4", "text,text,text,number"],
        [",,name,euros"],
        [",,,(euros)"],
        ["---,---,---,---"],
        ["sex,loan,,2024"],
    ],
)
def test_further_header_rows_are_passed_over_and_noted(loans, graph, seen, further):
    top = "\n".join([",".join(loans), *further, ""])
    assert seen(written(top + rows(loans))) == seen(loans)
    assert len(encode("f.txt", graph).notes) == len(further)
    assert seen(written(top + rows(loans[:90]) + top + rows(loans[90:]))) == seen(loans)


@pytest.mark.parametrize("first", [["X", "withdrawn", "Ouest", 31.5], ["X", "yes", "Ouest", "Exempt"]])
def test_an_unusual_first_person_is_no_header(loans, seen, first):
    frame = pd.concat([pd.DataFrame([first], columns=loans.columns), loans])
    assert seen(written(table(frame))) == seen(frame)


def test_people_who_are_all_alike_are_no_header(seen):
    frame = pd.DataFrame({"sex": np.repeat(["F", "M"], 30), "loan": np.repeat(["no", "yes"], 30)})
    assert seen(written(table(frame)), explainable=[]) == seen(frame, explainable=[])


@pytest.mark.parametrize("sep", ["\t", ",", "|"])
@pytest.mark.parametrize("place", [0, 2, 4])
@pytest.mark.parametrize(
    "notes",
    [
        {20: '"the best', 150: '5 ft 3"'},
        {20: '"a', 21: 'b"'},
        {20: '"never closed'},
        {0: '"all', 199: 'of them"'},
        {9: '"a', 99: 'a "b" c'},
    ],
)
def test_a_bare_quote_swallows_no_rows(loans, seen, sep, place, notes):
    noted = loans.copy()
    noted.insert(place, "note", [notes.get(row, "") for row in range(200)])
    noted.loc[3, "sex"] = '"F"'
    assert seen(written(table(noted, sep))) == seen(loans)


def test_a_bare_quote_among_real_quoting_is_refused(loans, graph):
    notes = {5: '"a, b"', 20: '"the best', 150: '5 ft 3"'}
    with pytest.raises(cf.DataError, match="quotation mark in row 22"):
        encode(written(table(loans.assign(note=[notes.get(row, "") for row in range(200)]))), graph)


@pytest.mark.parametrize("sep", ["\t", ","])
def test_a_quoted_cell_may_hold_lines_and_delimiters(loans, seen, sep):
    address = f'1 "Main" St\nFlat 2{sep}Floor 3{sep}Springfield{sep}IL{sep}62701'
    assert seen(written(loans.assign(address=address).to_csv(sep=sep))) == seen(loans)
    assert seen(written(loans.assign(address=address).to_csv(sep=sep, index=False))) == seen(loans)


def test_an_address_that_starts_like_a_row_is_no_row(loans, seen):
    assert seen(written(loans.assign(address="Kim\n12,Main St,Flat 2,Town,IL,US").to_csv())) == seen(loans)


def test_a_bare_quote_over_a_short_row_is_refused(loans, graph):
    text = table(loans.assign(note=['"a', *[""] * 8, 'b"', *[""] * 190]), "\t").replace("\t\n", "\n", 1)
    with pytest.raises(cf.DataError, match="quotation mark in row 2 "):
        encode(written(text), graph)


def as_r_writes(frame):
    numbered = frame.set_axis([str(row + 1) for row in range(len(frame))])
    return numbered.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC)


@pytest.mark.parametrize(
    "save",
    [
        lambda frame: frame.to_string(index=False),
        lambda frame: "Loans, by sex\r\n\r\n" + table(frame, " \t ").replace("\n", " \r\n"),
        lambda frame: frame.assign(name="Doe, Kim").to_csv(sep=" ", index=False, decimal=","),
        as_r_writes,
    ],
    ids=["aligned", "titled", "quoted", "numbered"],
)
def test_cells_parted_by_spaces(loans, seen, save):
    assert seen(written(save(loans))) == seen(loans)


@pytest.mark.parametrize("region", ["", "Le Nord"])
def test_spaces_cannot_show_a_blank_cell_or_a_space_in_one(loans, graph, region):
    loans.loc[7, "region"] = region
    with pytest.raises(cf.DataError, match="line 9"):
        encode(written(table(loans, " ")), graph)


def test_a_title_with_the_names_in_it_is_no_header(loans, seen):
    assert seen(written("Each loan by sex and region and income\n" + table(loans))) == seen(loans)


def test_per_cent_signs(loans, seen):
    texts = ["35.5%", "-2 %", ".5%", "(4%)", "1,200.5%", "<20%", "20%-30%", "%5"]
    assert shown_numbers(dict(enumerate(texts))) == {0: 35.5, 1: -2, 2: 0.5, 3: -4, 4: 1200.5}
    assert shown_numbers({0: "5%", 1: "$5"}) == {}
    shown = loans.assign(income=loans["income"].map("{}%".format))
    assert seen(written(table(shown))) == seen(loans)
    assert seen(written(table(shown, ";").replace(".", ",").replace("%", "\u00a0%"))) == seen(loans)


def test_decimal_commas_typed_into_a_sheet(loans, seen):
    loans.loc[0, "income"] = 1.234
    typed = [
        income if row % 2 == 0 else str(income).replace(".", ",") for row, income in loans["income"].items()
    ]
    loans.assign(income=typed).to_excel("f.xlsx")
    assert seen("f.xlsx") == seen(loans)


def test_a_share_is_no_count(loans, graph):
    with pytest.raises(cf.DataError, match="holds the counts"):
        encode(loans.assign(share="5%"), graph, "share")


@pytest.mark.parametrize("total", ["sum", ["sum"]], ids=["one header", "three headers"])
def test_berkeley_as_pandas_writes_a_group_by(admissions, total):
    cells = cf.berkeley()
    cells.groupby(["Dept", "Gender", "Admit"], observed=True).agg(total).to_excel(
        "f.xlsx", startrow=2, startcol=1
    )
    assert (
        encode("f.xlsx", admissions, "Freq").fingerprint() == encode(cells, admissions, "Freq").fingerprint()
    )


def workbook(cells, merges):
    book = openpyxl.Workbook()
    for row in cells:
        book.active.append(list(row))
    for merge in merges:
        book.active.merge_cells(merge)
    book.save("f.xlsx")
    return "f.xlsx"


def test_merged_headers_and_cells_but_no_other_blank_is_filled(loans, seen):
    loans.loc[5, "region"] = None
    top = [["Loans"], ["sex", "loan", "Applicant"], [None, None, "region", "income"]]
    merges = ["A1:D1", "A2:A3", "B2:B3", "C2:D2", "A4:A103", "A104:A203", "A204:D205"]
    saved = workbook([*top, *loans.to_numpy(), ["Source: the bank"]], merges)
    features = {"explainable": ["region"]}
    assert seen(saved, **features)[:3] == seen(loans, **features)[:3]


def test_a_row_of_merged_cells_only_is_ambiguous(graph):
    cells = [["sex", "loan"], ["F", "yes"], [], ["M", "no"], []]
    with pytest.raises(cf.DataError, match=r"Row 3 .* merged from above"):
        encode(workbook(cells, ["A2:A3", "B2:B3", "A4:A5", "B4:B5"]), graph.replace(explainable=[]))


@pytest.mark.parametrize("span", [2, 9], ids=["true", "overstated"])
def test_merged_cells_in_an_open_document(seen, span):
    def cell(text, span=1):
        kind = f'table:number-rows-spanned="{span}" office:value-type="string"'
        return f"<table:table-cell {kind}><text:p>{text}</text:p></table:table-cell>"

    lines = [cell("sex") + cell("loan") + cell("n")]
    for sex, granted in ("F", 30), ("M", 50):
        lines += [cell(sex, span) + cell("yes") + cell(granted)]
        lines += ["<table:covered-table-cell/>" + cell("no") + cell(100 - granted)]
    margin = '<table:table-cell table:number-columns-repeated="2"/>'
    body = f'<table:table-row table:number-rows-repeated="3">{margin}</table:table-row>'
    body += "".join(f"<table:table-row>{margin}{line}</table:table-row>" for line in lines)
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile("f.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Loans">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    plain = pd.DataFrame({"sex": list("FFMM"), "loan": ["yes", "no"] * 2, "n": [30, 70, 50, 50]})
    assert seen("f.ods", "n", explainable=[]) == seen(plain, "n", explainable=[])
