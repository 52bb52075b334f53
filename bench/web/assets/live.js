// Chooses the page by the fragment, and keeps it fresh while the tab can be seen.
"use strict";

const PAGES = [
  { href: "#/", title: "Runs", Page: RunsPage },
  { href: "#/hosts", title: "Hosts", Page: HostsPage },
  { href: "#/usage", title: "Usage", Page: UsagePage },
];
const main = document.getElementById("main");
const connection = document.getElementById("connection");
let page = null;
let timer = null;
let heardAt = null;

function showTrouble(error) {
  if (error.status === 401 || error.status === 404) {
    const title = error.status === 401 ? "This link does not work any more" : "Not found";
    redraw(main, h("h1", title), empty(error.message));
    page = null;
    return;
  }
  const since = heardAt && ` What you see is from ${heardAt.toLocaleTimeString()}.`;
  const cause = error.status ? error.message : "Is boxfleet ui still running?";
  redraw(connection, h("b", "Connection lost. "), "Retrying.", since, " ", h("span", cause));
  connection.hidden = false;
}

async function refresh() {
  clearTimeout(timer);
  const asked = page;
  try {
    await asked?.refresh();
    heardAt = new Date();
    connection.hidden = true;
  } catch (error) {
    if (asked === page) showTrouble(error);
  }
  clearTimeout(timer);
  if (!document.hidden) timer = setTimeout(refresh, POLL_MS);
}

/** A link to a run or a trial has no secret, so a new tab must be given it first. */
function askForSecret() {
  sessionStorage.setItem("wanted", location.hash || "#/");
  const how = ["Open the whole link that ", h("code", "boxfleet ui"), " printed in this tab."];
  redraw(main, h("h1", "This link is not complete"), empty(how, " It will bring you back here."));
}

function navigate() {
  takeSecretFromLink();
  const [, part, name] = fragmentPath().split("/").map(decodeURIComponent);
  const { href, title, Page } = PAGES.find(({ href }) => href === `#/${part}`) ?? PAGES[0];
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = link.getAttribute("href") === href ? "page" : null;
  document.title = `${name ?? title} · boxfleet`;
  if (sessionStorage.getItem("token") == null) return askForSecret();
  const Named = part === "compare" ? ComparisonPage : RunPage;
  if (name == null || page?.name !== name || !(page instanceof Named)) {
    page = Page === RunsPage && name ? new Named(name) : new Page();
    redraw(main, page.element);
    refresh();
  }
  TrialDialog.followLink("source" in page ? page.source : undefined);
}

addEventListener("hashchange", navigate);
addEventListener("acted", refresh);
document.addEventListener("visibilitychange", refresh);
addThemeButton();
navigate();
