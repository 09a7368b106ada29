"""docs/reference/limits.md gives every limit that users can meet, at its value in the source."""

import re
from importlib import import_module

from tests import ROOT

UNITS = {"": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "s": 1, "hour": 3600, "hours": 3600, "days": 86_400}

# The constants behind each row of the page, by section.
DOCUMENTED = {
    "Requests": {
        "Request line and headers": ["common.rest.server.MAX_HEAD_BYTES"],
        "Body": ["common.rest.app.MAX_DOCUMENT", "api.rest.routes.MAX_BODY"],
        "Body that submits a computation": ["online.engine.routes.MAX_BODY"],
        "Websocket message": ["common.rest.server.MAX_SOCKET_MESSAGE", "online.live.limits.MAX_STEP_BYTES"],
        "JSON nesting depth": ["common.rest.strict_json.MAX_NESTING"],
        "JSON values": ["common.rest.strict_json.MAX_VALUES"],
        "JSON lists and objects": ["common.rest.strict_json.MAX_CONTAINERS"],
        "`wait`": ["common.rest.app.MAX_WAIT"],
        "`timeout`": ["common.stock.MAX_TIMEOUT"],
        "`limit`": ["common.rest.app.MAX_PAGE"],
        "Characters in a name or category label": ["online.io.limits.MAX_NAME"],
        "Time to send a body": ["common.rest.body_limit.BODY_SECONDS"],
        "Body data that adds a second to that time": ["common.rest.body_limit.SLOWEST_BYTES_A_SECOND"],
    },
    "Rates and connections": {
        "Requests a second, per token": ["common.rest.middleware.TOKEN_RATE"],
        "Burst, per token": ["common.rest.middleware.TOKEN_BURST"],
        "Unauthenticated requests a second, per address": ["common.rest.middleware.ANONYMOUS_RATE"],
        "Unauthenticated burst, per address": ["common.rest.middleware.ANONYMOUS_BURST"],
        "Contributor requests a second, per address": ["online.collections.public_routes.ADDRESS_RATE"],
        "Contributor burst, per address": ["online.collections.public_routes.ADDRESS_BURST"],
        "Requests charged for a refused contributor request": ["online.collections.public_routes.REFUSAL_WEIGHT"],
        "Contributor requests a second, in total": ["online.collections.public_routes.TOTAL_RATE"],
        "Contributor burst, in total": ["online.collections.public_routes.TOTAL_BURST"],
        "Connections per token": ["common.rest.connection_limit.MAX_TOKEN_CONNECTIONS"],
        "Unauthenticated connections": ["common.rest.connection_limit.MAX_ANONYMOUS_CONNECTIONS"],
        "Idle time of an unauthenticated connection": ["common.rest.connection_limit.HEAD_SECONDS"],
    },
    "Parties and stock": {
        "Parties": ["common.stock.MAX_PARTIES"],
        "Parties with the `prss` generator": ["offline.dgkn.batch.MAX_PRSS_PARTIES"],
        "Tokens": ["common.rest.tokens.MAX_TOKENS"],
        "Lifetime of an expiring token": ["common.rest.tokens.MAX_LIFETIME"],
        "Workers per node": ["api.core.peer_state.MAX_WORKERS"],
        "Card size": ["common.party.folder.MAX_CARD_BYTES"],
        "`relay_delay`": ["common.party.settings.MAX_RELAY_DELAY"],
        "Items of one kind in a job or reservation": ["common.stock.MAX_COUNT"],
        "`security`": ["common.stock.MAX_SECURITY"],
        "`key_bits`": ["offline.paillier.scheme.MAX_BITS"],
        "Days until `start_at`": ["api.jobs.service.MAX_DAYS_AHEAD"],
        "Active jobs": ["api.core.peer_state.MAX_ACTIVE_JOBS"],
        "Open reservations": ["api.core.peer_state.MAX_OPEN_RESERVATIONS"],
        "Batches of one kind in a reservation": ["api.core.peer_state.MAX_RANGES"],
        "Consecutive failed attempts in a job": ["api.jobs.scheduler.MAX_FAILURES_IN_A_ROW"],
        "Incidents that a job survives": ["api.jobs.incidents.MAX_INCIDENTS_PER_JOB"],
    },
    "Programs": {
        "Operations": ["online.io.limits.MAX_OPERATIONS"],
        "Gates": ["online.io.limits.MAX_GATES"],
        "Elements in an array or intermediate vector": ["online.io.limits.MAX_ELEMENTS"],
        "Elements in memory at once": ["online.io.limits.MAX_LIVE_ELEMENTS"],
        "Field operations": ["online.io.limits.MAX_WORK"],
        "Field operations while compiling": ["online.io.limits.MAX_COMPILER_WORK"],
        "Items of stock in a run": ["online.io.limits.MAX_STOCK"],
        "Lists in outputs without elements": ["online.io.limits.MAX_EMPTY_LISTS"],
        "Names and labels, repeated in every row of output": ["online.io.limits.MAX_LABEL_BYTES"],
        "Axes of an array": ["online.io.limits.MAX_AXES"],
        "Bits of a type": ["online.io.limits.MAX_BITS"],
        "Digits of a number": ["online.io.limits.MAX_DIGITS"],
        "Columns of a table": ["online.io.limits.MAX_COLUMNS"],
        "Labels of a category": ["online.io.limits.MAX_LABELS"],
        "Unknowns of a linear system, or coefficients of a fit": ["online.compiler.real.linear_systems.MAX_UNKNOWNS"],
        "`steps` of a logistic regression": ["online.stats.logistic.MAX_NEWTON_STEPS"],
        "`periods` of a survival analysis": ["online.stats.survival.MAX_PERIODS"],
        "Bins that a histogram's `range` is cut into": ["online.frontend.descriptive.counting.MAX_BINS"],
        "`decimals` of `round`, positive or negative": ["online.frontend.secret_base.MAX_DECIMALS"],
        "Scale of noise, which is at least 0.001": ["online.compiler.exact.noise.MAX_SCALE"],
        "Characters in a key": ["online.io.cells.keys.MAX_KEY_LENGTH"],
        "Secrets loaded, or stored": ["online.io.limits.MAX_SECRETS_USED"],
        "Elements loaded, or stored": ["online.io.limits.MAX_SECRET_ELEMENTS"],
        "Elements that an [account](../guide/account.md) follows, over all recipients": [
            "online.disclosure.graph.MAX_ANALYSIS_WORK"
        ],
        "Elements that it follows in one array": ["online.disclosure.graph.MAX_ANALYSED_ARRAY"],
        "Elements that it follows at once": ["online.disclosure.graph.MAX_ANALYSED_LIVE"],
        "Inputs times operations, for an account": ["online.disclosure.graph.MAX_SOURCE_PAIRS"],
        "Outputs, and inputs listed under them, in an account": ["online.disclosure.account.MAX_ACCOUNT_NAMES"],
    },
    "Engines": {
        "Waiting or running computations": ["online.engine.computations.MAX_ACTIVE"],
        "Submissions of one `run` whose stock is missing": ["client.run.MAX_ATTEMPTS"],
        "Gates in those computations": ["online.engine.admission.MAX_HELD_GATES"],
        "Input elements in those computations": ["online.engine.admission.MAX_HELD_INPUTS"],
        "Stored secrets": ["online.engine.secret_store.MAX_SECRETS"],
        "Collections": ["online.collections.service.MAX_COLLECTIONS"],
        "Open sessions": ["online.live.limits.MAX_SESSIONS"],
    },
    "Live sessions": {
        "Values": ["online.live.limits.MAX_VALUES"],
        "Elements in all values": ["online.live.limits.MAX_HELD_ELEMENTS"],
        "Queued steps": ["online.live.limits.MAX_STEPS_AHEAD"],
        "Size of queued steps": ["online.live.limits.MAX_BYTES_AHEAD"],
        "Reservations with stock left": ["online.live.limits.MAX_RESERVATIONS"],
        "`timeout`": ["online.live.limits.MAX_SESSION_TIMEOUT"],
        "Size of `start`": ["online.live.limits.MAX_START_BYTES"],
        "Time to send `start`": ["common.stock.DEFAULT_TIMEOUT"],
        "Time to send a `start` that carries the token": ["online.live.limits.START_SECONDS"],
        "Sockets yet to send a token": ["online.live.limits.MAX_UNAUTHENTICATED"],
    },
    "Proposals": {
        "Open, per proposer": ["online.proposals.ledger.MAX_OPEN_PROPOSALS"],
        "Kept, per proposer": ["online.proposals.ledger.MAX_KEPT_PROPOSALS"],
        "Time kept after expiry": ["online.proposals.ledger.KEEP_SECONDS"],
        "Lifetime": ["online.proposals.messages.MAX_LIFETIME"],
        "Program's JSON": ["online.proposals.messages.MAX_PROGRAM_BYTES"],
        "Characters in a note": ["online.proposals.messages.MAX_NOTE"],
        "Characters in a reason": ["online.proposals.messages.MAX_REASON"],
        "CPU time of a review": ["online.proposals.review.MAX_REVIEW_SECONDS"],
        "Memory of a review": ["online.proposals.review.MAX_REVIEW_MEMORY"],
        "Size of the account": ["online.proposals.review.MAX_REVIEW_BYTES"],
        "Runs and failed orders": ["online.proposals.execution.MAX_PROPOSAL_ATTEMPTS"],
    },
    "Collections": {
        "`max_rows`": ["online.collections.terms.MAX_ROWS"],
        "`max_rows` times the type's bits": ["online.collections.terms.MAX_ELEMENTS"],
        "Attempts per row": ["online.collections.terms.ATTEMPTS"],
        "Invitations per request": ["online.collections.schemas.MAX_INVITATIONS_AT_ONCE"],
        "Lifetime of an invitation": ["online.collections.schemas.MAX_LIFETIME"],
        "Size of an invitation or contributor request": [
            "online.collections.invitations.MAX_INVITATION_BYTES",
            "online.collections.messages.MAX_REQUEST_BYTES",
        ],
        "Time to send a contributor request's body": ["online.collections.public_routes.BODY_SECONDS"],
    },
    "Input files": {
        "File size, except Parquet": ["files.grid.MAX_FILE_BYTES"],
        "Unpacked size (for Parquet, of the columns used)": ["files.grid.MAX_UNPACKED_BYTES"],
        "Cells in the columns used, plus empty rows": ["files.grid.MAX_CELLS"],
        "Cells in a row, unless the input needs more": ["files.grid.MAX_WIDTH"],
        "Parts of a workbook": ["files.workbook.MAX_PARTS"],
    },
    "Transcripts": {
        "File size": ["online.audit.transcript.MAX_BYTES"],
        "Header size": ["online.audit.transcript.MAX_HEADER_BYTES"],
        "Program size": ["online.audit.transcript.MAX_PROGRAM_BYTES"],
        "Output elements": ["online.audit.transcript.MAX_OUTPUT_ELEMENTS"],
        "Steps": ["online.audit.steps.MAX_STEPS"],
        "Elements in one step": ["online.audit.steps.MAX_STEP_ELEMENTS"],
        "Elements in memory at once": ["online.audit.steps.MAX_LIVE_ELEMENTS"],
        "Elements in all steps": ["online.audit.steps.MAX_ELEMENTS"],
        "Terms of matrix products": ["online.audit.steps.MAX_ROW_PRODUCTS"],
    },
}

