"""The ffmpeg command builds the inputs; it and ffprobe read the outputs."""

import json
import resource
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cycle_ir import Plan
from cycle_ir.cli.report import ClipProgress
from cycle_ir.io import video
from cycle_ir.pipeline import clip_planning

pytest.importorskip("av")
pytestmark = pytest.mark.skipif(not shutil.which("ffprobe"), reason="needs ffmpeg and ffprobe")

VIDEO_INPUT = "-f lavfi -i testsrc2=160x96:10:1.2"
AUDIO_INPUT = "-f lavfi -i sine=duration=1.2:sample_rate=48000"
HDR = "-color_primaries bt2020 -colorspace bt2020nc -pix_fmt yuv420p10le -color_trc"
FULL_RANGE_P3 = "-pix_fmt yuvj420p -colorspace bt709 -color_primaries smpte432 -color_trc bt709"
COLOUR_KEYS = ("pix_fmt", "color_range", "color_space", "color_primaries", "color_transfer")


def run_ffmpeg(arguments):
    command = ["ffmpeg", "-nostdin", "-y", "-v", "error", *arguments.split()]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def probe_file(name):
    """Return ffprobe's report, with the first stream of each type and its packet times."""
    sections = "-show_streams -show_format -show_packets -show_chapters -show_data_hash crc32"
    report = json.loads(
        subprocess.check_output(f"ffprobe -v error -of json {sections} {name}".split())
    )
    for stream in reversed(report["streams"]):
        packets = [
            packet for packet in report["packets"] if packet["stream_index"] == stream["index"]
        ]
        stream["times"] = sorted(float(packet["pts_time"]) for packet in packets)
        stream["hashes"] = [packet["data_hash"] for packet in packets]
        report[stream["codec_type"]] = stream
    return report


def decode_frames(name, size, filters="null"):
    data = run_ffmpeg(
        f"-i {name} -vf {filters},format=rgb24,scale={size[0]}:{size[1]} -vsync passthrough "
        "-f rawvideo -"
    )
    return np.frombuffer(data, np.uint8).reshape(-1, size[1], size[0], 3).astype(float)


def grow_boxes(data, names, extra):
    """Add `extra` to the length of the last MP4 box of each of `names`."""
    for name in names:
        offset = data.rindex(name) - 4
        length = int.from_bytes(data[offset : offset + 4]) + extra
        data = data[:offset] + length.to_bytes(4) + data[offset + 4 :]
    return data


def add_sample_entry_box(path, name, payload):
    box = (8 + len(payload)).to_bytes(4) + name + payload
    parents = b"moov trak mdia minf stbl stsd avc1".split()
    data = grow_boxes(Path(path).read_bytes(), parents, len(box))
    offset = data.rindex(b"avcC") - 4
    Path(path).write_bytes(data[:offset] + box + data[offset:])


@pytest.fixture
def plan_overrides(cli, monkeypatch):
    """Replaces the planner with plain scaling and shots of 6 frames. Holds Plan arguments."""

    def plan_frames(_, frames, size, frame_rate, height=None, width=None, **options):
        output_size = height or size[0], width or size[1]
        for index, render in enumerate(frames):
            assert render((8, 6))[0].shape == (8, 6, 3)
            arguments = overrides.get(index, overrides.get("all", {}))
            yield index // 6, Plan(size, output_size, [1], [1], **arguments)

    overrides = {}
    monkeypatch.setattr(clip_planning, "plan_shots", plan_frames)
    return overrides


