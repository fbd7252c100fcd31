import re

import pytest
import yaml
from harness import ROOT

from rlbench.config.expand import load_suite
from rlbench.config.schema import (
    BenchmarkConfig,
    HarnessKeys,
    ResourcesConfig,
    SuiteConfig,
    TimingConfig,
    schema_text,
)
from rlbench.plan.planner import make_plan
from rlbench.store.columns import COLUMNS


def names_in(page):
    return set(re.findall(r"`(\w+)`", (ROOT / page).read_text()))


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/*.yaml")), ids=lambda path: path.stem)
def test_every_shipped_suite_can_be_planned(path, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    plan = make_plan(load_suite([path]), may_write=False, cache=tmp_path)
    assert (
        len(plan.unfinished) == len({each.experiment.key for each in plan.suite.combinations}) > 0
    )


def test_the_stored_schema_is_current():
    assert (ROOT / "workflow/schemas/config.schema.json").read_text() == schema_text()


def test_the_conda_file_has_the_same_pins():
    pins = yaml.safe_load((ROOT / "envs/rlbench.yaml").read_text())["dependencies"][-1]["pip"]
    assert set(pins) <= set((ROOT / "envs/requirements.txt").read_text().split())


def test_the_docs_name_every_column_and_config_key():
    columns = {name for names in COLUMNS.values() for name in names}
    assert columns - names_in("docs/results.md") == set()
    models = (SuiteConfig, BenchmarkConfig, TimingConfig, HarnessKeys)
    keys = {key for model in models for key in model.model_fields}
    assert keys - names_in("config/README.md") == set()
    assert set(ResourcesConfig.model_fields) - names_in("docs/clusters.md") == set()


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_docs_links_lead_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), ROOT / "config/README.md", *ROOT.glob("docs/**/*.md")]:
        for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append((page.name, name, anchor))
    assert broken == []
