"""The results of `doctor`'s checks."""

import datetime
from typing import Literal, NamedTuple

from cryptography import x509

EXPIRY_WARNING_DAYS = 30


class Finding(NamedTuple):
    """The result of one check. A warning is about something that still works. `code` is stable, and "ok" on success."""

    subject: str
    state: Literal["ok", "warning", "failed"]
    code: str
    detail: str
    hint: str | None = None


def ok(subject: str, detail: str) -> Finding:
    return Finding(subject, "ok", "ok", detail)


def warning(subject: str, code: str, detail: str, hint: str) -> Finding:
    return Finding(subject, "warning", code, detail, hint)


def failure(subject: str, code: str, detail: str, hint: str) -> Finding:
    return Finding(subject, "failed", code, detail, hint)


def check_validity(subject: str, pem: bytes, renewal: str) -> Finding:
    """Check a certificate's validity period. `renewal` is the hint that says how to renew it."""
    certificate, now = x509.load_pem_x509_certificate(pem), datetime.datetime.now(datetime.UTC)
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    if now < start:
        detail = f"it is valid only from {start:%Y-%m-%d %H:%M} UTC, so a clock is wrong."
        return failure(
            subject, "clock_skew", detail, f"set the clocks by NTP; if it was made at a wrong time, {renewal}"
        )
    if end < now:
        return failure(subject, "certificate_expired", f"it expired on {end:%Y-%m-%d}.", renewal)
    if end - now < datetime.timedelta(days=EXPIRY_WARNING_DAYS):
        return warning(subject, "certificate_expiring", f"it expires on {end:%Y-%m-%d}.", renewal)
    return ok(subject, f"valid until {end:%Y-%m-%d}")
