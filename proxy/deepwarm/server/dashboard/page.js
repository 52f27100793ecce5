// The page as a whole. It asks for /stats, and redraws only what has changed.

const REFRESH_MS = 1500;
const token = new URLSearchParams(location.search).get("token");
const byId = (id) => document.getElementById(id);
const cards = new Map();

async function stats(query = {}) {
  const parameters = new URLSearchParams(token ? { ...query, token } : query);
  const reply = await fetch(`stats?${parameters}`);
  if (!reply.ok) throw new Error(`/stats answered ${reply.status}`);
  return reply.json();
}

// Whether `node` last showed something other than `value`.
function isStale(node, value) {
  const before = node.shown;
  node.shown = JSON.stringify(value);
  return node.shown !== before;
}

function drawGlance({ totals, currency, breaks, guard, peak, peak_changes_at, rereads, compaction }) {
  byId("peak").textContent = `${peak ? "Peak" : "Off-peak"} prices until ${clock(peak_changes_at)}`;
  byId("peak").className = peak ? "pill bad" : "pill";
  byId("peak").hidden = false;
  byId("empty").hidden = totals.requests + guard.stopped > 0;
  if (!isStale(byId("glance"), [totals, guard])) return;

  const tile = (label, figure, remark) =>
    el("div", "card", el("dt", "", label), el("dd", "figure", figure), el("dd", "quiet", remark));
  const rate = totals.hit_rate === null ? "–" : percent(totals.hit_rate);
  byId("glance").replaceChildren(
    tile("Spend", money(totals.cost, currency), counted(totals.requests, "request")),
    tile("Hit rate", rate, `of ${counted(totals.hit_tokens + totals.miss_tokens, "input token")}`),
    tile("Saved by the cache", money(totals.cache_savings, currency), "against no cache at all"),
    tile("Saved by the proxy", money(totals.proxy_savings, currency), "against going direct; an estimate"));
  const waste = Object.values(breaks.waste);
  const lost = waste.some((kind) => kind.cost === null) ? null : waste.reduce((sum, kind) => sum + kind.cost, 0);
  byId("caveats").textContent = [
    waste.length && `${counted(waste.reduce((sum, kind) => sum + kind.count, 0), "break")} wasted ${money(lost, currency)}.`,
    guard.stopped && `The loop guard stopped ${counted(guard.stopped, "request")}.`,
    rereads.saved && `Shortening repeated reads saved ${money(rereads.saved, currency)}.`,
    rereads.would_save && `With rereads.mode on, you would have saved ${money(rereads.would_save, currency)}.`,
    compaction.saved && `Compaction has saved ${money(compaction.saved, currency)} so far.`,
    compaction.would_save && `With compaction.mode on, you would have saved ${money(compaction.would_save, currency)} so far.`,
    totals.usage_missing && `Spend leaves out ${counted(totals.usage_missing, "request")} with no usage.`,
    totals.unpriced && `Spend leaves out ${counted(totals.unpriced, "request")} with no price.`,
  ].filter(Boolean).join(" ");
}

function drawFaults({ faults }) {
  if (!isStale(byId("faults"), faults)) return;
  const kinds = Object.entries(faults).map(([kind, count]) => `${kind} ${number(count)}`);
  byId("faults").textContent = `Failed requests: ${kinds.join(", ")}.`;
  byId("faults").hidden = !kinds.length;
}

function cardFor(id, open) {
  if (!cards.has(id)) {
    const card = el("details", "conversation card", el("summary", ""), el("div", "body"));
    card.open = open;
    card.addEventListener("toggle", () => drawBody(card, id).catch(console.warn));
    cards.set(id, card);
  }
  return cards.get(id);
}

async function drawBody(card, id) {
  if (card.open && isStale(card.lastChild, card.shown)) {
    try {
      drawConversation(card.lastChild, await stats({ conversation: id }));
    } catch (error) {
      card.lastChild.shown = null;
      throw error;
    }
  }
}

async function drawConversations({ conversations, currency }) {
  const list = byId("conversations");
  const noneOpen = ![...cards.values()].some((card) => card.open);
  const wanted = conversations.map((row, index) => cardFor(row.id, index === 0 && noneOpen));
  for (const [id, card] of cards) {
    if (!wanted.includes(card)) cards.delete(id);
  }
  if (isStale(list, conversations.map((row) => row.id))) list.replaceChildren(...wanted);
  for (const row of conversations) {
    const card = cards.get(row.id);
    if (isStale(card, row)) {
      const about = `${row.model} · ${counted(row.requests, "request")} · ${clock(row.last_at)}`;
      card.firstChild.replaceChildren(
        el("div", "name", el("h2", "", row.title || `Conversation ${row.id}`), el("p", "quiet", about)),
        el("span", "quiet", `${percent(row.hit_rate)} hit`),
        el("span", "amount", money(row.cost, currency)));
    }
    await drawBody(card, row.id);
  }
}

async function refresh() {
  try {
    const report = await stats();
    drawGlance(report);
    drawFaults(report);
    await drawConversations(report);
    byId("offline").hidden = true;
  } catch (error) {
    console.warn(error);
    byId("offline").hidden = false;
  }
  setTimeout(refresh, REFRESH_MS);
}

for (const setting of document.querySelectorAll("[data-setting]")) {
  setting.textContent = setting.textContent.replaceAll("{url}", location.origin);
}
refresh();
