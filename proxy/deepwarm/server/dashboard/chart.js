// One conversation: a bar for each request, and the details of the one that is picked.

const BAR_HEIGHT = 144;
const MARKS = { hold: "◆", break: "▼", guard: "✕" };
const DID = /*descriptions*/ {}; // The server fills in each feature's sentence, by its name.

const inputOf = (request) => (request.usage ? request.usage.hit + request.usage.miss : 0);

function marksOf(request) {
  const held = request.rewrites.some((name) => name === "hold" || name === "freeze_timestamps");
  const found = { hold: held, break: request.break, guard: request.warned || request.stopped };
  return Object.keys(found).filter((kind) => found[kind]);
}

function tokensOf({ usage, stopped, fault }) {
  if (usage) return `${number(usage.hit)} hit, ${number(usage.miss)} miss, ${number(usage.output)} out`;
  return stopped ? `stopped by the ${stopped}, and not sent` : `usage unknown (${fault ?? "none given"})`;
}

function bar(request, index, tallest) {
  const button = el("button", "bar", ...marksOf(request).map((kind) => el("span", kind, MARKS[kind])));
  for (const kind of ["miss", "hit"]) {
    const tokens = request.usage?.[kind] ?? 0;
    const part = button.appendChild(el("span", kind));
    part.style.height = `${tokens && Math.max(1, (BAR_HEIGHT * tokens) / tallest)}px`;
  }
  if (!request.usage && !request.stopped) button.prepend(el("span", "", "?"));
  button.title = button.ariaLabel = `Request ${index + 1}: ${tokensOf(request)}`;
  return button;
}

function cause(broke, currency) {
  const where = broke.place ? `at ${broke.place}` : `after ${number(Math.round(broke.idle_seconds))} s idle`;
  const line = (className, sign, text) => text && el("pre", className, `${sign} ${text.replace(/^\n/, "")}`);
  return el("div", broke.expected ? "cause expected" : "cause",
    el("h3", "", `Break: ${broke.class} ${where}`, broke.expected && ` (${broke.expected})`),
    el("p", "", `${number(broke.rebilled_tokens)} tokens re-billed, for ${money(broke.cost, currency)}.`),
    line("gone", "−", broke.before),
    line("new", "+", broke.after),
    el("p", "quiet", broke.advice));
}

function details(request, index, currency) {
  const did = request.rewrites.map((name) => el("li", "", DID[name] ?? name));
  if (request.is_summary) did.push(el("li", "", "Asked for a summary. This request is the proxy's own."));
  const price = request.usage ? ` · ${money(request.cost, currency)}` : "";
  return [
    el("p", "", el("strong", "", `Request ${index + 1}`), ` · ${clock(request.at)} · ${tokensOf(request)}${price}`),
    request.break && cause(request.break, currency),
    did.length ? el("ul", "", ...did) : !request.stopped && el("p", "quiet", "The proxy made no new change."),
    request.note && el("pre", "", request.note),
  ].filter(Boolean);
}

// Until someone picks a request, it is the dearest break, or else the newest.
function mostTelling(history) {
  const loss = (request) => (request.break ? 1 + (request.break.cost ?? 0) : 0);
  return history.reduce((best, request) => (loss(request) >= loss(best) ? request : best));
}

function drawConversation(body, { history, currency, complete }) {
  if (!history.length) return body.replaceChildren(el("p", "quiet", "Its requests are too old to be listed."));
  const tallest = Math.max(1, ...history.map(inputOf));
  const bars = history.map((request, index) => bar(request, index, tallest));
  const chart = el("div", "chart", ...bars);
  const detail = el("div", "detail");
  const show = (index) => {
    bars.forEach((button, other) => button.setAttribute("aria-pressed", other === index));
    detail.replaceChildren(...details(history[index], index, currency));
  };
  bars.forEach((button, index) => button.addEventListener("click", () => {
    body.dataset.picked = history[index].at;
    show(index);
  }));
  const keys = Object.entries({ hit: "■", miss: "■", ...MARKS });
  const legend = el("p", "legend quiet",
    el("span", "scale", `Input tokens by request${complete ? "" : " (recent ones)"}, up to ${number(tallest)}`),
    ...keys.map(([kind, sign]) => el("span", "", el("span", kind, sign), ` ${kind}`)));

  const old = body.querySelector(".chart");
  const scrolledBack = old && old.scrollLeft + old.clientWidth < old.scrollWidth - 20;
  const scroll = scrolledBack ? old.scrollLeft : Number.MAX_SAFE_INTEGER;
  body.replaceChildren(legend, chart, detail);
  chart.scrollLeft = Math.min(scroll, chart.scrollWidth);
  const picked = history.findIndex((request) => request.at === body.dataset.picked);
  show(picked >= 0 ? picked : history.indexOf(mostTelling(history)));
}
