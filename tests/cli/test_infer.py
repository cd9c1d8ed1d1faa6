import io
import json
import os
import signal
import struct
import subprocess
import sys
import warnings
import zlib
from pathlib import Path
from urllib.parse import parse_qsl

import numpy as np
import pytest
from PIL import Image

from cycle_ir import Analysis, InputError, Plan, Retargeter
from cycle_ir.cli import infer, worker
from cycle_ir.image.sizes import Target
from cycle_ir.layout.concerns import Concern
from cycle_ir.pipeline.option_parser import parse_query
from cycle_ir.runtime import devices
from tests.helpers.files import read_image, read_tree


def make_png_with_header_size(width, height):
    Image.new("L", (1, 1)).save(file := io.BytesIO(), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + file.getvalue()[24:29]
    return (
        file.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + file.getvalue()[33:]
    )


def test_directory_is_mirrored_despite_other_and_damaged_files(cli, save_photo):
    save_photo("in/a.jpg", "in/deep/b.PNG", "in/z.jpg")
    for name in (".DS_Store", "._a.jpg", "Thumbs.db", "notes.txt"):
        Path("in", name).write_text("clutter")
    Path("in/cut.jpg").write_bytes(Path("in/a.jpg").read_bytes()[:3000])
    for _ in range(2):  # the second run must not treat the first's outputs as inputs
        status, (line,) = cli("in", "--aspect", "1:2", "-o", "in/out")
        assert (status, "cut.jpg" in line, "truncated" in line) == (1, True, True)
        assert set(read_tree("in/out")) == {"a.jpg", "deep/b.PNG", "z.jpg"}


def test_several_sizes_share_one_network_pass(cli, save_photo, monkeypatch):
    save_photo("a.jpg")
    analyse, network_passes = Retargeter.analyse_pixels, []
    monkeypatch.setattr(
        Retargeter, "analyse_pixels", lambda *a: network_passes.append(1) or analyse(*a)
    )
    sizes = [
        "--size",
        "30x40",
        "--width",
        "50%",
        "--width",
        "70px",
        "--size",
        "9\N{MULTIPLICATION SIGN}9",
    ]
    assert cli("a.jpg", *sizes, "--format", "webp", "-o", "out/") == (0, [])
    actual_sizes = {name: read_image(f"out/{name}").size for name in read_tree("out")}
    assert actual_sizes == {
        "a-30x40.webp": (30, 40),
        "a-w50pct.webp": (100, 160),
        "a-w70.webp": (70, 160),
        "a-9x9.webp": (9, 9),
    }
    assert network_passes == [1]


def test_skip_existing_leaves_existing_outputs(cli, save_photo):
    save_photo("in/a.jpg", "in/b.jpg", "out/a.jpg")
    assert cli("in", "--width", 50, "--skip-existing", "-o", "out") == (0, [])
    assert [read_image(f"out/{name}.jpg").width for name in "ab"] == [200, 50]


@pytest.mark.parametrize("inputs", [("a.jpg", "a.png"), ("x/a.jpg", "y/a.jpg")])
def test_two_inputs_never_share_an_output(cli, save_photo, inputs):
    save_photo(inputs[0])
    Path(inputs[1]).parent.mkdir(exist_ok=True)
    Image.new("RGB", (9, 9)).save(inputs[1])
    status, (line,) = cli(*inputs, "--width", 50, "--format", "png", "-o", "out")
    assert (status, inputs[1] in line) == (1, True)
    assert read_image("out/a.png").size == (50, 160)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("a.jpg --width 50 -o a.jpg", 1, "is an input"),
        ("a.jpg --width 50 -o link.jpg", 1, "is an input"),
        ("a.jpg --width 50 -o .", 1, "is an input"),
        ("a.jpg --width 50 --protect old.png -o old.png", 1, "is an input"),
        ("a.jpg --width 50 --protect small.png -o old.png", 1, "9x20 but the image is"),
        ("a.jpg --width 50 --protect none.png -o old.png", 1, "none.png: No such file"),
        ("a.jpg --width 50 --weights a.jpg -o old.png", 1, "not a weights file"),
        ("a.jpg --width 50 -o a.jpg/b.png", 1, "cannot write"),
        ("none.jpg --width 50 -o old.png", 1, "No such file"),
        ("text.jpg --width 50 -o old.png", 1, "in a known format"),
        ("bomb.png --width 50 -o old.png", 1, "limit of 300 megapixels"),
        ("a.jpg --width 10000000 -o old.png", 2, "limit of 65500"),
        ("a.jpg --size 60000x60000 -o old.png", 2, "limit of 300 megapixels"),
        ("a.jpg --width 50 --overwrite -o a.jpg", 1, "is an input"),
        ("a.jpg --width 50 --overwrite --skip-existing -o old.png", 2, "not allowed with"),
        ("a.jpg -o old.png", 2, "give --width"),
        ("a.jpg --size 50 -o old.png", 2, "WIDTHxHEIGHT"),
        ("a.jpg --aspect 1:0 -o old.png", 2, "ratio"),
        ("a.jpg --width 50 --keep 2 -o old.png", 2, "from 0 to 1"),
        ("a.jpg --width 50 --protect 1,2,3 -o old.png", 2, "LEFT,TOP"),
        ("a.jpg --width 50 --protect 1%,2%,3% -o old.png", 2, "LEFT,TOP"),
        ("a.jpg --width 50 --fill nothing -o old.png", 2, "a colour"),
        ("a.jpg --width 50 --report small.png -o old.png", 2, "report is text"),
        ("a.jpg --width 50 --report link.txt -o old.png", 2, "would replace an input"),
        ("a.jpg --width 50 --report a.jpg/report -o old.png", 1, "cannot write the report"),
        ("text.jpg --width 50 --report old.txt -o old.png", 1, "in a known format"),
        ("raw --width 50 -o out", 2, "nothing to do; skipped 1 file (.nef)"),
        ("a.jpg --width 50 -o out.psd", 2, "format"),
        ("a.jpg --width 50 --format jpg -o old.png", 2, "disagrees"),
        ("a.jpg small.png --width 50 -o old.png", 2, "output directory"),
        ("empty --width 50 -o out", 2, "no images"),
    ],
)
def test_invalid_input_prints_one_line_and_changes_no_file(
    cli, save_photo, arguments, status, message
):
    save_photo("a.jpg", "old.png")
    Image.new("L", (9, 20)).save("small.png")
    Path("link.jpg").symlink_to("a.jpg")
    Path("link.txt").symlink_to("a.jpg")
    Path("old.txt").write_text('{"input": "a", "output": "b", "needs_look": false}\n')
    Path("raw").mkdir()
    Path("raw/a.nef").write_text("raw")
    Path("text.jpg").write_text("<html>")
    Path("bomb.png").write_bytes(make_png_with_header_size(60000, 60000))
    Path("empty").mkdir()
    before = read_tree()
    actual_status, (line,) = cli(*arguments.split())
    assert (actual_status, message in line) == (status, True), line
    assert read_tree() == before


