"""Decoding a video's frames with their times, and noticing any that are lost."""

import math
from collections.abc import Iterator
from typing import Any

import av

_USUAL_RATE = 25.0
_RESTART_SECONDS = 0.5  # a clock that goes back further than this was restarted, as where recordings are joined
# These demuxers step over damage in silence. The most bytes that lie between two packets of a sound file:
_PACKET_GAP_BYTES = {"matroska,webm": 256, "flv": 256, "nut": 256, "asf": 8192, "ogg": 65536}
_REORDERED_FRAMES = 16  # how much later than its packet a frame may leave the decoder
_UNKNOWN_AVI_LENGTH = 2**30


class Decoder:
    """Gives the sound frames of an open container. After damage it goes on from the next key frame."""

    def __init__(self, container: Any, live: bool) -> None:
        self.container, self.format, self.live = container, container.format.name, live
        self.stream = container.streams.best("video")
        average, guessed = self.stream.average_rate, self.stream.guessed_rate
        stated = (guessed or average) if self.format == "avi" else (average or guessed)
        self.rate = float(stated or _USUAL_RATE)
        self.time = 0.0
        """The latest frame's time, in seconds from the first."""
        self.damaged_at: float | None = None
        self._origin: float | None = None
        self._awaits_key_frame = False
        self._frames_in_doubt = 0
        self._usual_gap = _PACKET_GAP_BYTES.get(self.format, math.inf)
        codec = self.stream.codec_context
        codec.thread_count = 1  # threads hold frames back, and hide damage
        if codec.name not in ("h264", "hevc"):  # these flag damaged frames, and would explode on a harmless trim
            codec.options = {"err_detect": "crccheck+explode"}

    def frames(self) -> Iterator[Any]:
        """Yields each frame to be shown, and sets `time` to its time."""
        for frame in self._decode():
            if frame.is_corrupt or self._follows_a_loss(frame):
                self._note_damage()
            if not frame.is_corrupt and (frame.key_frame or not self._awaits_key_frame):
                self._awaits_key_frame = False
                self._advance_clock(frame)
                yield frame

    def _decode(self) -> Iterator[Any]:
        codec = self.stream.codec_context
        # A broadcast, or a piece of one, may start between key frames.
        started = not self.live and self.format not in ("mpegts", "mpeg")
        for packet in self._packets():
            started = started or packet.is_keyframe
            if self.format in ("avi", "asf"):  # these store no times of showing, and FFmpeg's guesses are out of order
                packet.pts = None
            try:
                # Where two recordings are joined, MPEG-TS suspects a sound packet. The decoder can tell, but for HEVC.
                if packet.is_corrupt and (self.format != "mpegts" or codec.name == "hevc"):
                    raise av.InvalidDataError(0, "an incomplete packet")
                yield from codec.decode(packet)
            except av.FFmpegError:
                if started:
                    yield from self._held_back()
                    self._note_damage()
        yield from self._held_back()

    def _held_back(self) -> list[Any]:
        """Returns the frames that the decoder still holds for reordering."""
        codec = self.stream.codec_context
        try:
            frames = codec.decode(None)
        except av.FFmpegError:
            frames = []
            self._note_damage()
        if codec.is_open:
            codec.flush_buffers()
        return frames

    def _packets(self) -> Iterator[Any]:
        """Yields the picture's packets. The sound's are followed too, as its bytes and seconds are no loss."""
        count, last_tick, read_to, seconds = 0, 0, None, 0.0
        try:
            for packet in self.container.demux():
                if not packet.size:
                    continue
                if packet.is_corrupt or (read_to and (packet.pos or 0) - read_to > self._usual_gap):
                    self._frames_in_doubt = _REORDERED_FRAMES
                read_to = max(read_to or 0, (packet.pos or 0) + packet.size)
                seconds = max(seconds, ((packet.pts or 0) + (packet.duration or 0)) * float(packet.time_base))
                if packet.stream_index == self.stream.index:
                    count, last_tick = count + 1, packet.dts or 0
                    yield packet
                elif packet.is_corrupt and self.format != "mpegts":
                    self._note_loss()
        except IndexError:  # how PyAV ends a file in which a new stream appeared midway
            pass
        except av.FFmpegError as error:
            # A stream that is simply closed ends with an error too.
            if not self.live or isinstance(error, av.ExitError | TimeoutError | ConnectionError):
                self._note_loss()
        if not self.live and self._ends_early(count, last_tick, read_to or 0, seconds):
            self._note_loss()

    def _ends_early(self, packets: int, last_tick: int, read_to: int, seconds: float) -> bool:
        """Says whether the file's index or header promises more than was read."""
        if self.format == "avi" or "mp4" in self.format:
            if packets < len(self.stream.index_entries):
                return True
            # An AVI header counts ticks of the clock, with those that a camera skipped.
            missing = (self.stream.frames - last_tick) * self.stream.time_base if self.format == "avi" else 0
            return missing > 2.5 / self.rate and self.stream.frames < _UNKNOWN_AVI_LENGTH
        unread = self.container.size - read_to
        if self.format == "yuv4mpegpipe":
            return unread > len("FRAME\n")
        return unread > self._usual_gap and (self.container.duration or 0) / av.time_base - seconds > 2.5 / self.rate

    def _stamp(self, frame: Any) -> float | None:
        tick = frame.dts if frame.pts is None else frame.pts
        return None if tick is None else float(tick * self.stream.time_base)

    def _follows_a_loss(self, frame: Any) -> bool:
        """Says whether a pause with unread bytes precedes the frame. A pause alone is a camera's own doing."""
        if not self._frames_in_doubt:
            return False
        self._frames_in_doubt -= 1
        stamp = self._stamp(frame)
        return stamp is not None and self._origin is not None and stamp - self._origin - self.time > 1.5 / self.rate

    def _advance_clock(self, frame: Any) -> None:
        stamp, expected = self._stamp(frame), self.time + 1 / self.rate
        if self._origin is None:
            self._origin = stamp or 0.0
        elif stamp is not None and stamp - self._origin > self.time:
            self.time = stamp - self._origin
        else:
            if stamp is not None and stamp - self._origin < self.time - _RESTART_SECONDS:
                self._origin = stamp - expected
            self.time = expected

    def _note_damage(self) -> None:
        """Notes a loss, and drops the frames up to the next key frame, as they are built on a damaged one."""
        self._awaits_key_frame = True
        self._note_loss()

    def _note_loss(self) -> None:
        if self.damaged_at is None:
            self.damaged_at = self.time
