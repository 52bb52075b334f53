// The list of runs, and the page of one. A page has an element, and a refresh() that may throw.
"use strict";

const STOP_REASONS = {
  user: "a user stopped the run",
  max_cost: "the run reached its cost cap",
  decided: "the verdict is decided",
  provider_refused: "the model provider rejected the run's requests",
  errors: "an arm's first trials all ended in error",
  interrupted: "the run was interrupted",
};

// With no trial queued, the job that waits belongs to a running trial, such as its verifier.
const waitingLabel = (queued) =>
  queued > 0 ? `${say.count(queued, "trial")} waiting: ` : "Waiting: ";

function stateBadge(run) {
  if (run.state === "running") return outcomeBadge("running", run.reason ? "stopping" : "running");
  if (run.state === "stopped") return outcomeBadge("cancelled", "stopped");
  return outcomeBadge("pass", run.imported ? "imported" : "done");
}

function runActions(run) {
  const path = (verb) => route`/v1/runs/${run.run}/${verb}`;
  if (run.state === "stopped")
    return actionButton(
      "Resume",
      path("resume"),
      `Start the ${say.count(run.trials.cancelled + run.trials.queued, "unfinished trial")} of ${run.run}?`,
    );
  return (
    run.state === "running" && [
      !run.reason &&
        actionButton(
          "Finish running trials",
          path("hold"),
          `Let the running trials of ${run.run} finish, and start no more?`,
        ),
      actionButton(
        "Cancel run",
        path("cancel"),
        `Cancel ${run.run}? Its running trials are lost; finished ones are kept.`,
      ),
    ]
  );
}

function runCard(run, heading) {
  const { pass, fail, error, running, queued, cancelled } = run.trials;
  const cap = run.max_cost_usd > 0 ? ` of ${say.dollars(run.max_cost_usd)}` : "";
  const reason =
    run.reason && `${STOP_REASONS[run.reason] ?? run.reason}${run.detail ? `: ${run.detail}` : ""}`;
  return h(
    "section.card",
    h("header", heading, stateBadge(run), h("div.actions", run.may_change && runActions(run))),
    outcomeBar({ pass, fail, error, running, queued, cancelled }),
    facts([
      [
        "Finished",
        `${say.whole(pass + fail + error)} of ${say.whole(sum(Object.values(run.trials)))}`,
      ],
      ["Passed", say.whole(pass)],
      ["Errors", error || null],
      ["Running", running || null],
      ["Spent", run.cost_usd != null || cap ? say.dollars(run.cost_usd ?? 0) + cap : null],
      [
        "Time left",
        run.seconds_left != null ? `about ${say.seconds(Math.ceil(run.seconds_left))}` : null,
      ],
      ["Started", say.time(run.created_at)],
    ]),
    reason && h("p.why", h("b", "Stopped: "), reason),
    (run.notices ?? []).map((notice) => h("p.why", notice.text)),
    run.waiting && h("p.why", h("b", waitingLabel(queued)), run.waiting),
  );
}

const runLink = (name) => h("a", { href: route`#/runs/${name}`, "data-key": `run/${name}` }, name);

class RunsPage {
  element = h("div");
  chosen = new Set();
  compare = h("button", {
    onclick: () => (location.hash = route`#/compare/${[...this.chosen].join(",")}`),
  });

  chooser(name) {
    const onchange = (event) => {
      if (event.target.checked) this.chosen.add(name);
      else this.chosen.delete(name);
      this.showChoice();
    };
    const box = { type: "checkbox", checked: this.chosen.has(name) && "", onchange };
    return h("input", { ...box, "aria-label": `Compare ${name}`, "data-key": `compare/${name}` });
  }

  showChoice() {
    const { size } = this.chosen;
    this.compare.disabled = size < 2;
    redraw(this.compare, size < 2 ? "Select runs to compare them" : `Compare ${size} runs`);
  }

  async refresh() {
    const { runs, older } = await getJson("/v1/ui/runs");
    const several = runs.length > 1;
    this.showChoice();
    const card = (run) => {
      const element = runCard(run, h("h2", several && [this.chooser(run.run), " "], runLink(run.run)));
      element.append(h("p.lead", run.state === "running" && h("b", "So far: "), run.verdict));
      return element;
    };
    redraw(
      this.element,
      h("h1", "Runs"),
      runs.length === 0 &&
        empty(
          "There are no runs yet. Start one with ",
          h("code", "boxfleet run"),
          ", or try ",
          h("code", "boxfleet demo"),
          ".",
        ),
      several && h("p", this.compare),
      runs.map(card),
      older.length > 0 && section("Older runs", null, h("p.older", older.map((name) => h("span", this.chooser(name), " ", runLink(name))))),
    );
  }
}

// The plots cost the most to draw, and the browser may share its CPUs with the boxes.
const REPORT_REDRAW_MS = 10000;

class RunPage {
  constructor(name) {
    this.name = name;
    this.source = liveSource(name);
    this.head = h("div");
    this.active = h("div.active");
    this.report = new ReportView(this.source);
    this.report.element.hidden = true;
    this.nextDraw = 0;
    this.element = h("div", this.head, this.active, this.report.element);
  }

  trialList(title, trials, total) {
    const chip = ({ id, task, arm, repeat, outcome }) =>
      h(
        "button",
        { "data-key": id, onclick: () => TrialDialog.open(this.source, { task, id }) },
        outcomeBadge(outcome, task),
        ` ${arm} · ${repeat}`,
      );
    const more = total > trials.length && h("span", `and ${say.whole(total - trials.length)} more`);
    return trials.length > 0 && [h("h3", title), h("div.chips", trials.map(chip), more)];
  }

  async refresh() {
    const {
      runs: [run],
      version,
      view,
    } = await getJson(route`/v1/ui/runs/${this.name}?version=${this.version ?? ""}`);
    redraw(this.head, runCard(run, h("h2", run.run)));
    if (view) {
      this.version = version;
      this.undrawn = view;
      this.showActive(run, view);
    }
    if (this.undrawn && (run.state !== "running" || Date.now() >= this.nextDraw)) {
      this.report.element.hidden = false;
      this.report.show(this.undrawn);
      this.undrawn = null;
      this.nextDraw = Date.now() + REPORT_REDRAW_MS;
    }
  }

  showActive(run, view) {
    const lists = [
      this.trialList("Running now", view.running, run.trials.running),
      this.trialList("Latest", view.latest),
    ];
    redraw(this.active, run.state !== "done" && lists);
  }
}
