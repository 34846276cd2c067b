// The public HTTP API. The session's cookie authorises each call.

import { withRoot } from "./root.js";

const SLOW_MS = 5000;
const GIVE_UP_MS = 120_000;

export class ApiError extends Error {
  constructor(status, { detail, field, column }) {
    super(detail);
    Object.assign(this, { status, field, column });
  }

  /** Whether the same call may work later, or may have worked unseen. Status 0 means that nothing answered. */
  get passing() {
    return this.status === 0 || (this.status >= 500 && this.status !== 507);
  }
}

export function address(path, query = {}) {
  const search = new URLSearchParams(
    Object.entries(query).filter(([, value]) => value != null && value !== ""),
  );
  return search.size ? `${path}?${search}` : path;
}

const overdue = new Set();
// Replies are kept here and not in the browser's cache, where they would outlast the session.
const lastReplies = new Map();
let signedIn;

/** Report a call that takes too long, until the returned function is called. A write may just be large. */
function watch({ method }) {
  const show = () => (document.getElementById("hung").hidden = overdue.size === 0);
  const check = method ? () => send("/healthz").catch(() => {}) : () => show(overdue.add(timer));
  const timer = setInterval(check, SLOW_MS);
  return () => {
    clearInterval(timer);
    show(overdue.delete(timer));
  };
}

/** One call, whether or not anyone is signed in. */
export async function send(url, init = {}) {
  const last = !init.method && lastReplies.get(url);
  const headers = { ...init.headers, ...(last && { "If-None-Match": last.tag }) };
  const signal = init.method ? null : AbortSignal.timeout(GIVE_UP_MS);
  const stopWatching = watch(init);
  let reply, text;
  try {
    reply = await fetch(withRoot(url), { signal, ...init, headers });
    text = await reply.text();
  } catch {
    throw new ApiError(0, {
      detail: "The service is not answering. Check that it is running, then try again.",
    });
  } finally {
    stopWatching();
  }
  if (reply.status === 304) return last.body;
  const body = text && reply.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : null;
  if (!reply.ok)
    throw new ApiError(reply.status, body ?? { detail: `The service answered with status ${reply.status}.` });
  if (reply.headers.has("ETag")) lastReplies.set(url, { tag: reply.headers.get("ETag"), body });
  return body;
}

/** No call is made and no reply is handed on until this promise is kept. */
export function holdCalls(until) {
  signedIn = until;
  lastReplies.clear();
}

/** A call that finds the session ended waits for the next one, and is then made again. */
async function call(url, init) {
  for (;;) {
    await signedIn;
    try {
      const body = await send(url, init);
      await signedIn;
      return body;
    } catch (error) {
      if (error.status !== 401) throw error;
      window.dispatchEvent(new Event("session-ended"));
    }
  }
}

export const get = (path, query, headers) => call(address(path, query), { headers });
export const remove = (path) => call(path, { method: "DELETE", keepalive: true });

/** Null if there is no such thing. The service answers 422 to what cannot be an id. */
export const find = (...request) =>
  get(...request).catch((error) => ([404, 422].includes(error.status) ? null : Promise.reject(error)));

/** Null if the service declines, for a part that a page can do without. */
export const getIfOffered = (...request) =>
  get(...request).catch((error) => (error.passing ? Promise.reject(error) : null));

export const post = (path, body, headers) =>
  call(path, {
    method: "POST",
    headers: { ...(body && { "Content-Type": "application/json" }), ...headers },
    body: body && JSON.stringify(body),
  });

/** A browser refuses to send a file that has changed since it was chosen, and does not say why. */
async function checkUnchanged(file, field) {
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    const detail = `${file.name} has changed since you chose it. Choose it again. Your answers are kept.`;
    throw Object.assign(new ApiError(422, { detail, field }), { staleFile: file });
  }
}

/** A part is a text, a file or a list of files. */
export async function upload(path, parts) {
  const body = new FormData();
  for (const [name, values] of Object.entries(parts)) {
    for (const value of [values].flat().filter(Boolean)) {
      if (value instanceof File) await checkUnchanged(value, name);
      body.append(name, value);
    }
  }
  return call(path, { method: "POST", body });
}
