import json
import shutil
import subprocess
import sys
from importlib import metadata
from urllib.parse import urlsplit

import pytest
from jupyterlab.labapp import LabApp
from playwright.sync_api import expect

from stridewidgets import timing
from stridewidgets.workshop.cli import main
from stridewidgets.workshop.course import START, lessons


def contents(paths):
    return {path.name: path.read_bytes() for path in paths}


def test_copy_keeps_the_learners_work_and_restores_what_is_missing(tmp_path):
    folder = tmp_path / "my course" / "été"
    assert main(["copy", str(folder)]) == 0
    assert contents(folder.iterdir()) == contents(lessons())
    mine = {START: b"", "notes.txt": b"mine"}
    for name, text in mine.items():
        (folder / name).write_bytes(text)
    (folder / lessons()[-1].name).unlink()
    assert main(["copy", str(folder)]) == 0
    assert contents(folder.iterdir()) == contents(lessons()) | mine


def test_interrupted_copy_leaves_no_half_lesson(tmp_path, monkeypatch):
    def half(source, target):
        target.write_bytes(source.read_bytes()[:100])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfile", half)
        assert main(["copy", str(tmp_path)]) == 130
    assert list(tmp_path.iterdir()) == []
    assert main(["copy", str(tmp_path)]) == 0
    assert contents(tmp_path.iterdir()) == contents(lessons())


def test_default_folder_is_not_nested_in_itself(tmp_path, monkeypatch):
    for folder in (tmp_path, tmp_path / "stridewidgets-course"):
        monkeypatch.chdir(folder)
        assert main(["copy"]) == 0
    assert list(tmp_path.rglob(START)) == [tmp_path / "stridewidgets-course" / START]


def test_file_in_place_of_a_folder(tmp_path, capsys):
    (tmp_path / "notes").touch()
    assert main(["copy", str(tmp_path / "notes")]) == 1
    assert "is a file; name a folder" in capsys.readouterr().err


def test_lab_passes_options_on_and_lets_them_win(tmp_path, monkeypatch):
    launched = []
    monkeypatch.setattr(LabApp, "launch_instance", launched.extend)
    monkeypatch.chdir(tmp_path)
    options = ["--port", "9000", "--no-browser", "--LabApp.default_url", "/lab"]
    assert main(["lab", *options]) == 0
    assert launched[-len(options) :] == options
    assert START not in str(launched)
    assert [path.name for path in tmp_path.iterdir()] == ["stridewidgets-course"]
    with pytest.raises(SystemExit, match="Put the folder first: stridewidgets lab mine"):
        main(["lab", "--no-browser", "mine"])


def test_lab_keeps_authentication_and_loopback(lab_server, page):
    assert urlsplit(lab_server.url).hostname in ("localhost", "127.0.0.1")
    assert page.request.get(f"{lab_server.url}api/contents").status == 403
    assert page.request.get(f"{lab_server.url}api/contents?token={lab_server.token}").ok


def test_command_loads_neither_torch_nor_jupyter_to_start():
    code = (
        "import sys, stridewidgets.workshop.cli, stridewidgets.workshop.saving; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "jupyterlab", "nbformat", "matplotlib"} & set(loaded)


def test_doctor_passes_here(capsys):
    assert main(["doctor"]) == 0
    assert capsys.readouterr().out.endswith("Ready for the course.\n")


def test_doctor_finds_each_fault_and_gives_its_remedy(tmp_path, monkeypatch, capsys):
    def write(name, value):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(json.dumps(value))

    def no_driver():
        raise RuntimeError("no driver")

    write("labconfig/page_config.json", {"disabledExtensions": {"anywidget": True}})
    kernel = {"argv": [str(tmp_path / "gone")], "display_name": "old", "language": "python"}
    write("kernels/python3/kernel.json", kernel)
    monkeypatch.setenv("JUPYTER_CONFIG_PATH", str(tmp_path))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    monkeypatch.setattr(metadata, "requires", lambda _: ["torch>=99", "stridewidgets-absent"])
    monkeypatch.setattr(timing, "default_device", no_driver)
    assert main(["doctor"]) == 1
    report = capsys.readouterr().out
    for words in (
        "FAIL  versions: torch>=99 is needed, not 2.",
        "stridewidgets-absent is not installed",
        "FAIL  device: no driver\n      Install a torch built for this machine",
        "FAIL  widget front end: the extension anywidget is disabled",
        "jupyter labextension enable",
        "FAIL  walk",
        "ipykernel install",
        "5 of 6 checks failed.",
    ):
        assert words in report


def test_question_on_the_start_page_is_one_click_from_its_answer(lab):
    lab.open_file(START)
    link = lab.page.locator('.jp-MarkdownCell li a[href*="04-view"]').first
    heading = urlsplit(link.get_attribute("href")).fragment.replace("-", " ")
    link.click()
    expect(lab.page.get_by_role("heading", name=heading)).to_be_in_viewport()
