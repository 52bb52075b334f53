// The report as a file. Trials and their texts come after this script, and are parsed when asked for.
"use strict";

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

function fileSource({ report, limits }) {
  return {
    limits:
      `It holds up to ${say.bytes(limits.patch)} of each patch and ${say.bytes(limits.log)} of each verifier's ` +
      `output, and ${say.bytes(limits.all)} of them in all, starting where the arms disagree most.`,
    manifests: () => embedded("manifests"),
    async trials(task) {
      const { columns, tasks } = await embedded("trials");
      const trials = tasks
        .find(([name]) => name === task)[1]
        .map(([arm, patch, log, ...values]) => ({
          ...Object.fromEntries(columns.map((column, index) => [column, values[index]])),
          arm: report.arms[arm].arm,
          patch,
          log,
        }));
      return trials.sort((a, b) => a.arm.localeCompare(b.arm) || a.repeat - b.repeat);
    },
    panels: (trial) => [
      fold(
        "Patch",
        () =>
          embeddedText(
            trial,
            trial.patch,
            patchBlock,
            trial.patch_bytes === 0 ? "The agent changed nothing." : "No patch was kept.",
            "patch",
          ),
        true,
      ),
      fold(
        "Verifier's output",
        () => embeddedText(trial, trial.log, logBlock, "No output was kept.", "logs --verifier"),
        true,
      ),
    ],
  };
}

function startFile() {
  const view = JSON.parse(document.getElementById("view").textContent);
  const page = new ReportView(fileSource(view));
  redraw(document.getElementById("subject"), view.report.runs.map((run) => run.run).join(", "));
  redraw(document.getElementById("main"), page.element);
  page.show(view);
  addThemeButton();
}

startFile();
