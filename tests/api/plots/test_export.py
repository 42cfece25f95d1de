"""Pictures saved for print."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import typst
from click.testing import CliRunner
from PIL import Image

import sttm
from sttm.cli import main

pytestmark = pytest.mark.filterwarnings("error:At this size")
needs_poppler = pytest.mark.skipif(not shutil.which("pdftotext"), reason="no pdftotext on PATH")


def millimetres(pdf):
    box = re.search(rb"/MediaBox ?\[0 0 ([\d.]+) ([\d.]+)\]", pdf.read_bytes())
    return [round(float(side) / 72 * 25.4, 1) for side in box.groups()]


def text_of(pdf):
    return subprocess.check_output(["pdftotext", "-raw", pdf, "-"], encoding="utf-8")


@needs_poppler
@pytest.mark.parametrize("name", ["states", "transitions", "timeline", "topics", "trace"])
def test_a_pdf_of_one_column_has_vectors_and_all_the_text(named, tmp_path, name):
    picture, pdf = getattr(sttm, f"plot_{name}")(named), tmp_path / "a.pdf"
    picture.save(pdf, width="85mm")
    assert millimetres(pdf)[0] == 85
    assert b"/FontFile" in pdf.read_bytes() and not re.search(
        rb"/Subtype ?/Image", pdf.read_bytes()
    )
    found, root = "".join(text_of(pdf).split()), ElementTree.fromstring(picture.layout(379))
    assert all("".join(x.text.split()) in found for x in root.iterfind(".//{*}text"))


@needs_poppler
def test_scripts_can_be_mixed_in_a_name(chats, tmp_path):
    if not {"Noto Sans Devanagari", "Noto Sans Thai"} <= set(typst.Fonts().families()):
        pytest.skip("no Noto fonts")
    sttm.plot_states(chats.with_names({0: "हिन्दी ไทย طلب Ω"})).save(tmp_path / "a.pdf")
    assert all(word in text_of(tmp_path / "a.pdf") for word in ("हिन्दी", "ไทย", "Ω"))


def test_each_format_has_the_size_asked_for(named, tmp_path):
    picture = sttm.plot_transitions(named)
    for name in ("a.pdf", "a.PNG", "a.svg"):
        picture.save(tmp_path / name, width="5in", height="7.62 cm", dpi=100)
    assert millimetres(tmp_path / "a.pdf") == [127, 76.2]
    image, root = Image.open(tmp_path / "a.PNG"), ElementTree.parse(tmp_path / "a.svg").getroot()
    assert image.size == (500, 300) and image.info["dpi"] == pytest.approx((100, 100), abs=0.02)
    assert image.getpixel((499, 0)) == (255, 255, 255) and np.asarray(image).min() < 50
    assert (root.get("width"), root.get("height")) == ("127mm", "76.2mm")


def test_a_chart_keeps_its_turned_label_inside_the_margin(tmp_path):
    sizes = {"num_states": [2, 4], "num_topics": 3, "perplexity": [9, 8], "difference_se": 0.1}
    picture = sttm.plot_selection(pd.DataFrame(sizes | {"recommended": [False, True]}))
    picture.save(tmp_path / "a.png", width="379px", dpi=113)
    inked = np.asarray(Image.open(tmp_path / "a.png").convert("L")) < 200
    rows = np.flatnonzero(inked[:, :16].any(axis=1))
    assert inked.shape[1] == 379 and np.ptp(rows) > 150 and not inked[:, 0].any()


def test_a_size_that_makes_text_tiny_is_told(crowded, tmp_path):
    with pytest.warns(UserWarning, match=r"has 3\.\d points.*allow 1\d\dmm"):
        sttm.plot_transitions(crowded).save(tmp_path / "a.svg", width=85)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.jpg", {}, ".pdf, .png or .svg"),
        ("a.pdf", {"width": 3.5}, "bare number is in millimetres"),
        ("a.pdf", {"height": "tall"}, "The height must"),
        ("a.png", {"dpi": 0}, "dpi"),
        ("a.png", {"width": "100cm", "dpi": 1200}, "Lower the dpi"),
        ("a.png", {}, "No installed font has \U00033479 .U.33479.. Install"),
        ("a.pdf", {}, "No installed font has \U00033479 .U.33479.. Install"),
    ],
)
def test_a_refusal_leaves_no_file(chats, tmp_path, name, options, message):
    picture = sttm.plot_states(chats.with_names({0: "rare \U00033479"}))
    with pytest.raises(sttm.InputError, match=message):
        picture.save(tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_the_command_saves_what_python_does(named, tmp_path, monkeypatch):
    def run(arguments):
        return CliRunner().invoke(main, ["plot", "fit.nc", *arguments.split()])

    monkeypatch.chdir(tmp_path)
    named.save("fit.nc")
    sttm.plot_transitions(named, "agent").save("python.pdf", width="9cm")
    assert "context is agent" in run("transitions --context agent --out a.pdf --width 90").output
    assert (tmp_path / "a.pdf").read_bytes() == (tmp_path / "python.pdf").read_bytes()
    pd.DataFrame({"sequence": named.corpus.sequence_ids, "won": ["yes", "no"] * 20}).to_csv(
        "g.csv", index=False
    )
    assert run("groups --groups g.csv --out a.svg").exit_code == 0
    assert "won = yes" in (tmp_path / "a.svg").read_text("utf-8")
    for arguments, message in [
        ("states --out a.pdf", "already exists"),
        ("topics --context agent --out b.pdf", "--context does not apply to topics"),
        ("timeline --id absent --out b.pdf", "no sequence 'absent'"),
    ]:
        assert (result := run(arguments)).exit_code == 2 and message in result.output
