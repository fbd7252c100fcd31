"""One suite full of awkward text and private things, published once."""

import csv
import io
import json
import os
import shutil
import socket
from importlib.metadata import version

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import BIN, ROOT, Stored
from markdown_it import MarkdownIt
from PIL import Image

import rlbench
from rlbench.cli import main
from rlbench.publishing.folder import CHECKSUMS, checksum_text

pytestmark = pytest.mark.slow

WORKLOAD = """
import getpass, os, socket, time

class Nap:
    def __init__(self, naps=1, text="", count=0, data=""):
        self.naps, self.text = naps, text
        if os.path.exists("turned"):
            self.naps = 9 - naps
        if text == "fail":
            print(os.environ["SERVICE_TOKEN"])
            raise OSError(f"{getpass.getuser()} on {socket.gethostname()}: <b>a|b\\nc $x$ {data}")
    def run(self):
        time.sleep(0.01 * self.naps)
        return os.path.exists("turned")
    def metrics(self, outputs):
        return {"file": __file__, "token": os.environ["SERVICE_TOKEN"]}
"""
AWKWARD = ["a|b\\|", "<script>alert(1)</script>", "{{ 7 * 7 }} $x^{$\n# y", "=1+1"]
TITLE = "<script>x</script> | {{ 7 * 7 }}\n$\\nope$"
SHELL = {"LOGNAME": "ada", "USER": "ada", "SERVICE_TOKEN": "s3cr3t-of-the-shell"}
BRIEF = {"processes": 1, "max_processes": 1}


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    home = tmp_path_factory.mktemp("home-of-ada")
    return {**os.environ, **SHELL, "HOME": str(home), "TORCH_HOME": f"{home}/torch"}


@pytest.fixture(scope="module")
def published(shared_project, env):
    project, nap = shared_project, {"workload": "nap:Nap"}
    project.write("nap.py", WORKLOAD)
    private = {"data": f"{env['HOME']}/data", "environ": {"WANDB_API_KEY": "key-in-the-config"}}
    project.configure(
        {"name": "../../a|b", **nap, "sweep": {"text": AWKWARD}, "timing": BRIEF},
        {"name": "ada's", **nap, "params": {"text": "fail", **private}},
        {"name": "sizes", **nap, "params": {"count": 3}, "sweep": {"naps": [1, 8]}},
        {"name": "pair", **nap, "compare": {"slow": {"naps": 8}, "- quick": {"naps": 1}}},
        title=TITLE,
        timing={"processes": 3, "max_processes": 4, "samples": 3, "warmup": 0, "seconds": 0.15},
    )
    project.commit()
    project.write("uncommitted", "")
    project.run(status=1, env=env)
    run = project.rlbench("publish", "default", "v1", env=env)
    assert run.status == 0, run.text
    return project.folder / "results/published/v1"


@pytest.fixture
def copy(published, project):
    return shutil.copytree(published, project.folder / "copy")


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def reseal(folder):
    files = {name: content for name, content in contents(folder).items() if name != CHECKSUMS}
    (folder / CHECKSUMS).write_bytes(checksum_text(files))


def command(capsys, *words):
    status = main(list(map(str, words)))
    return status, "".join(capsys.readouterr())


def test_sha256sum_accepts_it_and_it_verifies(copy, project, capsys):
    assert project.call("sh", "-c", f"cd copy && sha256sum --strict -c {CHECKSUMS}").status == 0
    assert command(capsys, "verify", copy)[0] == 0
    assert f"matplotlib=={version('matplotlib')}" in (copy / "requirements.txt").read_text()
    assert "with uncommitted changes" in (copy / "report.md").read_text()


def test_it_holds_nothing_private_and_the_same_numbers(published, shared_project, env):
    def text_of(results):
        return json.dumps(vars(results), ensure_ascii=False)

    before, after = shared_project.results(), Stored.read(published)
    texts = [
        c.decode() for n, c in contents(published).items() if not n.endswith(("png", "parquet"))
    ]
    private = ["ada on", "ada's", "ada-s-", f"on {socket.gethostname()}:", env["HOME"]]
    private += [str(shared_project.folder), SHELL["SERVICE_TOKEN"], "key-in-the-config"]
    for secret in private:
        assert secret in text_of(before)
        assert secret not in "".join([text_of(after), *texts])
    assert [row["per_second"] for row in after.summary] == [r["per_second"] for r in before.summary]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["default", "v1"], "never overwritten"),
        (["default", "../v2"], "cannot name a folder"),
        (["../results/default", "v2"], "cannot name a folder"),
        (["other", "v2"], "(here: default)"),
        (["default", "v2", "--template", "broken.j2"], "'nothing' is undefined"),
    ],
)
def test_a_refused_publish_leaves_nothing(
    published, shared_project, monkeypatch, capsys, words, message
):
    monkeypatch.chdir(shared_project.folder)
    shared_project.write("broken.j2", "{{ nothing }}")
    before = contents(published.parent)
    status, text = command(capsys, "publish", *words)
    assert (status, message in text) == (2, True), text
    assert (contents(published.parent), os.listdir(published.parent)) == (before, ["v1"])


