// The step viewer. It parses and draws only a window of turns, which grows as the reader scrolls, so
// a long trajectory opens as fast as a short one.
"use strict";

const TURN_WINDOW = 20;
const NEAR_END_PIXELS = 400;
const SEARCH_DELAY_MS = 150;
// After loading a running trial's turns, it rests so many times as long as that took.
const FOLLOW_REST = 10;

class TrajectoryView {
  /** load() gives the lines of turn_lines.h. onChoice(turn) hears of each turn that is chosen. */
  constructor(trial, load, onChoice, chosen) {
    this.trial = trial;
    this.load = load;
    this.onChoice = onChoice;
    this.chosen = chosen;
    this.reading = null; // the turn at the top of the list
    this.lines = []; // line N is turn N
    this.head = null;
    this.pattern = null;
    this.listed = []; // the numbers of all turns, or of those that match
    this.window = { from: 0, to: 0 }; // the part of `listed` that is drawn
    this.drawn = new Map(); // number -> {line, element}

    this.chart = new TurnChart((turn) => this.choose(turn));
    this.notes = h("div");
    this.count = h("span", { "aria-live": "polite" });
    this.search = h("input", {
      type: "search",
      placeholder: "Search",
      "aria-label": "Search the trajectory",
      oninput: () => this.searchSoon(),
    });
    const jump = h("input.jump", {
      type: "number",
      min: 1,
      placeholder: "Turn",
      "aria-label": "Go to turn",
      onchange: () => jump.valueAsNumber >= 1 && this.choose(Math.floor(jump.valueAsNumber)),
    });
    this.earlier = h("button", { onclick: () => this.extend(-1) }, "Earlier turns");
    this.later = h("button", { onclick: () => this.extend(1) }, "Later turns");
    this.list = h("ol");
    this.ending = h("div.ending");
    this.frame = h(
      "div.turns",
      { tabindex: 0, role: "group", "aria-label": "Turns", onscroll: () => this.onScroll() },
      [this.earlier, this.list, this.later, this.ending],
    );
    const controls = h("div.controls", this.search, jump, this.count);
    this.body = h("div", this.chart.element, controls, this.frame);
    this.element = h("div.trajectory", this.notes, this.body);
  }

  /** Gives the element, which must then be put in the document. */
  async open() {
    const running = this.trial.outcome === "running";
    // A running trial is asked again, and its worker may well answer then.
    const notYet = (error) => JSON.stringify({ missing: error.message });
    this.take(await (running ? this.load().catch(notYet) : this.load()));
    const { chosen } = this;
    this.drawFrom(chosen ?? (running ? this.listed.length : 1));
    setTimeout(() => {
      if (chosen != null) this.reveal(chosen);
      else if (running) this.frame.scrollTop = this.frame.scrollHeight;
      if (running) this.follow();
    });
    return this.element;
  }

  take(text) {
    this.text = text;
    this.lines = linesOf(text);
    this.head = JSON.parse(this.lines[0]);
    const { missing, command, cut, outline = [] } = this.head;
    const why = this.trial.outcome === "running" ? `So far, ${missing}` : missing;
    redraw(
      this.notes,
      missing && empty(why, command && [" To see it: ", h("code", command)]),
      cut && h("p.cut", `Not whole: ${cut}`),
    );
    this.body.hidden = missing != null;
    this.chart.show(outline);
    this.filter();
  }

  filter() {
    const { pattern, head } = this;
    const all = (head.outline ?? []).map((_, index) => index + 1);
    const matches = (number) => turnMatches(JSON.parse(this.lines[number]), pattern);
    this.listed = pattern ? all.filter(matches) : all;
    const flagged = (this.trial.flags ?? []).map(({ turn }) => turn).filter((turn) => turn != null);
    this.chart.mark(pattern ? this.listed : [], flagged);
    const total = say.count(all.length, "turn");
    redraw(this.count, pattern ? `in ${say.whole(this.listed.length)} of ${total}` : total);
    const unanswered = (head.unanswered ?? []).filter(
      ({ text }) => pattern?.test(text ?? "") ?? true,
    );
    redraw(
      this.ending,
      unanswered.map((message) => messageBlock(message, pattern)),
      pattern && this.listed.length === 0 && empty("No turn matches."),
      head.running && h("p.lead", "The agent is still running."),
    );
  }

  searchSoon() {
    clearTimeout(this.searchTimer);
    this.searchTimer = setTimeout(() => {
      this.searchFor(this.search.value);
      this.drawFrom(1);
      this.frame.scrollTop = 0;
    }, SEARCH_DELAY_MS);
  }