def test_pixel_limit_admits_200_megapixels(cli):
    Path("big.png").write_bytes(make_png_with_header_size(16320, 12240))
    assert "damaged" in cli("big.png", "--width", 9, "-o", "out.png")[1][0]


def test_full_disk_leaves_the_existing_file(save_photo, python):
    save_photo("a.jpg", "old.png")
    before = read_tree()
    run = python(
        "-c",
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000));"
        "from cycle_ir.cli.infer import run; run()",
        *[Path("a.jpg").resolve(), "--width", 150, "--overwrite", "-o", Path("old.png").resolve()],
    )
    assert (run.returncode, run.stderr.count(b"\n"), b"cannot write" in run.stderr) == (1, 1, True)
    assert read_tree() == before


def test_interrupt_during_write_leaves_the_existing_file(cli, save_photo, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    save_photo("a.jpg", "old.png")
    before = read_tree()
    monkeypatch.setattr(Path, "replace", raise_interrupt)
    assert cli("a.jpg", "--width", 50, "--overwrite", "-o", "old.png") == (
        130,
        ["cycle-ir: interrupted"],
    )
    assert read_tree() == before


def test_overwrite_preserves_permissions(cli, save_photo):
    save_photo("a.jpg", "old.png")
    os.chmod("old.png", 0o600)  # noqa: PTH101
    assert cli("a.jpg", "--width", 50, "--overwrite", "-o", "old.png") == (0, [])
    assert Path("old.png").stat().st_mode & 0o777 == 0o600


def test_standard_output_carries_only_the_image(save_photo, python):
    save_photo("a.png")
    run = python("infer.py", "-", "--height", "50%", "-o", "-", input=Path("a.png").read_bytes())
    result = Image.open(io.BytesIO(run.stdout))
    assert (run.returncode, run.stderr, result.format, result.size) == (0, b"", "PNG", (200, 80))


def test_explain_sheet_ends_with_the_output(cli, save_photo):
    save_photo("a.jpg")
    assert cli("a.jpg", "--width", 100, "--explain", "-o", "b.png") == (0, [])
    sheet, result = read_image("b-explain.jpg"), read_image("b.png")
    last_panel = sheet.crop((sheet.width - 290, 28, sheet.width - 10, sheet.height - 10))
    assert np.abs(np.asarray(last_panel.resize(result.size), float) - result).mean() < 8


@pytest.mark.parametrize("script", ["infer.py", "train.py"])
def test_help_imports_neither_jax_nor_numpy(python, script):
    run = python("-X", "importtime", script, "--help", text=True)
    assert "examples:" in run.stdout
    assert not {"jax", "numpy"} & set(run.stderr.split())


def test_query_parses_like_the_command_line():
    query = "aspect=9:16&protect=10%25,5,60%25,90.5&keep=1&format=WEBP&quality=70"
    options = parse_query(parse_qsl(query))
    assert (options.targets, options.format, options.quality) == (
        [Target(aspect="9:16")],
        "WEBP",
        70,
    )
    assert options.options == {"keep": 1, "protect": [("10%", 5, "60%", 90.5)]}


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("width=9&protect=a.jpg", "a box is"),
        ("width=9&weights=a.jpg", "unknown option 'weights'"),
        ("width=9&help=", "unknown option"),
        ("width=9&keep=much", "keep"),
        ("width=9&layout=a%0Ab", "invalid choice"),
        ("size=--", "needs a value"),
        ("width=9&width=8", "one size"),
        ("width=9&size=8x8", "one size"),
        ("", "give --width"),
    ],
)
def test_invalid_query_raises_a_one_line_error(save_photo, query, message):
    save_photo("a.jpg")
    with pytest.raises(InputError, match=f"\\A.*{message}.*\\Z"):
        parse_query(parse_qsl(query, keep_blank_values=True))


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ("--protect 130,10,195,150", {"protect": (130, 10, 195, 150)}),
        ("--protect 65%,10,97.5%,93.75%", {"protect": (130, 10, 195, 150)}),
        ("--protect mask.png", {"protect": (130, 10, 195, 150)}),
        ("--discard 20,0,120,160", {"discard": (20, 0, 120, 160)}),
        ("--focus 90%,80%", {"focus": (180, 128)}),
        ("--zoom Head", {"zoom": "head"}),
        ("--safe-area 50%,40%,100%,100%", {"safe_area": (45, 64, 90, 160)}),
        ("--keep 1", {"keep": 1}),
        ("--strength 0", {"strength": 0}),
        ("--layout paper", {"layout": "paper"}),
    ],
)
def test_option_gives_the_same_output_as_the_library(
    cli, save_photo, retargeter, photo, arguments, options
):
    save_photo("a.png")
    mask = Image.new("L", (200, 160))
    mask.paste(255, (130, 10, 195, 150))
    mask.save("mask.png")
    assert cli("a.png", "--width", 90, *arguments.split(), "-o", "b.png") == (0, [])
    expected, default_output = (
        retargeter.retarget(photo, width=90, **each) for each in (options, {})
    )
    assert not np.array_equal(expected, default_output)
    np.testing.assert_array_equal(read_image("b.png"), expected)