# Limits that the page leaves out, because they bound only peers, buffers or the product's own choices.
INTERNAL = {
    "api.core.peer_state.MAX_STATE_BYTES",
    "api.inventory.disk_space.MAX_HEADROOM",
    "common.mpc.channel.MAX_FRAME_BYTES",
    "common.net.mesh.MAX_DELIVERIES_PER_PEER",
    "common.net.mesh.MAX_PARKED_PER_PEER",
    "common.net.mesh.MAX_UNDELIVERED_BYTES_PER_PEER",
    "common.net.resumable.MAX_UNREAD_BYTES",
    "common.net.retransmit.MAX_KEPT_BYTES",
    "common.net.websocket.MAX_HANDSHAKE_BYTES",
    "common.rest.body_limit.MAX_LARGE_BODIES",
    "common.rest.rate_limit.MAX_COUNTED",
    "common.runtime.logs.MAX_MESSAGE",
    "offline.orlandi.lattice.triplegen.MAX_LENGTH",
    "offline.plan.MAX_BATCH_ITEMS",
    "offline.plan.MAX_PLAIN_BATCH_ITEMS",
    "offline.plan.MAX_PLAN_ENTRIES",
    "online.collections.messages.MAX_ANSWER_BYTES",
    "online.engine.admission.MAX_COMPILING",
    "online.engine.admission.MAX_EARLY_WITHDRAWALS",
    "online.engine.parameters.MAX_PARAMS_COMPARED",
    "online.engine.parameters.MAX_PARAM_TEXT",
    "online.live.limits.MAX_BATCH_STEPS",
    "online.live.limits.MAX_BATCH_WORK",
}
INTERNAL_PACKAGES = ("bench.", "offline.modexp.", "offline.paillier.multiexp.", "offline.orlandi.planner.")


