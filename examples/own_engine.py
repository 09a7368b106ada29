"""A Beaver multiplication on triplemint's triples, with nothing but Python's standard library.

Every party runs this against its own node. Party 1 gives x, party 2 gives y, and all learn x·y:

    TRIPLEMINT_URL=… TRIPLEMINT_TOKEN=… python own_engine.py --name first --ports 9001 9002 9003 --value 6

This only shows how to use the stock. It checks no commitments and uses plain TCP on loopback, so it stops no cheater.
"""

import argparse
import json
import os
import secrets
import socket
import sys
import time
import urllib.error
import urllib.request

P = 2**252 + 27742317777372353535851937790883648493


def node(method, path, body=None):
    headers = {"Authorization": f"Bearer {os.environ['TRIPLEMINT_TOKEN']}", "Content-Type": "application/json"}
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(f"{os.environ['TRIPLEMINT_URL']}/v1/{path}", data, headers, method=method)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.read()
    except urllib.error.HTTPError as refusal:
        sys.exit(json.load(refusal)["detail"])
    except urllib.error.URLError as problem:
        sys.exit(f"the node at TRIPLEMINT_URL does not answer: {problem.reason}.")


def dial(port):
    for _ in range(600):
        try:
            return socket.create_connection(("127.0.0.1", port), timeout=60)
        except ConnectionRefusedError:
            time.sleep(0.1)
    sys.exit(f"nobody listens on port {port}.")


def join(me, ports):
    """Connect to every other party: dial those with a lower number, and accept those with a higher one."""
    with socket.create_server(("127.0.0.1", ports[me - 1])) as server:
        server.settimeout(60)
        sockets = [*map(dial, ports[: me - 1]), *(server.accept()[0] for _ in ports[me:])]
    return [link.makefile("rwb") for link in sockets]


def exchange(links, messages):
    """Send each link its message, and return what came back."""
    for link, message in zip(links, messages, strict=True):
        link.write(json.dumps(message).encode() + b"\n")
        link.flush()
    return [json.loads(link.readline() or sys.exit("another party has left.")) for link in links]


def reveal(links, share):
    return (share + sum(exchange(links, [share] * len(links)))) % P


def enter(links, value):
    """Return an additive share of the sum of all parties' `value`s."""
    pieces = [secrets.randbelow(P) for _ in links]
    return (value - sum(pieces) + sum(exchange(links, pieces))) % P


def draw_triple(links, name):
    path = f"reservations/{name}"
    reservation = json.loads(node("PUT", f"{path}?wait=90", {"needs": {"triple": 1}, "timeout": 60}))
    if reservation["state"] != "reserved":
        sys.exit(reservation["error"]["detail"] if reservation["error"] else "the nodes have not decided.")
    if set(exchange(links, [reservation["assignment"]] * len(links))) != {reservation["assignment"]}:
        node("DELETE", path)
        sys.exit("the parties were assigned different stock.")
    item = node("POST", f"{path}/take", {"kind": "triple", "chunk": 0})
    # a, b and c take 128 bytes each, of which the first 32 are this party's additive share.
    return [int.from_bytes(item[start : start + 32], "little") for start in (0, 128, 256)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--name", required=True, help="the reservation's name, the same at every party")
    parser.add_argument("--ports", required=True, type=int, nargs="+", help="a free port for each party, in order")
    parser.add_argument("--value", type=int, default=0, help="x at party 1, y at party 2")
    options = parser.parse_args()
    me = json.loads(node("GET", "party"))["party"]
    links = join(me, options.ports)

    a, b, c = draw_triple(links, options.name)
    x, y = (enter(links, options.value if me == owner else 0) for owner in (1, 2))
    d, e = reveal(links, (x - a) % P), reveal(links, (y - b) % P)
    product = reveal(links, (c + d * b + e * a + (d * e if me == 1 else 0)) % P)
    print(product - P if product > P // 2 else product)
