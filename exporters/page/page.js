// Swaps in a fresh copy of the page. The server escapes every name, and nothing here builds markup.

const PAUSE_MS = 2000;
const PATIENCE_MS = 10000;
const LIVE = { link: "Live", lost: "" };
const PAUSED = { link: "Paused while text is selected", lost: "" };
const LOST = { link: "", lost: "The sidecar is not answering. What follows is out of date." };

async function refresh() {
  const response = await fetch(location.pathname, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) return LOST;
  if (!getSelection().isCollapsed) return PAUSED;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  document.querySelector("main").replaceChildren(...fresh.querySelector("main").children);
  document.title = fresh.title;
  return LIVE;
}

function show(state) {
  for (const [id, text] of Object.entries(state)) document.getElementById(id).textContent = text;
}

show(LIVE);
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  show(await refresh().catch(() => LOST));
}
