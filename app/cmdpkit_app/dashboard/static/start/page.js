// From a file, or from what is stored, to a running job with no code.

import { find, get, remove, upload } from "../common/api.js";
import { byId, fill } from "../common/dom.js";
import { FieldError, onSubmit, showError } from "../common/forms.js";
import { inputsOf } from "../common/jobs.js";
import { patiently } from "../common/polling.js";
import { keepWork } from "../common/session.js";
import { TableStep } from "../upload/table-step.js";
import { loadAlgorithm, showAlgorithms } from "./algorithm.js";
import { showExamples } from "./examples.js";
import { forgetUnedited, loadSpec, showQuestion } from "./question.js";
import { INLINE_MODEL, logSource, modelSource, withStoredModel } from "./sources.js";
import { pick, showStored } from "./stored.js";
import { submit } from "./submit.js";

let tableStep;
let data; // The log or the model that the user gave.
let problem; // The stored problem that the form was filled from: its id, info and spec.
let specFile; // A problem's JSON file. It is sent as it is, in place of the form's answers.
let source; // What the question is asked of, which follows from those three.
let awaitsLog; // The earlier job read a log that is gone, so its model alone would be another question.
let unusedDataset; // Uploaded from this page, and not yet part of any job.
let revision = 0; // Rises when the data changes, which makes a reply on its way stale.

function showSource() {
  const hasStoredModel = problem?.info.transitions != null && !data?.model && !specFile;
  const isReady = data || (hasStoredModel && !tableStep.table && !awaitsLog);
  source = !isReady ? null : hasStoredModel ? withStoredModel(problem, data) : data;
  byId("try").hidden = Boolean(data || problem || specFile || tableStep.table);
  byId("needs-data").hidden = Boolean(!problem || source || tableStep.table);
  byId("spec").hidden = specFile != null;
  byId("spec-file").hidden = specFile == null;
  fill(byId("spec-name"), specFile?.name);
  byId("question").hidden = true;
  if (!source) return;
  showAlgorithms(source);
  showQuestion(source);
}

function discardUnused() {
  if (unusedDataset) remove(`/v1/datasets/${unusedDataset.id}`).catch(() => {});
  unusedDataset = null;
}

function useData(next) {
  // A file that held its own model goes with that model.
  if (data === INLINE_MODEL && next !== data) specFile = null;
  discardUnused();
  data = next;
  if (next?.dataset?.id !== byId("stored-log").value) byId("stored-log").value = "";
  showSource();
  return ++revision;
}

/** A "table", a problem's "spec", or a whole "problem" with its model inside. The service does the real reading. */
async function kindOf(file) {
  const text = /\.json$/i.test(file.name) ? await file.text() : "";
  if (!/"criterion"\s*:/.test(text)) return "table";
  return /"transitions"\s*:\s*\[/.test(text) ? "problem" : "spec";
}

async function tablesAmong(files) {
  const kinds = await Promise.all(files.map(kindOf));
  const [tables, specs] = [true, false].map((isTable) =>
    files.filter((_, at) => (kinds[at] === "table") === isTable),
  );
  if (specs.length > 1 || (kinds.includes("problem") && files.length > 1))
    throw new FieldError("file", "Drop one problem's JSON file, with tables only if it holds no model.");
  if (specs.length === 0) return tables;
  if (data === INLINE_MODEL) useData(null);
  specFile = specs[0];
  if (kinds[0] !== "problem") showSource();
  else {
    tableStep.clear();
    useData(INLINE_MODEL);
  }
  return tables;
}

async function onColumns(table) {
  const asked = useData(null);
  if (table.kind === "model") {
    if (table.files.length > 1) throw new FieldError("kind", "A model must be one file.");
    useData(modelSource(table));
  } else {
    const dataset = await upload("/v1/datasets", {
      file: table.files,
      extends: byId("extends").value,
      ...table.parts,
    });
    if (asked !== revision) return remove(`/v1/datasets/${dataset.id}`);
    useData(logSource(dataset, table.signals));
    unusedDataset = dataset;
  }
  byId("question-title").focus();
}

async function pickLog({ target: { value: id } }) {
  tableStep.clear();
  const asked = useData(null);
  byId("stored-log").value = id;
  const dataset = id && (await get(`/v1/datasets/${id}`));
  if (dataset && asked === revision) useData(logSource(dataset));
}

/** `constraints` stand in for the problem's own, as a job's option may. */
async function pickProblem(id, constraints) {
  byId("question").hidden = true;
  const [info, spec] = id
    ? await Promise.all([get(`/v1/problems/${id}`), get(`/v1/problems/${id}/spec`)])
    : [];
  if (id !== byId("stored-problem").value) return;
  problem = id ? { id, info, spec } : null;
  if (data === INLINE_MODEL) useData(null);
  specFile = null;
  if (id) loadSpec({ ...spec, constraints: constraints ?? spec.constraints });
  else forgetUnedited();
  showSource();
}

/** Start from all that an earlier job was asked. */
async function askAgain(jobId) {
  byId("try").hidden = true;
  const job = await find(`/v1/jobs/${encodeURIComponent(jobId)}`);
  if (!job) return fill(byId("gone"), "That job cannot be found, so the form is empty.");
  const { problem: info, dataset } = await inputsOf(job);
  const policy =
    job.policy_id &&
    ((await find(`/v1/policies/${job.policy_id}`)) ?? (await find(`/v1/jobs/${job.policy_id}`)));
  const gone = [
    !info && "problem",
    job.dataset_id && !dataset && "log",
    job.policy_id && !policy && "policy",
  ].filter(Boolean);
  fill(
    byId("gone"),
    gone.length > 0 && `Deleted since that job ran, and needed again: its ${gone.join(" and its ")}.`,
  );
  byId("asking-again").hidden = !job.dataset_id;
  awaitsLog = job.dataset_id != null;
  loadAlgorithm(job);
  if (policy) pick("stored-policy", policy);
  if (info) pick("stored-problem", info);
  await pickProblem(info?.id ?? "", job.options.constraints);
  if (dataset) pick("stored-log", dataset);
  useData(dataset && logSource(dataset));
}

async function run() {
  const dataset = unusedDataset;
  try {
    await submit({ source, specFile, problem }, () => (unusedDataset = null));
  } catch (error) {
    if (!error.passing && dataset === data?.dataset) unusedDataset = dataset;
    throw error;
  }
}

function showRefusal(error) {
  if (specFile && error.staleFile === specFile) return showError(byId("file-step"), error);
  const isAboutTable = error.staleFile || /^(transitions|columns)/.test(error.field);
  if (!(isAboutTable && tableStep.showError(error))) showError(byId("question"), error);
}

export function start() {
  keepWork();
  tableStep = new TableStep({ tablesAmong, onColumns, onChange: () => useData(null) });
  onSubmit(byId("question"), run, showRefusal);
  byId("stored-log").addEventListener("change", pickLog);
  byId("stored-problem").addEventListener("change", ({ target }) => pickProblem(target.value));
  byId("policy").addEventListener("change", () => (byId("stored-policy").value = ""));
  byId("stored-policy").addEventListener("change", () => (byId("policy").value = ""));
  byId("drop-spec").addEventListener("click", () =>
    data === INLINE_MODEL ? useData(null) : showSource((specFile = null)),
  );
  // A log that no job used is not left behind on the service.
  window.addEventListener("pagehide", discardUnused);
  const earlier = new URLSearchParams(location.search).get("job");
  return Promise.all([earlier && patiently(() => askAgain(earlier)), showExamples(), showStored()]);
}
