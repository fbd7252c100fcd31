"""Vector figures, and pages in LaTeX and HTML."""

import shutil
from html.parser import HTMLParser

import pytest
from edited_results import FIXTURES
from PIL import Image

from rlbench.cli import main
from rlbench.report.table import Table
from rlbench.report.wording import Wording

AWKWARD = r"""\input{/x} 50% a_b & <i>"q"</i> $#^~ --f [x]"""
SMALL = str(FIXTURES / "published-v2")


def rendered(name, template, **values):
    return Wording({name: template}).page(name, **values)


def test_users_text_stays_text_in_latex():
    expected = (
        r"\textbackslash{}input\{/x\} 50\% a\_b \& \textless{}i\textgreater{}\texttt{\char34}q"
        r"\texttt{\char34}\textless{}/i\textgreater{} \$\#\textasciicircum{}\textasciitilde{} "
        r"-{}-f {[}x{]}"
    )
    table = Table().row().text(AWKWARD, AWKWARD).number("n", 1)
    template = "{{ x }}|{{ x | lines }}|{{ t | table }}"
    plain, finished, tabular = rendered("a.tex.j2", template, x=AWKWARD, t=table).split("|")
    assert plain == finished == expected
    assert tabular.splitlines()[::2] == [
        r"\begin{tabular}{lr}",
        expected + r" & n \\",
        expected + r" & 1 \\",
        r"\end{tabular}",
    ]


def test_users_text_stays_text_in_html():
    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append(tag)
            texts.extend(value for _, value in attributes)

        def handle_data(self, text):
            texts.extend(filter(None, [text.strip()]))

    tags, texts, table = [], [], Table().row().text(AWKWARD, AWKWARD)
    template = '<p title="{{ x }}">{{ x | lines }}</p>{{ t | table }}'
    Reader().feed(rendered("a.html.j2", template, x=AWKWARD, t=table))
    assert (tags, texts) == (["p", "table", "tr", "th", "tr", "td"], [AWKWARD] * 4)


@pytest.mark.parametrize("form", ["pdf", "svg"])
def test_vector_figures_are_the_same_bytes_each_time(project, monkeypatch, form):
    project.write("main.tex.j2", "{{ sections[1].figures.speedup }} {{ samples | length }}")
    words = ["regenerate", SMALL, "--figures", form, "--figure-width", "3.3"]
    for day, folder in enumerate(("a", "b")):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", str(day * 86400))
        assert main([*words, "--template", "main.tex.j2", "--output", folder]) == 0
    figure, samples = (project.folder / "a/main.tex").read_text().split()
    assert (figure, samples) == (f"figures/planted-speedup.{form}", "24")
    assert (project.folder / "a" / figure).read_bytes() == (
        project.folder / "b" / figure
    ).read_bytes()
    assert (project.folder / "a/report.md").read_text().startswith("# ")
    if form == "pdf":
        assert Image.open("a/figures/planted-speedup.png").width == 990


def test_a_users_own_latex_file_is_never_replaced(project, capsys):
    folder = shutil.copytree(FIXTURES / "results-v1", project.folder / "mine")
    words = ["regenerate", "mine", "--template", "table.tex.j2"]
    project.write("mine/table.tex", "by hand")
    assert (main(words), (folder / "table.tex").read_text()) == (2, "by hand")
    (folder / "table.tex").unlink()
    assert main(words) == 0
    assert r"\begin{tabular}" in (folder / "table.tex").read_text()
    project.write("table.tex.j2", "{{ episodes | length }} episodes")
    assert (main(words), (folder / "table.tex").read_text()) == (0, "0 episodes")
