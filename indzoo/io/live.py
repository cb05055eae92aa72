"""Reading a live source at its own pace, however slowly its frames are used."""

import threading
import time
import warnings
from collections import deque
from collections.abc import Generator
from contextlib import closing

_LONGEST_WAIT_SECONDS = 0.5  # rides out a network's bursts and a model's hiccups
_MOST_WAITING = 64  # bounds the memory


class _Receiver[FrameT](threading.Thread):
    """Takes frames from a source as they arrive, so that none is timed late or queues up in a socket or driver."""

    def __init__(self, frames: Generator[FrameT]) -> None:
        super().__init__(daemon=True)
        self.frames = frames
        self.waiting: deque[tuple[float, FrameT]] = deque(maxlen=_MOST_WAITING)
        """Frames, with the times at which they arrived."""
        self.received = 0
        self.stopped = False
        self.error: Exception | None = None
        self.changed = threading.Condition()

    def run(self) -> None:
        try:
            with closing(self.frames):
                for frame in self.frames:
                    with self.changed:
                        self.waiting.append((time.perf_counter(), frame))
                        self.received += 1
                        self.changed.notify()
                    if self.stopped:
                        break
        except Exception as error:  # it is raised in the reader's thread
            self.error = error
        finally:
            with self.changed:
                self.stopped = True
                self.changed.notify()

    def take(self) -> tuple[int, FrameT] | None:
        """Returns the number and the frame that is next, or None at the end. Overdue frames give way to newer ones."""
        with self.changed:
            self.changed.wait_for(lambda: self.waiting or self.stopped)
            overdue = time.perf_counter() - _LONGEST_WAIT_SECONDS
            while len(self.waiting) > 1 and self.waiting[0][0] < overdue:
                self.waiting.popleft()
            if not self.waiting:
                return None
            number = self.received - len(self.waiting)
            return number, self.waiting.popleft()[1]


def keep_up[FrameT](frames: Generator[FrameT], name: str) -> Generator[FrameT]:
    """Yields a live source's frames, and skips those that a slow reader would get late. It warns once if it does."""
    receiver = _Receiver(frames)
    receiver.start()
    taken, warned = 0, False
    try:
        for number, frame in iter(receiver.take, None):
            if number > taken and not warned:
                warnings.warn(f"{name} gives frames faster than they are inspected, so some are skipped.", stacklevel=1)
                warned = True
            taken += 1
            yield frame
    finally:
        receiver.stopped = True
        receiver.join(1)  # it frees the device at the next frame, for which a silent stream is not kept waiting
    if receiver.error:
        raise receiver.error
