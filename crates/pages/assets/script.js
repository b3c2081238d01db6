// Pages are whole without this. It copies text, filters rows, takes keystrokes and files, and keeps a live page current.
"use strict";

const byId = (id) => document.getElementById(id);
const isLive = "live" in document.body.dataset;
let timer;
let latest = 0;

document.addEventListener("click", async ({ target: button }) => {
  if (!button.dataset?.copy) return;
  const source = byId(button.dataset.copy);
  const label = button.textContent;
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    // There is no clipboard on plain HTTP, but the user can still copy a selection.
    source.parentElement.hidden = false;
    getSelection().selectAllChildren(source);
    button.textContent = "Selected; now copy it";
  }
  button.addEventListener("blur", () => (button.textContent = label), { once: true });
});

// A review is labelled by keystroke. A key that is held down would label rows that nobody has read.
document.addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  [...document.querySelectorAll("[data-key]")].find((it) => it.dataset.key === event.key)?.click();
});

document.addEventListener("input", ({ target }) => {
  if (target.form?.id !== "filter") return;
  const fields = new URLSearchParams(new FormData(target.form));
  if (!isLive) return filterRows(fields, 20);
  history.replaceState(null, "", `?${fields}#rows`);
  latest++; // An answer to the old filter may be on its way.
  refreshIn(150);
});

document.addEventListener("submit", (event) => {
  if (event.target.id === "filter") event.preventDefault();
});

// A server can refuse a large file only by hanging up on it, which a browser shows as a fault.
document.addEventListener("change", ({ target: input }) => {
  const limit = Number(input.dataset.maxBytes);
  if (!limit) return;
  const refusal = `This file is larger than ${limit / 1e6} MB. Take a sample of it, or use the command line.`;
  input.setCustomValidity(input.files[0]?.size > limit ? refusal : "");
  input.reportValidity();
});

// A file may be dropped anywhere on the page that asks for one.
for (const name of byId("upload") ? ["dragover", "drop"] : []) {
  document.addEventListener(name, (event) => {
    event.preventDefault();
    if (!event.dataTransfer.files.length) return;
    const input = byId("upload").elements.file;
    input.files = event.dataTransfer.files;
    input.dispatchEvent(new Event("change", { bubbles: true }));
    input.form.requestSubmit();
  });
}

// A report holds its rows, and so filters them itself.
function filterRows(fields, limit) {
  const outcome = fields.get("outcome");
  const searchable = (text) => text.normalize().trim().replace(/\s+/g, " ").toLowerCase();
  const text = searchable(fields.get("text") ?? "");
  const holdsText = (cell) => searchable(cell.textContent).includes(text);
  let matches = 0;
  for (const row of byId("row-table").tBodies[0].rows) {
    const isMatch =
      (!outcome || row.dataset.outcome === outcome) && [...row.querySelectorAll(".data")].some(holdsText);
    row.hidden = !isMatch || ++matches > limit;
  }
  byId("no-rows").hidden = matches > 0;
  Object.assign(byId("more-rows"), {
    hidden: matches <= limit,
    textContent: `Show all ${matches.toLocaleString("en")}`,
    onclick: () => filterRows(fields, Infinity),
  });
}

function refreshIn(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(refresh, milliseconds);
}

// The server says how many seconds apart to ask. A slow page is asked for less often.
function scheduleRefresh(took) {
  const seconds = Number(document.querySelector("main").dataset.refresh);
  if (seconds) refreshIn(Math.max(seconds * 1000, 4 * took));
}

async function refresh() {
  if (document.hidden) return refreshIn(500);
  const [turn, start] = [++latest, performance.now()];
  const response = await fetch(location.href).catch(() => null);
  if (response?.status === 401) return location.reload();
  const html = response?.ok ? await response.text().catch(() => null) : null;
  if (turn !== latest) return;
  const isGone = [403, 404].includes(response?.status);
  byId("gone").hidden = !isGone;
  byId("offline").hidden = html !== null || isGone;
  if (isGone) return;
  if (html === null) return refreshIn(3000);
  const fresh = new DOMParser().parseFromString(html, "text/html");
  morph(document.querySelector("main"), fresh.querySelector("main"));
  scheduleRefresh(performance.now() - start);
}

// Changes only what differs, so that focus, selection, scrolling and open details all stay.
function morph(node, model) {
  if (node.isEqualNode(model)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) return void (node.nodeValue = model.nodeValue);
  for (const name of new Set([...node.getAttributeNames(), ...model.getAttributeNames()])) {
    const value = model.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  const rest = [...node.childNodes];
  for (const child of [...model.childNodes]) {
    const at = child.id ? rest.findIndex((it) => it.id === child.id) : 0;
    if (rest[at]?.nodeName === child.nodeName && rest[at].id === child.id) {
      rest.splice(0, at).forEach((gone) => gone.remove());
      morph(rest.shift(), child);
    } else {
      node.insertBefore(child, rest[0] ?? null);
    }
  }
  rest.forEach((gone) => gone.remove());
}

if (isLive) scheduleRefresh(0);
else if (byId("filter")) filterRows(new URLSearchParams(), 20);
