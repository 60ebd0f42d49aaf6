// Swaps in a fresh copy of the page. The server escapes every name, and nothing here builds markup.

const PAUSE_MS = 2000;
const PATIENCE_MS = 10000;

async function refresh() {
  const response = await fetch(location.pathname, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) return "lost";
  if (!getSelection().isCollapsed) return "paused";
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  document.querySelector("main").replaceChildren(...fresh.querySelector("main").children);
  document.title = fresh.title;
  return "live";
}

for (;;) {
  await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  document.body.dataset.link = await refresh().catch(() => "lost");
}
