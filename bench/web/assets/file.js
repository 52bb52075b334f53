// The report as a file. Trials and their texts come after this script, and are parsed when asked for.
"use strict";

// In a trial's line, these come before the values that `columns` names.
const LEADING_VALUES = 5;

const loaded = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));
const parsed = new Map();

async function embedded(id) {
  await loaded;
  if (!parsed.has(id)) parsed.set(id, JSON.parse(document.getElementById(id).textContent));
  return parsed.get(id);
}

async function embeddedText(trial, number, show, absent, command) {
  if (number === 0) return empty(absent);
  const text = (await embedded("texts"))[number];
  if (text != null) return text === "" ? empty("It is empty.") : show(text);
  return empty(
    "Left out to keep this file small. To see it: ",
    h("code", `boxfleet ${command} ${trial.id}`),
  );
}

/** What loads the trial's lines for the step viewer, or null if it made no call to a model. */
function embeddedTrajectory(trial) {
  const element = document.getElementById(`trajectory-${trial.trajectory}`);
  if (element) return async () => element.textContent;
  if (trial.trajectory === 0 && trial.turns == null) return null;
  const missing =
    trial.trajectory > 0
      ? "Left out to keep this file small."
      : "This report was written without --trajectories.";
  return async () => JSON.stringify({ missing, command: `boxfleet trajectory ${trial.id}` });
}

function limitsText(limits) {
  const texts =
    `This file holds up to ${say.bytes(limits.patch)} of each patch and ${say.bytes(limits.log)} of each verifier's ` +
    `output, and ${say.bytes(limits.all)} of them in all, starting where the arms disagree most.`;
  if (limits.trajectories === 0) return `${texts} It holds no trajectories.`;
  return (
    `${texts} It includes trajectories until they total ${say.bytes(limits.trajectories)}, those of flagged ` +
    `trials first, with up to ${say.bytes(limits.turn_text)} of each message and output.`
  );
}

function fileSource({ report, limits }) {
  const trialOf = (columns, [run, arm, patch, log, trajectory, ...values]) => ({
    ...Object.fromEntries(columns.map((column, index) => [column, values[index]])),
    run: report.runs[run].run,
    arm: report.arms[arm].arm,
    patch,
    log,
    trajectory,
  });
  return {
    limits: limitsText(limits),
    manifests: () => embedded("manifests"),
    otherRuns: async () => [],
    async trials(task) {
      const { columns, tasks } = await embedded("trials");
      return tasks.find(([name]) => name === task)[1].map((line) => trialOf(columns, line));
    },
    async find(id) {
      const { columns, tasks } = await embedded("trials");
      const at = columns.indexOf("id") + LEADING_VALUES;
      const found = tasks.find(([, lines]) => lines.some((line) => line[at] === id));
      if (!found) throw new Error(`this report has no trial ${id}`);
      return { task: found[0] };
    },
    async patch(trial) {
      if (trial.patch > 0) return (await embedded("texts"))[trial.patch];
      return trial.patch_bytes === 0 ? "" : null;
    },
    trajectory: embeddedTrajectory,
    panels: (trial) => [
      fold(
        "Patch",
        () =>
          embeddedText(
            trial,
            trial.patch,
            patchBlock,
            absentText("patch", trial),
            "patch",
          ),
        true,
      ),
      fold(
        "Verifier's output",
        () => embeddedText(trial, trial.log, logBlock, absentText("output", trial), "logs --verifier"),
        true,
      ),
    ],
  };
}

function startFile() {
  const view = JSON.parse(document.getElementById("view").textContent);
  const source = fileSource(view);
  const page = new ReportView(source);
  redraw(document.getElementById("subject"), view.report.runs.map((run) => run.run).join(", "));
  redraw(document.getElementById("main"), page.element);
  page.show(view);
  addThemeButton();
  addEventListener("hashchange", () => TrialDialog.followLink(source));
  TrialDialog.followLink(source);
}

startFile();
