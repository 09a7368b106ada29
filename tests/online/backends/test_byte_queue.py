import os

from triplemint.online.backends.interface import ByteQueue


def test_bytes_leave_once_and_in_order_however_they_are_cut():
    chunks, queue = [os.urandom(size) for size in (5, 0, 1, 7, 3)], ByteQueue()
    for chunk in chunks:
        queue.append(chunk)

    parts = [queue.pop(size) for size in (0, 2, 2, 4, 5, 3)]

    assert [(type(part), len(part)) for part in parts] == [(bytes, size) for size in (0, 2, 2, 4, 5, 3)]
    assert (b"".join(parts), len(queue)) == (b"".join(chunks), 0)
