// plotly.js, fetched only once a page has a chart to draw, and dressed in the page's colours.

import { el } from "./dom.js";

const CONFIG = {
  responsive: true,
  displaylogo: false,
  showSendToCloud: false,
  typesetMath: false,
  modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
};

let loading;

function plotly() {
  loading ??= new Promise((resolve, reject) => {
    const onerror = () => {
      loading = null;
      reject(new Error("The charts could not be loaded."));
    };
    const src = document.body.dataset.plotly;
    document.head.append(el("script", { src, onload: () => resolve(window.Plotly), onerror }));
  });
  return loading;
}

/** plotly.js reads tags and entities in every string, so a user's words pass through this first. */
export const asText = (text) => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);

export const shortText = (text, most = 24) =>
  asText(text.length > most ? `${text.slice(0, most - 1)}…` : text);

export const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

export function seriesColour(index) {
  const colours = colour("series").split(/,\s*/);
  return colours[index % colours.length];
}

export const chartArea = (description, size = "") =>
  el(`div.chart${size}`, { role: "group", "aria-label": description });

/** The span to draw around a budget at the least, so that a rounding error never looks like a gap. */
export const roomAround = (limit) => [-1, 1].map((sign) => limit + sign * (0.1 * Math.abs(limit) || 1e-6));

/** A dashed line across a chart at a budget. */
export const budgetLine = (axis, limit) => ({
  type: "line",
  ...(axis === "y"
    ? { xref: "paper", x0: 0, x1: 1, y0: limit, y1: limit }
    : { yref: "paper", y0: 0, y1: 1, x0: limit, x1: limit }),
  line: { color: colour("bad"), width: 1.5, dash: "dash" },
  label: {
    text: "budget",
    // Curves end on their budget, so its name stands at the other end.
    textposition: axis === "y" ? "start" : "end",
    textangle: 0,
    xanchor: "left",
    yanchor: "top",
    font: { color: colour("bad"), size: 11 },
  },
});

const titled = ({ title = "", ...axis } = {}) => ({
  ...axis,
  title: { text: asText(title), standoff: 8, font: { size: 12 } },
});

/** Draw or redraw. An axis's `title` is plain text. The reader's zoom survives for as long as `uirevision` stays the same. */
export async function draw(area, traces, { xaxis, yaxis, ...layout } = {}) {
  const axis = {
    ticklabelstandoff: 3,
    gridcolor: colour("sunken"),
    linecolor: colour("line"),
    zeroline: false,
    automargin: true,
    exponentformat: "SI",
  };
  const dressed = {
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("muted") },
    margin: { l: 44, r: 8, t: 28, b: 40 },
    legend: { orientation: "h", tracegroupgap: 0, x: 0, y: 1, yanchor: "bottom", font: { size: 11 } },
    hoverlabel: {
      bgcolor: colour("card"),
      bordercolor: colour("edge"),
      font: { color: colour("ink") },
      namelength: -1,
    },
    uirevision: "kept",
    xaxis: { ...axis, showline: true, ...titled(xaxis) },
    yaxis: { ...axis, ...titled(yaxis) },
    ...layout,
  };
  const library = await plotly();
  // A task for each chart, so that a page with many still answers a scroll or a click meanwhile.
  await new Promise((resolve) => setTimeout(resolve));
  return library.react(area, traces, dressed, CONFIG);
}