def test_empty_mask_warns_once(cli, save_photo):
    save_photo("in/a.png", "in/b.png")
    Image.new("L", (200, 160)).save("mask.png")
    with warnings.catch_warnings(action="default"):
        status, (line,) = cli("in", "--width", 90, "--protect", "mask.png", "-o", "out")
    assert (status, line) == (0, "cycle-ir: the protect mask marks nothing")


@pytest.fixture
def planner_calls(monkeypatch):
    """Replaces the layout by a fixed one with padding, and records each call's options."""
    calls = []

    def plan(analysis, **options):
        calls.append(options)
        metrics = {"margins": (0, 0, 10, 10), "window": (0, 1, 0, 0.5), "worst_shape": 0.75}
        concerns = (Concern.PROTECTED_HARMED,) if "protect" in options else ()
        return Plan(analysis.size, (160, 80), [1], [1], concerns=concerns, **metrics)

    monkeypatch.setattr(Analysis, "plan", plan)
    return calls


def test_fill_and_layout_reach_the_planner(cli, save_photo, planner_calls):
    save_photo("a.png")
    assert cli("a.png", "--width", 80, "--fill", "red", "--layout", "crop", "-o", "b.png")[0] == 0
    assert (planner_calls[0]["fill"], planner_calls[0]["layout"]) == ("red", "crop")


