"""Templates read the view, and so stored ones survive changes to the model."""

from dataclasses import dataclass, fields

import pytest
from edited_results import FIXTURES
from jinja2 import nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from rlbench.model.codes import Obstacle, Outputs
from rlbench.model.observations import Difference
from rlbench.model.results import Severity
from rlbench.publishing.derived import read_results
from rlbench.report import files, view
from rlbench.report.wording import TemplateFailure, Wording, read_templates

WITH_TEMPLATES = ["published-v2", "command-v2", "command-v3", "findings-v3"]


def pages(folder, templates, monkeypatch):
    """Render a folder's text. Its stored figures stand in for new ones, which take seconds."""

    def stored_figures(benchmarks, *_):
        found = (folder.glob(f"figures/{each.name}-*.png") for each in benchmarks)
        return [{path.stem.rpartition("-")[2]: {} for path in paths} for paths in found]

    monkeypatch.setattr(files, "draw_all", stored_figures)
    results = read_results(folder)
    return files.Report(results, Wording(templates)).files(results)


@pytest.mark.parametrize("name", WITH_TEMPLATES)
def test_stored_templates_give_their_text_back(name, monkeypatch):
    folder = FIXTURES / name
    again = pages(folder, read_templates(folder / "templates"), monkeypatch)
    for page in ("report.md", "summary.md"):
        assert again[page].decode() == (folder / page).read_text()


@pytest.mark.parametrize("name", ["command-v3", "findings-v3", "many-cases-v1"])
def test_a_report_reads_none_of_our_classes_past_the_view(name, monkeypatch):
    passed_by = set()

    def note(self, obj, attribute, value):
        passed_by.add(f"{type(obj).__module__}.{type(obj).__name__}")
        return True

    monkeypatch.setattr(ImmutableSandboxedEnvironment, "is_safe_attribute", note)
    pages(FIXTURES / name, read_templates(), monkeypatch)
    assert "builtins.dict" in passed_by
    assert [kind for kind in passed_by if kind.startswith("rlbench")] == []


def test_every_name_in_the_view_leads_to_an_attribute():
    for kind in view.NAMES:
        known = {*dir(kind), *getattr(kind, "__dataclass_fields__", ())}
        known |= set(getattr(getattr(kind.__init__, "__code__", None), "co_names", ()))
        assert {path.partition(".")[0] for path in view.paths_of(kind).values()} <= known, kind


def test_stored_fields_need_no_entry_and_other_attributes_are_hidden(monkeypatch):
    assert set(view.paths_of(Difference)) >= {field.name for field in fields(Difference)}

    @dataclass
    class Renamed:
        now: int

    monkeypatch.setitem(view.NAMES, Renamed, "before=now")
    wording = Wording({"old": "{{ it.before }} {{ it['before'] }}", "new": "{{ it.now }}"})
    assert wording.page("old", it=Renamed(3)) == "3 3"
    with pytest.raises(TemplateFailure, match="no attribute 'now'"):
        wording.page("new", it=Renamed(3))


def test_doubts_waivers_and_obstacles_are_findings_with_a_severity():
    found = {
        (each.notes.benchmark, each.candidate.notes.arm): each
        for each in read_results(FIXTURES / "findings-v3").comparisons
    }
    expected = {
        ("gated", "vectorised"): ([], True),
        ("gated", "precomputed"): ([("untimed-work", Severity.DOUBT)], False),
        ("waived", "precomputed"): ([("untimed-work", Severity.WARNING)], True),
        ("gated", "silent"): ([(Obstacle.NO_OUTPUTS, Severity.OBSTACLE)], False),
    }
    for key, (findings, accepted) in expected.items():
        assert [(each.code, each.severity) for each in found[key].findings] == findings
        assert found[key].accepted == accepted
    assert found["gated", "silent"].outputs == Outputs.UNVERIFIED


def test_no_macro_uses_a_name_that_it_lacks():
    """Jinja would notice only on the branch that uses the name."""
    environment, templates = Wording().environment, read_templates()
    for name in (each for each in templates if each.endswith(".txt.j2")):
        tree = environment.parse(templates[name])
        known = {each.name for each in tree.find_all(nodes.Macro)} | set(environment.globals)
        called = (each.node for each in tree.find_all(nodes.Call))
        assert {each.name for each in called if isinstance(each, nodes.Name)} <= known, name
