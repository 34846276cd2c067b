// From a file to a running job, with no code: the file, its columns, then the question.

import { get, remove, upload } from "../common/api.js";
import { byId, fill } from "../common/dom.js";
import { clearErrors, FieldError, onSubmit, showError } from "../common/forms.js";
import { runJob } from "../common/jobs.js";
import { readAlgorithm, showAlgorithms } from "./algorithm.js";
import { showExamples } from "./examples.js";
import { kindOf, onFiles, showSample } from "./file.js";
import { askForLastRow, readMapping, showMapping } from "./mapping.js";
import { loadSpec, readSpec, showQuestion } from "./question.js";
import { INLINE_MODEL, logSource, modelSource } from "./sources.js";

let table; // The dropped table and its preview.
let specFile; // A problem's JSON file. It is sent as it is, in place of the form's answers.
let source; // What the question is asked of.
let unusedDataset; // Uploaded from this page, and not yet part of any job.
let revision = 0; // Rises when the table or its columns change, which makes a reply on its way stale.

function ask(next) {
  source = next;
  showAlgorithms(source);
  showQuestion(source);
}

function withdrawQuestion() {
  byId("question").hidden = true;
  if (unusedDataset) remove(`/v1/datasets/${unusedDataset.id}`);
  unusedDataset = null;
  return ++revision;
}

function useSpec(file) {
  specFile = file;
  byId("spec").hidden = file != null;
  byId("spec-file").hidden = file == null;
  fill(byId("spec-name"), file?.name);
}

function forgetSource() {
  // A file that held its own model goes with that model.
  if (source === INLINE_MODEL) useSpec(null);
  source = null;
  byId("mapping").hidden = true;
  showSample(null);
  return withdrawQuestion();
}

async function takeTable(file) {
  const asked = forgetSource();
  showSample(file);
  const preview = await upload("/v1/datasets/preview", { file });
  if (asked !== revision) return;
  table = { file, preview };
  showSample(file, preview);
  showMapping(preview);
}

function takeSpec(file) {
  if (source === INLINE_MODEL) forgetSource();
  useSpec(file);
}

function takeProblem(file) {
  forgetSource();
  useSpec(file);
  ask(INLINE_MODEL);
}

async function takeFiles(files) {
  const takers = { table: takeTable, spec: takeSpec, problem: takeProblem };
  clearErrors(byId("file-step"));
  try {
    const kinds = await Promise.all(files.map(kindOf));
    if (files.length > 1 && String(kinds.toSorted()) !== "spec,table") {
      throw new FieldError("file", "Drop one table, with or without a problem's JSON file.");
    }
    for (const [at, file] of files.entries()) await takers[kinds[at]](file);
    byId("try").hidden = true;
  } catch (error) {
    if (byId("mapping").hidden) showSample(null);
    showError(byId("file-step"), error);
  }
}

async function takeColumns() {
  const asked = withdrawQuestion();
  const { kind, columns, last_row } = readMapping();
  if (kind === "model") return ask(modelSource(table, columns));
  const parts = { file: table.file, columns: JSON.stringify(columns), last_row };
  const dataset = await upload("/v1/datasets", parts).catch((error) => {
    if (error.field === "last_row") askForLastRow();
    throw error;
  });
  if (asked !== revision) return remove(`/v1/datasets/${dataset.id}`);
  unusedDataset = dataset;
  ask(logSource(dataset));
}

async function run() {
  const spec = specFile ?? JSON.stringify(readSpec());
  const { policyFile, ...request } = readAlgorithm();
  const stored = [];
  async function store(path, parts) {
    const { id } = await upload(path, parts);
    stored.push(`${path}/${id}`);
    return id;
  }
  try {
    const policy_id = policyFile && (await store("/v1/policies", { file: policyFile }));
    const problem_id = await store("/v1/problems", { spec, ...source.model });
    await runJob({ ...request, problem_id, policy_id, dataset_id: source.dataset?.id });
    unusedDataset = null;
  } catch (error) {
    // A refused job leaves nothing behind.
    await Promise.allSettled(stored.map(remove));
    throw error;
  }
}

/** Start from an earlier job's log and question. */
async function askAgain(jobId) {
  byId("file-step").hidden = byId("try").hidden = true;
  const job = await get(`/v1/jobs/${encodeURIComponent(jobId)}`);
  const [spec, dataset] = await Promise.all([
    get(`/v1/problems/${job.problem_id}/spec`),
    get(`/v1/datasets/${job.dataset_id}`),
  ]);
  byId("asking-again").hidden = false;
  ask(logSource(dataset));
  loadSpec(spec);
}

export function start() {
  onSubmit(byId("question"), run);
  const earlier = new URLSearchParams(location.search).get("job");
  if (earlier) return askAgain(earlier);
  onFiles(takeFiles);
  onSubmit(byId("mapping"), takeColumns);
  byId("mapping").addEventListener("change", withdrawQuestion);
  // A log that no job used is not left behind on the service.
  window.addEventListener("pagehide", withdrawQuestion);
  byId("drop-spec").addEventListener("click", () => location.reload());
  return showExamples();
}
