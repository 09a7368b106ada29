// What each part of the page shows of the node's overview. A button names its action, which app.js carries out.

import { chart } from "./chart.js";
import { h } from "./dom.js";
import * as say from "./words.js";

const INCIDENTS_SHOWN = 5;
const SOON_SECONDS = 3600;
const TONES = { running: "info", succeeded: "good", failed: "bad" };
const DISK_TITLES = { low: "Jobs are paused for lack of disk space", full: "This node cannot write to its disk" };

const badge = (tone, text) => h(`span.badge.${tone}`, text);
const empty = (title, text) => h("div.empty", h("strong", title), h("p", text));
const isLow = (pool) => pool.refill !== null && pool.refill.available < pool.refill.low;
const isActive = (job) => job.ended_at === null;

/** The node puts commands between backticks. */
export function prose(text) {
  const parts = say.sentence(text).split(/`(triplemint [^`]*)`/);
  return parts.map((part, position) => (position % 2 ? h("code", part) : part));
}

function button(text, action, subject, label, enabled) {
  const attributes = { "data-action": action, "data-subject": subject, "aria-label": label, disabled: !enabled };
  return h("button.small", { type: "button", ...attributes }, text);
}

function partyName({ party, status }, number) {
  return [party, ...status.peers].find((one) => one.party === number)?.name ?? `party ${number}`;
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
    may.resume ? button("Resume…", "resume", null, null, may.reach) : h("p", "Resuming needs an admin token."),
  );
}

export function disk({ status: { disk } }) {
  if (disk.state === "ok") return null;
  return h(
    `div.banner.${disk.state === "full" ? "bad" : "warn"}`,
    h("div", h("strong", DISK_TITLES[disk.state]), h("p", prose(disk.detail))),
  );
}

/** The gravest thing that is wrong, as a tone, a word and a note. */
function health({ pools, status, trouble }, may) {
  const names = (some) => some.map(say.poolName).join(", ");
  const low = pools.filter(isLow);
  const ending = pools.filter((pool) => !pool.refill && !pool.coming && (pool.seconds_left ?? Infinity) < SOON_SECONDS);
  const unstaffed = [status, ...status.peers].filter((party) => !party.workers);
  const cramped = status.peers.filter((peer) => peer.disk_low);
  const space = `${say.megabytes(status.disk.free_bytes)} free, too little to make stock`;
  if (!may.reach) return ["warn", "Unknown", "The node does not answer"];
  if (status.halted !== null) return ["bad", "Halted", "No jobs are accepted"];
  if (status.disk.state === "full") return ["bad", "Disk full", space];
  if (status.peers.some((peer) => !peer.connected)) return ["bad", "Party down", "No stock can be made or reserved"];
  if (status.disk.state === "low") return ["warn", "Disk low", space];
  if (cramped.length) return ["warn", "Held up", `No disk space at ${cramped.map((peer) => peer.name).join(", ")}`];
  if (trouble) return ["warn", "Held up", prose(trouble)];
  if (ending.length) return ["warn", "Running out", `No refill for ${names(ending)}`];
  if (low.length) return ["warn", "Low stock", `Refilling ${names(low)}`];
  if (unstaffed.length) return ["info", "No workers", "To make stock, every party needs one"];
  return ["good", "Healthy", "Nothing needs your attention"];
}

export function summary(overview, may) {
  const { pools, jobs, status } = overview;
  const down = status.peers.filter((peer) => !peer.connected);
  const everyone = status.peers.length + 1;
  const [first] = pools.filter((pool) => pool.seconds_left !== null).sort((a, b) => a.seconds_left - b.seconds_left);
  const running = jobs.filter((job) => job.running_batches > 0);
  const speed = running.reduce((sum, job) => sum + (job.rate ?? 0), 0);
  const making = speed ? `Making ${say.rate(speed)}` : "Starting";

  const tile = (name, tone, value, note) => h(`div.tile.${tone}`, h("dt", name), h("dd.value", value), h("dd", note));
  return [
    tile("State", ...health(overview, may)),
    tile(
      "Stock lasts",
      "",
      first ? (first.available ? say.duration(first.seconds_left) : "Used up") : "–",
      first ? `${say.poolName(first)}, if no more are made` : "None was used lately",
    ),
    tile("Active jobs", "", say.number(overview.active_jobs), running.length ? making : "Nothing is being made"),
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
    const [key, name, { refill }] = [say.poolKey(pool), say.poolName(pool), pool];
    let outlook = `None used in the last ${say.SPAN_NAMES[overview.span]}`;
    if (pool.seconds_left !== null) {
      const left = pool.available ? ["Lasts ", h("b", say.duration(pool.seconds_left))] : "Used up";
      outlook = [left, ` at ${say.rate(pool.use_rate)}`];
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
        pool.available + stronger === 0 ? badge("bad", "empty") : isLow(pool) && badge("warn", "low"),
      ),
      h("div.figures", h("p.level", h("b", say.number(pool.available)), " available"), h("p.outlook", outlook)),
      h(
        "p.detail",
        `${say.number(pool.reserved)} reserved · ${say.number(pool.consumed)} used`,
        pool.coming > 0 && ` · ${say.number(pool.coming)} on order`,
        stronger > 0 && ` · ${say.number(stronger)} in stronger pools`,
      ),
      refill?.waiting && h("p.paused.warn", prose(`the refill is ${refill.waiting}`)),
      chart(pool, overview, cursor?.pool === key ? cursor.at : null),
      h(
        "footer",
        refill
          ? h("p", ["low", "target"].map((mark) => h(`span.legend.${mark}`, `${mark} ${say.number(refill[mark])}`)))
          : h("p", "No refill"),
        may.order && button(`${verb} refill`, "refill", key, `${verb} refill of ${name}`, may.reach),
      ),
    );
  });
}

function pace(job, now) {
  if (!isActive(job)) return [job.rate && say.rate(job.rate), say.ago(now - say.timestamp(job.ended_at))];
  if (job.start_at && say.timestamp(job.start_at) > now) {
    return [`starts ${say.clock(say.timestamp(job.start_at), { day: true })}`];
  }
  if (job.waiting) return [];
  return job.rate ? [say.rate(job.rate), `${say.duration(job.seconds_left)} left`] : ["starting"];
}

export function jobs(overview, may) {
  if (!overview.jobs.length) return empty("No jobs yet", "A job makes stock together with all the other parties.");
  const unlisted = overview.active_jobs - overview.jobs.filter(isActive).length;
  const rows = overview.jobs.map((job) => {
    const what = `${say.number(job.count)} ${say.poolName(job)}`;
    const percent = job.state === "succeeded" ? 100 : Math.min(Math.floor(100 * job.progress), 100);
    const scheduled = isActive(job) && job.start_at && say.timestamp(job.start_at) > overview.at;
    const origin = `from ${partyName(overview, job.origin)}`;
    const facts = [job.label && what, origin, job.priority && `priority ${job.priority}`];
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
      h("div.act", isActive(job) && may.order && button("Cancel", "cancel", job.id, `Cancel ${what}`, may.reach)),
      job.state === "failed" && h("p.note.bad", prose(job.error.detail)),
      job.waiting && !scheduled && h("p.note", prose(job.waiting)),
    );
  });
  return [
    h("ul", rows),
    unlisted > 0 && h("p.more", `${say.plural(unlisted, "more active job")}: see `, h("code", "triplemint jobs list")),
  ];
}

export function parties({ party, status }) {
  const own = { ...party, connected: true, workers: status.workers, disk_low: status.disk.state !== "ok" };
  const rows = [own, ...status.peers].sort((a, b) => a.party - b.party).map((one) =>
    h(
      "li.party",
      { "data-key": one.party },
      h("span.number", one.party),
      h(
        "div.what",
        h("h3", h("bdi", one.name)),
        h("p.detail", one.connected ? [workers(one.workers), one.disk_low && " · disk low"] : absence(one)),
      ),
      one === own ? badge("", "this node") : one.connected ? badge("good", "connected") : badge("bad", "unreachable"),
    ),
  );
  return h("ul", rows);
}

const absence = (peer) => (peer.problem ? prose(peer.problem) : ["Try ", h("code", "triplemint doctor")]);
const workers = (count) => (count ? say.plural(count, "worker") : "No workers");

export function incidents(overview) {
  const all = overview.status.incidents;
  if (!all.length) return empty("No incidents", "No party has dropped a batch while it was being checked.");
  const item = (incident) =>
    h(
      "li.incident",
      h("h3", h("bdi", incident.name ?? "Party unknown")),
      h("span.detail", { title: say.clock(incident.at, { day: true }) }, say.ago(overview.at - incident.at)),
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
