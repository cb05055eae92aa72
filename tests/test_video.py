"""Video as cameras record it, live sources, and the films that we write."""

import math
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
import traceback
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from camera_files import record
from plain_results import column, predict, results

from indzoo import InputError
from indzoo.camera import Camera
from indzoo.cli import run
from indzoo.io.sources import count_frames, is_live, list_files, read_frames
from indzoo.io.video_writer import video_writer
from indzoo.results.report import write_report


@pytest.fixture(autouse=True)
def without_a_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def scenes(count, size=(48, 64)):
    """Returns noisy frames whose brightness tells their number."""
    noise = np.random.default_rng(0).integers(0, 40, (count, *size, 1), np.uint8)
    return [np.repeat(frame + 4 * (n % 50), 3, axis=2) for n, frame in enumerate(noise)]


def numbers(frames):
    return [round((frame.mean() - 19) / 4) for frame in frames]


def read(path):
    frames = list(read_frames(path, Camera()))
    return [frame.pixels for frame in frames], np.array([frame.time for frame in frames])


KINDS = [
    ("a.mp4", {"movflags": "faststart"}),
    ("a.mp4", {"movflags": "frag_keyframe+empty_moov"}),
    ("a.mkv", {}),
    ("a.mkv", {"live": "1"}),
    ("a.avi", {}),
    ("a.mts", {}),
    ("a.flv", {}),
    ("a.wmv", {"codec": "wmv2"}),
    ("a.avi", {"codec": "mjpeg", "form": "yuvj420p"}),
    ("a.mpg", {"codec": "mpeg2video"}),
]


@pytest.mark.parametrize(("name", "options"), KINDS)
def test_every_frame_comes_in_order_and_on_time(name, options):
    frames, times = read(record(name, scenes(50), **options))
    assert numbers(frames) == list(range(50))
    np.testing.assert_allclose(times, np.arange(50) / 25, atol=1e-3)
    assert list_files(".") == [Path(name)]


@pytest.mark.parametrize("harm", ["cut", "hole"])
@pytest.mark.parametrize(("name", "options"), KINDS)
def test_a_harmed_video_raises_after_its_sound_frames(name, options, harm):
    data = record(name, scenes(50, (96, 128)), **options).read_bytes()
    fifth = len(data) // 5
    Path(name).write_bytes(data[: 3 * fifth] + (bytes(fifth) + data[4 * fifth :] if harm == "hole" else b""))
    failures = []
    frames = list(read_frames(name, Camera(), failures.append))
    assert 15 < len(frames) < 50
    assert len(failures) == 1
    assert name in str(failures[0])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_pauses_and_longer_sound_are_no_damage(name):
    ticks = [*range(10), *range(30, 40)]
    np.testing.assert_allclose(read(record(name, scenes(20), ticks=ticks, sound=3))[1], np.divide(ticks, 25), atol=1e-3)


def test_a_video_trimmed_without_encoding_starts_at_the_trim():
    frames, times = read(record("a.mp4", scenes(30), ticks=range(-7, 23)))  # an edit list hides what lies before 0
    assert numbers(frames) == list(range(7, 30))
    assert times[0] == 0


