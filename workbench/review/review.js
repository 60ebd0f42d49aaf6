// Recorded text reaches the page only as text nodes. The policy's trusted types refuse any other way.
const POLL_MS = 2000;
const CATCH_UP_MS = 100;
const RECENT = 4; // messages that are always open
const PREVIEW = { request: 1500, system: 160, other: 360 }; // characters
const TONES = { ALLOW: "allow", BLOCK: "block", "NEED MORE DATA": "wait" };
const STOPPED = "pickwatch review is not answering. Every earlier answer is saved. Start it again, and open the address that it prints.";

const $ = (id) => document.getElementById(id);
const reviewer = (sessionStorage.reviewer ??= crypto.randomUUID().slice(0, 8));
let state = null;
let question = null; // the one on screen, whose key is state.key
let skipsSince = 0;
let keepsGoing = false;
let turn = 0; // a reply to any but the latest request is out of date
let isSaving = false;
let failure = "";
let timer;
let selected = -1;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const name = (text) => element("bdi", "name", text);
const names = (picks) => (picks.length ? name(picks.join(" + ")) : "no tool");
const number = (n) => n.toLocaleString("en");
const plural = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;

// Filling only on a change keeps a selection, and keeps a screen reader from repeating itself.
function fill(id, value, children = () => [value]) {
  const text = JSON.stringify(value);
  if ($(id).filledWith !== text) $(id).replaceChildren(...children().filter(Boolean));
  $(id).filledWith = text;
}

async function call(action, fields = {}) {
  const isWrite = action !== "look";
  if (isSaving) return;
  isSaving = isWrite;
  if (isWrite) document.body.ariaBusy = true;
  clearTimeout(timer);
  const mine = ++turn;
  let reply, problem;
  try {
    const response = await fetch(action, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ reviewer, key: state?.key, skips_since: skipsSince, ...fields }),
      signal: AbortSignal.timeout(30_000),
    });
    if (response.ok) reply = await response.json();
    else problem = response.status === 403 ? STOPPED : await response.text();
  } catch {
    problem = STOPPED;
  }
  if (mine !== turn) return;
  isSaving = false;
  if (isWrite) failure = reply ? "" : `That was not saved: ${problem}`;
  if (isWrite) fill("notice", reply?.notice ?? "");
  if (reply) {
    state = reply;
    if (reply.question) showQuestion(reply.question);
  }
  show(problem);
  document.body.ariaBusy = Boolean(reply?.is_updating);
  timer = setTimeout(() => call("look"), reply?.is_updating ? CATCH_UP_MS : POLL_MS);
}

