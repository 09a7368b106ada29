// Renders each panel from the node's overview. A button names its action, which app.js carries out.

import { chart } from "./chart.js";
import { h } from "./dom.js";
import * as format from "./format.js";

const INCIDENTS_SHOWN = 5;
const SOON_SECONDS = 3600;
const TONES = { running: "info", succeeded: "good", failed: "bad" };
const DISK_TITLES = { low: "Jobs are paused for lack of disk space", full: "This node cannot write to its disk" };

const badge = (tone, text) => h(`span.badge.${tone}`, text);
const empty = (title, text) => h("div.empty", h("strong", title), h("p", text));
const isLow = (pool) => pool.refill !== null && pool.refill.available < pool.refill.low;
const exhausted = (pool) => (pool.withheld ? "None usable" : "Used up");
const isActive = (job) => job.ended_at === null;

/** Render a message from the node, with the commands between backticks as code. */
export function prose(text) {
  const parts = format.sentence(text).split(/`(triplemint [^`]*)`/);
  return parts.map((part, position) => (position % 2 ? h("code", part) : part));
}

function button(text, action, subject, label, enabled) {
  const attributes = { "data-action": action, "data-subject": subject, "aria-label": label, disabled: !enabled };
  return h("button.small", { type: "button", ...attributes }, text);
}

function partyName({ party, status }, number) {
  return [party, ...status.peers].find((one) => one.party === number)?.name ?? `party ${number}`;
}

/** Return a clause that names the parties which are not known to have chosen the lattice generator. */
export function withoutLattice(overview) {
  const names = overview.status.without_lattice.map((number) => partyName(overview, number));
  return `${new Intl.ListFormat("en").format(names)} ${names.length > 1 ? "have" : "has"} not chosen lattice`;
}

function withheld(overview, pool) {
  return h(
    "p.paused.warn",
    `${format.number(pool.withheld)} withheld: they come from the lattice generator, and ${withoutLattice(overview)}. `,
    "They return once every party sets ",
    h("code", 'generator = "lattice"'),
    ".",
  );
}

export function halt({ status }, may) {
  if (status.halted === null) return null;
  return h(
    "div.banner.bad",
    h(
      "div",
      h("strong", "This node has halted all jobs"),
      h("p", prose(status.halted)),
      h("p", "Stock in hand can still be used. Find the cause first: each new try is a chance for a cheater."),
    ),
    may.resume ? button("Resume…", "resume", null, null, may.connect) : h("p", "Resuming needs an admin token."),
  );
}

export function disk({ status: { disk } }) {
  if (disk.state === "ok") return null;
  return h(
    `div.banner.${disk.state === "full" ? "bad" : "warn"}`,
    h("div", h("strong", DISK_TITLES[disk.state]), h("p", prose(disk.detail))),
  );
}

/** Return the most serious problem, as [tone, title, note]. */
function health({ pools, status, trouble }, may) {
  const names = (some) => some.map(format.poolName).join(", ");
  const low = pools.filter(isLow);
  const ending = pools.filter((pool) => !pool.refill && !pool.coming && (pool.seconds_left ?? Infinity) < SOON_SECONDS);
  const withoutWorkers = [status, ...status.peers].filter((party) => !party.workers);
  const lowOnDisk = status.peers.filter((peer) => peer.disk_low);
  const space = `${format.megabytes(status.disk.free_bytes)} free, too little to make stock`;
  if (!may.connect) return ["warn", "Unknown", "The node does not answer"];
  if (status.halted !== null) return ["bad", "Halted", "No jobs are accepted"];
  if (status.disk.state === "full") return ["bad", "Disk full", space];
  if (status.peers.some((peer) => !peer.connected)) return ["bad", "Party down", "No stock can be made or reserved"];
  if (status.disk.state === "low") return ["warn", "Disk low", space];
  if (lowOnDisk.length) return ["warn", "Held up", `No disk space at ${lowOnDisk.map((peer) => peer.name).join(", ")}`];
  if (trouble) return ["warn", "Held up", prose(trouble)];
  if (pools.some((pool) => pool.withheld)) return ["warn", "Stock withheld", "Not every party has chosen lattice"];
  if (ending.length) return ["warn", "Running out", `No refill for ${names(ending)}`];
  if (low.length) return ["warn", "Low stock", `Refilling ${names(low)}`];
  if (withoutWorkers.length) return ["info", "No workers", "To make stock, every party needs one"];
  return ["good", "Healthy", "Nothing needs your attention"];
}

export function summary(overview, may) {
  const { pools, jobs, status } = overview;
  const down = status.peers.filter((peer) => !peer.connected);
  const everyone = status.peers.length + 1;
  const [first] = pools.filter((pool) => pool.seconds_left !== null).sort((a, b) => a.seconds_left - b.seconds_left);
  const running = jobs.filter((job) => job.running_batches > 0);
  const speed = running.reduce((sum, job) => sum + (job.rate ?? 0), 0);
  const making = speed ? `Making ${format.rate(speed)}` : "Starting";

  const tile = (name, tone, value, note) => h(`div.tile.${tone}`, h("dt", name), h("dd.value", value), h("dd", note));
  return [
    tile("State", ...health(overview, may)),
    tile(
      "Stock lasts",
      "",
      first ? (first.available ? format.duration(first.seconds_left) : exhausted(first)) : "–",
      first ? `${format.poolName(first)}, if no more are made` : "None was used lately",
    ),
    tile("Active jobs", "", format.number(overview.active_jobs), running.length ? making : "Nothing is being made"),
    tile(
      "Parties connected",
      "",
      `${everyone - down.length} of ${everyone}`,
      down.length ? `Without ${down.map((peer) => peer.name).join(", ")}` : "All links are up",
    ),
  ];
}

export function pools(overview, may, cursor) {
  if (!overview.pools.length) {
    const how = may.order ? "Order some now" : "Someone with a jobs token can order some";
    return empty("No stock yet", `Computations spend triples that are made in advance. ${how}, or set a refill.`);
  }
  return overview.pools.map((pool) => {
    const [key, name, { refill }] = [format.poolKey(pool), format.poolName(pool), pool];
    let outlook = `None used in the last ${format.SPAN_NAMES[overview.span]}`;
    if (pool.seconds_left !== null) {
      const left = pool.available ? ["Lasts ", h("b", format.duration(pool.seconds_left))] : exhausted(pool);
      outlook = [left, ` at ${format.rate(pool.use_rate)}`];
    }
    const stronger = refill ? refill.available - pool.available : 0;
    const verb = refill ? "Edit" : "Set";
    return h(
      "article.pool",
      { "data-key": key, "aria-label": name },
      h(
        "header",
        h("h3", name),
        badge("", `${pool.security}-bit`),
        pool.insecure && badge("bad", "insecure"),
        pool.withheld > 0 && badge("warn", "withheld"),
        pool.available + stronger + pool.withheld === 0 ? badge("bad", "empty") : isLow(pool) && badge("warn", "low"),
      ),
      h("div.figures", h("p.level", h("b", format.number(pool.available)), " available"), h("p.outlook", outlook)),
      h(
        "p.detail",
        `${format.number(pool.reserved)} reserved · ${format.number(pool.consumed)} used`,
        pool.coming > 0 && ` · ${format.number(pool.coming)} on order`,
        stronger > 0 && ` · ${format.number(stronger)} in stronger pools`,
      ),
      pool.withheld > 0 && withheld(overview, pool),
      refill?.waiting && h("p.paused.warn", prose(`the refill is ${refill.waiting}`)),
      chart(pool, overview, cursor?.pool === key ? cursor.at : null),
      h(
        "footer",
        refill
          ? h("p", ["low", "target"].map((mark) => h(`span.legend.${mark}`, `${mark} ${format.number(refill[mark])}`)))
          : h("p", "No refill"),
        may.order && button(`${verb} refill`, "refill", key, `${verb} refill of ${name}`, may.connect),
      ),
    );
  });
}

function pace(job, now) {
  if (!isActive(job)) return [job.rate && format.rate(job.rate), format.ago(now - format.timestamp(job.ended_at))];
  if (job.start_at && format.timestamp(job.start_at) > now) {
    return [`starts ${format.clock(format.timestamp(job.start_at), { day: true })}`];
  }
  if (job.waiting) return [];
  return job.rate ? [format.rate(job.rate), `${format.duration(job.seconds_left)} left`] : ["starting"];
}

export function jobs(overview, may) {
  if (!overview.jobs.length) return empty("No jobs yet", "A job makes stock together with all the other parties.");
  const unlisted = overview.active_jobs - overview.jobs.filter(isActive).length;
  const rows = overview.jobs.map((job) => {
    const what = `${format.number(job.count)} ${format.poolName(job)}`;
    const percent = job.state === "succeeded" ? 100 : Math.min(Math.floor(100 * job.progress), 100);
    const scheduled = isActive(job) && job.start_at && format.timestamp(job.start_at) > overview.at;
    const origin = `from ${partyName(overview, job.origin)}`;
    const generator = job.generator && `${job.generator} generator`;
    const facts = [job.label && what, generator, origin, job.priority && `priority ${job.priority}`];
    return h(
      "li.job",
      { "data-key": job.id },
      h(
        "div.what",
        h("h3", h("bdi", job.label || what)),
        h("p.detail", facts.filter(Boolean).join(" · "), " · ", h("code.id", { title: job.id }, job.id)),
      ),
      h(
        "div.progress",
        h("progress", { max: 100, value: percent, class: job.state, "aria-label": `Progress of ${what}` }),
        h("p.detail", [`${percent}%`, ...pace(job, overview.at)].filter(Boolean).join(" · ")),
      ),
      h("div.state", badge(TONES[job.state] ?? "", scheduled ? "scheduled" : job.state)),
      h("div.act", isActive(job) && may.order && button("Cancel", "cancel", job.id, `Cancel ${what}`, may.connect)),
      job.state === "failed" && h("p.note.bad", prose(job.error.detail)),
      job.waiting && !scheduled && h("p.note", prose(job.waiting)),
    );
  });
  return [
    h("ul", rows),
    unlisted > 0 && h("p.more", `${format.plural(unlisted, "more active job")}: see `, h("code", "triplemint jobs list")),
  ];
}

export function parties({ party, status }) {
  const { workers: slots, generator } = status;
  const own = { ...party, connected: true, workers: slots, generator, disk_low: status.disk.state !== "ok" };
  const rows = [own, ...status.peers].sort((a, b) => a.party - b.party).map((one) =>
    h(
      "li.party",
      { "data-key": one.party },
      h("span.number", one.party),
      h(
        "div.what",
        h("h3", h("bdi", one.name)),
        h("p.detail", one.connected ? presence(one) : absence(one)),
      ),
      one === own ? badge("", "this node") : one.connected ? badge("good", "connected") : badge("bad", "unreachable"),
    ),
  );
  return h("ul", rows);
}

const presence = (one) => [
  workers(one.workers),
  one.generator === "lattice" && " · has chosen lattice",
  one.disk_low && " · disk low",
];
const absence = (peer) => (peer.problem ? prose(peer.problem) : ["Try ", h("code", "triplemint doctor")]);
const workers = (count) => (count ? format.plural(count, "worker") : "No workers");

export function incidents(overview) {
  const all = overview.status.incidents;
  if (!all.length) return empty("No incidents", "No party has dropped a batch while it was being checked.");
  const item = (incident) =>
    h(
      "li.incident",
      h("h3", h("bdi", incident.name ?? "Party unknown")),
      h("span.detail", { title: format.clock(incident.at, { day: true }) }, format.ago(overview.at - incident.at)),
      h("p", prose(incident.detail)),
      incident.reported_by && h("p.detail", `Only on the word of ${partyName(overview, incident.reported_by)}`),
      incident.job && h("p.detail", "job ", h("code.id", { title: incident.job }, incident.job)),
    );
  const older = all.slice(INCIDENTS_SHOWN);
  return [
    h("ul", all.slice(0, INCIDENTS_SHOWN).map(item)),
    older.length > 0 && h("details", h("summary.more", `${older.length} earlier`), h("ul", older.map(item))),
  ];
}
