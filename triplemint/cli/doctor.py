"""The `doctor` command."""

import asyncio

import typer
from rich.text import Text

from triplemint.admin.doctor import broker_check, local_checks, peer_checks
from triplemint.admin.doctor.findings import Finding, failure
from triplemint.cli import options as opt
from triplemint.cli.output import print_json, printable, results
from triplemint.common.errors import InvalidInput

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red"}


def doctor(target: opt.Target, as_json: opt.AsJson = False) -> None:
    """Print the cluster's fingerprint, test every link, and check this party. Exits with 1 if a check fails."""
    folder = target.party_folder()
    checks = (
        local_checks.check_keys,
        local_checks.check_certificates,
        local_checks.check_disk,
        broker_check.check_broker,
    )
    findings = [finding for check in checks for finding in check(folder)]
    fingerprint, names = None, []
    try:
        fingerprint, names = folder.cluster.id.hex(), [card.name for card in folder.cluster.cards]
        findings += local_checks.check_services(folder)
        findings += asyncio.run(peer_checks.check_links(folder))
    except InvalidInput as error:
        findings.append(failure("links", "not_set_up", error.detail, error.hint or "see the guide."))

    healthy = all(finding.state != "failed" for finding in findings)
    if as_json:
        found = [finding._asdict() for finding in findings]
        print_json(
            {"ok": healthy, "name": folder.card.name, "fingerprint": fingerprint, "parties": names, "checks": found}
        )
    else:
        if fingerprint:
            results.print(f"This is {folder.card.name}, party {folder.party} of {', '.join(names)}.")
            results.print(f"Cluster fingerprint, to compare with every other party: {fingerprint}\n")
        for finding in findings:
            _print_finding(finding)
    raise typer.Exit(0 if healthy else 1)


def _print_finding(finding: Finding) -> None:
    line = printable(f"{finding.subject}: {finding.detail}")
    results.print(Text.assemble((f"{finding.state:<9}", _STYLES[finding.state]), line))
    if finding.hint:
        results.print(Text.assemble((f"{'':<9}hint: ", "bold"), printable(finding.hint)))