@pytest.mark.parametrize(
    ("suffix", "sound", "subtitles", "codec"),
    [
        ("mp4", "aac", "mov_text", "h264"),
        ("mov", "pcm_s16le", "mov_text", "h264"),
        ("mkv", "flac", "srt", "h264"),
        ("webm", "libopus", "webvtt", "vp9"),
    ],
)
def test_writer_keeps_timestamps_audio_and_subtitles(
    cli, plan_overrides, suffix, sound, subtitles, codec
):
    Path("words.srt").write_text("1\n00:00:00,200 --> 00:00:00,900\nHello\n")
    variable_rate = "-vf select='not(between(n,3,5)+eq(n,8))' -vsync passthrough"
    tags = "-metadata location=+48.85+002.35/ -metadata title=Zoë -metadata:s:a language=fra"
    inputs = f"{VIDEO_INPUT} {AUDIO_INPUT} -i words.srt"
    run_ffmpeg(f"{inputs} {variable_rate} {tags} -c:a {sound} -c:s {subtitles} a.{suffix}")
    assert cli(f"a.{suffix}", "--aspect", "9:16", "-o", "out/") == (0, [])

    before, after = probe_file(f"a.{suffix}"), probe_file(f"out/a.{suffix}")
    properties = [after["video"][key] for key in ("codec_name", "pix_fmt", "width", "height")]
    assert properties == [codec, "yuv420p", 54, 96]
    assert len(before["video"]["times"]) == 8
    for kind in ("video", "audio", "subtitle"):
        assert after[kind]["times"] == pytest.approx(before[kind]["times"], abs=1.1e-3), kind
        assert kind == "video" or after[kind]["hashes"] == before[kind]["hashes"]
    durations = [float(entry["format"]["duration"]) for entry in (before, after)]
    assert durations[1] == pytest.approx(durations[0], abs=0.021)  # one packet of sound
    assert (after["format"]["tags"]["title"], after["audio"]["tags"]["language"]) == ("Zoë", "fra")
    data = Path(f"out/a.{suffix}").read_bytes()
    assert "48.85" in str(before["format"]) and "48.85" not in str(after["format"])
    assert suffix not in ("mp4", "mov") or data.index(b"moov") < data.index(b"mdat")


@pytest.mark.parametrize(
    ("source", "sound", "output", "codec"),
    [("a.mkv", "aac", "b.webm", "opus"), ("a.mkv", "libopus", "b.mov", "aac")],
)
def test_writer_transcodes_or_reports_unsupported_streams(
    cli, plan_overrides, source, sound, output, codec
):
    Path("words.srt").write_text("1\n00:00:00,200 --> 00:00:00,900\nHello\n")
    beep = "-f lavfi -i aevalsrc=gte(t\\,0.6)*sin(4000*t):d=1.2"
    run_ffmpeg(f"{VIDEO_INPUT} {beep} -i words.srt -ar 48000 -c:a {sound} -c:s srt {source}")
    status, (line,) = cli(source, "--aspect", "1:1", "-o", output)
    assert (status, "left out a subtitle track" in line) == (0, True)
    after = probe_file(output)
    assert after["audio"]["codec_name"] == codec
    levels = run_ffmpeg(f"-copyts -i {output} -af aresample=8000:first_pts=0:async=1 -f s16le -")
    onset = np.argmax(np.abs(np.frombuffer(levels, np.int16)) > 8000) / 8000
    assert onset - after["video"]["times"][0] == pytest.approx(0.6, abs=0.03)


def test_writer_copies_dts_and_bitmap_subtitles(cli, plan_overrides):
    segments = [
        (0x16, struct.pack(">2HBH4BH2B2H", 160, 96, 16, 0, 128, 0, 0, 1, 0, 0, 0, 8, 8)),
        (0x14, bytes([0, 0, 1, 235, 128, 128, 255])),
        (0x15, bytes([0, 0, 0, 192, 0, 0, 12, 0, 2, 0, 2, 1, 1, 0, 0, 1, 1, 0, 0])),
        (0x80, b""),
    ]
    Path("a.sup").write_bytes(
        b"".join(struct.pack(">2s2IBH", b"PG", 0, 0, n, len(data)) + data for n, data in segments)
    )
    streams = "-map 0 -map 1 -map 2 -map 2 -c:a dca -strict -2 -c:s:0 copy -c:s:1 dvdsub"
    run_ffmpeg(f"{VIDEO_INPUT} {AUDIO_INPUT} -i a.sup {streams} -t 0.2 a.mkv")
    assert cli("a.mkv", "--width", 80, "-o", "b.mkv") == (0, [])
    before, after = (
        [(stream["codec_name"], stream["hashes"]) for stream in probe_file(name)["streams"][1:]]
        for name in ("a.mkv", "b.mkv")
    )
    names = [name for name, hashes in after if hashes]
    assert (after, names) == (before, ["dts", "hdmv_pgs_subtitle", "dvd_subtitle"])