def test_it_regenerates_byte_for_byte_in_another_zone_and_locale(copy, project):
    before = contents(copy)
    shutil.rmtree(copy / "figures")
    for name in ("report.md", "summary.parquet", "comparisons.parquet", "config.yaml"):
        (copy / name).unlink()
    project.write("matplotlibrc", "font.size: 20\naxes.formatter.use_locale: True")
    elsewhere = {
        "TZ": "Pacific/Kiritimati",
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "PYTHONHASHSEED": "5",
    }
    target = ["--cores", "1", "-s", ROOT / "Snakefile", "regenerate", "--config", "published=copy"]
    run = project.call(BIN / "snakemake", *target, env={**os.environ, **elsewhere})
    assert (run.status, contents(copy) == before) == (0, True), run.text


def test_rewording_every_template_leaves_it_verifying_and_regenerating_its_own_text(
    copy, project, tmp_path_factory
):
    later = tmp_path_factory.mktemp("later-release")
    for part in ("rlbench", "workflow"):
        shutil.copytree(ROOT / part, later / part)
    for template in (later / "workflow/templates").glob("*.j2"):
        text = template.read_text()
        for old in ("as fast as", "One process gives", "95% interval", "per second", "## Findings"):
            text = text.replace(old, f"{old} REWORDED")
        template.write_text(text)
    before, env = contents(copy), {**os.environ, "PYTHONPATH": str(later)}
    assert project.rlbench("verify", copy, env=env).status == 0
    assert "byte for byte" in project.rlbench("regenerate", copy, env=env).out
    assert contents(copy) == before
    own = ["--template", later / "workflow/templates", "--output", "reworded"]
    assert project.rlbench("regenerate", copy, *own).status == 0
    reworded = contents(project.folder / "reworded")
    changed = {name for name in reworded if reworded[name] != before[name]}
    assert {"report.md", "summary.md", "summary.parquet", "figures/pair-speedup.png"} <= changed


def test_ones_own_template_renders_beside_the_published_report(copy, project, capsys):
    before = contents(copy)
    own = project.write("own.j2", "{% for row in comparisons %}{{ row.verdict }}{% endfor %}")
    assert command(capsys, "regenerate", copy, "--template", own)[0] == 0
    assert (project.report("copy-regenerated"), contents(copy) == before) == ("faster", True)


def test_verify_names_changed_missing_and_extra_files(copy, capsys):
    (copy / "config.yaml").write_text("name: other")
    (copy / "summary.parquet").unlink()
    (copy / "figures/more.png").touch()
    status, text = command(capsys, "verify", copy)
    assert status == 1
    assert {"changed: config.yaml", "missing: summary.parquet", "extra: figures/more.png"} <= set(
        text.splitlines()
    )


def scale_column(path, name):
    table = pq.read_table(path)
    values = pa.array([value and value * 1.001 for value in table[name].to_pylist()])
    pq.write_table(table.set_column(table.column_names.index(name), name, values), path)


def test_verify_sees_edits_behind_fresh_checksums(copy, capsys):
    report = (copy / "report.md").read_text()
    (copy / "report.md").write_text(report.replace("× as fast", "1× as fast", 1))
    with Image.open(copy / "figures/pair-speedup.png") as image:
        image.paste("red", (5, 5, 8, 8))
        image.save(copy / "figures/pair-speedup.png")
    scale_column(copy / "comparisons.parquet", "speedup")
    (copy / "notes.md").touch()
    reseal(copy)
    status, text = command(capsys, "verify", copy)
    assert status == 1
    for words in ("wrong: report.md line", "wrong: figures/pair-speedup.png", "row 0: speedup is"):
        assert words in text
    assert "extra: notes.md" in text


def test_figures_from_another_matplotlib_are_not_vouched_for(copy, project, capsys):
    manifest = json.loads((copy / "manifest.json").read_text())
    manifest["published"]["rendered_with"]["matplotlib"] = "3.8.0"
    project.write("copy/manifest.json", json.dumps(manifest))
    Image.new("RGB", (9, 9)).save(copy / "figures/pair-speedup.png")
    reseal(copy)
    status, text = command(capsys, "verify", copy)
    assert (status, "verified except for those figures" in text) == (0, True)
    assert "samples, since other code drew them: figures/pair-speedup.png." in text


