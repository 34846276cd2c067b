// The choice of algorithm, and a form for its options that is drawn from the API's own schema.

import { get } from "../common/api.js";
import { byId, el, fill } from "../common/dom.js";
import { field, FieldError, offer } from "../common/forms.js";
import { numberInput, optionalNumberIn, typed } from "../common/numbers.js";
import { patiently } from "../common/polling.js";
import { LENGTH_PROMISES, readLengths, setLengths } from "./promises.js";

const FRONTIER = ["frontier", "Show what each budget buys"];
const EVALUATE = ["evaluate", "Judge a policy that I have"];
const FOR_FEATURES = [["policy-tree", "Learn and certify rules"], FRONTIER, EVALUATE];
const FOR_STATES = [
  ["adaptive-dpdl", "Learn and certify a policy"],
  ["dpdl", "Learn at one fixed ψ"],
  FRONTIER,
  EVALUATE,
];
const FOR_A_MODEL = [
  ["plan", "Find the exact optimum"],
  FRONTIER,
  ["uopt-rpgpd", "Learn online"],
  ["opt-primal-dual", "Learn online, by the baseline"],
  EVALUATE,
];
// These mean the same to each algorithm that has them, so they outlast a change of algorithm.
const SHARED = ["confidence", "basis", "deterministic", "max_rules", "seed"];

const select = byId("algorithm");
/** The text of each option's field, or the value that an earlier job had. */
const answers = new Map();
let wanted; // The algorithm that the user or an earlier job chose.
let hasLog, schemas;
let readers = Promise.resolve([]);

const keyOf = (algorithm, name) => (SHARED.includes(name) ? name : `${algorithm}.${name}`);

/** A control for one option, or null for a kind that a single field cannot hold. Left empty, it means the default. */
function control(path, schema, answer) {
  const kind = schema.anyOf?.[0] ?? schema;
  const placeholder = schema.default == null ? "automatic" : String(schema.default);
  const text =
    answer == null || answer === schema.default
      ? ""
      : typeof answer === "number"
        ? typed(answer)
        : String(answer);
  const values = kind.type === "boolean" ? [true, false] : kind.enum;
  if (values) {
    const choice = offer(
      el("select"),
      [["", `${placeholder} (default)`], ...values.map((value) => [String(value)])],
      text,
    );
    return [choice, () => values[choice.selectedIndex - 1]];
  }
  if (!["number", "integer", "string"].includes(kind.type)) return null;
  const input =
    kind.type === "string"
      ? el("input", { placeholder, value: text })
      : numberInput(null, null, { placeholder, value: text });
  return [input, () => (kind.type === "string" ? input.value || undefined : optionalNumberIn(input, path))];
}

async function optionsOf(algorithm) {
  const { components } = await (schemas ??= patiently(() => get("/openapi.json")));
  const resolve = (reference) => components.schemas[reference.split("/").at(-1)];
  const { options, seed } = resolve(
    components.schemas.JobRequest.discriminator.mapping[algorithm],
  ).properties;
  // An algorithm with two methods lists the one for a model first.
  const own = options.anyOf?.[Number(hasLog)] ?? options;
  return Object.entries({ ...resolve(own.$ref).properties, seed }).filter(
    ([name]) => !LENGTH_PROMISES.includes(name),
  );
}

/** Gives each option's name, and the function that reads it. */
async function drawOptions(algorithm) {
  const fields = (await optionsOf(algorithm)).flatMap(([name, schema]) => {
    const [path, key] = [name === "seed" ? name : `options.${name}`, keyOf(algorithm, name)];
    const [input, read] = control(path, schema, answers.get(key)) ?? [];
    input?.addEventListener("input", () => answers.set(key, input.value));
    return input
      ? [{ name, read, input, node: field(path, name, input, schema.description?.replaceAll("`", "")) }]
      : [];
  });
  if (algorithm === select.value) {
    fill(
      byId("options"),
      fields.map(({ node }) => node),
    );
    // An option that is set is never out of sight.
    byId("more").open ||= fields.some(({ input }) => input.value !== "");
  }
  return fields;
}

function showOptions() {
  byId("policy-fields").hidden = select.value !== "evaluate";
  fill(byId("options"));
  readers = byId("more").open || answers.size > 0 ? drawOptions(select.value) : Promise.resolve([]);
}

export function showAlgorithms({ dataset, hasFeatures }) {
  hasLog = dataset != null;
  const choices = hasFeatures ? FOR_FEATURES : hasLog ? FOR_STATES : FOR_A_MODEL;
  offer(
    select,
    choices.map(([name, purpose]) => [name, `${purpose} (${name})`]),
    wanted ?? null,
  );
  select.onchange = () => showOptions((wanted = select.value));
  byId("more").ontoggle = () => byId("options").children.length || showOptions();
  showOptions();
}

export function loadAlgorithm({ algorithm, options, seed }) {
  wanted = algorithm;
  for (const [name, value] of Object.entries({ ...options, seed }))
    answers.set(keyOf(algorithm, name), value);
  setLengths(options);
}

function readPolicy() {
  if (select.value !== "evaluate") return {};
  const [policy_id, [policyFile]] = [byId("stored-policy").value, byId("policy").files];
  if (policy_id) return { policy_id };
  if (!policyFile) throw new FieldError("policy", "Choose the policy's file.");
  return { policyFile };
}

export async function readAlgorithm() {
  const fields = await readers;
  const { seed, ...options } = Object.fromEntries(fields.map(({ name, read }) => [name, read()]));
  return {
    algorithm: select.value,
    options: { ...options, ...(hasLog && readLengths()) },
    seed,
    ...readPolicy(),
  };
}
