// Trading a key for the HttpOnly cookie. The key itself is never kept.

import { post, remove } from "./api.js";
import { byId } from "./dom.js";
import { FieldError, onSubmit, showError } from "./forms.js";

async function openSession(key) {
  const refusal = new FieldError("key", "That key is wrong, or it has been revoked.");
  // fetch cannot put anything else in a header.
  if (!/^[ -~]+$/.test(key)) throw refusal;
  try {
    await post("/v1/session", null, { Authorization: `Bearer ${key}` });
  } catch (error) {
    throw error.status === 401 ? refusal : error;
  }
}

export function askForKey() {
  byId("page").hidden = byId("sign-out").hidden = true;
  byId("sign-in").hidden = false;
  byId("key").focus();
}

const keyInLink = () => new URLSearchParams(location.hash.slice(1)).get("key");

/** Whether the page can go on. If not, the form is shown, and it reloads the page once the key is right. */
export async function signIn() {
  onSubmit(byId("sign-in"), () => openSession(byId("key").value.trim()).then(() => location.reload()));
  byId("sign-out").addEventListener("click", () => remove("/v1/session").then(() => location.reload()));
  // A link pasted over an open page changes only the fragment, which loads nothing.
  window.addEventListener("hashchange", () => keyInLink() && location.reload());

  const key = keyInLink();
  try {
    if (key) {
      history.replaceState(null, "", location.pathname + location.search);
      await openSession(key);
    }
    if (key || "hasCredentials" in document.body.dataset) return true;
    askForKey();
  } catch (error) {
    askForKey();
    showError(byId("sign-in"), error);
  }
  return false;
}
