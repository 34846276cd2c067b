// The curve points of a job or a learner: only the new ones are fetched, and never many more than can be seen.

import { get } from "../common/api.js";
import { curveLook } from "./marks.js";

const STRETCHES = 250;
const MARKED_UP_TO = 20;

export class CurveFeed {
  points = [];
  #path;
  #attempt;
  #mostPoints = 0;

  /** `path` is that of the job or the learner. */
  constructor(path) {
    this.#path = `${path}/curves`;
  }

  /** How many have been made, fetched or not. */
  get total() {
    return (this.points.at(-1)?.index ?? -1) + 1;
  }

  get measures() {
    return [...new Set(this.points.flatMap(Object.keys))].filter(
      (name) => name !== "index" && name !== "iteration",
    );
  }

  /** Whether anything changed. A job that lost its worker starts its curves again, in a new attempt. */
  async refresh(attempt) {
    const afresh = attempt !== this.#attempt || this.points.length >= this.#mostPoints;
    const after = afresh ? null : this.points.at(-1)?.index;
    const { points } = await get(this.#path, { after, max_points: STRETCHES, extremes: true });
    this.points = afresh ? points : this.points.concat(points);
    if (afresh) this.#mostPoints = 2 * (points.length + STRETCHES);
    this.#attempt = attempt;
    return points.length > 0;
  }

  series(measure, name, index) {
    const points = this.points.filter((point) => measure in point);
    return {
      x: points.map((point) => point.iteration),
      y: points.map((point) => point[measure]),
      name,
      ...curveLook(index, points.length <= MARKED_UP_TO),
    };
  }
}
