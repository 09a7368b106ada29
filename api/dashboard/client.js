// Calls to the node. The token stays in this tab, and travels only in a header.

const KEY = "triplemint.token.v1";
const TIMEOUT_MS = 15000;

/** A failed call. `status` is 0 if the node did not answer. */
export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

// A browser may refuse storage. The token then lasts until the page is loaded again.
function stored(action) {
  try {
    return action(sessionStorage);
  } catch {
    return null;
  }
}

let token = stored((storage) => storage.getItem(KEY));

export const hasToken = () => token !== null;

export function setToken(value) {
  token = value;
  stored((storage) => (value === null ? storage.removeItem(KEY) : storage.setItem(KEY, value)));
}

export async function call(method, path, { body, headers, bearer = token } = {}) {
  let response, answer;
  try {
    response = await fetch(`v1/${path}`, {
      method,
      headers: { Authorization: `Bearer ${bearer}`, ...(body && { "Content-Type": "application/json" }), ...headers },
      body: body && JSON.stringify(body),
      cache: "no-store",
      redirect: "error",
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    answer = response.status === 204 ? {} : await response.json();
  } catch {
    throw new Problem(0, "the node does not answer. Check that `triplemint serve` is running.");
  }
  if (response.ok) return answer;
  const detail = String(answer.detail ?? `status ${response.status}.`);
  // A hint on how to write the request is of no use to someone who filled in a form.
  throw new Problem(response.status, detail.replace(/ Hint: (\/docs|send Authorization).*/, ""));
}
