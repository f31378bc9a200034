"""An audit as a page of text."""

import textwrap
from collections.abc import Iterable

from causalfair.audits import findings
from causalfair.audits.audit import Audit
from causalfair.audits.groups import GroupAudits
from causalfair.display.text import printable

_WIDTH = 100


def text_page(result: object) -> str:
    assert isinstance(result, Audit | GroupAudits)
    blocks = _audit_blocks(result) if isinstance(result, Audit) else _group_blocks(result)
    return printable("\n\n".join([*filter(None, blocks), textwrap.fill(findings.CAVEAT, _WIDTH)]))


def _block(title: str, lines: Iterable[str]) -> str:
    wrapped = [
        textwrap.fill(line, _WIDTH, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False)
        for line in lines
        if line
    ]
    return "\n".join([title, *wrapped]) if wrapped else ""


def _audit_blocks(result: Audit) -> list[str]:
    graph, parts = result.graph, result.parts
    return [
        _block(f"Audit of {graph.outcome} by {graph.sensitive}", findings.comparison(result.dataset)),
        _block("In short", [*findings.in_short(result), findings.headline(result)]),
        *(
            _block(f"{found.title}: {found.verdict.upper()}", [found.question, " ".join(found.sentences)])
            for found in findings.findings(result)
        ),
        _block("How large", findings.sizes(result)),
        _block("Open paths in the graph", findings.paths(result)),
        *(
            _block(title, findings.part_lines(result, name))
            for name, title in findings.PART_TITLES.items()
            if name in parts
        ),
        _block("Not done", findings.not_done(result)),
        _block("Columns", findings.readings(result.dataset)),
    ]


def _group_blocks(result: GroupAudits) -> list[str]:
    graph = result.dataset.graph
    return [
        _block(
            f"Audit of {graph.outcome} by each value of {graph.sensitive}",
            findings.group_introduction(result),
        ),
        *(
            _block(group, [*findings.in_short(each), findings.headline(each), *findings.sizes(each)])
            for group, each in result.items()
        ),
        _block("Columns", findings.readings(result.dataset)),
    ]
