"""The entry point of the `triplemint` command. It turns expected failures into a message and an exit code."""

import sys

from triplemint.cli.app import app, root
from triplemint.common.runtime.core_dumps import disable_core_dumps


def main() -> None:
    disable_core_dumps()
    arguments = _move_leading_options_last(sys.argv[1:])
    if arguments == ["--version"]:
        # Typer would import pydantic to parse the flag, which doubles the time.
        root(show_version=True)
        sys.exit(0)
    try:
        app(arguments, prog_name="triplemint")
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        # These import pydantic and rich, which a successful command may not need.
        from triplemint.cli.output import print_error
        from triplemint.common.errors import TriplemintError

        if isinstance(error, OSError) and not isinstance(error, TriplemintError):
            where = f"{error.filename}: " if error.filename else ""
            hint = "check the path, its permissions and the free disk space."
            error = TriplemintError(f"{where}{error.strerror or error}.", hint=hint)
        if not isinstance(error, TriplemintError):
            raise
        print_error(error, as_json="--json" in arguments)
        sys.exit(error.exit_code)


def _move_leading_options_last(arguments: list[str]) -> list[str]:
    """Accept --cluster, --party, --dir and --json before the command too, where a shell alias puts them."""
    count = 0
    while count < len(arguments) and arguments[count].partition("=")[0] in ("--cluster", "--party", "--dir", "--json"):
        count += 1 if arguments[count] == "--json" or "=" in arguments[count] else 2
    return arguments[count:] + arguments[:count]
