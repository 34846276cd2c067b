// The public HTTP API. The session's cookie authorises each call.

import { withRoot } from "./root.js";

export class ApiError extends Error {
  constructor(status, { detail, field }) {
    super(detail);
    Object.assign(this, { status, field });
  }

  /** Whether the same call may work later. Status 0 means that nothing answered. */
  get passing() {
    return [0, 502, 503, 504].includes(this.status);
  }
}

export function address(path, query = {}) {
  const search = new URLSearchParams(
    Object.entries(query).filter(([, value]) => value != null && value !== ""),
  );
  return search.size ? `${path}?${search}` : path;
}

async function call(url, init) {
  let reply, text;
  try {
    reply = await fetch(withRoot(url), init);
    text = await reply.text();
  } catch {
    throw new ApiError(0, {
      detail: "The service is not answering. Check that it is running, then try again.",
    });
  }
  const body = text && reply.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : null;
  if (reply.ok) return body;
  throw new ApiError(reply.status, body ?? { detail: `The service answered with status ${reply.status}.` });
}

export const get = (path, query, headers) => call(address(path, query), { headers });
export const remove = (path) => call(path, { method: "DELETE", keepalive: true });

/** Null if there is no such thing. */
export const find = (path) =>
  get(path).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

export const post = (path, body, headers) =>
  call(path, {
    method: "POST",
    headers: { ...(body && { "Content-Type": "application/json" }), ...headers },
    body: body && JSON.stringify(body),
  });

export function upload(path, parts) {
  const body = new FormData();
  for (const [name, value] of Object.entries(parts)) if (value) body.append(name, value);
  return call(path, { method: "POST", body });
}
