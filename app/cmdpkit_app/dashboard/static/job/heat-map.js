// A page of the policy, with states across and actions down.

import { shortText } from "../charts/marks.js";
import { percent } from "../common/format.js";

const axis = (title, labels) => ({
  title,
  span: [-0.5, labels.length - 0.5],
  ticks: labels.map((label, at) => [at, shortText(label, 16)]),
});

export function drawHeatMap(chart, rows) {
  const labels = (name) => [...new Set(rows.map((row) => row[name]))];
  const states = labels("state");
  const actions = labels("action")
    .sort(new Intl.Collator("en", { numeric: true }).compare)
    .reverse();
  const cells = {
    x: rows.map((row) => states.indexOf(row.state)),
    y: rows.map((row) => actions.indexOf(row.action)),
    shade: rows.map((row) => row.probability),
    text: rows.map((row) => [row.state, `${row.action}: ${percent(row.probability)}`]),
  };
  chart.node.style.height = `${Math.min(380, 70 + 44 * actions.length)}px`;
  chart.zoomTo(null);
  chart.draw({
    x: axis("state (a stronger colour is a likelier action)", states),
    y: axis("action", actions),
    series: [cells],
  });
}
