"""The rules of a party's policy that jobs and computations share. Each party enforces only its own."""

from triplemint.common.errors import Refused
from triplemint.common.party.folder import PartyFolder
from triplemint.common.stock import StockSpec


def refusal(folder: PartyFolder, rule: str, reason: str, remedy: str) -> Refused:
    """Return the error that says that this party's policy `rule` refuses a request."""
    return Refused(
        f"party {folder.party} ({folder.card.name}) refuses this by its rule {rule}: {reason}.",
        hint=f"{remedy}, or ask its operator to change {rule} in triplemint.toml.",
        party=folder.party,
        rule=rule,
    )


def require_allowed(folder: PartyFolder, spec: StockSpec) -> None:
    """Raise `Refused` unless this party's policy allows the protocol and security level of `spec`."""
    settings = folder.settings
    if spec.protocol not in settings.allowed_protocols:
        reason = f"it allows {', '.join(settings.allowed_protocols)}, and not {spec.protocol}"
        raise refusal(folder, "allowed_protocols", reason, "use a protocol that it allows")
    if spec.security < settings.min_security:
        reason = f"it wants security {settings.min_security} or more, and this has {spec.security}"
        raise refusal(folder, "min_security", reason, f"ask for security {settings.min_security}")
    if spec.insecure and not settings.allow_insecure:
        raise refusal(folder, "allow_insecure", "it allows no insecure stock", "leave insecure out")


def generator_refusal(folder: PartyFolder, generator: str | None) -> Refused | None:
    """Return the error with which this party refuses to make or spend stock of `generator`, or None if it consents."""
    if generator == "lattice" and folder.settings.generator != "lattice":
        return refusal(folder, "generator", "it has not chosen the generator lattice", "use the generator paillier")
    return None
