"""The process that `review_program` starts. It reads a request and a program, and prints the review."""

import contextlib
import os
import resource
import sys
from pathlib import Path

from triplemint.common.errors import InvalidInput, TooLarge
from triplemint.common.protocols import require_fit
from triplemint.common.runtime.core_dumps import disable_core_dumps
from triplemint.online.disclosure.account import account_of
from triplemint.online.engine.submission import read_body
from triplemint.online.io.limits import check_stock
from triplemint.online.program import Program
from triplemint.online.proposals.review import MAX_REVIEW_BYTES, OUT_OF_MEMORY, REFUSED, Review, ReviewRequest

_NICENESS = 5


def review(request: ReviewRequest, document: bytes) -> bytes:
    spec = request.spec
    require_fit(spec.protocol, len(request.names))
    program = Program.from_json(read_body(document), request.names)
    account = account_of(program, spec, request.names)
    check_stock(sum(account.needs.values()), spec.protocol)
    found = Review(program_digest=program.digest.hex(), account=account)
    if len(text := found.model_dump_json().encode()) > MAX_REVIEW_BYTES:
        raise TooLarge(f"the account of what the program reveals is longer than {MAX_REVIEW_BYTES:,} bytes.")
    return text


def _limit(kind: int, amount: int) -> None:
    _, hard = resource.getrlimit(kind)
    resource.setrlimit(kind, (amount if hard == resource.RLIM_INFINITY else min(amount, hard), hard))


def main() -> int:
    request = ReviewRequest.model_validate_json(sys.stdin.buffer.readline())
    disable_core_dumps()
    os.nice(_NICENESS)
    # If the machine runs out of memory all the same, Linux is to kill this process and not the engine.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    _limit(resource.RLIMIT_CPU, request.seconds)
    _limit(resource.RLIMIT_DATA, request.memory)
    try:
        sys.stdout.buffer.write(review(request, sys.stdin.buffer.read()))
    except InvalidInput as error:
        sys.stdout.buffer.write(error.detail.encode(errors="replace")[:MAX_REVIEW_BYTES])
        return REFUSED
    except MemoryError:
        return OUT_OF_MEMORY
    return 0


if __name__ == "__main__":
    sys.exit(main())
