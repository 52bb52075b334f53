// The sections of a report that say why an arm lost. Each is left out if it has nothing to say.
"use strict";

const COST_CURVES = 6;
const CURVE_HEIGHT = 260;
const FEW_FLAGGED = 5;

const spaced = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

/** The names in the arms' counts, the commonest first. */
function namesIn(arms, countsOf) {
  const names = [...new Set(arms.flatMap((arm) => Object.keys(countsOf(arm) ?? {})))];
  const total = (name) => sum(arms.map((arm) => countsOf(arm)?.[name]));
  return names.filter((name) => total(name) > 0).sort((a, b) => total(b) - total(a));
}

function cheatingSection(cheating, ranked, units) {
  if (!cheating) return null;
  const again = new Map(cheating.arms.map((arm) => [arm.arm, arm]));
  const arms = ranked.map((arm) => again.get(arm.arm)).filter(Boolean);
  const note = ({ suspected_passes: count }) =>
    count > 0 && `${say.whole(count)} suspected ${count === 1 ? "pass" : "passes"}`;
  return section(
    "With suspected cheating counted as failure",
    null,
    h(
      "p.findings",
      h("span", cheating.winner_changes && h("b", "The winner changes. "), cheating.verdict),
    ),
    scorePlot(arms, units, note),
  );
}

function drawCostCurves(arms, width) {
  const { left, top } = SCATTER_MARGIN;
  const [right, bottom] = [width - SCATTER_MARGIN.right, CURVE_HEIGHT - SCATTER_MARGIN.bottom];
  const steps = arms.flatMap((arm) => arm.pass_within_cost);
  const costs = steps.map((step) => step.cost_usd).filter((cost) => cost > 0);
  const [low, high] = [Math.min(...costs) / 2.5, Math.max(...costs) * 2.5];
  const levels = ticksOver(0, Math.max(...steps.map((step) => step.share)), 4);
  const xOf = (cost) =>
    left + ((right - left) * Math.log(Math.max(cost, low) / low)) / Math.log(high / low);
  const yOf = (share) => bottom - ((bottom - top) * share) / levels.at(-1);
  const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
  const level = (share) => [
    svg("line.rule", { x1: left, x2: right, y1: yOf(share), y2: yOf(share) }),
    label(left - 8, yOf(share) + 4, "end", `${Number((100 * share).toPrecision(6))}%`),
  ];
  const curve = (arm, index) => {
    const rises = arm.pass_within_cost.map((step) => `H${xOf(step.cost_usd)}V${yOf(step.share)}`);
    const d = `M${left} ${bottom}${rises.join("")}H${right}`;
    return svg(`path.curve.series${index}`, { d }, svg("title", arm.arm));
  };
  return svg(
    "svg",
    { width, height: CURVE_HEIGHT, role: "img", "aria-label": "Share passed within each cost" },
    levels.map(level),
    logTicks(low, high, width / 70).map((cost) =>
      label(xOf(cost), bottom + 18, "middle", `$${cost}`),
    ),
    label((left + right) / 2, CURVE_HEIGHT - 4, "middle", "cost of a trial (log scale)"),
    arms.map(curve),
  );
}

function costCurveSection(ranked) {
  const priced = ranked.filter((arm) => arm.cost_per_trial_usd > 0);
  const arms = priced.slice(0, COST_CURVES);
  if (!arms.some((arm) => arm.pass_within_cost.some((step) => step.cost_usd > 0))) return null;
  const key = (arm, index) =>
    h(
      "span",
      svg("svg", { width: 28, height: 8 }, svg(`path.curve.series${index}`, { d: "M0 4H28" })),
      arm.arm,
    );
  const which = priced.length > arms.length ? ` These are the ${arms.length} best arms.` : "";
  return section(
    "Passed within each cost",
    `The share of an arm's trials that passed and cost no more than the amount shown.${which}`,
    h("p.legend", arms.map(key)),
    fittedPlot((width) => drawCostCurves(arms, width)),
  );
}

