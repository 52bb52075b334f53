// Score against what a trial costs, on a logarithmic axis.
"use strict";

const SCATTER_MARGIN = { left: 44, right: 12, top: 12, bottom: 46 };
const LABEL_SIZE = { height: 14, character: 6.5, longest: 34 };

/** 1, 2, 5, 10... between the ends, thinned out to at most so many. */
function logTicks(low, high, most) {
  const ticks = [];
  for (let power = Math.floor(Math.log10(low)); power <= Math.log10(high); power++)
    ticks.push(...[1, 2, 5].map((multiple) => Number(`${multiple}e${power}`)));
  const inside = ticks.filter((tick) => tick >= low && tick <= high);
  return inside.filter((_, index) => index % Math.ceil(inside.length / most) === 0);
}

/** Those that nothing cheaper outscores, cheapest first. */
function frontierOf(points) {
  const frontier = [];
  for (const point of points.toSorted((a, b) => a.price - b.price || b.arm.score - a.arm.score))
    if (point.arm.score > (frontier.at(-1)?.arm.score ?? -Infinity)) frontier.push(point);
  return frontier;
}

const overlap = (a, b) =>
  a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;

/** Puts each label in the first free place beside its point. One with no room is left to its tooltip. */
function placeLabels(points, width) {
  const taken = points.map(({ x, y }) => ({ x: x - 7, y: y - 7, width: 14, height: 14 }));
  return points.flatMap(({ x, y, arm, best }) => {
    const text =
      arm.arm.length > LABEL_SIZE.longest ? `${arm.arm.slice(0, LABEL_SIZE.longest)}…` : arm.arm;
    const size = { width: text.length * LABEL_SIZE.character, height: LABEL_SIZE.height };
    const [after, before, middle] = [x + 8, x - 8 - size.width, x - size.width / 2];
    const places = [
      ...(best ? [[before + 3, -21, "end"]] : []), // nothing lies above and left of the frontier
      [after, -7, "start"],
      [before, -7, "end"],
      [middle, -22, "middle"],
      [middle, 8, "middle"],
      [after - 3, -21, "start"],
      [before + 3, -21, "end"],
      [after - 3, 7, "start"],
      [before + 3, 7, "end"],
    ].map(([left, down, anchor]) => ({ ...size, x: left, y: y + down, anchor }));
    const fits = (box) => box.x > SCATTER_MARGIN.left && box.x + box.width < width && box.y >= 0;
    const place = places.find((box) => fits(box) && !taken.some((other) => overlap(box, other)));
    if (!place) return [];
    taken.push(place);
    const offset = { start: 0, middle: 0.5, end: 1 }[place.anchor] * place.width;
    return svg(
      "text.label",
      { x: place.x + offset, y: place.y + 11, "text-anchor": place.anchor },
      text,
    );
  });
}

function drawScatter(arms, axis, units, width) {
  const height = Math.min(540, 230 + 15 * arms.length);
  const [right, bottom] = [width - SCATTER_MARGIN.right, height - SCATTER_MARGIN.bottom];
  const prices = arms.map(axis.price);
  const [low, high] = [Math.min(...prices) / 1.6, Math.max(...prices) * 2];
  const scores = arms.flatMap((arm) => [
    0,
    arm.score,
    units.shares ? Math.min(1, arm.ci_high) : arm.ci_high,
  ]);
  const levels = ticksOver(Math.min(...scores), Math.max(...scores), 5);
  const xOf = (price) =>
    SCATTER_MARGIN.left +
    ((right - SCATTER_MARGIN.left) * Math.log(price / low)) / Math.log(high / low);
  const yOf = (score) =>
    bottom -
    (bottom - SCATTER_MARGIN.top) *
      Math.min(1, Math.max(0, (score - levels[0]) / (levels.at(-1) - levels[0])));
  const points = arms.map((arm) => ({
    arm,
    price: axis.price(arm),
    x: xOf(axis.price(arm)),
    y: yOf(arm.score),
  }));
  const frontier = frontierOf(points);
  for (const point of frontier) point.best = true;

  const level = (score) => [
    svg("line.rule", { x1: SCATTER_MARGIN.left, x2: right, y1: yOf(score), y2: yOf(score) }),
    svg(
      "text",
      { x: SCATTER_MARGIN.left - 8, y: yOf(score) + 4, "text-anchor": "end" },
      units.tick(score),
      units.shares && "%",
    ),
  ];
  const tick = (price) =>
    svg("text", { x: xOf(price), y: bottom + 18, "text-anchor": "middle" }, axis.tick(price));
  const whisker = ({ arm, x }) =>
    arm.ci_low != null &&
    svg("line.whisker", { x1: x, x2: x, y1: yOf(arm.ci_low), y2: yOf(arm.ci_high) });
  const dot = (point) =>
    svg(
      point.best ? "circle.best" : "circle",
      { cx: point.x, cy: point.y, r: 4.5 },
      svg("title", `${point.arm.arm}: ${units.score(point.arm.score)}, ${axis.say(point.price)}`),
    );
  return svg(
    "svg",
    { width, height, role: "img", "aria-label": `Score against ${axis.title}` },
    levels.map(level),
    logTicks(low, high, width / 70).map(tick),
    svg(
      "text",
      { x: (SCATTER_MARGIN.left + right) / 2, y: height - 4, "text-anchor": "middle" },
      `${axis.title} (log scale)`,
    ),
    points.map(whisker),
    svg("polyline.frontier", { points: frontier.map(({ x, y }) => `${x},${y}`).join(" ") }),
    points.map(dot),
    placeLabels([...new Set([...frontier, ...points])], width),
  );
}

const SCATTER_AXES = [
  {
    name: "cost",
    title: "mean cost per trial",
    price: (arm) => arm.cost_per_trial_usd,
    say: say.dollars,
    tick: (price) => `$${price}`,
  },
  {
    name: "time",
    title: "mean agent time",
    price: (arm) => arm.mean_agent_seconds,
    say: say.seconds,
    tick: (price) => `${price}s`,
  },
];

/** A frame that fitScatters fills with draw(width), and again when its width has changed. */
function fittedPlot(draw) {
  const frame = h("div.scatter");
  let width = 0;
  frame.addEventListener("fit", () => {
    if (frame.clientWidth === width || frame.clientWidth === 0) return;
    width = frame.clientWidth;
    redraw(frame, draw(width));
  });
  return frame;
}

/** Against time, where costs are not known. Nothing unless two arms can be placed. */
function scatterSection(arms, units) {
  const placed = (axis) => arms.filter((arm) => arm.score != null && axis.price(arm) > 0);
  const axis = SCATTER_AXES.find((candidate) => placed(candidate).length > 1);
  if (!axis) return null;
  const frame = fittedPlot((width) => drawScatter(placed(axis), axis, units, width));
  const lead = `Up and to the left is better. The line joins the arms that nothing ${axis.name === "cost" ? "cheaper" : "quicker"} outscores.`;
  return section(`Score against ${axis.name}`, lead, frame);
}

function fitScatters() {
  for (const frame of document.querySelectorAll(".scatter")) frame.dispatchEvent(new Event("fit"));
}
addEventListener("resize", fitScatters);
