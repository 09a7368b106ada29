"""The Python clients: for a party's own services, for live sessions, for contributors and for auditors."""

from typing import Any

# A parsed JSON body of the REST API, such as a job, a pool or a computation.
JsonObject = dict[str, Any]
