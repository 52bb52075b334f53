// Differences between lines, for an agent's edits, and between the patches of two trials.
"use strict";

// Past this many pairs of lines, what lies between the common ends is shown as wholly replaced.
const DIFF_CELLS = 4_000_000;
const DIFF_CONTEXT = 3;
const CUT_MARK = /^\[\.\.\. .* \.\.\.\]$/m;

const linesOf = (text) => (text ? text.replace(/\n$/, "").split("\n") : []);
const signed = (sign, lines) => lines.map((line) => sign + line);

/** By the longest common subsequence. */
function alignLines(before, after) {
  const width = after.length + 1;
  const common = new Uint16Array((before.length + 1) * width);
  for (let i = before.length - 1; i >= 0; i--)
    for (let j = after.length - 1, at = i * width + j; j >= 0; j--, at--)
      common[at] =
        before[i] === after[j]
          ? common[at + width + 1] + 1
          : Math.max(common[at + width], common[at + 1]);
  const lines = [];
  let [i, j] = [0, 0];
  while (i < before.length && j < after.length) {
    if (before[i] === after[j]) {
      lines.push(` ${before[i++]}`);
      j++;
    } else if (common[(i + 1) * width + j] >= common[i * width + j + 1])
      lines.push(`-${before[i++]}`);
    else lines.push(`+${after[j++]}`);
  }
  return lines.concat(signed("-", before.slice(i)), signed("+", after.slice(j)));
}

/** Every line of both lists, each after "-", "+" or " ". */
function diffLines(before, after) {
  const shorter = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < shorter && before[head] === after[head]) head++;
  while (head + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const [old, now] = [before, after].map((lines) => lines.slice(head, lines.length - tail));
  return [
    signed(" ", before.slice(0, head)),
    old.length * now.length > DIFF_CELLS
      ? signed("-", old).concat(signed("+", now))
      : alignLines(old, now),
    signed(" ", before.slice(before.length - tail)),
  ].flat();
}

/** Only the changes and the lines around them, with "@@" before each run. */
function hunksOf(lines) {
  const isNear = (index) =>
    lines
      .slice(Math.max(0, index - DIFF_CONTEXT), index + DIFF_CONTEXT + 1)
      .some((line) => line[0] !== " ");
  const near = lines.map((_, index) => isNear(index));
  return lines.flatMap((line, index) =>
    !near[index] ? [] : near[index - 1] ? line : ["@@", line],
  );
}

/**
 * What a patch says of one file, by the numbers of the lines before it: `base` has those that it
 * quotes, `removed` those that it takes out, and `added` what it puts in front of each. `header` is
 * what comes before the first hunk, such as the mode or binary contents.
 */
function readFilePatch(lines) {
  const file = { base: new Map(), removed: new Set(), added: new Map(), header: [] };
  let number = null;
  let sign = null;
  for (const line of lines) {
    const hunk = /^@@ -(\d+)(,0)?/.exec(line);
    if (hunk) number = Number(hunk[1]) + (hunk[2] ? 1 : 0);
    else if (number == null) file.header.push(line);
    else if (line[0] === "\\") {
      if (sign === "+") file.added.get(number).push(line);
    } else if (line[0] === "+") {
      if (!file.added.has(number)) file.added.set(number, []);
      file.added.get(number).push(line.slice(1));
    } else {
      if (line[0] === "-") file.removed.add(number);
      file.base.set(number++, line.slice(1));
    }
    sign = line[0];
  }
  return file;
}

/** A map from each file's name to its lines in the patch. Text before the first file is under "". */
function filesOfPatch(patch) {
  const parts = patch.split(/^(?=diff --git )/m).filter(Boolean);
  const entry = (lines) => {
    const name = /^diff --git .*? "?b\/(.*?)"?$/s.exec(lines[0])?.[1];
    return name != null ? [name, lines.slice(1)] : ["", lines];
  };
  return new Map(parts.map(linesOf).map(entry));
}

