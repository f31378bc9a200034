"""What format version 1 holds. Later versions must still read these files and keep these keys."""

import json

import pytest

import causalfair as cf

GRAPH_FILE = """
format_version = 1
outcome = "loan"
favorable = ["granted"]
unfavorable = ["refused"]
sensitive = "sex"
protected = ["F"]
unprotected = ["M"]
explainable = ["income"]
unexplainable = ["postcode", "age"]
hidden = ["wealth"]
edges = [["sex", "income"], ["income", "loan"], ["wealth", "postcode"], ["wealth", "loan"], ["age"]]
categorical = ["postcode"]
continuous = ["income"]

[bins]
age = [25.0, 45.0]
"""


def test_a_version_1_graph_file_opens_whole(tmp_path):
    (tmp_path / "graph.toml").write_text(GRAPH_FILE)
    assert cf.FairnessGraph.load(tmp_path / "graph.toml") == cf.FairnessGraph(
        "sex -> income -> loan <- wealth -> postcode; age",
        outcome="loan",
        favorable="granted",
        unfavorable="refused",
        sensitive="sex",
        protected="F",
        unprotected="M",
        explainable="income",
        unexplainable=["postcode", "age"],
        hidden="wealth",
        categorical="postcode",
        continuous="income",
        bins={"age": [25, 45]},
    )


def test_an_accent_is_the_same_however_it_was_typed(tmp_path):
    typed = GRAPH_FILE.replace("loan", "pre\u0302t", 1).replace("loan", "prêt").replace("= 1", '= "1"')
    (tmp_path / "graph.toml").write_text(typed, encoding="utf-8")
    assert cf.FairnessGraph.load(tmp_path / "graph.toml").outcome == "prêt"


def test_a_later_graph_file_is_refused(tmp_path):
    (tmp_path / "graph.toml").write_text(GRAPH_FILE.replace("version = 1", "version = 2"))
    with pytest.raises(cf.GraphError, match="newer causalfair"):
        cf.FairnessGraph.load(tmp_path / "graph.toml")


def test_the_keys_of_version_1_results(applicants, admissions):
    saved = json.loads(cf.audit(applicants, admissions).to_json())
    assert saved["format_version"] == 1
    assert set(saved) >= {
        "graph",
        "options",
        "rows_used",
        "rows_dropped",
        "data",
        "rates",
        "causation",
        "not_done",
    }
    assert set(saved["prejudice"]) == set(cf.KINDS)
    assert set(saved["prejudice"]["direct"]) >= {
        "verdict",
        "p_value",
        "p_adjusted",
        "effect",
        "overlap",
        "reason",
    }
    assert set(saved["indices"]["cv_score"]) >= {"value", "low", "high", "method", "note"}