  searchFor(words) {
    clearTimeout(this.searchTimer);
    this.search.value = words;
    this.pattern = words === "" ? null : searchPattern(words);
    this.drawn.clear();
    this.filter();
  }

  /** Shows the turn among its neighbours, and so ends a search. */
  choose(turn) {
    this.chosen = this.head?.outline ? Math.min(turn, this.head.outline.length) : turn;
    this.onChoice(this.chosen);
    if (this.head == null) return;
    if (this.pattern) this.searchFor("");
    this.drawFrom(this.chosen);
    this.reveal(this.chosen);
  }

  reveal(turn) {
    const element = this.drawn.get(turn)?.element;
    if (element) this.frame.scrollTop = element.offsetTop;
    this.element.scrollIntoView({ block: "nearest" });
    this.chart.point(element && turn);
  }

  /** Draws the window that has this place of `listed`, counted from 1, near its start. */
  drawFrom(place) {
    const last = Math.max(0, this.listed.length - TURN_WINDOW);
    const from = Math.min(last, Math.max(0, place - 3));
    this.window = { from, to: from + TURN_WINDOW };
    this.draw();
  }

  /** A turn that is drawn already stays as the reader has unfolded it. */
  blockOf(number) {
    const line = this.lines[number];
    const had = this.drawn.get(number);
    if (had?.line === line) return had;
    const element = turnBlock(number, JSON.parse(line), this.head.outline[number - 1], {
      flags: (this.trial.flags ?? []).filter(({ turn }) => turn === number),
      pattern: this.pattern,
      link: (turn, text) => turnLink(this.trial.id, turn, text, () => this.choose(turn)),
    });
    return { line, element };
  }

  draw() {
    const { from, to } = this.window;
    const numbers = this.listed.slice(from, to);
    this.drawn = new Map(numbers.map((number) => [number, this.blockOf(number)]));
    // Elements that stay are not moved, which would lose the focus and what is selected.
    const wanted = new Set([...this.drawn.values()].map(({ element }) => element));
    for (const child of [...this.list.children]) if (!wanted.has(child)) child.remove();
    let next = this.list.firstChild;
    for (const [number, { element }] of this.drawn) {
      element.classList.toggle("chosen", number === this.chosen);
      if (element === next) next = next.nextSibling;
      else this.list.insertBefore(element, next);
    }
    this.earlier.hidden = from === 0;
    this.later.hidden = to >= this.listed.length;
    this.ending.hidden = !this.later.hidden;
  }

  /** Adds a window's turns at the start (-1) or the end (1), and keeps the reader's place. */
  extend(direction) {
    const first = this.list.firstChild;
    const place = first.offsetTop - this.frame.scrollTop;
    if (direction < 0) this.window.from = Math.max(0, this.window.from - TURN_WINDOW);
    else this.window.to += TURN_WINDOW;
    this.draw();
    if (direction < 0) this.frame.scrollTop = first.offsetTop - place;
  }

  pixelsToEnd() {
    return this.frame.scrollHeight - this.frame.scrollTop - this.frame.clientHeight;
  }

  onScroll() {
    if (!this.later.hidden && this.pixelsToEnd() < NEAR_END_PIXELS) this.extend(1);
    const isInView = ([, { element }]) =>
      element.offsetTop + element.offsetHeight > this.frame.scrollTop + 1;
    this.reading = [...this.drawn].find(isInView)?.[0];
    this.chart.point(this.reading);
  }

  /** Until the element leaves the page, as it does when the trial ends and is drawn anew. */
  async follow() {
    for (let took = 0; ; ) {
      await pause(Math.max(POLL_MS, FOLLOW_REST * took));
      if (!this.element.isConnected) return;
      if (document.hidden || !this.element.checkVisibility()) continue;
      const start = performance.now();
      const text = await this.load().catch(() => this.text);
      took = performance.now() - start;
      // Between the agent's end and its result, there may be a moment with nothing to read.
      const isLost = text.startsWith('{"missing"') && this.head.missing == null;
      if (text !== this.text && !isLost) this.update(text);
    }
  }

  update(text) {
    const atEnd = this.later.hidden && this.pixelsToEnd() < 24;
    this.take(text);
    if (atEnd) this.window.to = Math.max(this.window.to, this.listed.length);
    this.draw();
    if (atEnd) this.frame.scrollTop = this.frame.scrollHeight;
  }
}
