// Storing what a job needs, and submitting it. A second try after a lost reply makes the same request.

import { remove, upload } from "../common/api.js";
import { byId } from "../common/dom.js";
import { runJob } from "../common/jobs.js";
import { readAlgorithm } from "./algorithm.js";
import { oneSided } from "./budgets.js";
import { checkCertifiable } from "./promises.js";
import { readSpec } from "./question.js";

/** What this page has uploaded for a job that is not known to have been refused: { path, parts, id }. */
const uploads = [];

const areSame = (one, other) => Object.keys({ ...one, ...other }).every((name) => one[name] === other[name]);

async function store(path, parts) {
  const earlier = uploads.find((each) => each.path === path && areSame(each.parts, parts));
  if (earlier) return earlier.id;
  const { id } = await upload(path, parts);
  uploads.push({ path, parts, id });
  return id;
}

async function storePolicy(file) {
  try {
    return await store("/v1/policies", { file });
  } catch (error) {
    if (error.staleFile) byId("policy").value = "";
    throw error.passing ? error : Object.assign(error, { field: "policy", column: null });
  }
}

function canonical(spec) {
  const sorted = (_, value) =>
    value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort()) : value;
  return JSON.stringify({ ...spec, constraints: oneSided(spec.constraints) }, sorted);
}

/** `problem` is the stored one that the form was filled from. `onSending` hears that a job may come to exist. */
export async function submit({ source, specFile, problem }, onSending) {
  const spec = specFile ? null : readSpec();
  const { policyFile, ...request } = await readAlgorithm();
  if (spec && source.dataset) checkCertifiable(spec, request.options);
  const isStored =
    spec && problem && !source.model?.transitions && canonical(spec) === canonical(problem.spec);
  const before = uploads.length;
  try {
    if (policyFile) request.policy_id = await storePolicy(policyFile);
    request.problem_id = isStored
      ? problem.id
      : await store("/v1/problems", { spec: specFile ?? JSON.stringify(spec), ...source.model });
    onSending();
    await runJob({ ...request, dataset_id: source.dataset?.id });
  } catch (error) {
    // A refused job leaves nothing behind.
    if (!error.passing)
      await Promise.allSettled(uploads.splice(before).map(({ path, id }) => remove(`${path}/${id}`)));
    throw error;
  }
}