def test_writer_keeps_or_reports_embedded_captions(cli, plan_overrides):
    # EIA-608: start a caption, "HI", show it, erase it, and show the next.
    pairs = map(bytes.fromhex, ("9420", "c849", "942f", "942c", "942f"))
    payloads = [b"\xb5\0\x31GA94\x03\x41\xff\xfc" + pair + b"\xff" for pair in pairs]
    frame = run_ffmpeg(f"{VIDEO_INPUT} -frames 1 -bf 0 -f h264 -")
    Path("a.h264").write_bytes(
        b"".join(b"\0\0\0\1\6\4\x0e" + payload + b"\x80" + frame for payload in payloads)
    )
    run_ffmpeg("-i a.h264 -c copy a.mp4")
    assert cli("a.mp4", "--width", 80, "-o", "b.mp4") == (0, [])
    assert b"HI" in run_ffmpeg("-f lavfi -i movie=b.mp4[out0+subcc] -map 0:s -f srt -")
    status, (line,) = cli("a.mp4", "--width", 80, "-o", "b.webm")
    assert (status, "embedded closed captions" in line) == (0, True)


def test_writer_keeps_apple_tags_and_reports_what_it_loses(cli, plan_overrides):
    values = {"title": "Zoë", "author": "A", "copyright": "C", "creationdate": "2023-05-09"}
    expected = {f"com.apple.quicktime.{name}": value for name, value in values.items()}
    flags = " ".join(f"-metadata {name}={value}" for name, value in expected.items())
    flags += " -metadata com.apple.quicktime.location.ISO6709=+48.85 -movflags use_metadata_tags"
    run_ffmpeg(f"{VIDEO_INPUT} {AUDIO_INPUT} -t 0.2 {flags} -map 1 -map 0 -c:a pcm_u8 a.mov")
    add_sample_entry_box("a.mov", b"amve", struct.pack(">I2H", 3140000, 15635, 16450))
    status, (sound, side_data) = cli("a.mov", "--width", 80, "-o", "b.mp4")
    assert (status, "lossless sound (pcm_u8) became AAC" in sound) == (0, True)
    assert "ambient viewing environment" in side_data
    tags = probe_file("b.mp4")["format"]["tags"]
    assert {name: value for name, value in tags.items() if "apple" in name} == expected


def test_reader_applies_the_crop_of_the_container(cli, plan_overrides):
    run_ffmpeg(f"{VIDEO_INPUT} -frames 2 -crf 5 a.mov")
    expected = decode_frames("a.mov", (12, 8), "crop=120:64:30:12")
    add_sample_entry_box("a.mov", b"clap", struct.pack(">8i", 120, 1, 64, 1, 10, 1, -4, 1))
    assert cli("a.mov", "--width", "100%", "--quality", 100, "-o", "b.mp4") == (0, [])
    assert [probe_file("b.mp4")["video"][key] for key in ("width", "height")] == [120, 64]
    assert np.abs(decode_frames("b.mp4", (12, 8)) - expected).mean() < 2


def test_reader_converts_other_containers_to_mp4(cli, plan_overrides):
    Path("in").mkdir()
    names = ["a.avi", "b.MTS", "c.m2ts", "d.3gp", "e.mpg", "f.wmv", "g.flv"]
    flags = ["-c:v libx264", "-c:a ac3", "-c:v libx264", "-c:a aac", "-bf 2", "", "-ar 44100"]
    outputs = " ".join(f"{flag} in/{name}" for flag, name in zip(flags, names, strict=True))
    run_ffmpeg(f"-f lavfi -i testsrc2=128x96:25:0.4 -f lavfi -i sine=d=0.4 {outputs}")
    assert cli("in", "--width", 80, "-o", "out/") == (0, [])
    for name in names:
        report = probe_file(f"out/{name[0]}.mp4")
        assert np.diff(report["video"]["times"]) == pytest.approx([0.04] * 9), name
        assert max(report[kind]["times"][0] for kind in ("video", "audio")) < 0.1, name


