// Every page starts here: sign in if need be, then hand over to the page's own module.

import { ApiError } from "./common/api.js";
import { byId, fill } from "./common/dom.js";
import { signIn } from "./common/session.js";

window.addEventListener("unhandledrejection", (event) => {
  if (event.reason instanceof ApiError) event.preventDefault();
  Object.assign(byId("failure"), { hidden: false, textContent: event.reason.message });
  for (const waiting of document.querySelectorAll(".loading")) fill(waiting, "This could not be loaded.");
});

async function start() {
  const page = await import(`./${document.body.dataset.page}/page.js`);
  if (await signIn()) await page.start();
}

start();
