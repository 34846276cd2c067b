// Trading a key for the HttpOnly cookie, and leaving nothing on show once the session ends.

import { holdCalls, send } from "./api.js";
import { byId, fill } from "./dom.js";
import { FieldError, onSubmit, showError } from "./forms.js";
import { sleep } from "./polling.js";
import { withRoot } from "./root.js";

// Set from the press of Sign out until the service has ended the session. Every tab hears of it.
const SIGNING_OUT = `cmdpkit signing out of ${withRoot("/")}`;
const RETRY_MS = 2000;

let resume; // Set while the form is on show.
let keepsWork = false;

/** The page holds unsent work, so an ended session only hides it, and a new one brings it back. */
export const keepWork = () => (keepsWork = true);

async function openSession(key) {
  const refusal = new FieldError("key", "That key is wrong, or it has been revoked.");
  // fetch cannot put anything else in a header.
  if (!/^[ -~]+$/.test(key)) throw refusal;
  try {
    await send("/v1/session", { method: "POST", headers: { Authorization: `Bearer ${key}` } });
  } catch (error) {
    throw error.status === 401 ? refusal : error;
  }
  localStorage.removeItem(SIGNING_OUT);
}

function showForm(shown) {
  byId("page").hidden = byId("sign-out").hidden = shown;
  byId("sign-in").hidden = !shown;
  for (const notice of byId("notices").children) notice.hidden = true;
  if (shown) byId("key").focus();
}

function askForKey() {
  if (!keepsWork) {
    fill(byId("page"));
    document.title = "Sign in · cmdpkit";
  }
  if (!resume) holdCalls(new Promise((resolve) => (resume = resolve)));
  showForm(true);
}

async function takeKey(key) {
  await openSession(key);
  if (!keepsWork) return location.reload();
  byId("sign-in").reset();
  showForm(false);
  resume = resume?.();
}

/** Only the service can take its cookie back, so this goes on until it answers. */
async function signOut() {
  keepsWork = false;
  localStorage.setItem(SIGNING_OUT, Date.now());
  askForKey();
  while (localStorage.getItem(SIGNING_OUT)) {
    try {
      await send("/v1/session", { method: "DELETE", signal: AbortSignal.timeout(2 * RETRY_MS) });
    } catch (error) {
      if (error.status !== 401) {
        byId("still-open").hidden = false;
        await sleep(RETRY_MS);
        continue;
      }
    }
    localStorage.removeItem(SIGNING_OUT);
  }
  byId("still-open").hidden = true;
}

function keyInLink() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (key) history.replaceState(null, "", location.pathname + location.search);
  return key;
}

function listen() {
  onSubmit(byId("sign-in"), () => takeKey(byId("key").value.trim()));
  byId("sign-out").addEventListener("click", signOut);
  window.addEventListener("session-ended", askForKey);
  window.addEventListener("storage", ({ key, newValue }) => key === SIGNING_OUT && newValue && askForKey());
  // A link pasted over an open page changes only the fragment, which loads nothing.
  window.addEventListener("hashchange", () => {
    const key = keyInLink();
    if (key) takeKey(key).catch(refuse);
  });
  // A page that Back brings out of the browser's memory would show what may since have been withdrawn.
  window.addEventListener("pagehide", () => (byId("page").hidden = true));
  window.addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
}

function refuse(error) {
  askForKey();
  showError(byId("sign-in"), error);
}

/** Whether the page can go on. If not, the form is shown, and it reloads the page once the key is right. */
export async function signIn() {
  listen();
  const key = keyInLink();
  if (key) await openSession(key).catch(refuse);
  else if (localStorage.getItem(SIGNING_OUT)) signOut();
  else if (!("hasCredentials" in document.body.dataset)) askForKey();
  if (!resume) showForm(false);
  return !resume;
}
