// The built-in examples, each one click from a running job.

import { get, post } from "../common/api.js";
import { byId, el, fill } from "../common/dom.js";
import { actionButton } from "../common/forms.js";
import { runJob } from "../common/jobs.js";
import { patiently } from "../common/polling.js";

function example({ name, title, description, algorithm }) {
  let request;
  const run = async () => runJob((request ??= await post(`/v1/examples/${name}`)));
  const button = actionButton("", "Run", run, { "aria-label": `Run: ${title}` });
  return el(
    "div.card.stack",
    el("h3", title),
    el("p", description),
    el("div.spread", button, el("span.hint", algorithm)),
  );
}

export async function showExamples() {
  const { items } = await patiently(() => get("/v1/examples"));
  fill(byId("examples"), items.map(example));
}
