"""An image window on the operator's screen."""

import os

import cv2

from pes_ros.core.array_types import ImageArray

_WIDTH_PX = 1100


def has_display() -> bool:
    return bool(os.environ.get("DISPLAY"))


class ImageWindow:
    """A window that opens with its first image. Call `poll_key` often, because it also redraws."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._is_open = False

    def show(self, image: ImageArray) -> None:
        if not self._is_open:
            cv2.namedWindow(self._title, cv2.WINDOW_AUTOSIZE | cv2.WINDOW_GUI_NORMAL)
            self._is_open = True
        scale = max(1, _WIDTH_PX // image.shape[1])
        cv2.imshow(self._title, cv2.resize(image[..., ::-1], None, fx=scale, fy=scale))

    def poll_key(self) -> str:
        """Return the ASCII key that was pressed in the window, or "" if there is none."""
        code = cv2.waitKeyEx(1) if self._is_open else -1
        return chr(code) if 0 < code < 128 else ""
