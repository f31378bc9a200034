import base64
import io
import json
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from causalfair.display.export import csv_text
from causalfair.display.text import width_of


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_whole_and_labels_stay_text(applicants, tmp_path):
    script, formula = "<script>alert(1)</script>", r"$\broken{$"
    frame = applicants.replace({"Female": script, "A": formula}).rename(columns={"Dept": formula})
    edges = [("Gender", formula), (formula, "Admit"), ("Gender", "Admit")]
    graph = cf.FairnessGraph(
        edges,
        outcome="Admit",
        favorable="Admitted",
        sensitive="Gender",
        protected=script,
        explainable=[formula],
    )
    result = cf.audit(frame, graph, rules=True)
    result.to_html(tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "script" not in page.tags
    assert len(page.links) == len(list(result.describe().charts())) >= 6
    assert all(link.startswith("data:image/") for link in page.links)
    for words in (script, "not legal", result.dataset.fingerprint(), cf.__version__, "could stand in"):
        assert words in page.text


def test_an_output_never_replaces_the_input(applicants, admissions, tmp_path):
    source = tmp_path / "decisions.csv"
    applicants.to_csv(source)
    (tmp_path / "link.html").symlink_to(source)
    before, result = source.read_bytes(), cf.audit(source, admissions)
    for target in (source, tmp_path / "link.html"):
        with pytest.raises(cf.CausalFairError, match="input"):
            result.to_json(target)
    assert source.read_bytes() == before


def test_a_failed_write_leaves_the_old_file(applicants, admissions, tmp_path, monkeypatch):
    def run_out_of_space(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    target = tmp_path / "result.json"
    target.write_text("old")
    monkeypatch.setattr(type(target), "write_bytes", run_out_of_space)
    with pytest.raises(cf.CausalFairError, match="No space"):
        cf.audit(applicants, admissions).to_json(target)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_spreadsheet_runs_no_label():
    frame = pd.DataFrame({"=name": ["=1+1", "@cmd", "-2+3", "-2.5", "plain"], "gap": -0.5})
    read = pd.read_csv(io.StringIO(csv_text(frame)))
    assert read["'=name"].tolist() == ["'=1+1", "'@cmd", "'-2+3", "-2.5", "plain"]
    assert (read["gap"] == -0.5).all()


def test_an_unknown_figure_is_refused(applicants, admissions):
    with pytest.raises(cf.CausalFairError, match="'graph'"):
        cf.audit(applicants, admissions).plot("pie")


@pytest.mark.parametrize(
    ("which", "needed"), [(None, []), ("gap", []), ("rates", []), ("proxies", ["proxies"])]
)
def test_a_figure_works_out_only_its_own_part(applicants, admissions, which, needed):
    result = cf.audit(applicants, admissions)
    assert result.plot(which).axes
    lazy = ["causation", "causation_if_exogenous", "decomposition", "sensitivity", "proxies", "graph_fit"]
    assert [name for name in lazy if name in vars(result)] == needed


def test_the_export_says_which_draws_are_a_posterior(applicants, admissions):
    result = cf.audit(applicants, admissions)
    exported = result.to_arviz()["posterior"]
    kinds = {name: exported[name].attrs["kind"] for name in exported.data_vars}
    assert kinds == {name: index.kind for name, index in result.indices.items()}
    assert (kinds["impact_ratio"], kinds["unexplained_gap"]) == ("posterior", "sampling distribution")
    assert "unexplained_gap" in exported.attrs["sampling_distributions"]


def test_every_result_says_that_its_clusters_were_found(applicants, admissions):
    people = applicants.sample(200, random_state=0).assign(person=range(200))
    data = people.loc[people.index.repeat(3)]
    calls = cf.audit, cf.audit_groups, cf.fairness_indices, cf.proxies, cf.check_graph
    for result in [
        *(call(data, admissions) for call in calls),
        cf.prejudice_test(data, admissions, "direct"),
    ]:
        text = " ".join(str(result).split())
        assert (
            text.count("200 clusters of person. The clusters were found") == text.count("clusters=False") == 1
        )
        assert json.loads(result.to_json())["sampling"]["clusters"] == 200


def test_the_same_input_gives_the_same_file_in_any_script_and_style(recwarn):
    import matplotlib

    names = ["女性", "رجال"]
    data = pd.DataFrame({"s": names * 2, "y": [1, 1, 0, 0], "n": [30, 50, 70, 50]})
    graph = cf.FairnessGraph(outcome="y", favorable=1, sensitive="s", protected=names[0])
    page = cf.fairness_indices(data, graph, counts="n").to_html()
    with matplotlib.rc_context({"font.size": 30, "svg.hashsalt": None}):
        assert cf.fairness_indices(data, graph, counts="n").to_html() == page
        assert matplotlib.rcParams["font.size"] == 30
    drawing = base64.b64decode(Page(page).links[0].partition(",")[2]).decode()
    assert f"{names[1]} minus {names[0]}" in drawing
    assert not recwarn.list
    assert f"<p><bdi>{names[1]}</bdi> 12</p>" in cf.Report("", {"": f"{names[1]} 12"}).to_html()
    table = str(cf.audit(data, graph, counts="n")).split("The groups\n")[1].splitlines()[1:3]
    assert len({width_of(row[: row.index("100")]) for row in table}) == 1


def test_each_edge_has_an_arrowhead_of_its_own():
    graph = cf.FairnessGraph("S -> A -> Y; S -> B -> Y; S -> Y; C -> Y", outcome="Y", sensitive="S")
    arrows = [text.xy for text in graph.plot().axes[0].texts if not text.get_text()]
    into_y = [arrow for edge, arrow in zip(graph.edges, arrows, strict=True) if edge[1] == "Y"]
    assert np.diff(sorted(height for _, height in into_y)).min() > 0.08


def test_a_report_joins_results_and_keeps_off_their_input(applicants, admissions, tmp_path):
    applicants.to_csv(tmp_path / "in.csv")
    result = cf.audit(tmp_path / "in.csv", admissions)
    report = cf.Report(
        "All", {"One": result, "Two": result, "Table": pd.DataFrame({"a": [1.5]}), "Note": "<b>"}
    )
    text = Page(report.to_html()).text
    assert (text.count("14.2 points"), text.count("not legal"), text.count("<b>")) == (2, 1, 1)
    assert json.loads(report.to_json())["parts"]["One"]["rows_used"] == 4526
    with pytest.raises(cf.CausalFairError, match="input"):
        report.to_html(tmp_path / "in.csv")
