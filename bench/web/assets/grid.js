// The task × arm grid. It draws a page of rows at a time, so a large run opens as fast as a small one.
"use strict";

const GRID_PAGE = 25;
const GRID_MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

// A row is [task, disagreement, cells], and a cell is [arm, trials, passes, errors, mean].
const byTask = (a, b) => (a[0] < b[0] ? -1 : 1);
const meanOf = ([, , cells]) => sum(cells.map((cell) => cell[4])) / cells.length;
const GRID_ORDERS = {
  "Most disagreement": (a, b) => b[1] - a[1] || byTask(a, b),
  Hardest: (a, b) => meanOf(a) - meanOf(b) || byTask(a, b),
  Easiest: (a, b) => meanOf(b) - meanOf(a) || byTask(a, b),
  Name: byTask,
};

class TaskGrid {
  /** open(task, arm) shows a cell's trials. */
  constructor(open) {
    this.open = open;
    this.limit = GRID_PAGE;
    const oninput = () => this.draw();
    this.filter = h("input", {
      type: "search",
      placeholder: "Filter tasks",
      "aria-label": "Filter tasks",
      oninput,
    });
    this.order = h(
      "select",
      { "aria-label": "Sort tasks", oninput },
      Object.keys(GRID_ORDERS).map((name) => h("option", name)),
    );
    this.frame = h("div.scroll", { onkeydown: (event) => this.move(event) });
    this.foot = h("p.more");
    this.element = section(
      "Task by task",
      "Passed trials out of all trials; ! marks an error. Choose a cell to see its trials.",
      h("div.controls", this.filter, this.order),
      this.frame,
      this.foot,
    );
  }

  show(report, ranked, rows) {
    this.report = report;
    this.ranked = ranked;
    this.rows = rows;
    this.element.hidden = rows.length === 0;
    this.draw();
  }

  cell(task, arm, cell) {
    if (!cell) return h("td");
    const [, trials, passes, errors, mean] = cell;
    const count = trials === 1 ? OUTCOME_SIGNS[passes ? "pass" : "fail"] : `${passes}/${trials}`;
    const text = this.report.metric == null ? count : Number(mean.toPrecision(2));
    const shade = Math.round(4 * (this.report.shares ? mean : passes / trials));
    const attributes = {
      tabindex: -1,
      "data-key": `${task}/${arm.arm}`,
      "aria-label": visible(
        `${task}, ${arm.arm}: ${passes} of ${trials} passed, ${say.count(errors, "error")}`,
      ),
      title: visible(arm.arm),
      onclick: () => this.open(task, arm.arm),
    };
    return h(
      "td",
      h(`button.shade${shade}`, attributes, errors < trials && text, errors > 0 && h("b", "!")),
    );
  }

  draw() {
    const wanted = this.filter.value.toLowerCase();
    const rows = this.rows
      .filter(([task]) => task.toLowerCase().includes(wanted))
      .sort(GRID_ORDERS[this.order.value]);
    const line = ([task, , cells]) => {
      const byArm = new Map(cells.map((cell) => [this.report.arms[cell[0]], cell]));
      const name = h("th", { scope: "row", title: visible(task) }, h("span", task));
      return h(
        "tr",
        name,
        this.ranked.map((arm) => this.cell(task, arm, byArm.get(arm))),
      );
    };
    const head = h(
      "tr",
      h("td"),
      this.ranked.map((arm) => h("th", { scope: "col" }, h("span", arm.arm))),
    );
    const grid = h(
      this.ranked.length > 5 ? "table.grid.wide" : "table.grid",
      h("thead", head),
      h("tbody", rows.slice(0, this.limit).map(line)),
    );
    redraw(this.frame, rows.length > 0 ? grid : empty("No task matches."));
    (this.frame.querySelector("button:focus") ?? this.frame.querySelector("button"))?.setAttribute(
      "tabindex",
      0,
    );

    const onclick = () => {
      this.limit += 4 * GRID_PAGE;
      this.draw();
    };
    const more = [
      h("button", { onclick, "data-key": "more" }, "Show more"),
      `${this.limit} of ${say.count(rows.length, "task")}`,
    ];
    redraw(this.foot, rows.length > this.limit && more);
  }

  /** The grid is one stop for Tab; the arrow keys move within it, over any empty cells. */
  move(event) {
    const from = event.target.closest("td");
    if (!from || !(event.key in GRID_MOVES)) return;
    event.preventDefault();
    const [down, across] = GRID_MOVES[event.key];
    const rows = from.closest("table").rows;
    const next = (cell) => rows[cell.parentElement.rowIndex + down]?.cells[cell.cellIndex + across];
    let cell = next(from);
    while (cell && !cell.querySelector("button")) cell = next(cell);
    if (!cell) return;
    event.target.tabIndex = -1;
    cell.firstChild.tabIndex = 0;
    cell.firstChild.focus();
  }
}
