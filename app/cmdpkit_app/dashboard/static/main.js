// Every page starts here: sign in if need be, then hand over to the page's own module.

import { ApiError } from "./common/api.js";
import { byId } from "./common/dom.js";
import { askForKey, signIn } from "./common/session.js";

window.addEventListener("unhandledrejection", (event) => {
  const error = event.reason;
  if (error instanceof ApiError) event.preventDefault();
  if (error.status === 401) return askForKey();
  Object.assign(byId("failure"), { hidden: false, textContent: error.message });
});

async function start() {
  if (!(await signIn())) return;
  const page = await import(`./${document.body.dataset.page}/page.js`);
  byId("page").hidden = byId("sign-out").hidden = false;
  await page.start();
}

start();
