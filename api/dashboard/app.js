// Signs in, polls the node's overview, and handles the operator's clicks and keys.

import { call, hasToken, Problem, setToken } from "./client.js";
import * as dialogs from "./dialogs.js";
import { byId, h, show } from "./dom.js";
import * as panels from "./panels.js";
import { clock, poolKey } from "./format.js";

const BUSY_MS = 1000;
const IDLE_MS = 3000;
const TOAST_MS = 5000;
const CURSOR_KEYS = { ArrowLeft: -1 / 60, ArrowRight: 1 / 60, Home: -1, End: 1 };

const signInForm = byId("sign-in").querySelector("form");
const signedOut = () => ({ scopes: null, overview: null, outage: null, cursor: null });
let state = signedOut();
let timer, toastTimer;
// An answer to any request but the latest is dropped: it may be for another period, or another token.
let latest = 0;

async function refresh() {
  clearTimeout(timer);
  if (!hasToken()) return;
  const request = ++latest;
  let update;
  try {
    const scopes = state.scopes ?? (await call("GET", "party")).scopes;
    const overview = await call("GET", `overview?span=${byId("span").querySelector(":checked").value}`);
    update = { scopes, overview, outage: null };
  } catch (problem) {
    update = { outage: problem };
  }
  if (request !== latest) return;
  if ([401, 403].includes(update.outage?.status)) return signOut(`You were signed out: ${update.outage.message}`);
  Object.assign(state, update);
  // A hidden tab does not poll.
  if (!document.hidden) timer = setTimeout(refresh, state.overview?.active_jobs ? BUSY_MS : IDLE_MS);
  draw();
}

function draw() {
  const { scopes, overview, outage, cursor } = state;
  byId("sign-in").hidden = hasToken();
  byId("board").hidden = byId("session").hidden = !hasToken();
  byId("columns").hidden = !overview;
  byId("board").classList.toggle("stale", Boolean(outage));
  show(byId("outage"), outage && outageBanner(outage, overview));
  if (!overview) {
    const parts = ["identity", "access", "halt", "disk", "summary", "pools", "jobs", "parties", "incidents"];
    for (const id of parts) show(byId(id));
    document.title = "triplemint";
    return;
  }

  const may = { order: scopes.includes("jobs"), resume: scopes.includes("admin"), connect: !outage };
  const { party, status } = overview;
  for (const button of document.querySelectorAll("[data-orders]")) {
    button.hidden = !may.order;
    button.disabled = !may.connect;
  }
  document.title = `${outage ? "Offline · " : status.halted === null ? "" : "Halted · "}${party.name} · triplemint`;
  show(byId("identity"), h("b", party.name), ` · party ${party.party} of ${status.peers.length + 1}`);
  show(
    byId("access"),
    !may.order && h("span.badge", { title: "Changes need a token with the scope jobs." }, "Read-only token"),
    " ",
    outage ? h("span.badge.bad", "Offline") : h("span.badge.good", "Live"),
  );
  show(byId("halt"), panels.halt(overview, may));
  show(byId("disk"), panels.disk(overview));
  show(byId("summary"), panels.summary(overview, may));
  show(byId("pools"), panels.pools(overview, may, cursor));
  show(byId("jobs"), panels.jobs(overview, may));
  show(byId("parties"), panels.parties(overview));
  show(byId("incidents"), panels.incidents(overview));
}

function outageBanner(outage, overview) {
  const age = overview ? `What you see is from ${clock(overview.at, { seconds: true })}. ` : "";
  return h(
    "div.banner.warn",
    h(
      "div",
      h("strong", "No news from the node"),
      h("p", panels.prose(outage.message)),
      h("p", `${age}This page keeps trying.`),
    ),
  );
}

function signOut(reason) {
  latest++;
  setToken(null);
  state = signedOut();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  draw();
  show(signInForm.querySelector(".problem"), reason && panels.prose(reason));
  signInForm.elements.token.focus();
}

signInForm.onsubmit = (event) => {
  event.preventDefault();
  dialogs.attempt(signInForm, async () => {
    const bearer = signInForm.elements.token.value.trim();
    if (!/^[!-~]{1,1000}$/.test(bearer)) throw new Problem(401, "this cannot be a token. Copy it again.");
    await call("GET", "status", { bearer });
    setToken(bearer);
    signInForm.reset();
    await refresh();
    byId("board").focus({ preventScroll: true });
  });
};

const ACTIONS = {
  signOut: () => signOut(null),
  order: () => dialogs.order(state.overview),
  refill: (key) => dialogs.refill(state.overview, state.overview.pools.find((pool) => poolKey(pool) === key)),
  cancel: (id) => dialogs.cancel(state.overview.jobs.find((job) => job.id === id)),
  resume: dialogs.resume,
};

document.addEventListener("click", async ({ target }) => {
  const { action, subject } = target.closest("[data-action]")?.dataset ?? {};
  const done = action && (await ACTIONS[action](subject));
  if (!done) return;
  show(byId("toast"), done);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => show(byId("toast")), TOAST_MS);
  await refresh();
});

function moveCursor(plot, at) {
  const cursor = plot ? { pool: plot.dataset.plot, at: Math.min(Math.max(at, 0), 1) } : null;
  if (cursor || state.cursor) {
    state.cursor = cursor;
    draw();
  }
}

byId("pools").onpointermove = ({ target, clientX }) => {
  const plot = target.closest("[data-plot]");
  const box = plot?.getBoundingClientRect();
  moveCursor(plot, box && (clientX - box.left) / box.width);
};
byId("pools").onkeydown = (event) => {
  if (event.target.dataset.plot && event.key in CURSOR_KEYS) {
    event.preventDefault();
    moveCursor(event.target, (state.cursor?.at ?? 1) + CURSOR_KEYS[event.key]);
  }
};
byId("pools").onpointerleave = () => moveCursor(null);
byId("pools").addEventListener("focusout", () => setTimeout(moveCursor, 0, null));
byId("span").onchange = refresh;
document.addEventListener("visibilitychange", () => document.hidden || refresh());

if (hasToken()) {
  draw();
  refresh();
} else {
  signOut(null);
}