def test_joined_recordings_have_rising_times():
    Path("joined.ts").write_bytes(record("a.ts", scenes(30)).read_bytes() * 2)
    np.testing.assert_allclose(read("joined.ts")[1], np.arange(60) / 25, atol=1e-3)


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_video_keeps_its_levels(bits):
    ramp = np.linspace(0, 1, 48 * 64).reshape(48, 64)
    pixels = np.rint(ramp * (2**bits - 1)).astype(np.uint16)
    record("stated.mkv", [pixels, pixels // 64], "ffv1", form=f"gray{bits}le")
    bright, dark = read_frames("stated.mkv", Camera())
    np.testing.assert_allclose(bright.grey(), ramp, atol=2**-bits)
    np.testing.assert_allclose(dark.grey(), ramp / 64, atol=2 ** (1 - bits))
    record("unstated.mkv", [pixels], "ffv1", form="gray16le")
    np.testing.assert_allclose(next(read_frames("unstated.mkv", Camera(bit_depth=bits))).grey(), ramp, atol=2**-bits)
    if bits < 16:
        with pytest.raises(InputError, match="bit_depth"):
            next(read_frames("unstated.mkv", Camera()))


def test_deep_colour_video():
    record("a.mkv", [np.full((16, 16, 3), (200, 100, 50), np.uint8)], "ffv1", form="yuv420p10le")
    frame = next(read_frames("a.mkv", Camera(bit_depth=10)))
    assert frame.pixels.dtype == np.uint16
    assert frame.rgb()[8, 8] * 255 == pytest.approx([200, 100, 50], abs=2)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_video_is_upright_with_square_pixels(turns, mirrored):
    def set_up(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(90 * turns, hflip=mirrored)

    stored = np.zeros((32, 32, 3), np.uint8)
    stored[:8, :8] = 255
    shown = np.rot90(stored.repeat(2, axis=1), turns)
    [frame], _ = read(record("a.mp4", [stored], set_up=set_up))
    np.testing.assert_array_equal(frame > 127, (shown[:, ::-1] if mirrored else shown) > 127)


def test_frames_with_their_own_times_or_a_rate():
    frames = scenes(3)
    assert [r.time for r in results(zip(frames, [0.5, 0.7, 2], strict=True), fps=10)] == [0.5, 0.7, 2]
    assert [r.time for r in results(frames, fps=10)] == [0, 0.1, 0.2]
    assert [r.time for r in results(record("a.mp4", frames), fps=1000)] == [0, 0.001, 0.002]
    assert count_frames([Path("a.mp4"), Path("b.png"), Path("missing.mp4")]) == 4
    with pytest.raises(InputError, match="in that order"):
        next(results([(0.5, frames[0])]))
    with pytest.raises(InputError, match="fps"):
        Camera(fps=0)
    write_report(results(iter(frames), fps=10), Path("out"), [])
    np.testing.assert_allclose(read("out/stream_overlay.mp4")[1], [0, 0.1, 0.2])


def test_a_camera_by_its_index(monkeypatch):
    record("a.mp4", scenes(3))
    capture = cv2.VideoCapture
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: capture(["missing.mp4", "a.mp4"][index]))
    failures = []
    frames = list(read_frames(1, Camera(), failures.append)) + list(read_frames(0, Camera(), failures.append))
    assert is_live(1)
    assert numbers(frame.pixels for frame in frames) == [0, 1, 2]
    assert 0 == frames[0].time < frames[1].time < frames[2].time
    assert "Camera 1 stopped after 3" in str(failures[0])
    assert "Camera 0 won't open" in str(failures[1])


class UsbCamera:
    """Stands in for `cv2.VideoCapture`: it opens at 640x480, and takes the nearest of the sizes that it has."""

    released = False

    def __init__(self):
        self.asked = {cv2.CAP_PROP_FRAME_WIDTH: 640, cv2.CAP_PROP_FRAME_HEIGHT: 480}

    def set(self, setting, value):
        self.asked[setting] = value

    def get(self, setting):
        return 30

    def read(self):
        time.sleep(0.01)
        wanted = self.asked[cv2.CAP_PROP_FRAME_WIDTH], self.asked[cv2.CAP_PROP_FRAME_HEIGHT]
        width, height = min([(640, 480), (1280, 720)], key=lambda size: math.dist(size, wanted))
        return True, np.zeros((height, width, 3), np.uint8)

    def release(self):
        self.released = True


def test_a_usb_camera_gives_the_size_that_is_asked_for_or_is_refused(monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: device)
    device = UsbCamera()
    assert next(read_frames(0, Camera(frame_size=(1280, 720)))).size == (720, 1280)
    assert device.released
    device = UsbCamera()
    with pytest.raises(InputError, match="Camera 0 is 1280x720, but frame_size asks for 1920x1080"):
        next(read_frames(0, Camera(frame_size=(1920, 1080))))
    assert device.released


def test_a_video_that_changes_size_keeps_its_table_and_film_up_to_there():
    parts = [record("part.ts", scenes(12, size)).read_bytes() for size in ((96, 128), (48, 64))]
    Path("a.ts").write_bytes(b"".join(parts))
    [failure] = predict("a.ts", "out")
    assert "a.ts changes size at 0.48 s, from 128x96 to 64x48" in failure
    assert column("out/results.csv", "picture") == ["a_overlay.mp4"] * 12
    assert numbers(read("out/a_overlay.mp4")[0]) == list(range(12))


@contextmanager
def web_camera(answer):
    """Gives a URL on this computer, where `answer` is given the connection."""
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            with server.accept()[0] as connection:
                connection.recv(4096)
                answer(connection)

        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield f"http://admin:hunter2@127.0.0.1:{server.getsockname()[1]}/video?password=hunter2"
        thread.join(10)


MJPEG_HEADER = b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=frame\r\n\r\n"


def mjpeg_part(pixels):
    jpeg = cv2.imencode(".jpg", pixels)[1].tobytes()
    return b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg) + jpeg + b"\r\n"


def transport_stream_parts(frames):
    """Returns an MPEG-TS recording's bytes, cut into one piece a frame."""
    path = record("a.ts", frames, "mpeg2video")
    with av.open(path) as file:
        starts = [packet.pos for packet in file.demux() if packet.size]
    data = path.read_bytes()
    return [data[start:end] for start, end in pairwise([0, *starts[1:], len(data)])]


@pytest.mark.parametrize("kind", ["mjpeg", "mpegts"])
def test_a_slowly_read_stream_has_true_times_and_no_growing_lag(kind):
    frames, sent = scenes(50), []
    header = MJPEG_HEADER if kind == "mjpeg" else b"HTTP/1.0 200 OK\r\n\r\n"
    parts = [mjpeg_part(pixels) for pixels in frames] if kind == "mjpeg" else transport_stream_parts(frames)

    def answer(connection):
        connection.sendall(header)
        start = time.perf_counter()
        for number, part in enumerate(parts):
            time.sleep(max(0, start + number / 25 - time.perf_counter()))
            sent.append(time.perf_counter())
            connection.sendall(part)

    got, lags = [], []
    with web_camera(answer) as url, pytest.warns(UserWarning, match="some are skipped"):
        for frame in read_frames(url, Camera()):
            got.append(frame)
            lags.append(time.perf_counter() - sent[frame.index])
            time.sleep(0.2)  # reading every frame would end 8 s behind
    indices = [frame.index for frame in got]
    assert numbers(frame.pixels for frame in got) == indices
    assert indices[-1] == 49
    np.testing.assert_allclose([frame.time for frame in got], [sent[index] - sent[0] for index in indices], atol=0.25)
    assert max(lags) < 1.5


def test_a_recording_on_a_web_server_loses_no_frame_to_a_slow_reader(monkeypatch):
    monkeypatch.setattr("indzoo.io.live._LONGEST_WAIT_SECONDS", 0)
    data = record("a.ts", scenes(100)).read_bytes()
    header = b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % len(data)
    with web_camera(lambda connection: connection.sendall(header + data)) as url:
        frames = read_frames(url, Camera())
        first = next(frames)
        time.sleep(0.2)
        assert [frame.index for frame in [first, *frames]] == list(range(100))


def test_the_command_line_takes_a_stream(capsys):
    data = MJPEG_HEADER + mjpeg_part(scenes(1)[0])
    with web_camera(lambda connection: connection.sendall(data)) as url:
        run(["predict", "pool-hed", url, "--out", "out"])
    assert column("out/results.csv", "index") == ["0"]
    assert "hunter2" not in Path("out/report.html").read_text("utf-8") + capsys.readouterr().out


@pytest.mark.parametrize("source", ["a.png", "a.mp4"])
def test_a_certificate_for_no_encrypted_stream_is_refused(source):
    Path(source).touch()
    Path("camera.pem").touch()
    with pytest.raises(InputError, match="certificate is for an encrypted stream"):
        next(results(source, certificate="camera.pem"))


def test_a_stream_is_answered_frame_by_frame():
    answered, waits = threading.Semaphore(0), []

    def answer(connection):
        connection.sendall(MJPEG_HEADER)
        for pixels in scenes(4):
            connection.sendall(mjpeg_part(pixels))
            waits.append(answered.acquire(timeout=3))

    got = []
    with web_camera(answer) as url:
        assert is_live(url)
        for result in results(url):
            got.append(result)
            answered.release()
    assert waits == [True] * 4
    assert numbers(result.frame.pixels for result in got) == [0, 1, 2, 3]
    assert got[0].time == 0
    assert (np.diff([result.time for result in got]) > 0).all()
    assert "hunter2" not in repr(got)


def test_a_stream_that_falls_silent_is_an_error(monkeypatch):
    monkeypatch.setattr("indzoo.io.video._STREAM_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr("indzoo.io.live._LONGEST_WAIT_SECONDS", 60)  # a busy computer must skip nothing
    data = record("a.ts", scenes(50, (96, 128))).read_bytes()
    over, failures = threading.Event(), []

    def answer(connection):
        connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + data[188 * 20 :])  # joined between key frames
        over.wait(20)

    with web_camera(answer) as url:
        got = list(results(url, failures.append))
        over.set()
    shown = numbers(result.frame.pixels for result in got[:30])
    assert shown[0] > 0
    assert shown == list(range(shown[0], shown[0] + 30))
    assert got[1].time == pytest.approx(0.04)
    assert "Check the connection" in str(failures[0])


@pytest.mark.skipif(not shutil.which("openssl"), reason="it makes the certificate")
def test_a_self_signed_stream_opens_only_with_its_certificate():
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out camera.pem -subj /CN=127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("camera.pem", "key.pem")
    data = record("a.ts", scenes(30, (96, 128))).read_bytes()

    def serve_twice(server):
        for _ in range(2):
            with suppress(OSError), tls.wrap_socket(server.accept()[0], server_side=True) as connection:
                connection.recv(4096)
                connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % len(data) + data)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve_twice, args=[server], daemon=True).start()
        url = f"https://127.0.0.1:{server.getsockname()[1]}/"
        with pytest.raises(InputError, match="self-signed"):
            next(results(url))
        first = next(results(url, certificate="camera.pem"))
    assert numbers([first.frame.pixels]) == [0]


