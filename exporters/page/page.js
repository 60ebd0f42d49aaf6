// Keeps the page current, and says so when it is not. The server escapes every name, and nothing here builds markup.

const PAUSE_MS = 2000;
const PATIENCE_MS = 30000;
const STALE_MS = 8000;

let title = document.title;
let askedAt = performance.timeOrigin; // when the request for what is shown was sent
let hasFailed = false;

// Only what differs is touched, so a selection, the focus and the scroll outlive a refresh.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.data = fresh.data);
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const [olds, news] = [[...old.childNodes], [...fresh.childNodes]];
  news.forEach((each, at) => (olds[at] ? patch(olds[at], each) : old.append(each)));
  for (const gone of olds.slice(news.length)) gone.remove();
}

// Without the password that the address may hold, which fetch refuses.
const address = () => location.origin + location.pathname + location.search;

async function refresh() {
  const [asked, began] = [address(), Date.now()];
  try {
    const response = await fetch(asked, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!response.ok) throw new Error(response.statusText);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (asked !== address() || began < askedAt) return;
    for (const part of ["#doubt", "main"]) patch(document.querySelector(part), fresh.querySelector(part));
    [title, askedAt, hasFailed] = [fresh.title, began, false];
  } catch {
    hasFailed = true;
  }
  showAge();
}

// It goes by the clock, so a request that hangs and a laptop that slept both count.
function showAge() {
  const isStale = hasFailed || Date.now() - askedAt > STALE_MS;
  const when = new Date(askedAt).toLocaleString();
  const lost = isStale ? `The sidecar is not answering. This page is out of date: it is from ${when}.` : "";
  for (const [id, text] of Object.entries({ lost, link: isStale ? "" : "Live" })) {
    const element = document.getElementById(id);
    if (element.textContent !== text) element.textContent = text;
  }
  document.title = isStale ? "Out of date · pickwatch" : title;
}

document.addEventListener("input", ({ target }) => {
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(target.form))}`);
  refresh();
});
document.addEventListener("visibilitychange", () => {
  showAge();
  if (!document.hidden) refresh();
});
setInterval(showAge, 1000);
showAge();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  await refresh();
}
