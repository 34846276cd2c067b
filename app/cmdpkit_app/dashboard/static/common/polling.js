// Keeping a page current: it rests in a hidden tab, and outlasts a service that goes away.

import { ApiError } from "./api.js";
import { byId } from "./dom.js";

const RETRY_MS = 2000;
export const IDLE_MS = 3000;

const failing = new Set();

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

async function visible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

/** Call `refresh` again and again. It returns the milliseconds to wait, or nothing when it is done. */
export async function poll(refresh) {
  for (;;) {
    let pause = RETRY_MS;
    try {
      pause = await refresh();
      // A call that failed while the service was away is old news once it is back.
      if (failing.delete(refresh)) byId("failure").hidden = true;
    } catch (error) {
      if (!(error instanceof ApiError && error.passing)) throw error;
      failing.add(refresh);
    }
    byId("disconnected").hidden = failing.size === 0;
    if (pause == null) return;
    await sleep(pause);
    await visible();
  }
}

/** What `read` gives, once the service lets it succeed. */
export async function patiently(read) {
  let result;
  await poll(async () => void (result = await read()));
  return result;
}