function show(problem) {
  const trouble = state?.trouble && `The verdict cannot be brought up to date: ${state.trouble}. Answers are still saved.`;
  fill("trouble", failure || problem || trouble || "");
  if (!state) return;
  // A verdict that may be out of date is not shown at all.
  const result = problem ? null : state.result;
  const isEnd = Boolean(result) && !(keepsGoing && state.key);
  const wasEnd = !$("end").hidden;
  const isAsking = !isEnd && Boolean(state.key) && !(problem && state.result);
  $("end").hidden = !isEnd;
  $("item").hidden = !isAsking;
  $("waiting").hidden = isEnd || isAsking;
  fill("waiting", problem || trouble ? "There is no current verdict to show." : "Working out the verdict…");
  $("undo").disabled = !state.last;
  fill("saved", `Answers are saved in ${state.file}`);
  fill("last", [state.last, isAsking], () => (state.last || isAsking ? lastAnswer(state.last) : []));
  showProgress(state.progress, result);
  if (isEnd) showResult(result, state.progress);
  if (isEnd && !wasEnd) {
    $("headline").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  document.title = `${result ? `${result.verdict} · ` : ""}pickwatch review`;
}

function showProgress({ answered, unsure, share, disagreements, needed }, result) {
  const isDecided = Boolean(result) && result.verdict !== "NEED MORE DATA";
  const parts = [`${number(answered)}${disagreements ? ` of ${number(disagreements)}` : ""} answered`];
  if (unsure) parts.push(`${number(unsure)} left open`);
  if (isDecided) parts.push(`${result.verdict}: you can stop`);
  else if (!result && state.key) parts.push(needed ? `about ${number(needed)} to go, or fewer if it is much worse` : "keep going");
  fill("count", parts.join(" · "));
  $("bar").className = result ? TONES[result.verdict] : "";
  $("bar").value = isDecided ? 1 : Math.min(share, 0.95);
}

function lastAnswer(last) {
  if (!last) return ["Which version made which pick is shown after you answer."];
  if (!last.picks.length) return ["Your last one is left open, which counts against ALLOW."];
  const parts = ["By your last answer: "];
  for (const pick of last.picks) {
    parts.push(element("bdi", "", pick.tag), " picked ", names(pick.names));
    parts.push(", ", pick.is_wrong ? element("span", "wrong", "wrong") : element("span", "right", "right"));
    if (pick.judge_wrong !== null) parts.push(` (the judge: ${Math.round(100 * pick.judge_wrong)}% wrong)`);
    parts.push(". ");
  }
  return parts;
}

function showQuestion(next) {
  question = next;
  const { picks, messages, tools, problem } = question;
  $("messages").replaceChildren(...(problem ? [element("p", "notice", problem)] : conversation(messages)));
  $("source").textContent = question.source;
  $("ask").textContent = picks.length === 1 ? "Is this the right next step?" : "Which is the right next step?";
  $("picks").replaceChildren(...picks.map((each, at) => pickButton(each, at, tools)));
  $("both").hidden = picks.length < 2;
  const [fewer, more] = picks.toSorted((a, b) => a.length - b.length);
  const isPart = more && fewer.length && fewer.every((each) => more.includes(each));
  $("overlap").textContent = isPart ? "Choose the longer pick only if all its calls are needed, and both if either will do." : "";
  $("tool-count").textContent = question.offered ? `${plural(question.offered, "tool")} on offer` : "Tools that were ever picked";
  $("search").value = "";
  showTools();
  // Enter or Space on a button that kept the focus would answer an item unread.
  $("conversation").focus({ preventScroll: true });
  scrollTo(0, 0);
}

function pickButton(picks, at, tools) {
  const described = picks.map((each) => toolText(tools.find((tool) => tool.name === each)));
  const nothing = element("span", "tool", element("b", "", "No tool"), element("span", "description", "Reply without calling one."));
  const button = element("button", "", element("kbd", "", at + 1), element("span", "", ...(picks.length ? described : [nothing])));
  Object.assign(button.dataset, { key: at + 1, choice: at ? "second" : "first" });
  return button;
}

function toolText({ name: text, description, parameters }) {
  const takes = parameters.length ? element("span", "aside", ` (${parameters.join(", ")})`) : "";
  return element("span", "tool", name(text), takes, element("span", "description", description));
}

// The user's latest words and the last few messages are open, and the stretches between are folded.
function conversation(messages) {
  const request = messages.findLastIndex((each) => each.role === "user");
  const isOpen = (at) => at === request || at >= messages.length - RECENT || messages.length <= RECENT + 2;
  const parts = [];
  for (let at = 0; at < messages.length; ) {
    const start = at++;
    if (isOpen(start)) {
      parts.push(message(messages[start], start === request));
      continue;
    }
    while (!isOpen(at)) at++;
    const folded = messages.slice(start, at);
    parts.push(fold(plural(folded.length, start ? "more message" : "earlier message"), () => folded.map((each) => message(each))));
  }
  return parts;
}

function message({ role, text }, isRequest = false) {
  const most = isRequest ? PREVIEW.request : ["system", "developer"].includes(role) ? PREVIEW.system : PREVIEW.other;
  const body = [element("div", "text", text)];
  if (text.length > 1.3 * most) {
    // A question often follows what was pasted, so the end of a request is shown too.
    const [head, tail] = isRequest ? [most / 2, text.length - most / 2] : [most, text.length];
    const rest = fold(plural(tail - head, "more character"), () => [element("div", "text", text.slice(head, tail))]);
    body.splice(0, 1, element("div", "text", text.slice(0, head)), rest, element("div", "text", text.slice(tail)));
  }
  const kind = isRequest ? " request" : role === "tool" ? " result" : "";
  return element("div", `message${kind}`, element("div", "role", role === "tool" ? "tool result" : role), ...body);
}

function fold(summary, children) {
  const details = element("details", "", element("summary", "", summary));
  details.addEventListener("toggle", () => details.append(...children()), { once: true });
  return details;
}

function showTools() {
  const typed = $("search").value.trim().toLowerCase();
  const words = typed.split(/[\s_]+/).filter(Boolean);
  const has = (text) => words.every((word) => text.toLowerCase().includes(word));
  const rank = (tool) => [tool.name.toLowerCase() === typed, has(tool.name), has(`${tool.name} ${tool.description}`)].indexOf(true);
  const found = question.tools.map((tool, at) => ({ tool, at, rank: rank(tool) })).filter((each) => each.rank >= 0);
  const rows = found.sort((a, b) => a.rank - b.rank).map(({ tool, at }) => {
    const isOther = question.offered && at >= question.offered;
    const row = element("li", "", toolText(isOther ? { ...tool, description: "It was picked elsewhere." } : tool));
    Object.assign(row, { id: `tool-${at}`, role: "option" });
    Object.assign(row.dataset, { choice: "tool", tool: tool.name });
    return row;
  });
  $("tools").replaceChildren(...(rows.length ? rows : [element("li", "aside", "No tool has those words.")]));
  $("tools").scrollTop = 0;
  select(typed ? 0 : -1);
}

function select(at) {
  const rows = $("tools").querySelectorAll("[role=option]");
  selected = Math.min(at, rows.length - 1);
  rows.forEach((row, each) => (row.ariaSelected = each === selected));
  $("search").setAttribute("aria-activedescendant", rows[selected]?.id ?? "");
  rows[selected]?.scrollIntoView({ block: "nearest" });
}

function showResult(result, { baseline, candidate, answered, unsure }) {
  const version = () => element("bdi", "", candidate);
  const headlines = {
    ALLOW: () => [version(), " may ship. You can stop."],
    BLOCK: () => [version(), " is blocked. You can stop."],
    "NEED MORE DATA": () => ["Nothing is left to ask, and there is no verdict yet."],
  };
  $("summary").className = `card summary ${TONES[result.verdict]}`;
  fill("verdict", result.verdict);
  fill("headline", [result.verdict, candidate], headlines[result.verdict]);
  fill("reason", result.reason);
  const facts = result.pairs === null
    ? `${plural(answered, "pick")} labelled here.`
    : `${baseline} and ${candidate} disagree on ${number(result.disagreements)} of ${plural(result.pairs, "query", "queries")}. ${number(answered)} of those ${answered === 1 ? "has" : "have"} an answer.`;
  fill("facts", facts + (unsure ? ` ${number(unsure)} could not be told, which counts against ALLOW.` : ""));
  $("more").hidden = !state.key;
  $("again").hidden = !unsure;
  $("again").lastChild.textContent = `Look again at the ${number(unsure)} left open`;
  const heading = result.pairs === null ? `Where ${candidate} picked wrong` : `Where ${candidate} is wrong and ${baseline} was right`;
  fill("skills-heading", result.skills.length ? heading : "");
  fill("skills", [result.skills, result.more_skills], () => [
    ...result.skills.map(skill),
    result.more_skills && element("p", "aside", `And ${plural(result.more_skills, "other")}.`),
  ]);
}

function skill({ name: target, count, is_shown_worse, examples }) {
  const heading = element("h3", "", name(target), count ? ` was missed ${count === 1 ? "once" : `${number(count)} times`}` : "");
  if (is_shown_worse) heading.append(" · ", element("span", "wrong", "shown to have got worse"));
  const rows = examples.map((each) => element("li", "", element("q", "", element("bdi", "", each.request)), element("span", "aside", " went to ", name(each.picked))));
  return element("section", "card", heading, element("ul", "", ...rows));
}

document.addEventListener("click", (event) => {
  const control = event.target.closest("[data-choice]");
  // The second click of a double click would land on the next item.
  if (control && event.detail < 2) call("answer", { choice: control.dataset.choice, tool: control.dataset.tool });
});
$("undo").addEventListener("click", () => call("undo", { key: state.last.key }));
$("other").addEventListener("click", () => $("search").focus());
$("search").addEventListener("input", showTools);
$("more").addEventListener("click", () => {
  keepsGoing = true;
  show();
});
$("again").addEventListener("click", () => {
  [skipsSince, keepsGoing] = [state.time, true];
  call("look", { key: null });
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  let act;
  if (event.target === $("search")) {
    act = {
      ArrowDown: () => select(selected + 1),
      ArrowUp: () => select(Math.max(selected - 1, 0)),
      Enter: () => $("tools").querySelector("[aria-selected=true]")?.click(),
      Escape: () => $("other").focus(),
    }[event.key];
  } else if (!event.repeat) {
    const key = event.key === "/" ? "t" : event.key.toLowerCase();
    const button = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key && each.checkVisibility());
    act = button && (() => button.click());
  }
  if (act) {
    event.preventDefault();
    act();
  }
});

document.addEventListener("visibilitychange", () => document.hidden || call("look"));
call("look");
