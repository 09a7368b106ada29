"""The rules of a party's policy that jobs and computations share. Each party enforces only its own."""

from triplemint.common.errors import Refused
from triplemint.common.folder import PartyFolder
from triplemint.common.stock import Grade


def refusal(folder: PartyFolder, rule: str, reason: str, remedy: str) -> Refused:
    return Refused(
        f"party {folder.party} ({folder.card.name}) refuses this by its rule {rule}: {reason}.",
        hint=f"{remedy}, or ask its operator to change {rule} in triplemint.toml.",
        party=folder.party,
        rule=rule,
    )


def require_allowed(folder: PartyFolder, grade: Grade) -> None:
    settings = folder.settings
    if grade.protocol not in settings.allowed_protocols:
        reason = f"it allows {', '.join(settings.allowed_protocols)}, and not {grade.protocol}"
        raise refusal(folder, "allowed_protocols", reason, "use a protocol that it allows")
    if grade.security < settings.min_security:
        reason = f"it wants security {settings.min_security} or more, and this has {grade.security}"
        raise refusal(folder, "min_security", reason, f"ask for security {settings.min_security}")
    if grade.insecure and not settings.allow_insecure:
        raise refusal(folder, "allow_insecure", "it allows no insecure stock", "leave insecure out")
