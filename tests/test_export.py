import nbformat
import pytest
from browser import expect_walk_to_play, serious_violations
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from playwright.sync_api import expect

from stridewidgets.workshop.cli import main

HOSTILE = "</script><img src=x onerror=alert(1)> $x_1$"


def write(path, prose, *code):
    cells = [new_markdown_cell(prose), *map(new_code_cell, code)]
    for cell in cells:
        cell.metadata.tags = ["raises-exception"] if "# expected" in cell.source else []
    nbformat.write(new_notebook(cells=cells), path)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    source = tmp_path_factory.mktemp("lessons")
    write(
        source / "00-first.ipynb",
        "# First <b> lesson\nSee [the runs](01-second%20part.ipynb#Two-runs), `01-second.ipynb`.",
        "import ipywidgets, torch, stridewidgets as sw",
        f"sw.walk(**{{{HOSTILE!r}: torch.arange(6).view(2, 3).t()}})",
        "sw.walk(torch.arange(4))",
        'sw.predict("x.t().reshape(-1)", x=torch.eye(2, 3))',
        "ipywidgets.IntSlider(3)",
        "torch.eye(2).t().view(-1)  # expected",
    )
    write(source / "01-second part.ipynb", "# Second\n## Two runs")
    assert main(["export", str(source / "site"), "--notebooks", str(source)]) == 0
    return source / "site"


def test_pages_work_with_the_network_off(site, page):
    page.context.set_offline(True)
    page.goto((site / "index.html").as_uri())
    first, second = page.locator(".sw-walk").all()
    still = second.locator(".sw-count").inner_text()
    expect_walk_to_play(first)
    expect(second.locator(".sw-count")).to_have_text(still)
    page.get_by_role("button", name="copy", exact=True).click()
    expect(page.get_by_role("button", name="✓ copy")).to_be_visible()
    expect(page.locator("img[src=x]")).to_have_count(0)
    expect(page.get_by_text("In JupyterLab, this is a live widget.")).to_have_count(1)
    expect(page.locator(".error")).to_contain_text("RuntimeError: view size is not compatible")
    assert page.title().startswith("First <b> lesson")
    assert serious_violations(page, "html") == []

    page.get_by_role("link", name="the runs").click()
    expect(page.locator(":target")).to_contain_text("Two runs")
    page.locator("a[rel=prev]").click()
    expect(page.locator("[aria-current]")).to_have_text("First <b> lesson")
    expect(page.get_by_text("01-second.ipynb", exact=True)).to_be_visible()


def test_pages_name_no_folder_of_this_machine(site):
    assert "site-packages" not in (site / "00-first.html").read_text("utf-8")


def test_export_replaces_only_its_own_pages(tmp_path, capsys):
    command = ["export", str(tmp_path), "--notebooks", str(tmp_path)]
    for title in ("Old", "New"):
        write(tmp_path / "00-a.ipynb", f"# {title}")
        assert main(command) == 0
        assert f"<title>{title}" in (tmp_path / "index.html").read_text("utf-8")
    (tmp_path / "index.html").write_text("my home page")
    assert main(command) == 1
    assert "index.html is not from an export" in capsys.readouterr().err
    assert (tmp_path / "index.html").read_text() == "my home page"


def test_bad_lessons_are_named(tmp_path, capsys):
    command = ["export", str(tmp_path / "site"), "--notebooks", str(tmp_path)]
    assert main(command) == 1
    assert "holds no lessons" in capsys.readouterr().err
    (tmp_path / "00-a.ipynb").write_text("not JSON")
    assert main(command) == 1
    assert "00-a.ipynb is not a notebook" in capsys.readouterr().err
    write(tmp_path / "00-a.ipynb", "# A", "1 / 0")
    assert main(command) == 1
    message = capsys.readouterr().err
    assert "00-a.ipynb" in message
    assert "ZeroDivisionError" in message