def test_a_password_stays_out_of_messages():
    with web_camera(lambda connection: connection.sendall(b"HTTP/1.0 404 Not Found\r\n\r\n")) as url:
        for action in (lambda url: next(results(url)), Camera().capture, list_files):
            with pytest.raises(InputError, match=r"http://127\.0\.0\.1") as caught:
                action(url)
            assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("rate", "size", "film_rate", "film_size"),
    [
        ("66.667", (47, 63), 66.667, (48, 64)),
        ("333.33", (2, 8), 30, (16, 16)),
        ("20000", (48, 64), 30, (48, 64)),
        ("0.2", (64, 8192), 0.2, (32, 4096)),
    ],
)
def test_the_film_is_one_that_browsers_play(rate, size, film_rate, film_size):
    record("a.mov", scenes(4, size), "png", rate, "rgb24")
    assert predict("a.mov", "out") == []
    times = np.array(column("out/results.csv", "time"), float)
    np.testing.assert_allclose(times, np.arange(4) / float(rate), atol=1e-6)
    with av.open("out/a_overlay.mp4") as film:
        stream = film.streams.video[0]
        assert (stream.cctx.codec.name, stream.cctx.pix_fmt, stream.frames) == ("h264", "yuv420p", 4)
        assert (stream.cctx.height, stream.cctx.width) == film_size
        assert stream.average_rate == pytest.approx(film_rate, 1e-4)
    assert Path("out/a_over_time.png").stat().st_size


