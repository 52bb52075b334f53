// Talks to `boxfleet ui`. The secret arrives in the link's fragment, and is kept for this tab only.
"use strict";

function takeSecretFromLink() {
  const secret = new URLSearchParams(location.hash.slice(1)).get("token");
  if (secret == null) return;
  sessionStorage.setItem("token", secret);
  history.replaceState(null, "", sessionStorage.getItem("wanted") ?? "#/");
  sessionStorage.removeItem("wanted");
}

/** route`/v1/runs/${name}` escapes each value. */
const route = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

/** Chromium drops requests when a container's network device appears. Each one is safe to repeat. */
async function fetchAgainIfDropped(path, options) {
  for (let triesLeft = 4; ; triesLeft--) {
    try {
      return await fetch(path, options);
    } catch (error) {
      if (triesLeft === 0 || options.signal?.aborted) throw error;
      await pause(50);
    }
  }
}

/** An error has the answer's status, or none if there was no answer. */
async function request(path, options = {}) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}` };
  const answer = await fetchAgainIfDropped(path, { headers, ...options });
  if (answer.ok) return answer;
  const { error } = await answer.json();
  throw Object.assign(new Error(error.message), { status: answer.status });
}

const getJson = async (path) => (await request(path)).json();

/** A button that posts to path. With a question, it asks first. A refusal is shown in a dialog. */
function actionButton(label, path, question) {
  const onclick = async () => {
    if (question && !(await ask(question, label))) return;
    try {
      await request(path, { method: "POST" });
    } catch (error) {
      await ask(`${label} did not work: ${error.message}`);
    }
    dispatchEvent(new Event("acted"));
  };
  return h("button", { onclick, "data-key": path }, label);
}

function ask(question, yes) {
  const button = (selector, label, value) =>
    h(selector, { onclick: () => dialog.close(value) }, label);
  const buttons = [
    button("button", yes ? "Go back" : "Close", ""),
    yes && button("button.primary", yes, "yes"),
  ];
  const dialog = h(
    "dialog.question",
    { "aria-label": visible(question) },
    h("p", question),
    h("div.actions", buttons),
  );
  document.body.appendChild(dialog).showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    }),
  );
}