def test_edited_samples_are_neither_regenerated_nor_verified(copy, capsys):
    scale_column(copy / "samples.parquet", "seconds")
    assert command(capsys, "regenerate", copy) == (
        1,
        f"{copy}/samples.parquet is changed, so this is not the report that was published.\n",
    )
    reseal(copy)
    assert "wrong: summary.parquet row 0: per_second" in command(capsys, "verify", copy)[1]


@pytest.mark.parametrize(
    "template",
    ["{{ cycler.__init__.__globals__.os.system('touch ran') }}", "{% include '../../secret' %}"],
)
def test_a_template_reaches_nothing_outside(copy, project, capsys, template):
    project.write("secret", "plain text")
    (copy / "templates/report.md.j2").write_text(template)
    reseal(copy)
    for name in ("verify", "regenerate"):
        status, text = command(capsys, name, copy)
        assert (status > 0, "a template failed" in text) == (True, True)
    assert not (project.folder / "ran").exists()


def test_a_link_in_the_folder_is_not_followed(copy, project, capsys):
    (copy / "figures").rename(project.folder / "outside")
    (copy / "figures").symlink_to(project.folder / "outside")
    for name in ("verify", "regenerate"):
        assert "not a plain file" in command(capsys, name, copy)[1]


@pytest.mark.parametrize("name", ["verify", "regenerate", "export", "reproduce"])
def test_a_newer_format_is_refused(copy, project, capsys, name):
    project.edit("copy/manifest.json", '"format_version": 3', '"format_version": 4')
    status, text = command(capsys, name, copy)
    assert (status, "format version 4" in text, "upgrade rlbench" in text) == (2, True, True)


def test_users_text_stays_text_on_the_page(published):
    tokens = MarkdownIt("commonmark").enable("table").parse((published / "report.md").read_text())
    inlines = [token.children for token in tokens if token.type == "inline"]
    texts = ["".join(part.content for part in parts if part.type == "text") for parts in inlines]
    assert texts[0] == " ".join(TITLE.split())
    assert {" ".join(text.split()) for text in AWKWARD} <= set(texts)
    assert any("<b>a|b c $x$" in text for text in texts)
    assert "html_inline" not in {part.type for parts in inlines for part in parts}
    images = {part.attrs["src"] for parts in inlines for part in parts if part.type == "image"}
    assert images == {name for name in contents(published) if name.startswith("figures/")}


def test_exports_keep_every_value_and_start_no_formula(copy, project, capsys):
    for form in ("csv", "json"):
        assert command(capsys, "export", copy, "--format", form)[0] == 0
    files, summary = contents(project.folder / "results/copy-exported"), Stored.read(copy).summary
    rows = list(csv.DictReader(io.StringIO(files["summary.csv"].decode(), newline="")))
    assert [row["text"] for row in rows[:4]] == [*AWKWARD[:3], "'=1+1"]
    assert (rows[-1]["arm"], float(rows[-1]["per_second"])) == (
        "'- quick",
        summary[-1]["per_second"],
    )
    assert [row["text"] for row in json.loads(files["summary.json"])[:4]] == AWKWARD
    assert len(json.loads(files["samples.json"])) == sum(row["samples"] for row in summary)
    assert command(capsys, "export", copy, "--output", copy / "csv")[0] == 2


def test_load_gives_parameters_as_columns(published):
    frames = rlbench.load(published)
    sizes = frames.summary.query("benchmark == 'sizes'").set_index("naps")
    assert sizes.per_second[1] > sizes.per_second[8]
    assert list(sizes["params.count"]) == [3, 3]
    assert len(frames.samples.query("benchmark == 'sizes' and naps == 8")) == 9
    assert list(frames["comparisons"].verdict) == ["faster"]


def test_reproduce_measures_again_and_names_what_no_longer_holds(published, shared_project, env):
    assert "WANDB_API_KEY" in shared_project.rlbench("reproduce", published, env=env).err
    shared_project.write("turned", "")
    shell = {**env, "WANDB_API_KEY": "my-own-key"}
    run = shared_project.rlbench("reproduce", published, "--work-tree", env=shell)
    assert (run.status, len(run.timed)) == (1, 8), run.text
    lines = [" ".join(line.split()) for line in run.out.splitlines()]
    assert [line.split(" slower differ ")[0] for line in lines[5:10]].count("sizes (naps=1)") == 1
    assert {"Verdicts: 1 contradicted.", "Rankings: 1 contradicted.", "Digests: 8 differ."} <= set(
        lines
    )
    assert "outputs differ on like hardware" in lines[-1]