def test_report_has_one_line_per_output(cli, save_photo, planner_calls):
    def run_with_report(*extra_arguments):
        status, diagnostics = cli(
            "in", "--width", 80, "--report", "r.jsonl", *extra_arguments, "-o", "out"
        )
        return (
            status,
            diagnostics,
            [json.loads(line) for line in Path("r.jsonl").read_text().splitlines()],
        )

    save_photo("in/a.jpg")
    metrics = {"kept": 0.5, "margin": 0.25, "worst_shape": 0.75, "codes": []}
    metrics |= {"width": 80, "height": 160, "crop": [0, 0, 100, 160], "focus": [50, 80]}
    first = {"input": "in/a.jpg", "output": "out/a.jpg", "needs_look": False, "concerns": []}
    assert run_with_report() == run_with_report() == (0, [], [first | metrics])

    save_photo("in/b.jpg")
    status, diagnostics, lines = run_with_report("--skip-existing", "--protect", "0,0,99,99")
    assert (status, diagnostics) == (0, ["cycle-ir: out/b.jpg: protected area is cut or bent"])
    assert [(line["input"], line["needs_look"], line["codes"]) for line in lines] == [
        ("in/a.jpg", False, []),
        ("in/b.jpg", True, ["protected_harmed"]),
    ]


def test_quality_defaults_to_the_source_quality(cli, photo):
    def read_quantization_table(name):
        return read_image(name).quantization[0]

    for quality in (40, 75):
        Image.fromarray(photo).save(f"{quality}.jpg", quality=quality)
    assert cli("40.jpg", "--width", 150, "-o", "own.jpg") == (0, [])
    assert cli("40.jpg", "--width", 150, "--quality", 75, "-o", "given.jpg") == (0, [])
    assert read_quantization_table("given.jpg") == read_quantization_table("75.jpg")
    assert np.mean(read_quantization_table("own.jpg")) == pytest.approx(
        np.mean(read_quantization_table("40.jpg")), rel=0.2
    )


def test_heic_is_written_only_on_request(cli):
    Path("in").mkdir()
    Path("in/a.heic").write_bytes((Path(__file__).parents[1] / "data" / "8-bit.heic").read_bytes())
    for extra_arguments in ([], ["--format", "heic"], ["--format", "jxl"]):
        assert cli("in", "--width", "50%", *extra_arguments, "-o", "out") == (0, [])
    files = read_tree("out")
    assert files.keys() == {"a.jpg", "a.heic", "a.jxl"}
    assert files["a.heic"][4:11] == b"ftyphei"
    assert files["a.jxl"].startswith((b"\xff\x0a", b"\0\0\0\x0cJXL "))


def test_unreadable_files_are_named_and_the_rest_converted(cli, save_photo):
    save_photo("in/z.jpg")
    os.mkfifo("in/pipe.jpg")
    os.mkfifo("in/pipe.heic")
    Path("in/loop.jpg").symlink_to("loop.jpg")
    Path("in/gone").symlink_to("nowhere")
    status, lines = cli("in", "--width", 50, "-o", "out")
    assert (status, set(read_tree("out"))) == (1, {"z.jpg"})
    names = [line.split(": ")[1] for line in lines]
    assert names == ["in/gone", "in/loop.jpg", "in/pipe.heic", "in/pipe.jpg"]


def test_unsupported_formats_are_counted_in_one_notice(cli, save_photo):
    save_photo("in/a.jpg")
    for name in ("a.CR2", "b.cr2", "c.psd"):
        Path("in", name).write_text("a picture")
    status, (line,) = cli("in", "--width", 50, "-o", "out")
    assert (status, "3 files (.cr2, .psd)" in line, set(read_tree("out"))) == (0, True, {"a.jpg"})


