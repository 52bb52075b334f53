// Context and cost by turn. Each strip is a few paths, however many turns there are.
"use strict";

const STRIP_HEIGHT = 100;
const FEW_BARS = 80;

const highest = (values) => values.reduce((most, value) => Math.max(most, value ?? 0), 0);

class TurnChart {
  /** choose(turn) is called for a click. */
  constructor(choose) {
    this.outline = [];
    this.readout = h("span.readout");
    this.strips = h("div");
    this.marks = svg("svg.marks", { preserveAspectRatio: "none", "aria-hidden": "true" });
    this.cursor = h("i.cursor", { hidden: "" });
    this.plot = h(
      "div.plot",
      {
        onclick: (event) => choose(this.turnAt(event)),
        onpointermove: (event) => this.describe(this.turnAt(event)),
        onpointerleave: () => this.describe(null),
      },
      this.strips,
      this.marks,
      this.cursor,
    );
    this.axis = h("figcaption");
    this.element = h("figure.by-turn", this.plot, this.axis);
  }

  turnAt({ clientX }) {
    const { left, width } = this.plot.getBoundingClientRect();
    const count = this.outline.length;
    return Math.min(count, Math.max(1, Math.ceil((count * (clientX - left)) / width)));
  }

  describe(turn) {
    const [, context, cost] = this.outline[turn - 1] ?? [];
    const figures = [
      context != null && `${say.amount(context)} in`,
      cost != null && say.dollars(cost),
    ];
    redraw(this.readout, turn && [`turn ${turn}`, ...figures].filter(Boolean).join(" · "));
  }

  /** bars: [turn, height]. */
  path(selector, bars) {
    const width = this.outline.length <= FEW_BARS ? 0.8 : 1;
    const bar = ([turn, height]) =>
      `M${turn - 0.5 - width / 2} ${STRIP_HEIGHT}v${-height.toFixed(1)}h${width}V${STRIP_HEIGHT}z`;
    return svg(selector, { d: bars.map(bar).join("") });
  }

  strip(name, column, summary) {
    const values = this.outline.map((row) => row[column]);
    const top = highest(values);
    if (top === 0) return null;
    const bars = (isWanted) =>
      this.outline.flatMap(([kind], index) =>
        isWanted(kind) && values[index] > 0
          ? [[index + 1, (STRIP_HEIGHT * values[index]) / top]]
          : [],
      );
    const frame = {
      viewBox: `0 0 ${this.outline.length} ${STRIP_HEIGHT}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `${name} by turn`,
    };
    return h(
      "div.strip",
      h("p", h("b", name), " ", summary(top, sum(values))),
      svg(
        "svg",
        frame,
        this.path(
          "path.main",
          bars((kind) => !TURN_KINDS.has(kind)),
        ),
        this.path(
          "path.inner",
          bars((kind) => kind === "subagent" || kind === "side"),
        ),
        this.path(
          "path.compaction",
          bars((kind) => kind === "compaction"),
        ),
      ),
    );
  }

  /** outline is that of turn_lines.h. */
  show(outline) {
    this.outline = outline;
    const strips = [
      this.strip("Context", 1, (top) => `up to ${say.amount(top)} tokens`),
      this.strip(
        "Cost",
        2,
        (top, all) => `up to ${say.dollars(top)} per turn, ${say.dollars(all)} in total`,
      ),
    ];
    this.element.hidden = outline.length < 2 || strips.every((strip) => strip == null);
    redraw(this.strips, strips);
    redraw(this.axis, h("span", "turn 1"), this.readout, h("span", say.whole(outline.length)));
  }

  /** Ticks under the strips, at the turns that match a search and at those with a flag. */
  mark(matches, flagged) {
    const ticks = (selector, turns) =>
      svg(selector, { d: turns.map((turn) => `M${turn - 0.5} 0v1`).join("") });
    this.marks.setAttribute("viewBox", `0 0 ${this.outline.length} 1`);
    redraw(this.marks, ticks("path.matched", matches), ticks("path.flagged", flagged));
  }

  point(turn) {
    this.cursor.hidden = turn == null;
    this.cursor.style.left = `${(100 * (turn - 0.5)) / this.outline.length}%`;
  }
}