def test_the_film_keeps_its_colours():
    with video_writer(Path("a.mp4"), 25, (32, 32)) as add_frame:
        add_frame(np.full((32, 32, 3), (200, 100, 20), np.uint8))
    assert read("a.mp4")[0][0][9, 9].tolist() == pytest.approx([200, 100, 20], abs=4)


def interrupted(source, at, action):
    for result in results(source):
        if result.index == at:
            action()
        yield result


def test_ctrl_c_keeps_the_film_so_far():
    source = record("a.mp4", scenes(20))
    with pytest.raises(KeyboardInterrupt):
        write_report(
            interrupted(source, 12, lambda: signal.default_int_handler(signal.SIGINT, None)), Path("out"), [source]
        )
    assert column("out/results.csv", "picture") == ["a_overlay.mp4"] * 12
    assert numbers(read("out/a_overlay.mp4")[0]) == list(range(12))
    assert Path("out/a_over_time.png").stat().st_size


def test_a_killed_process_leaves_a_film_that_plays():
    script = "import os, numpy, indzoo.io.video_writer as v\nwith v.video_writer('a.mp4', 25, (32, 32)) as add:\n"
    script += "    [add(numpy.zeros((32, 32, 3), 'u1')) for _ in range(70)]; os._exit(0)"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(read("a.mp4")[0]) == 60


def test_two_runs_keep_both_films():
    source = record("a.mp4", scenes(8))
    write_report(interrupted(source, 4, lambda: predict(source, "out")), Path("out"), [source])
    assert [len(read(film)[0]) for film in Path("out").glob("*.mp4")] == [8, 8]
    assert len({column(table, "picture")[-1] for table in Path("out").glob("results*.csv")}) == 2


@pytest.mark.parametrize("share", [0.1, 0.6, 0.95])
def test_a_full_disk_costs_the_end_of_the_film_and_none_of_the_table(share):
    resource = pytest.importorskip("resource")
    predict(record("a.mp4", scenes(70, (96, 128))), "roomy")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(Path("roomy/a_overlay.mp4").stat().st_size * share), limits[1]))
    try:
        failures = predict("a.mp4", "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "The film of a.mp4" in failures[0]
    assert len(column("out/results.csv", "index")) == 70
    kept = {0.1: [], 0.6: [30], 0.95: [60]}[share]
    assert [len(read(film)[0]) for film in Path("out").glob("*.mp4")] == kept
