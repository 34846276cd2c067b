// The choice of algorithm, and a form for its options that is drawn from the API's own schema.

import { get } from "../common/api.js";
import { byId, el, fill } from "../common/dom.js";
import { optionValue } from "../common/format.js";
import { field, FieldError, isBlank, numberIn, offer } from "../common/forms.js";

const EVALUATE = ["evaluate", "Judge a policy that I have"];
const FOR_A_LOG = [
  ["adaptive-dpdl", "Learn and certify a policy"],
  ["dpdl", "Learn at one fixed ψ"],
  EVALUATE,
];
const FOR_A_MODEL = [
  ["plan", "Find the exact optimum"],
  ["frontier", "Show what each budget buys"],
  ["uopt-rpgpd", "Learn online"],
  ["opt-primal-dual", "Learn online, by the baseline"],
  EVALUATE,
];

let schemas;
let readers = new Map();

/** A control for one option, or null for a kind that a single field cannot hold. Left empty, it means the default. */
function control(path, schema) {
  const kind = schema.anyOf?.[0] ?? schema;
  const placeholder = schema.default == null ? "automatic" : optionValue(schema.default);
  const values = kind.type === "boolean" ? [true, false] : kind.enum;
  if (values) {
    const select = offer(el("select"), [
      ["", `${placeholder} (default)`],
      ...values.map((value) => [String(value)]),
    ]);
    return [select, () => values[select.selectedIndex - 1]];
  }
  if (!["number", "integer", "string"].includes(kind.type)) return null;
  const input = el("input", { placeholder, type: kind.type === "string" ? "text" : "number", step: "any" });
  return [
    input,
    () => (isBlank(input) ? undefined : kind.type === "string" ? input.value : numberIn(input, path)),
  ];
}

async function showOptions() {
  byId("policy-field").hidden = byId("algorithm").value !== "evaluate";
  readers = new Map();
  fill(byId("options"));
  if (!byId("more").open) return;
  schemas ??= (await get("/openapi.json")).components.schemas;
  const resolve = (reference) => schemas[reference.split("/").at(-1)];
  const request = resolve(schemas.JobRequest.discriminator.mapping[byId("algorithm").value]).properties;
  const fields = Object.entries({ ...resolve(request.options.$ref).properties, seed: request.seed }).map(
    ([name, schema]) => {
      const path = name === "seed" ? name : `options.${name}`;
      const [input, read] = control(path, schema) ?? [];
      if (read) readers.set(name, read);
      return input && field(path, name, input, schema.description?.replaceAll("`", ""));
    },
  );
  fill(byId("options"), fields);
}

export function showAlgorithms({ dataset }) {
  const before = byId("algorithm").value;
  offer(
    byId("algorithm"),
    (dataset ? FOR_A_LOG : FOR_A_MODEL).map(([name, purpose]) => [name, `${purpose} (${name})`]),
  );
  byId("algorithm").onchange = showOptions;
  byId("more").ontoggle = () => readers.size || showOptions();
  if (byId("algorithm").value !== before) showOptions();
}

export function readAlgorithm() {
  const algorithm = byId("algorithm").value;
  const policyFile = algorithm === "evaluate" ? byId("policy").files[0] : undefined;
  if (algorithm === "evaluate" && !policyFile) throw new FieldError("policy", "Choose the policy's file.");
  const { seed, ...options } = Object.fromEntries([...readers].map(([name, read]) => [name, read()]));
  return { algorithm, options, seed, policyFile };
}
