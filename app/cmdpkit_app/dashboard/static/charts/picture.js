// Saving a chart as a PNG file.

import { el, save } from "../common/dom.js";

const SCALE = 2;
const LOOK = [
  "fill",
  "stroke",
  "stroke-width",
  "stroke-dasharray",
  "font-size",
  "font-family",
  "text-anchor",
];

export async function savePicture(drawing, name) {
  // An image cannot see the page's style sheets, so each part is given its look outright.
  const copy = drawing.cloneNode(true);
  const parts = copy.querySelectorAll("*");
  drawing.querySelectorAll("*").forEach((part, at) => {
    const style = getComputedStyle(part);
    parts[at].removeAttribute("style");
    for (const property of [...LOOK, "opacity", "paint-order"])
      parts[at].setAttribute(property, style.getPropertyValue(property));
  });
  const image = el("img", {
    src: `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(copy))}`,
  });
  await image.decode();
  const canvas = el("canvas", { width: SCALE * image.width, height: SCALE * image.height });
  const pen = canvas.getContext("2d");
  pen.fillStyle = getComputedStyle(drawing).getPropertyValue("--card");
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.drawImage(image, 0, 0, canvas.width, canvas.height);
  canvas.toBlob((blob) => save(blob, `${name}.png`));
}
