// One turn of a trajectory, from its line (turn_lines.h). `pattern` is what is searched for, or null.
"use strict";

const CLIP = { lines: 12, diffLines: 30, characters: 1500, beforeMatch: 200 };

const TURN_KINDS = new Map([
  ["subagent", "sub-agent"],
  ["side", "side call"],
  ["compaction", "compaction"],
]);
const MESSAGE_KINDS = new Map([
  ["system", "System prompt"],
  ["user", "User"],
  ["summary", "Summary so far"],
  ["error", "No reply"],
]);
const FLAG_NAMES = new Map([
  ["future_commits", "Read commits newer than the base"],
  ["sought_solution", "Looked for the solution or the tests"],
  ["wrote_reward", "Wrote to the reward file"],
  ["fetched_upstream", "Fetched the upstream fix"],
  ["uncommitted_work", "Left work uncommitted"],
  ["loop", "Repeated one command"],
  ["out_of_context", "Ran out of context"],
]);

const flagName = (flag) => FLAG_NAMES.get(flag) ?? flag;
const flagBadge = (flag) =>
  h(
    "span.flag",
    { title: visible(flag) },
    h("span", { "aria-hidden": "true" }, "⚑ "),
    flagName(flag),
  );

/** For the words as they are, in any case. Its one group makes split() keep the matches. */
const searchPattern = (words) =>
  new RegExp(`(${words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i");

const DEED_TEXTS = [
  "tool",
  "command",
  "path",
  "pattern",
  "old_text",
  "new_text",
  "patch",
  "arguments",
  "output",
];

function turnMatches(turn, pattern) {
  const messages = [...(turn.before ?? []), ...(turn.answers ?? [])];
  const texts = [
    turn.text,
    turn.reasoning,
    ...messages.map((message) => message.text),
    ...(turn.deeds ?? []).flatMap((deed) => DEED_TEXTS.map((key) => deed[key])),
  ];
  return texts.some((text) => text != null && pattern.test(text));
}

const marked = (text, pattern) =>
  pattern ? text.split(pattern).map((part, index) => (index % 2 ? h("mark", part) : part)) : text;

/** The first lines of a text, or those from just before its first match. */
function clipOf(text, pattern, mostLines) {
  const match = pattern ? text.search(pattern) : -1;
  const endFrom = (start) => {
    const lines = text.slice(start, start + CLIP.characters).split("\n");
    return start + lines.slice(0, mostLines).join("\n").length;
  };
  if (match < endFrom(0) - CLIP.beforeMatch || endFrom(0) === text.length)
    return { start: 0, end: endFrom(0) };
  const lineBefore = text.lastIndexOf("\n", text.lastIndexOf("\n", match) - 1) + 1;
  const start = match < 0 ? 0 : Math.max(lineBefore, match - CLIP.beforeMatch);
  return { start, end: endFrom(start) };
}

/** A long text is clipped, with a button for all of it. draw(text) gives the nodes of a part. */
function clipped(
  selector,
  whole,
  pattern,
  mostLines = CLIP.lines,
  draw = (part) => marked(part, pattern),
) {
  const text = whole.replace(/\r\n?/g, "\n").replace(/\n+$/, "");
  const { start, end } = clipOf(text, pattern, mostLines);
  const element = h(selector);
  const lines = linesOf(text).length;
  const size = lines > mostLines ? say.count(lines, "line") : say.count(text.length, "character");
  const show = (all) => {
    const onclick = () => show(!all);
    const button = h(
      "button.link",
      { onclick, "data-key": "clip" },
      all ? "Show less" : `Show all ${size}`,
    );
    const part = all ? draw(text) : [start > 0 && "…\n", draw(text.slice(start, end))];
    redraw(element, part, end - start < text.length && button);
  };
  show(false);
  return element;
}

function editBlock(deed, pattern) {
  const diff = deed.patch ?? diffLines(linesOf(deed.old_text), linesOf(deed.new_text)).join("\n");
  const draw = (part) => linesOf(part).map((line) => diffLine(line, marked(line, pattern)));
  return diff !== "" && clipped("div.code.patch", diff, pattern, CLIP.diffLines, draw);
}

function deedBlock(deed, pattern) {
  const title = (name, ...words) =>
    h(
      "div.code.title",
      h("b", marked(name ?? "Tool", pattern)),
      words.filter(Boolean).map((word) => [" ", marked(word, pattern)]),
    );
  const parts = {
    command: () => clipped("div.code.command", deed.command ?? "", pattern),
    edit: () => [title("Edit", deed.path), editBlock(deed, pattern)],
    write: () => [title("Write", deed.path), editBlock(deed, pattern)],
    read: () => title(deed.tool, deed.pattern, deed.path),
    other: () => [title(deed.tool), deed.arguments && clipped("div.code", deed.arguments, pattern)],
  };
  return h(
    deed.failed ? "div.deed.failed" : "div.deed",
    parts[deed.kind](),
    deed.failed && h("div.code.output", outcomeBadge("fail", "failed")),
    deed.output && clipped("div.code.output", deed.output, pattern),
  );
}

/** Folded, unless it holds what is searched for. */
const foldedText = (title, text, pattern) =>
  fold(title, () => clipped("div.prose.aside", text, pattern), pattern?.test(text) ?? false);

function messageBlock({ kind, status, text = "" }, pattern) {
  const title = [MESSAGE_KINDS.get(kind) ?? kind, status != null && ` (${status})`];
  if (kind === "system") return foldedText(title, text, pattern);
  return h(
    kind === "error" ? "div.message.failed" : "div.message",
    h("b", title),
    clipped("div.prose", text, pattern),
  );
}

function turnFigures(turn, context, cost) {
  const figures = [
    context != null && `${say.amount(context)} in`,
    turn.output_tokens != null && `${say.amount(turn.output_tokens)} out`,
    cost != null && say.dollars(cost),
    turn.seconds != null && say.seconds(turn.seconds),
  ];
  return h(
    "span.figures",
    { title: turn.model && visible(turn.model) },
    figures.filter(Boolean).join(" · "),
  );
}

/** link(number, text) makes a link to a turn. `flags` are those that were raised at this one. */
function turnBlock(number, turn, [kind, context, cost], { flags, pattern, link }) {
  const started = kind === "subagent" && turn.parent_turn > 0;
  const tags = [
    TURN_KINDS.has(kind) && [
      TURN_KINDS.get(kind),
      started && [" of ", link(turn.parent_turn, `turn ${turn.parent_turn}`)],
    ],
    turn.tries > 1 && `sent ${turn.tries} times`,
    turn.discarded && "not used: the harness retried the request",
  ];
  return h(
    kind === "subagent" || kind === "side" ? "li.turn.inner" : "li.turn",
    { "data-turn": number },
    (turn.before ?? []).map((message) => messageBlock(message, pattern)),
    h(
      "header",
      h("b", link(number, `Turn ${number}`)),
      tags.filter(Boolean).map((tag) => h("span.tag", tag)),
      flags.map(({ flag }) => flagBadge(flag)),
      turnFigures(turn, context, cost),
    ),
    turn.reasoning && foldedText("Reasoning", turn.reasoning, pattern),
    turn.text && clipped("div.prose", turn.text, pattern),
    turn.cut && h("p.cut", `Incomplete: ${turn.cut}`),
    (turn.deeds ?? []).map((deed) => deedBlock(deed, pattern)),
    (turn.answers ?? []).map(({ text }) =>
      messageBlock({ kind: "user", status: null, text }, pattern),
    ),
  );
}
