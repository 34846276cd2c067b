// Step 1: take a file, and show its first rows as they were read.

import { bullets, byId, el, fill, table } from "../common/dom.js";

const SHOWN_ROWS = 5;

/** A "table", a problem's "spec", or a whole "problem" with its model inside. The service does the real reading. */
export async function kindOf(file) {
  const text = /\.json$/i.test(file.name) ? await file.text() : "";
  if (!/"criterion"\s*:/.test(text)) return "table";
  return /"transitions"\s*:\s*\[/.test(text) ? "problem" : "spec";
}

export function onFiles(take) {
  const [drop, input] = [byId("drop"), byId("file")];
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

/** With no preview the file is still being read, and with no file the step starts over. */
export function showSample(file, preview) {
  byId("drop").classList.toggle("filled", file != null);
  const status = preview ? [el("strong", file.name), " · choose another"] : file && `Reading ${file.name}…`;
  fill(byId("file-name"), status ?? "Drop a file here, or choose one");
  const columns = preview?.columns.map((title, at) => ({ title, cell: (row) => row[at] }));
  fill(
    byId("sample"),
    columns && [table(columns, preview.rows.slice(0, SHOWN_ROWS)), bullets(preview.notes)],
  );
}
