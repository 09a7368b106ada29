// The dialogs for changing something. Each resolves to a confirmation message, or to null if it was closed.

import { call, Problem } from "./client.js";
import { byId, h, show } from "./dom.js";
import { prose, withoutLattice } from "./panels.js";
import { number, poolName } from "./format.js";

/** Run `send` for a form, one at a time. A refusal is shown in the form, with what was typed still there. */
export async function attempt(form, send) {
  if (form.ariaBusy === "true") return;
  form.ariaBusy = "true";
  show(form.querySelector(".problem"));
  try {
    await send();
  } catch (problem) {
    if (!(problem instanceof Problem)) throw problem;
    show(form.querySelector(".problem"), prose(problem.message));
  } finally {
    form.ariaBusy = "false";
  }
}

/** Open a dialog. `prepare(fields, finishWith)` fills the form in, and returns its submit handler. */
function open(id, prepare) {
  const dialog = byId(id);
  const form = dialog.querySelector("form");
  form.reset();
  show(form.querySelector(".problem"));
  return new Promise((resolve) => {
    const finishWith = (send) => (event) => {
      event.preventDefault();
      attempt(form, async () => {
        resolve(await send());
        dialog.close();
      });
    };
    form.onsubmit = finishWith(prepare(form.elements, finishWith));
    form.querySelector("[data-close]").onclick = () => dialog.close();
    dialog.onclose = () => dialog.open || resolve(null);
    dialog.showModal();
  });
}

const setOptions = (select, words) => select.replaceChildren(...words.map((word) => h("option", word)));

/** Offer the generators of the chosen protocol. The first option names none, so that the node chooses. */
function offerGenerators(overview, fields) {
  const names = overview.generators[fields.protocol.value] ?? [];
  setOptions(fields.generator, names);
  fields.generator.prepend(h("option", { value: "" }, "automatic"));
  fields.generator.selectedIndex = 0;
  fields.generator.disabled = !names.length;
  const note = overview.status.without_lattice.length
    ? `Automatic means paillier, because ${withoutLattice(overview)}.`
    : "Every party has chosen lattice, so automatic means lattice up to 110 bits, and paillier above.";
  show(byId("generator-note"), note);
  byId("generator-note").hidden = !names.includes("lattice");
}

export const order = (overview) =>
  open("order", (fields) => {
    setOptions(fields.protocol, overview.protocols);
    fields.protocol.onchange = () => offerGenerators(overview, fields);
    offerGenerators(overview, fields);
    const keys = new Map();
    return async () => {
      const body = {
        count: fields.count.valueAsNumber,
        kind: fields.kind.value,
        protocol: fields.protocol.value,
        security: fields.security.valueAsNumber,
        ...(fields.generator.value && { generator: fields.generator.value }),
        ...(fields.label.value.trim() && { label: fields.label.value.trim() }),
        ...(fields.priority.value && { priority: fields.priority.valueAsNumber }),
        ...(fields.start.value && { start_at: new Date(fields.start.value).toISOString() }),
      };
      // If the answer is lost and the operator tries again, the node knows the order and does not place it twice.
      const text = JSON.stringify(body);
      if (!keys.has(text)) keys.set(text, crypto.getRandomValues(new Uint32Array(4)).join("-"));
      const job = await call("POST", "jobs", { body, headers: { "Idempotency-Key": keys.get(text) } });
      if (job.error) {
        keys.delete(text);
        throw new Problem(409, job.error.detail);
      }
      return `Ordered ${number(job.count)} ${poolName(job)}.`;
    };
  });

export const refill = (overview, pool) =>
  open("refill", (fields, finishWith) => {
    setOptions(fields.protocol, pool ? [pool.protocol] : overview.protocols);
    fields.protocol.disabled = fields.kind.disabled = Boolean(pool);
    if (pool) {
      for (const name of ["kind", "security"]) fields[name].value = pool[name];
      for (const mark of ["low", "target"]) fields[mark].value = pool.refill?.[mark] ?? "";
    }
    const path = () => `refills/${fields.protocol.value}/${fields.kind.value}`;
    fields.removal.hidden = !pool?.refill;
    fields.removal.onclick = finishWith(async () => {
      await call("DELETE", path());
      return "The refill was removed.";
    });
    return async () => {
      const body = Object.fromEntries(["low", "target", "security"].map((name) => [name, fields[name].valueAsNumber]));
      // The form has no field for these two, and must not reset them.
      await call("PUT", path(), { body: { ...body, insecure: pool?.insecure, priority: pool?.refill?.priority } });
      return "The refill was saved.";
    };
  });

const confirm = (title, text, yes, send) =>
  open("confirm", (fields) => {
    show(byId("confirm-title"), title);
    show(byId("confirm-text"), text);
    show(fields.yes, yes);
    return send;
  });

export const cancel = (job) =>
  confirm(
    `Cancel ${number(job.count)} ${poolName(job)}?`,
    "The job ends at every party. What it has made stays in stock.",
    "Cancel the job",
    async () => {
      const { state } = await call("DELETE", `jobs/${encodeURIComponent(job.id)}`);
      return state === "cancelled" ? "The job was cancelled." : `The job had already ${state}.`;
    },
  );

export const resume = () =>
  confirm(
    "Accept jobs again?",
    "Each try is a chance for a cheater. Resume only once you know why this node halted.",
    "Resume",
    async () => {
      await call("POST", "resume");
      return "This node accepts jobs again.";
    },
  );