def test_writer_drops_packets_hidden_by_an_edit_list(cli, plan_overrides):
    run_ffmpeg(f"{VIDEO_INPUT} {AUDIO_INPUT} whole.mp4")
    run_ffmpeg("-ss 0.7 -i whole.mp4 -c copy a.mp4")
    assert cli("a.mp4", "--width", 80, "-o", "b.mkv") == (0, [])
    after = probe_file("b.mkv")
    assert len(after["video"]["times"]) == 5
    assert after["audio"]["times"][0] == pytest.approx(after["video"]["times"][0], abs=0.11)


def test_convert_clip_applies_the_plan_of_each_frame(cli, plan_overrides):
    run_ffmpeg(f"{VIDEO_INPUT} -crf 5 a.mp4")
    plan_overrides |= {n: {"window": (0, 1, n / 20, n / 20 + 0.4)} for n in range(12)}
    assert cli("a.mp4", "--width", 64, "--quality", 100, "-o", "b.mp4") == (0, [])
    expected = decode_frames("a.mp4", (64, 96), "crop=64:96:8*n:0")
    assert np.abs(decode_frames("b.mp4", (64, 96)) - expected).mean(axis=(1, 2, 3)).max() < 3


@pytest.mark.parametrize(
    ("encoder_flags", "tag_flags", "size"),
    [
        ("", "-metadata:s:v rotate=90", (48, 80)),
        ("", "-metadata:s:v rotate=180", (80, 48)),
        ("-vf setsar=3/2", "-metadata:s:v rotate=270", (48, 120)),
        ("-vf setsar=1/2", "", (40, 48)),
        ("-vf format=yuv444p,crop=157:95", "", (78, 48)),
        ("-c:v mjpeg -q:v 2 -pix_fmt yuvj422p", "", (80, 48)),
        ("-c:v png", "", (80, 48)),
        ("-c:v ffv1 -pix_fmt gray", "", (80, 48)),
    ],
)
def test_reader_applies_rotation_pixel_aspect_and_format(
    cli, plan_overrides, encoder_flags, tag_flags, size
):
    run_ffmpeg(f"{VIDEO_INPUT} -frames 2 {encoder_flags} made.mov")
    run_ffmpeg(f"-i made.mov -c copy {tag_flags} a.mov")
    assert cli("a.mov", "--size", "50%x50%", "--quality", 100, "-o", "b.mp4") == (0, [])
    after = probe_file("b.mp4")["video"]
    assert (after["width"], after["height"], after["sample_aspect_ratio"]) == (*size, "1:1")
    assert "side_data_list" not in after
    small = (size[0] // 8, size[1] // 8)
    assert np.abs(decode_frames("b.mp4", small) - decode_frames("a.mov", small)).mean() < 5


@pytest.mark.parametrize(
    ("encoder_flags", "output", "codec"),
    [
        (FULL_RANGE_P3, "b.mp4", "avc1"),
        (f"{HDR} arib-std-b67", "b.mov", "hvc1"),
        (f"{HDR} smpte2084", "b.webm", "av1"),
    ],
)
def test_writer_keeps_colour_tags_and_levels(cli, plan_overrides, encoder_flags, output, codec):
    run_ffmpeg(f"{VIDEO_INPUT} -frames 2 {encoder_flags} -crf 5 a.mp4")
    assert cli("a.mp4", "--width", 80, "--quality", 100, "-o", output) == (0, [])
    before, after = probe_file("a.mp4")["video"], probe_file(output)["video"]
    assert [after[key] for key in COLOUR_KEYS] == [before[key] for key in COLOUR_KEYS]
    assert codec in (after["codec_tag_string"], after["codec_name"])
    assert np.abs(decode_frames(output, (10, 6)) - decode_frames("a.mp4", (10, 6))).mean() < 2


def test_writer_keeps_hdr_mastering_levels(cli, plan_overrides):
    def read_light_levels(name):
        command = f"ffprobe -v error -of json -show_frames {name}".split()
        side_data = json.loads(subprocess.check_output(command))["frames"][0]["side_data_list"]
        return [entry for entry in side_data if "metadata" in entry["side_data_type"]]

    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    settings = f"log-level=none:master-display={display}:max-cll=900,300"
    run_ffmpeg(
        f"{VIDEO_INPUT} -frames 2 {HDR} smpte2084 -c:v libx265 -x265-params {settings} a.mp4"
    )
    assert cli("a.mp4", "--width", 80, "-o", "b.mp4") == (0, [])
    assert len(read_light_levels("a.mp4")) == 2
    assert read_light_levels("b.mp4") == read_light_levels("a.mp4")


def test_writer_tags_the_matrix_when_untagged_hd_becomes_sd(cli, plan_overrides):
    run_ffmpeg("-f lavfi -i color=red:1280x64:10:0.1 a.mp4")
    assert cli("a.mp4", "--width", 64, "-o", "b.mp4") == (0, [])
    assert probe_file("b.mp4")["video"]["color_space"] == "bt709"


def test_reader_deinterlaces_and_premultiplies_alpha(cli, plan_overrides):
    moving = "-f lavfi -i color=black:160x96:20:0.4,geq=lum=if(lt(X\\,40+12*N)\\,235\\,16):cb=128"
    run_ffmpeg(f"{moving} -vf interlace=lowpass=0 -flags +ildct+ilme -crf 5 a.mp4")
    translucent = "-f lavfi -i color=white@0.5:160x96:10:0.2,format=rgba"
    run_ffmpeg(f"{translucent} -c:v png alpha.mov -pix_fmt yuva420p alpha.webm")
    assert cli(
        "a.mp4", "alpha.mov", "alpha.webm", "--width", 80, "--quality", 100, "-o", "out"
    ) == (0, [])
    combing = [
        np.abs(np.diff(decode_frames(n, (80, 96)), axis=1)).mean() for n in ("a.mp4", "out/a.mp4")
    ]
    assert combing[1] < combing[0] / 4
    assert probe_file("out/a.mp4")["video"]["times"] == probe_file("a.mp4")["video"]["times"]
    for name in ("out/alpha.mov", "out/alpha.webm"):
        assert decode_frames(name, (8, 8)).mean() == pytest.approx(127, abs=3), name


@pytest.mark.parametrize("encoder_flags", ["-colorspace bt709", "-pix_fmt yuvj420p"])
def test_padding_has_the_requested_colour(cli, plan_overrides, encoder_flags):
    run_ffmpeg(f"-f lavfi -i color=gray:160x96:10:0.2 {encoder_flags} a.mp4")
    plan_overrides["all"] = {"margins": (23, 25, 0, 0), "fill": "#d02040"}
    assert cli("a.mp4", "--size", "80x96", "--quality", 100, "-o", "b.mp4") == (0, [])
    column = decode_frames("b.mp4", (80, 96))[0, :, 40]
    assert np.abs(column[[2, 20, 76, 93]] - (208, 32, 64)).max() < 5
    assert np.abs(column[28:68] - 128).max() < 5


@pytest.mark.parametrize(("curve", "signal"), [("smpte2084", 0.58), ("arib-std-b67", 0.75)])
def test_white_padding_in_hdr_is_reference_white(cli, plan_overrides, curve, signal):
    """The signals are those of ITU-R BT.2408."""
    run_ffmpeg(f"{VIDEO_INPUT} -frames 1 {HDR} {curve} a.mp4")
    plan_overrides["all"] = {"margins": (32, 0, 0, 0), "fill": "white"}
    assert cli("a.mp4", "--width", 80, "--quality", 100, "-o", "b.mp4") == (0, [])
    luma = np.frombuffer(run_ffmpeg("-i b.mp4 -f rawvideo -"), np.uint16)
    assert (luma[:800].mean() - 64) / 876 == pytest.approx(signal, abs=0.01)


def test_hd_crop_matches_the_filtered_warp():
    from cycle_ir.pipeline.convert_video import warp_planes

    ramps = (np.add.outer(np.arange(20 // n), np.arange(1280 // n)) % 64 * 4 for n in (1, 2, 2))
    planes = [np.uint8(ramp)[..., None] for ramp in ramps]
    plan = Plan((20, 1280), (8, 16), [1], [1], window=(5 / 20, 13 / 20, 21 / 1280, 37 / 1280))
    luma, *chroma = warp_planes(plan, planes, None)
    assert np.shares_memory(luma, planes[0]) and (luma == plan.warp_pixels(planes[0])).all()
    assert np.abs(chroma[0] - plan.resized((4, 8)).warp_pixels(planes[1]).astype(int)).max() <= 1


def test_quality_sets_the_file_size(cli, plan_overrides):
    run_ffmpeg(f"{VIDEO_INPUT} -crf 5 a.mp4")
    for quality in (20, 95):
        assert cli("a.mp4", "--width", 80, "--quality", quality, "-o", f"{quality}.mp4") == (0, [])
    assert Path("95.mp4").stat().st_size > 2 * Path("20.mp4").stat().st_size


def test_report_gives_the_worst_frame_and_each_shot(cli, plan_overrides):
    run_ffmpeg(f"{VIDEO_INPUT} a.mp4")
    plan_overrides[3] = {"worst_shape": 0.5, "concerns": ("protected area is cut or bent",)}
    plan_overrides[6] = {"window": (0, 1, 0.5, 1)}
    plan_overrides[7] = {"window": (0, 1, 0, 0.25), "margins": (48, 0, 0, 0)}
    status, lines = cli("a.mp4", "--width", 80, "--report", "r.jsonl", "-o", "b.mp4")
    assert (status, lines) == (0, ["cycle-ir: b.mp4: protected area is cut or bent"])
    line = json.loads(Path("r.jsonl").read_text())
    metrics = [line[key] for key in ("kept", "margin", "worst_shape", "needs_look")]
    assert metrics == [0.25, 0.5, 0.5, True]
    keys = ("start", "end", "crop", "end_crop", "codes")
    assert [[shot[key] for key in keys] for shot in line["shots"]] == [
        [0, 0.6, [0, 0, 160, 96], [0, 0, 160, 96], ["protected_harmed"]],
        [0.6, 1.2, [80, 0, 160, 96], [0, 0, 160, 96], []],
    ]


def test_convert_clip_keeps_a_protected_box_and_explains(cli):
    run_ffmpeg(f"{VIDEO_INPUT} -vf drawbox=132:36:24:24:0x804010:fill -crf 5 a.mp4")
    arguments = "--aspect 9:16 --layout crop --protect 130,34,158,62 --explain -o b.mp4"
    assert cli("a.mp4", *arguments.split()) == (0, [])
    brown = np.abs(decode_frames("b.mp4", (54, 96)) - (128, 64, 16)).max(axis=-1) < 20
    heights, widths = ((brown.sum(axis) > 8).sum(axis=1) for axis in (2, 1))
    assert (len(brown), heights.min() > 12) == (12, True)
    assert np.abs(widths / heights - 1).max() < 0.2
    with Image.open("b-explain.jpg") as explanation:
        assert explanation.height > 1500  # a row for each of several frames


@pytest.fixture(scope="module")
def bad_clips(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bad")
    run_ffmpeg(
        f"{VIDEO_INPUT} -movflags +faststart {directory}/a.mp4 {directory}/a.mkv {directory}/a.ts"
    )
    run_ffmpeg(f"{AUDIO_INPUT} {directory}/sound.mp4")
    for suffix in ("mp4", "mkv"):
        data = (directory / f"a.{suffix}").read_bytes()
        (directory / f"cut.{suffix}").write_bytes(data[:-300])
    data = (directory / "a.mp4").read_bytes()
    (directory / "spoilt.mp4").write_bytes(data[:-2000] + b"\xff" * 900 + data[-1100:])
    (directory / "list.mp4").write_text("ffconcat version 1.0\nfile a.mp4\n")
    (directory / "list.m3u8").write_text(
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.2,\na.ts\n#EXT-X-ENDLIST\n"
    )
    return directory


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cut.mp4 --width 80 -o old.mp4", "damaged clip"),
        ("cut.mkv --width 80 -o old.mp4", "damaged clip"),
        ("spoilt.mp4 --width 80 -o old.mp4", "damaged clip"),
        ("list.mp4 --width 80 -o old.mp4", "a playlist is not followed"),
        ("list.m3u8 --width 80 -o old.mp4", "a playlist is not followed"),
        ("sound.mp4 --width 80 -o old.mp4", "holds no video"),
        ("none.mp4 --width 80 -o old.mp4", "No such file"),
        ("a.mp4 --width 81 -o old.mp4", "must be even"),
        ("a.mp4 --size 20000x2 -o old.mp4", "cannot encode 20000x2"),
        ("a.mp4 --width 80 -o a.mp4", "is an input"),
        ("a.mp4 --width 80 -o b.gif", "can be written as mp4"),
        ("a.mp4 --width 80 -o -", "not through a pipe"),
    ],
)
def test_invalid_clip_prints_one_line_and_changes_no_file(
    cli, plan_overrides, bad_clips, arguments, message
):
    shutil.copytree(bad_clips, ".", dirs_exist_ok=True)
    Path("old.mp4").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, (line,) = cli(*arguments.split(), "--overwrite")
    assert (status, message in line) == (1, True), line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_reader_rejects_a_reference_movie(cli, plan_overrides):
    """Its index is its own, but an alias says that the frames lie in the file beside it."""

    run_ffmpeg(f"{VIDEO_INPUT} a.mov")
    data = Path("a.mov").read_bytes()
    record = bytes(10) + b"\x01v".ljust(28, b"\0") + bytes(12) + b"\x05a.mov".ljust(64, b"\0")
    record += bytes(16) + b"\0\x01\0\x01" + bytes(16) + b"\0\x02\0\x08v:/a.mov" + b"\xff\xff\0\0"
    alias = (12 + len(record)).to_bytes(4) + b"alis" + bytes(4) + record
    data = grow_boxes(data, (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"), len(record))
    offset = data.rindex(b"dref") + 12
    Path("ref.mov").write_bytes(data[:offset] + alias + data[offset + 12 :])
    assert run_ffmpeg("-enable_drefs 1 -i ref.mov -f framecrc -") == run_ffmpeg(
        "-i a.mov -f framecrc -"
    )
    status, (line,) = cli("ref.mov", "--width", 80, "-o", "b.mp4")
    assert (status, "refers to another file" in line, Path("b.mp4").exists()) == (1, True, False)


@pytest.mark.parametrize("output", ["old.mp4", "old.mkv"])
def test_write_error_or_interrupt_keeps_the_existing_file(cli, plan_overrides, monkeypatch, output):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    run_ffmpeg(f"{VIDEO_INPUT} a.mp4")
    Path(output).write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        status, (line,) = cli("a.mp4", "--width", 80, "--overwrite", "-o", output)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, "cannot write" in line) == (1, True)
    monkeypatch.setattr(ClipProgress, "on_frame_written", raise_interrupt)
    status, lines = cli("a.mp4", "--width", 80, "--overwrite", "-o", output)
    assert (status, lines) == (130, ["cycle-ir: interrupted"])
    assert ({*map(str, Path().iterdir())}, Path(output).read_text()) == ({"a.mp4", output}, "old")


def test_writer_keeps_a_file_that_appears_during_encoding(cli, plan_overrides, monkeypatch):
    run_ffmpeg(f"{VIDEO_INPUT} -frames 2 a.mp4")
    monkeypatch.setattr(ClipProgress, "on_frame_written", lambda *_: Path("b.mp4").write_text("b"))
    status, (line,) = cli("a.mp4", "--width", 80, "-o", "b.mp4")
    assert (status, "--overwrite" in line, Path("b.mp4").read_text()) == (1, True, "b")


def test_mixed_directory_converts_with_and_without_pyav(cli, plan_overrides, photo, monkeypatch):
    Path("in").mkdir()
    run_ffmpeg(f"{VIDEO_INPUT} -frames 2 in/a.MOV")
    Image.fromarray(photo).save("in/b.jpg")
    assert cli("in", "--width", 80, "--format", "webp", "-o", "with") == (0, [])
    assert {path.name for path in Path("with").iterdir()} == {"a.MOV", "b.webp"}

    monkeypatch.setattr(video, "find_spec", lambda name: None)
    for source, expected in (("in", 0), ("in/a.MOV", 1)):
        status, (line,) = cli(source, "--width", 80, "-o", "without/")
        assert (status, "pip install" in line) == (expected, True)
    assert {path.name for path in Path("without").iterdir()} == {"b.jpg"}
