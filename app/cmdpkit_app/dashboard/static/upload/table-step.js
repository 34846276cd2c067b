// Taking a table from the user: the drop, its first rows as they were read, and its columns.

import { upload } from "../common/api.js";
import { bullets, byId, el, fill, table } from "../common/dom.js";
import { clearErrors, onSubmit, showError } from "../common/forms.js";
import { icon } from "../common/icons.js";
import { markFeatures } from "./column-uses.js";
import { claimError, readMapping, showMapping } from "./mapping.js";

const SHOWN_ROWS = 5;

const [step, drop, input, form] = ["file-step", "drop", "file", "mapping"].map(byId);

function onFiles(take) {
  input.addEventListener("change", () => {
    take([...input.files]);
    // Choosing the same file again, after repairing it, must count as a change.
    input.value = "";
  });
  // The whole page takes the drop, since a near miss would otherwise leave the page to open the file.
  for (const name of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files") || event.target.type === "file") return;
      event.preventDefault();
      drop.classList.toggle("over", name === "dragover");
      if (name === "drop") take([...event.dataTransfer.files]);
    });
  }
}

export class TableStep {
  /** The `files` of one table and its `preview`, once it has been read. */
  table = null;
  #newestDrop = 0;
  #hooks;

  /**
   * `onColumns` gets the table and its mapping, and `onChange` hears that either has changed. `tablesAmong` may
   * keep some of the dropped files for itself. `features` are marked as such to begin with.
   */
  constructor({ features = [], onColumns, onChange = () => {}, tablesAmong = (files) => files }) {
    this.#hooks = { onChange, tablesAmong };
    markFeatures(features);
    drop.prepend(icon("upload"));
    input.disabled = false;
    onFiles((files) => this.#take(files));
    form.addEventListener("change", onChange);
    const onError = (error) => this.showError(error) || showError(form, error);
    onSubmit(form, () => onColumns({ ...this.table, ...readMapping() }), onError);
  }

  clear() {
    this.table = null;
    this.#newestDrop += 1;
    form.hidden = true;
    clearErrors(step);
    this.#showSample();
  }

  /** Show an error here if it is about this table, and say whether it was. */
  showError(error) {
    if (this.table?.files.includes(error.staleFile)) showError(step, error);
    else if (this.table && claimError(error)) showError(form, error);
    else return false;
    return true;
  }

  /** A file that cannot be read leaves the one before it in place. */
  async #take(dropped) {
    const current = ++this.#newestDrop;
    clearErrors(step);
    try {
      const files = await this.#hooks.tablesAmong(dropped);
      if (files.length === 0) return;
      fill(byId("file-name"), `Reading ${files[0].name}…`);
      const preview = await upload("/v1/datasets/preview", { file: files[0] });
      if (current !== this.#newestDrop) return;
      this.table = { files, preview };
      showMapping(preview);
      this.#showSample();
      this.#hooks.onChange();
    } catch (error) {
      if (current !== this.#newestDrop) return;
      this.#showSample();
      showError(step, error);
    }
  }

  #showSample() {
    const { files, preview } = this.table ?? {};
    drop.classList.toggle("filled", files != null);
    const names = files?.map(({ name }) => name).join(", ");
    fill(
      byId("file-name"),
      files ? [el("strong", names), " · choose another"] : "Drop a file here, or choose one",
    );
    const columns = preview?.columns.map((title, at) => ({ title, cell: (row) => row[at] }));
    fill(
      byId("sample"),
      columns && [table(columns, preview.rows.slice(0, SHOWN_ROWS)), bullets(preview.notes)],
    );
  }
}