function differencesSection(sentences, arms) {
  const kinds = namesIn(arms, (arm) => arm.failure_kinds);
  const isKnown = (arm) => arm.model || arm.mean_turns != null;
  if (sentences.length === 0 && kinds.length < 2 && !arms.some(isKnown)) return null;
  const failures = (kind) => [
    spaced(kind),
    (arm) => say.whole(arm.failure_kinds[kind] ?? 0),
    "number wraps",
  ];
  return section(
    arms.length > 1 ? "How the arms differ" : "How the arm worked",
    null,
    sentences.length > 0 &&
      h(
        "ul.findings",
        sentences.map((sentence) => h("li", sentence)),
      ),
    table("How the arms differ", arms, [
      ["Arm", (arm) => arm.arm, "name"],
      ["Model", (arm) => arm.model || DASH],
      ["Effort", (arm) => arm.effort || DASH],
      ["Mean turns", (arm) => known((turns) => turns.toFixed(1))(arm.mean_turns), "number wraps"],
      ["Mean peak context", (arm) => say.amount(arm.mean_peak_context_tokens), "number wraps"],
      ...kinds.map(failures),
    ]),
    kinds.length > 0 &&
      h("p.lead", "The last columns count the trials that did not pass, each under one cause."),
  );
}

/** open(task, arm) shows a cell's trials. */
function separatingTestsSection(tests, open) {
  if (tests.length === 0) return null;
  const failures = (side) => (test) => {
    const onclick = () => open(test.task, test[side]);
    const count = `${test[`${side}_failed`]}/${test[`${side}_trials`]}`;
    return [h("button.link", { onclick }, test[side]), ` ${count}`];
  };
  return section(
    "Tests that separate the arms",
    "Failed trials out of all trials, with the largest gap first. Choose an arm to see its trials.",
    table("Tests that separate the arms", tests, [
      ["Test", (test) => h("code", test.test), "wraps"],
      ["Fails most in", failures("worse")],
      ["Fails least in", failures("better")],
      ["Task", (test) => test.task, "name"],
    ]),
  );
}

/** How often each arm raised each flag, and links to the turns. Open lists stay open in a new view. */
class FlagList {
  element = h("div.flag-list");
  folds = new Map();

  show(report, arms, flagged) {
    const counted = namesIn(arms, (arm) => arm.flags);
    const flags = [...new Set([...counted, ...Object.keys(flagged)])];
    if (flags.length === 0) return redraw(this.element);
    const column = (flag) => [
      flagName(flag),
      (arm) => say.whole(arm.flags[flag] ?? 0),
      "number wraps",
    ];
    const listOf = (flag) => {
      const total = sum(arms.map((arm) => arm.flags[flag]));
      const open = this.folds.get(flag)?.open ?? flagged[flag].length <= FEW_FLAGGED;
      return fold(flagBadge(flag), () => flaggedTrials(report, flagged[flag], total), open);
    };
    const listed = flags.filter((flag) => Object.hasOwn(flagged, flag));
    this.folds = new Map(listed.map((flag) => [flag, listOf(flag)]));
    redraw(
      this.element,
      section(
        "Flags",
        "Trials in which an agent did something that is worth reviewing. A flag changes no outcome, and can be wrong.",
        counted.length > 0 &&
          table("Flags by arm", arms, [["Arm", (arm) => arm.arm, "name"], ...counted.map(column)]),
        [...this.folds.values()],
      ),
    );
  }
}

function flaggedTrials(report, trials, total) {
  const link = ({ id, turn }) =>
    id
      ? h("a", { href: linkTo({ trial: id, turn }) }, turn == null ? "trial" : `turn ${turn}`)
      : DASH;
  return [
    table("Flagged trials", trials, [
      ["See", link],
      ["Outcome", (trial) => outcomeBadge(trial.outcome)],
      ["Arm", (trial) => report.arms[trial.arm].arm, "name"],
      ["Task", (trial) => trial.task, "name"],
      ["Repeat", (trial) => trial.repeat, "grow"],
    ]),
    total > trials.length &&
      h("p.lead", `These are the first ${trials.length} of ${say.whole(total)}.`),
  ];
}