def test_directory_symlinks_are_followed_without_looping(cli, save_photo):
    save_photo("in/a.jpg", "elsewhere/b.jpg", "out/old.jpg", "private/c.jpg")
    links = {"in/link": "../elsewhere", "in/up": "..", "in/results": "../out"}
    for link, target in (links | {"elsewhere/back": "../in"}).items():
        Path(link).symlink_to(target)
    assert cli("in", "--width", 50, "-o", "out") == (0, [])
    assert set(read_tree("out")) == {"a.jpg", "link/b.jpg", "old.jpg"}


def test_outputs_beside_sources_are_not_treated_as_inputs(cli, save_photo):
    save_photo("in/a.jpg")
    for _ in range(3):
        assert cli("in", "--size", "20x20", "--size", "40x20", "--explain", "-o", "in") == (0, [])
    assert len(read_tree("in")) == 5


def test_input_with_an_output_name_is_never_replaced(cli, save_photo):
    save_photo("in/a.png", "in/a.jpg")
    before = read_tree()
    assert cli("in", "--width", 50, "--format", "jpg", "-o", "in")[0] == 1
    assert cli("in", "--width", 50, "--format", "jpg", "--skip-existing", "-o", "in") == (0, [])
    assert read_tree() == before


def test_short_write_to_standard_output_fails(cli, save_photo, monkeypatch):
    save_photo("a.png")
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)  # so that a write is short, as on a full disk
    with io.FileIO(read_end), io.TextIOWrapper(io.FileIO(write_end, "w")) as pipe:
        for stream in (pipe, None):
            with monkeypatch.context() as patch:
                patch.setattr(sys, "stdout", stream)
                status, (line,) = cli("a.png", "--size", "400x320", "--format", "bmp", "-o", "-")
            assert (status, "cannot write the output" in line) == (1, True)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_signal_ends_a_batch_blocked_on_a_fifo(save_photo, signal_number):
    save_photo("a.jpg")
    os.mkfifo("pipe.jpg")
    code = (
        "import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL);"  # in case of nohup
        "from cycle_ir.cli.infer import run; run()"
    )
    inputs = [Path(name).resolve() for name in ("pipe.jpg", "a.jpg")]
    command = [sys.executable, "-c", code, *inputs, "--width", "50", "-o", Path("out").resolve()]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, cwd=Path(__file__).parents[2])
    with process, Path("pipe.jpg").open("wb"):
        process.send_signal(signal_number)
        assert process.communicate(timeout=60)[1] == b"cycle-ir: interrupted\n"
        assert process.returncode == 130


def test_transparent_fill_adds_alpha(cli, save_photo):
    save_photo("a.jpg")
    options = ["--protect", "0,0,100%,100%", "--fill", "transparent"]
    assert cli("a.jpg", "--aspect", "9/16", *options, "-o", "b.png") == (0, [])
    alpha = np.asarray(read_image("b.png").getchannel("A"))
    assert (alpha[0].max(), alpha[80].min()) == (0, 255)


@pytest.mark.parametrize(
    ("min_count", "platforms", "expected"), [(3, None, "cpu"), (2, None, None), (3, "cuda", "cuda")]
)
def test_few_images_start_no_accelerator(cli, monkeypatch, min_count, platforms, expected):
    monkeypatch.setattr(devices, "MIN_ACCELERATED_IMAGE_COUNT", min_count)
    monkeypatch.setattr(os, "environ", {"JAX_PLATFORMS": platforms} if platforms else {})
    assert infer.main(["absent.jpg", "missing.jpg", "--width", "9", "-o", "out"]) == 1
    assert os.environ.get("JAX_PLATFORMS") == expected
    assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"


def test_internal_error_fails_only_its_own_file(cli, save_photo, monkeypatch):
    def read_known_source(source):
        return {"b.jpg": Path("b.jpg").read_bytes()}[source.name]

    save_photo("a.jpg", "b.jpg")
    monkeypatch.setattr(worker, "_read_source", read_known_source)
    status, (line,) = cli("a.jpg", "b.jpg", "--width", 50, "-o", "out")
    assert (status, line) == (1, "cycle-ir: a.jpg: internal error in cycle-ir (KeyError)")
    assert set(read_tree("out")) == {"b.jpg"}
