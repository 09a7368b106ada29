"""Celery's `filesystem://` transport with atomic writes. In the original, a worker can read a half-written task."""

import json
import threading
import time
import uuid
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem

_IDLE_POLL_SECONDS = 1.0


class _Channel(filesystem.Channel):
    def _put(self, queue: str, message: Any, **options: Any) -> None:  # type: ignore[override]
        draft = Path(self.data_folder_out, f"{time.time_ns()}_{uuid.uuid4()}")
        draft.write_text(json.dumps(message))
        draft.rename(f"{draft}.{queue}.msg")

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        # An idle worker polls rarely, since its node tells it when a task is coming.
        wanted: threading.Event | None = self.transport_options.get("wanted")
        if wanted:
            wanted.wait(_IDLE_POLL_SECONDS)
        for path in sorted(Path(self.data_folder_in).glob(f"*.{queue}.msg")):
            try:
                data = path.read_bytes()
                # Of several workers that have read it, only one can remove it.
                path.unlink()
                return json.loads(data)
            except (FileNotFoundError, ValueError):
                continue
        raise Empty


class FolderTransport(filesystem.Transport):
    Channel = _Channel
