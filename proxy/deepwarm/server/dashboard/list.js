// The conversations, a page at a time.

const PAGE = 100;

function Card({ row, href, title, currency }) {
  const stops = Object.entries(row.stopped ?? {});
  return html`
    <a class="card row" href=${href}>
      <div class="name">
        <h3 title=${title}>${title}</h3>
        <p class="quiet">${joined(row.model, sentAndStopped(row.requests, sum(stops.map(([, count]) => count))),
          row.last_at ? clock(row.last_at) : "not in the model table, so passed through untouched")}</p>
      </div>
      <div class="badges">
        ${stops.map(([by]) => MARKS[by] && html`<${Badge} kind=${by} />`)}
        ${row.warned > 0 && html`<${Badge} kind="warned" />`}
        ${row.failed > 0 && html`<${Badge} kind="failed">${number(row.failed)} failed<//>`}
        ${row.wasted_cost > 0 && html`<${Badge} kind="break">${money(row.wasted_cost, currency)} wasted<//>`}
      </div>
      <span class="quiet">${percent(row.hit_rate)} hit</span>
      <span class="amount">${money(row.cost, currency)}</span>
    </a>`;
}

function Cards({ report, children }) {
  const [rows, list, notice] = useSteady(report.conversations, (row) => row.id);
  return html`
    <div class="spread"><p class="quiet" role="status">${children}</p>${notice}</div>
    <div class="cards" ref=${list}>${rows.map((row) => html`
      <${Card} key=${row.id} row=${row} href=${link({ conversation: row.id })} currency=${report.currency}
        title=${row.title || `Conversation ${row.id}`} />`)}
    </div>`;
}

function Conversations({ report, url, route, amend }) {
  const page = pageOf(route), count = report.conversation_count, pages = pagesOf(report);
  const turn = (to, words) => html`
    <button aria-disabled=${to < 1 || to > pages}
      onClick=${() => to >= 1 && (to <= pages || to < page) && amend({ page: Math.min(to, pages) })}>${words}</button>`;
  const others = page === 1 ? report.other_models.filter((name) => name.includes(route.search ?? "")) : [];
  return html`
    <section id="conversations">
      <div class="spread">
        <h2>Conversations</h2>
        <input type="search" placeholder="Search titles" aria-label="Search titles, models and ids" maxlength="200"
          value=${route.search ?? ""} onInput=${(event) => amend({ search: event.target.value, page: "" })} />
        ${(pages > 1 || page > 1) && html`<nav aria-label="Pages">${turn(page - 1, "‹ Newer")} ${turn(page + 1, "Older ›")}</nav>`}
      </div>
      <${Cards} key=${url} report=${report}>
        ${joined(`${counted(count, "conversation")}${route.search ? " found" : ""}`, pages > 1 && `page ${Math.min(page, pages)} of ${number(pages)}`)}
      <//>
      <div class="cards">${others.map((model) => html`
        <${Card} key=${model} row=${report.models[model]} href=${link({ model })} title="Requests for ${model}" currency=${report.currency} />`)}
      </div>
      ${page < pages && html`<p class="quiet">There are older ones on the next page.</p>`}
    </section>`;
}

const pagesOf = (report) => Math.max(1, Math.ceil(report.conversation_count / PAGE));
const pageOf = (route) => Math.min(Math.max(1, parseInt(route.page) || 1), 1e6);
