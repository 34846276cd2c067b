// A job's curve points: only the new ones are fetched, and never many more than a chart can show.

import { get } from "./api.js";
import { asText, seriesColour } from "./charts.js";

const POINTS_SHOWN = 1000;
const MARKED_UP_TO = 40;

export class CurveFeed {
  points = [];
  #attempt;

  /** How many the job has made, fetched or not. */
  get total() {
    return (this.points.at(-1)?.index ?? -1) + 1;
  }

  get measures() {
    return [...new Set(this.points.flatMap(Object.keys))].filter(
      (name) => name !== "index" && name !== "iteration",
    );
  }

  /** Whether anything changed. */
  async refresh(job) {
    // A job that lost its worker starts its curves again.
    if (job.attempt !== this.#attempt) this.points = [];
    this.#attempt = job.attempt;
    const query = { after: this.points.at(-1)?.index, max_points: POINTS_SHOWN };
    const { points } = await get(`/v1/jobs/${job.id}/curves`, query);
    this.points.push(...points);
    if (this.points.length > 2 * POINTS_SHOWN) this.#thin();
    return points.length > 0;
  }

  #thin() {
    const stretch = (point) => Math.floor((point.index * POINTS_SHOWN) / this.total);
    const endsStretch = (point, at, all) => at === all.length - 1 || stretch(point) !== stretch(all[at + 1]);
    this.points = this.points.filter(endsStretch);
  }

  trace(measure, name, series) {
    const points = this.points.filter((point) => measure in point);
    return {
      x: points.map((point) => point.iteration),
      y: points.map((point) => point[measure]),
      name: asText(name),
      mode: points.length > MARKED_UP_TO ? "lines" : "lines+markers",
      line: {
        color: seriesColour(series),
        width: 2,
        dash: ["solid", "dot", "dashdot"][Math.floor(series / 4) % 3],
      },
      marker: { symbol: series, size: 6 },
    };
  }
}