/** Both patches start from one file, so each can be applied to the lines that either quotes. */
function compareFilePatches(first, second) {
  const files = [first, second].map(readFilePatch);
  const [a, b] = files;
  const sameBase = [...a.base].every(([number, line]) => (b.base.get(number) ?? line) === line);
  if (!sameBase) return null;
  const base = new Map([...a.base, ...b.base]);
  const numbers = [...new Set([...base.keys(), ...a.added.keys(), ...b.added.keys()])];
  numbers.sort((x, y) => x - y);
  const applied = ({ added, removed }) =>
    numbers.flatMap((number, index) => [
      ...(index > 0 && !base.has(number - 1) ? [`⋯ line ${number}`] : []),
      ...(added.get(number) ?? []),
      ...(base.has(number) && !removed.has(number) ? [base.get(number)] : []),
    ]);
  return hunksOf(diffLines(applied(a), applied(b)));
}

const DIFF_KINDS = { "+": "added", "-": "removed", "@": "hunk" };
const diffLine = (line, contents = line) =>
  h(`span.${DIFF_KINDS[line[0]] ?? "same"}`, contents, "\n");

const BINARY_MARK = /^(GIT binary patch|Binary files .*)$/;
/** @type {[RegExp, string][]} */
const HEADER_WORDS = [
  [/^new file mode 100644$/, "created it"],
  [/^new file mode 120000$/, "created it as a symbolic link"],
  [/^new file mode (?:100)?(\d+)$/, "created it with mode $1"],
  [/^deleted file mode .*/, "deleted it"],
  [/^new mode (?:100)?(\d+)$/, "set its mode to $1"],
  [/^rename from (.*)/s, "renamed it from $1"],
  [/^copy from (.*)/s, "copied it from $1"],
];

/** What a patch does to a file besides changing lines: in words, and any binary contents. */
function changesBesideLines(lines) {
  const { header } = readFilePatch(lines ?? []);
  const words = header.flatMap((line) => {
    const found = HEADER_WORDS.find(([pattern]) => pattern.test(line));
    return found ? line.replace(...found) : [];
  });
  const isBinary = header.some((line) => BINARY_MARK.test(line));
  const contents = isBinary ? header.filter((line) => !/ mode \d+$/.test(line)) : [];
  return { words: words.join(" and "), binary: contents.join("\n") };
}

/** How two patches of a file differ in what its lines cannot show; "" if they do not. */
function noteBesideLines(first, second) {
  const [a, b] = [first, second].map(changesBesideLines);
  if (!first) return `only the second ${b.words || "changed it"}`;
  if (!second) return `only the first ${a.words || "changed it"}`;
  const notes = [
    a.words !== b.words && a.words && `the first ${a.words}`,
    a.words !== b.words && b.words && `the second ${b.words}`,
    a.binary !== b.binary && "the binary contents differ",
  ];
  return notes.filter(Boolean).join("; ");
}

function fileDifference(name, first, second) {
  // What has no file's name may be any text.
  const applied = name ? compareFilePatches(first ?? [], second ?? []) : null;
  const lines = applied ?? hunksOf(diffLines(first ?? [], second ?? []));
  const beside = noteBesideLines(first, second);
  const note =
    name && !applied
      ? "they started from different files, so this compares the patches as text"
      : beside || (lines.length === 0 && "the same in both");
  const shown = lines.slice(0, PATCH_LINES_COLOURED).map((line) => diffLine(line));
  const rest = lines.slice(PATCH_LINES_COLOURED).join("\n");
  return {
    differs: lines.length > 0 || beside !== "",
    elements: [
      h("p.path", h("code", name), note && h("span.lead", note)),
      lines.length > 0 && textBlock(visible(`Difference in ${name}`), h("code.patch", shown, rest)),
    ],
  };
}

/** What turns the first trial's result into the second's. A patch that is not at hand is null. */
function patchDifference(first, second) {
  if (first == null || second == null)
    return empty(`The ${first == null ? "first" : "second"} trial's patch is not available.`);
  if (CUT_MARK.test(first) || CUT_MARK.test(second))
    return empty(
      "A patch is too long to show in full. ",
      h("code", "boxfleet patch"),
      " prints it.",
    );
  const [a, b] = [first, second].map(filesOfPatch);
  const names = [...new Set([...a.keys(), ...b.keys()])].sort();
  const files = names.map((name) => fileDifference(name, a.get(name), b.get(name)));
  if (!files.some((file) => file.differs))
    return empty(names.length > 0 ? "They made the same changes." : "Neither changed anything.");
  return [
    h(
      "p.lead",
      "Lines after − are only in the first trial's result, and after + only in the second's.",
    ),
    files.map((file) => file.elements),
  ];
}
