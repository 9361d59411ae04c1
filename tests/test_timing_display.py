"""Charts, recordings, a sweep's progress and the panel."""

import io
import json
import re
from dataclasses import replace
from pathlib import Path

import matplotlib
import pytest
import torch
from matplotlib.image import imread

import stridewidgets as sw
from stridewidgets.timing import charts, recordings

AWKWARD = ["$x_1$", r"$\frac{$", "<img onerror=x>", "_private", "long words " * 30, "", "連続"]
X = torch.ones(4, 4)


def views_and_copies(_=None):
    return {"view": lambda: X.t(), "copy": lambda: X.t().contiguous()}


RUNS = {
    "compare": lambda make: sw.compare(make(1), seconds=0, nbytes=128),
    "sweep": lambda make: sw.sweep(make, [1, 2], seconds=0),
}


@pytest.fixture
def drawn(monkeypatch):
    """Draw a result, and give the words on its page, which must all lie inside it."""
    pages = []
    monkeypatch.setattr(charts, "Page", lambda new=charts.Page: pages.append(new()) or pages[-1])

    def words(result):
        assert imread(io.BytesIO(result.png())).shape[1] == 1400
        texts, edges = pages[-1].axes.texts, pages[-1].figure.bbox
        assert not any(text.get_parse_math() for text in texts)
        for text in texts:
            assert edges.count_contains(text.get_window_extent().corners()) == 4, text
        return [text.get_text() for text in texts]

    return words


@pytest.fixture
def record(monkeypatch, tmp_path):
    monkeypatch.setattr(recordings, "FILE", tmp_path / "recorded.json")
    return lambda result: recordings.save({"lesson": replace(result, date="2001-02-03")})


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("run", RUNS)
def test_labels_stay_text_and_stay_on_the_page(drawn, run):
    before = dict(matplotlib.rcParams)
    result = RUNS[run](lambda _: dict.fromkeys([*AWKWARD, "W" * 60], int))
    assert set(AWKWARD[:4]) <= set(drawn(result))
    assert all(label in str(result) for label in AWKWARD)
    assert dict(matplotlib.rcParams) == before


@pytest.mark.parametrize(
    "values",
    [[5], [0, 1, 2], [64, 1, 8], [-1.5, 2.5], [torch.float16, torch.int8], ["$a", (1, 2)]],
)
def test_a_sweep_draws_any_values(drawn, values):
    result = sw.sweep(lambda value: {str(value): int, "always": int}, values, seconds=0, nbytes=8)
    assert {"always", "dense copy (ceiling)", str(values[-1])} <= set(drawn(result))


@pytest.mark.parametrize("run", RUNS)
def test_a_recording_is_shown_with_the_live_result(drawn, record, run):
    earlier = RUNS[run](views_and_copies)
    record(earlier)
    live = RUNS[run](views_and_copies)
    both = live.with_recording("lesson")
    assert both.recording == replace(earlier, date="2001-02-03")
    assert both.medians == live.medians
    assert str(both) == f"{live}\n\n{both.recording}"
    assert {"Measured on CPU", "Recorded 2001-02-03 on CPU"} <= set(drawn(both))
    assert "Recorded" not in str(live)


@pytest.mark.parametrize(
    ("name", "cases"),
    [
        ("another", views_and_copies()),
        ("lesson", {"view": lambda: X.t(), "copy": lambda: X.clone()}),
        ("lesson", {"view": lambda: X.t()}),
        ("lesson", dict(zip("ab", views_and_copies().values(), strict=True))),
    ],
)
def test_changed_cases_get_no_recording(drawn, record, name, cases):
    record(RUNS["compare"](views_and_copies))
    result = sw.compare(cases, seconds=0).with_recording(name)
    assert result.recording is None
    assert "Recorded" not in str(result) + "".join(drawn(result))


def test_each_shipped_recording_was_made_on_a_gpu_and_its_lesson_shows_it():
    shown = {}
    for notebook in (Path(__file__).parents[1] / "notebooks").glob("*.ipynb"):
        for cell in json.loads(notebook.read_text(encoding="utf-8"))["cells"]:
            for name in re.findall(r'\.with_recording\(\s*"(.+?)"', "".join(cell["source"])):
                assert name not in shown
                shown[name] = json.dumps(cell.get("outputs"))
    assert shown
    for name, recorded in recordings.load().items():
        assert "cuda" in recorded.device or "mps" in recorded.device
        assert recorded.heading in shown[name], f"refresh the notebook of {name}, or record again"


def test_the_panel_times_only_when_asked():
    asked = []
    panel = sw.timing_panel(lambda x: asked.append((x.shape, x.dtype)) or {"<b>": x.clone})
    panel.side.value, panel.dtype.value = 16, "uint8"
    assert (asked, panel.result) == ([], None)
    panel.button.click()
    assert asked == [((16, 16), torch.uint8)]
    assert list(panel.result.medians) == ["<b>"]
    assert "<b>" not in panel.chart.value


def test_the_panel_shows_a_failure_and_can_be_used_again():
    panel = sw.timing_panel(lambda x: {"<b>": lambda: x.t().view(-1)})
    panel.dtype.value = "uint8"
    panel.button.click()
    assert "uint8" in panel.chart.value
    assert "case &#x27;&lt;b&gt;&#x27; raised RuntimeError" in panel.chart.value
    assert (panel.result, panel.button.disabled) == (None, False)


def test_a_sweep_fills_in_and_the_panel_works_in_jupyterlab(lab):
    from playwright.sync_api import expect

    lab.open(
        "import time, stridewidgets as sw; pause = 0",
        "sw.sweep(lambda n: time.sleep(pause) or {'a': int}, [1, 2, 3])",
        "panel = sw.timing_panel(lambda x: {'copy': x.clone, 'view': x.t}); panel",
    )
    panel = lab.output(2)
    panel.get_by_label("shape").select_option(label="64 × 64")
    panel.get_by_role("button", name="Time it").click()
    expect(panel.get_by_role("img")).to_have_attribute("alt", re.compile("up to 16 KiB"))

    lab.page.evaluate(
        """() => new MutationObserver(() => document.querySelectorAll(".jp-RenderedImage img")
            .forEach(image => (window.charts ??= new Set()).add(image.src))
        ).observe(document.body, {subtree: true, childList: true})"""
    )
    lab.evaluate("(pause := 1)")
    lab.run(1)
    lab.page.wait_for_function("window.charts?.size >= 3")  # two unfinished, then the whole
    expect(lab.output(1).get_by_role("img")).to_have_count(1)
    expect(lab.output(1)).not_to_contain_text("values done")
