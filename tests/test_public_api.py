"""Every public name is documented in the same way, and every result has the same interface."""

import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import causalfair as cf
from causalfair.display.result import Result
from causalfair.generative.scenarios import SCENARIOS


def public_callables():
    named = [getattr(module, name) for module in (cf, cf.models) for name in module.__all__]
    return [
        each
        for each in [*named, *SCENARIOS.values()]
        if callable(each) and not (inspect.isclass(each) and issubclass(each, Exception))
    ]


def public_methods():
    """Those that the docs name, or that have an example. What all results share stands once, on Result."""
    docs = "".join(
        page.read_text(encoding="utf-8") for page in (Path(__file__).parents[1] / "docs").rglob("*.md")
    )
    named = set(re.findall(r"[.`](\w+)[(`]", docs))
    for owner in filter(inspect.isclass, public_callables()):
        for name, method in inspect.getmembers(
            owner, lambda each: inspect.isroutine(each) and callable(each)
        ):
            offered = name in named or ">>>" in (method.__doc__ or "")
            if offered and not name.startswith("_") and method.__module__.startswith("causalfair"):
                yield getattr(Result, name, method) if issubclass(owner, Result) else method


def lacking(each):
    """The sections that it needs and has not, and the parameters that they do not name."""
    text, signature = inspect.getdoc(each) or "", inspect.signature(each)
    parameters = [name for name in signature.parameters if name != "self" and not name.startswith("_")]
    sections = set(re.findall(r"^(\w+)\n-+$", text, re.MULTILINE))
    if inspect.isclass(each):
        # Users are given results and do not build them, so their fields are attributes.
        given = issubclass(each, Result) or ("Attributes" in sections and "Parameters" not in sections)
        parameters, returns = [] if given else parameters, False
    else:
        returns = signature.return_annotation is not None
    needed = {"Examples", *["Parameters"] * bool(parameters), *["Returns"] * returns}
    return sorted(needed - sections) or [name for name in parameters if not re.search(rf"\b{name}\b", text)]


def test_every_public_callable_has_a_whole_docstring():
    callables = [*public_callables(), *public_methods()]
    assert len(callables) > 100
    assert {each.__qualname__: gaps for each in callables if (gaps := lacking(each))} == {}


def test_every_result_has_the_one_interface():
    names = [info.name for info in pkgutil.walk_packages(cf.__path__, "causalfair.")]
    modules = [import_module(name) for name in names if name != "causalfair.__main__"]
    classes = {each for module in modules for _, each in inspect.getmembers(module, inspect.isclass)}
    classes = {each for each in classes if each.__module__.startswith("causalfair")}
    returned = {
        inspect.signature(each).return_annotation for each in filter(inspect.isfunction, public_callables())
    }
    tabulated = {each for each in classes if hasattr(each, "to_frame")}
    results = ((returned & classes) | tabulated) - {cf.GenerativeModel}
    assert len(results) > 15
    assert sorted(each.__name__ for each in results if not issubclass(each, Result)) == []
    shared = ("__repr__", "__str__", "to_json", "to_html")
    own = [
        (each.__name__, name)
        for each in results
        for name in shared
        if getattr(each, name) != getattr(Result, name)
    ]
    assert own == []
