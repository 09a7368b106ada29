"""Listeners that accept a connection, complete some of its handshakes, and then stay silent."""

import contextlib
import socket
import threading

from websockets.server import ServerProtocol

STAGES = ["tcp", "tls", "websocket"]


@contextlib.contextmanager
def mute(address, stage, context=None):
    """Completes the handshakes up to that of `stage`. Yields the list of the connections that it holds."""
    held = []

    def serve(listener):
        with contextlib.suppress(OSError):
            while True:
                connection = listener.accept()[0]
                connection.settimeout(30)
                with contextlib.suppress(OSError):
                    if stage != "tcp" and context:
                        connection = context.wrap_socket(connection, server_side=True)
                    if stage == "websocket":
                        _upgrade(connection)
                held.append(connection)

    with socket.create_server(address) as listener:
        thread = threading.Thread(target=serve, args=[listener], daemon=True)
        thread.start()
        try:
            yield held
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
            for connection in held:
                connection.close()


def _upgrade(connection):
    protocol = ServerProtocol()
    while not (requests := protocol.events_received()):
        if not (data := connection.recv(65_536)):
            return
        protocol.receive_data(data)
    protocol.send_response(protocol.accept(requests[0]))
    connection.sendall(b"".join(protocol.data_to_send()))
