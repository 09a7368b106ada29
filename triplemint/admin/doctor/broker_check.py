"""Checks a party's broker. It connects with the node's own client code, so that the two cannot disagree."""

import ssl
from collections.abc import Iterator

import redis
from kombu.exceptions import KombuError

from triplemint.admin.doctor.findings import Finding, failure, ok
from triplemint.common.errors import InvalidInput
from triplemint.common.party.folder import SETTINGS_FILE, PartyFolder
from triplemint.workers.broker import Broker, create_celery, top_up_tasks
from triplemint.workers.redis_url import RedisUrl

_SETTING = f"`broker` in {SETTINGS_FILE}"


def check_broker(folder: PartyFolder) -> Iterator[Finding]:
    if not folder.settings.broker:
        yield ok("broker", "tasks go through the folder")
        return
    try:
        url = RedisUrl.parse(folder.settings.broker)
    except InvalidInput as error:
        yield failure("broker", "no_broker", error.detail, error.hint or f"correct {_SETTING}.")
        return
    # A party that has added no cards has no queue yet. Counting the tasks of any queue changes nothing.
    broker = Broker.of(folder) if len(folder.card_files()) > 1 else Broker(url, "", 0)
    try:
        with create_celery(broker) as app:
            top_up_tasks(app, 0)
    except (KombuError, redis.RedisError, OSError) as problem:
        reason, hint = _diagnose(problem)
        yield failure("broker", "no_broker", f"Redis at {url.address} {reason}, so no stock is made.", hint)
    else:
        yield ok("broker", f"Redis answers at {url.address}")


def _diagnose(problem: BaseException | None) -> tuple[str, str]:
    """Return the reason and a hint. Redis's own message is not shown, because it may quote the password."""
    while problem:
        if isinstance(problem, ssl.SSLCertVerificationError):
            hint = f"in {_SETTING}, use a host that it names, and add ?ssl_ca_certs=FILE with it or that of its CA."
            return f"has a certificate that is not trusted ({problem.verify_message.rstrip('.')})", hint
        if isinstance(problem, ssl.SSLError):
            return "fails the TLS handshake", f"check rediss://, ssl_certfile and ssl_keyfile of {_SETTING}."
        if isinstance(problem, redis.AuthenticationError):
            return "refuses the password", f"correct the password of {_SETTING}."
        if isinstance(problem, redis.ResponseError):
            return "refuses the node's commands", f"check the database number and the user's rights of {_SETTING}."
        problem = problem.__cause__ or problem.__context__
    return "does not answer", f"start Redis, or correct {_SETTING}. Computations do not need it."