def figures_on_the_page():
    for section in (ROOT / "docs/reference/limits.md").read_text().split("\n## ")[1:]:
        title = section.partition("\n")[0]
        _heading, *rows = re.findall(r"^\| (.+) \| (.+) \|$", section, re.M) or [None]
        for row, figure in rows:
            number, _, unit = figure.partition(" ")
            yield title, row, int(number.replace(",", "")) * UNITS[unit]


def value(name):
    module, _, constant = name.rpartition(".")
    return getattr(import_module(f"triplemint.{module}"), constant)


def test_each_documented_figure_equals_its_constant():
    in_source = {
        (title, row, value(name)) for title, rows in DOCUMENTED.items() for row, names in rows.items() for name in names
    }
    assert set(figures_on_the_page()) == in_source


def test_each_limit_in_the_source_is_documented_or_declared_internal():
    limits = {
        ".".join((*path.relative_to(ROOT).with_suffix("").parts, name)).removeprefix("triplemint.")
        for package in ("api", "common", "offline", "online", "triplemint", "workers")
        for path in (ROOT / package).rglob("*.py")
        for names in re.findall(r"^([A-Z][A-Z_, ]*)(?::.*)? = ", path.read_text(), re.M)
        for name in names.split(", ")
        if name.startswith("MAX_") or name.endswith("_BURST")
    }
    documented = {name for rows in DOCUMENTED.values() for names in rows.values() for name in names}
    assert len(limits) > 50
    assert {name for name in limits if not name.startswith(INTERNAL_PACKAGES)} - documented == INTERNAL
