"""`triplemint doctor`."""

import asyncio

import typer
from rich.text import Text

from triplemint.cli import options as opt
from triplemint.cli.output import print_json, printable, results
from triplemint.cli.upkeep import find_folder
from triplemint.common.errors import InvalidInput
from triplemint.upkeep.findings import Finding, failure

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red"}


def doctor(
    folder: opt.PartyDir = None,
    cluster: opt.ClusterFile = None,
    party: opt.PartyNumber = None,
    as_json: opt.AsJson = False,
) -> None:
    """Print the cluster's fingerprint, try every link, and check this party. Exit 1 if a check fails."""
    from triplemint.upkeep import broker_check, link_checks, own_checks

    own = find_folder(folder, cluster, party)
    checks = (own_checks.check_keys, own_checks.check_certificates, own_checks.check_disk, broker_check.check_broker)
    findings = [finding for check in checks for finding in check(own)]
    fingerprint, names = None, []
    try:
        fingerprint, names = own.cluster.id.hex(), [card.name for card in own.cluster.cards]
        findings += own_checks.check_services(own)
        findings += asyncio.run(link_checks.check_links(own))
    except InvalidInput as error:
        findings.append(failure("links", "not_set_up", error.detail, error.hint or "see the guide."))

    healthy = all(finding.state != "failed" for finding in findings)
    if as_json:
        found = [finding._asdict() for finding in findings]
        print_json(
            {"ok": healthy, "name": own.card.name, "fingerprint": fingerprint, "parties": names, "checks": found}
        )
    else:
        if fingerprint:
            results.print(f"This is {own.card.name}, party {own.party} of {', '.join(names)}.")
            results.print(f"Cluster fingerprint, to compare with every other party: {fingerprint}\n")
        for finding in findings:
            _show(finding)
    raise typer.Exit(0 if healthy else 1)


def _show(finding: Finding) -> None:
    line = printable(f"{finding.subject}: {finding.detail}")
    results.print(Text.assemble((f"{finding.state:<9}", _STYLES[finding.state]), line))
    if finding.hint:
        results.print(Text.assemble((f"{'':<9}hint: ", "bold"), printable(finding.hint)))
