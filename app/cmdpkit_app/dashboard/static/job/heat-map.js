// A page of the policy, with states across and actions down.

import { asText, colour, draw, shortText } from "../common/charts.js";
import { percent } from "../common/format.js";

const MOST_TICKS = { state: 12, action: 25 };

/** Cells are placed by position, since plotly.js would read some labels as numbers or dates. */
function axis(title, labels) {
  const every = Math.ceil(labels.length / MOST_TICKS[title]);
  const tickvals = [...labels.keys()].filter((at) => at % every === 0);
  const ticktext = tickvals.map((at) => shortText(labels[at], 16));
  return { title, tickvals, ticktext, ticklabeloverflow: "allow", showgrid: false, showline: false };
}

export function drawHeatMap(area, byState) {
  const states = byState.map(([state]) => state);
  const actions = [...new Set(byState.flatMap(([, rows]) => rows.map((row) => row.action)))];
  actions.sort(new Intl.Collator("en", { numeric: true }).compare);
  const z = actions.map((action) =>
    byState.map(([, rows]) => rows.find((row) => row.action === action)?.probability ?? 0),
  );
  const text = z.map((line, y) =>
    line.map((share, x) => `${asText(states[x])}<br>${asText(actions[y])}: ${percent(share)}`),
  );
  const trace = {
    type: "heatmap",
    z,
    text,
    hoverinfo: "text",
    zmin: 0,
    zmax: 1,
    xgap: states.length > 80 ? 0 : 1,
    // With no gap at all, plotly.js would set an inline style, which the page's security policy refuses.
    ygap: 1,
    colorscale: [
      [0, colour("sunken")],
      [1, colour("accent")],
    ],
    colorbar: { thickness: 10, outlinewidth: 0, tickformat: ".0%", dtick: 0.5 },
  };
  area.style.height = `${Math.min(380, 130 + 36 * actions.length)}px`;
  const layout = {
    xaxis: axis("state", states),
    yaxis: { ...axis("action", actions), autorange: "reversed" },
  };
  return draw(area, [trace], { ...layout, height: area.clientHeight, uirevision: String(states) });
}
