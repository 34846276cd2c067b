// Icons are drawn in place, so that a saved report has them too.

import { svg } from "./dom.js";

const CIRCLE = "M2.5 12a9.5 9.5 0 1 0 19 0 9.5 9.5 0 1 0-19 0";
const PATHS = {
  shield: "M12 2.5 20 5.5v6c0 5-3.5 8.2-8 10-4.5-1.8-8-5-8-10v-6zM8.5 12l2.5 2.5 4.5-5",
  question: `${CIRCLE}M9.2 9.4a2.8 2.8 0 1 1 4.2 2.4c-.9.5-1.4 1-1.4 1.9M12 17v.1`,
  stop: "M8 2.5h8L21.5 8v8L16 21.5H8L2.5 16V8zM9 9l6 6M15 9l-6 6",
  warning: "M12 3 22 20.5H2zM12 10v4M12 17.3v.1",
  tick: "m5 12.5 4.5 4.5L19 7",
  clock: `${CIRCLE}M12 7v5l3 2`,
  play: `${CIRCLE}M10 8.5l5.5 3.5-5.5 3.5z`,
  dash: `${CIRCLE}M8 12h8`,
  download: "M12 3v12M7 10.5l5 5 5-5M4 20.5h16",
  upload: "M12 16V4M7 8.5l5-5 5 5M4 20.5h16",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
