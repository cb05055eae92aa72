"""Decoding a video's frames with their times, and noticing any that are lost."""

from collections.abc import Iterator
from typing import Any

import av

_USUAL_RATE = 25.0
_RESTART_SECONDS = 0.5  # a clock that goes back further than this was restarted, as where recordings are joined
# These demuxers step over damage in silence. The most bytes that lie between two packets of a sound file:
_PACKET_GAP_BYTES = {"matroska,webm": 256, "flv": 256, "nut": 256, "asf": 8192, "ogg": 65536}


class Decoder:
    """Gives the sound frames of an open container. After damage it goes on from the next key frame."""

    def __init__(self, container: Any, live: bool) -> None:
        self.container, self.format, self.live = container, container.format.name, live
        self.stream = container.streams.best("video")
        rates = (self.stream.average_rate, self.stream.guessed_rate)
        self.rate = float(next(filter(None, rates[::-1] if self.format == "avi" else rates), _USUAL_RATE))
        self.time = 0.0
        """Of the latest frame, in seconds from the first."""
        self.damaged_at: float | None = None
        self._origin: float | None = None
        self._awaits_key_frame = False
        self._skipped_bytes = False
        codec = self.stream.codec_context
        codec.thread_count = 1  # threads hold frames back, and hide damage
        if codec.name not in ("h264", "hevc"):  # these flag damaged frames, and would explode on a harmless trim
            codec.options = {"err_detect": "crccheck+explode"}

    def frames(self) -> Iterator[Any]:
        """Each frame to be shown. `time` follows."""
        for frame in self._decoded():
            if frame.is_corrupt:
                self._note_damage()
            elif frame.key_frame or not self._awaits_key_frame:
                self._awaits_key_frame = False
                self._advance_clock(frame)
                yield frame

    def _decoded(self) -> Iterator[Any]:
        codec = self.stream.codec_context
        # A broadcast, or a piece of one, may start between key frames.
        started = not self.live and self.format not in ("mpegts", "mpeg")
        for packet in self._packets():
            started = started or packet.is_keyframe
            if self.format == "avi":  # it stores no times of showing, and FFmpeg's guesses are out of order
                packet.pts = None
            try:
                if packet.is_corrupt:
                    raise av.InvalidDataError(0, "an incomplete packet")
                yield from codec.decode(packet)
            except av.FFmpegError:
                if started:
                    yield from self._held_back()
                    self._note_damage()
        yield from self._held_back()

    def _held_back(self) -> list[Any]:
        """The frames that the decoder still holds for reordering."""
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
        """The picture's packets. Those of the sound are followed too, as its bytes and seconds are no loss."""
        gap = _PACKET_GAP_BYTES.get(self.format)
        count, last_tick, read_to, seconds = 0, 0, None, 0.0
        try:
            for packet in self.container.demux():
                if not packet.size:
                    continue
                if gap and packet.pos is not None:
                    self._skipped_bytes |= read_to is not None and packet.pos - read_to > gap
                    read_to = max(read_to or 0, packet.pos + packet.size)
                    seconds = max(seconds, float(((packet.pts or 0) + (packet.duration or 0)) * packet.time_base))
                if packet.stream_index == self.stream.index:
                    count, last_tick = count + 1, packet.dts or 0
                    yield packet
        except av.FFmpegError:
            self.damaged_at = self.time if self.damaged_at is None else self.damaged_at
        if self.live:
            return
        if self.format == "avi":  # its header counts ticks of the clock, with those that a camera skipped
            ends_early = (self.stream.frames - last_tick) * self.stream.time_base > 1.5 / self.rate
            ends_early = ends_early and count != len(self.stream.index_entries) and self.stream.frames < 2**30
            ends_early = ends_early or count < len(self.stream.index_entries)
        elif "mp4" in self.format:
            ends_early = count < len(self.stream.index_entries)
        else:
            unread = gap is not None and self.container.size - (read_to or 0) > gap
            ends_early = unread and (self.container.duration or 0) / av.time_base - seconds > 2.5 / self.rate
        if ends_early and self.damaged_at is None:
            self.damaged_at = self.time

    def _advance_clock(self, frame: Any) -> None:
        tick = frame.dts if frame.pts is None else frame.pts
        expected = self.time + 1 / self.rate
        stamp = None if tick is None else float(tick * self.stream.time_base)
        if self._origin is None:
            self._origin = stamp or 0.0
            return
        if stamp is not None and stamp - self._origin < self.time - _RESTART_SECONDS:
            self._origin = stamp - expected
        time = expected if stamp is None or stamp - self._origin <= self.time else stamp - self._origin
        # A pause alone is a camera's own doing. With unread bytes before it, frames are lost.
        if self._skipped_bytes and time - expected > 0.5 / self.rate and self.damaged_at is None:
            self.damaged_at = self.time
        self.time = time

    def _note_damage(self) -> None:
        self._awaits_key_frame = True
        if self.damaged_at is None:
            self.damaged_at = self.time
