// The page as a whole.

const SPENDING_REFRESH_MS = 3000;

function Help({ isNeeded }) {
  const [startedOpen, setStartedOpen] = useState(isNeeded);
  useEffect(() => { if (isNeeded) setStartedOpen(true); }, [isNeeded]);
  return html`
    <details id="help" class="card stack" open=${startedOpen}>
      <summary><h2>Point an agent at this proxy</h2></summary>
      <p>Its base URL is <code>${location.origin}/v1</code>, or <code>${location.origin}/anthropic</code> for the
        ${" "}Messages API. The agent sends its own DeepSeek key. <code>deepwarm doctor</code> checks the way to DeepSeek.</p>
      ${KNOWN.agents.map(([title, where, setting]) => html`
        <details><summary>${title}</summary><p class="quiet">${where}</p><pre>${setting.replaceAll("{url}", location.origin)}</pre></details>`)}
      <p class="quiet"><code>deepwarm run</code> starts a proxy of its own, with its own dashboard.</p>
    </details>`;
}

function Overview({ report, url, route, amend }) {
  const { figures: spending } = useFigures("stats/spending", {}, SPENDING_REFRESH_MS);
  if (!spending) return null;
  const isUnused = !report.totals.requests && !report.trouble.length;
  const hasNeverWorked = !report.totals.responses;
  return html`
    ${isUnused && html`<p id="empty">No requests yet. This page fills by itself.</p>`}
    <${Attention} ...${{ report, spending }} />
    ${hasNeverWorked && html`<${Help} isNeeded />`}
    <${CostliestBreaks} ...${{ report, spending }} />
    ${!isUnused && html`<${Spending} ...${{ report, spending }} />`}
    ${!isUnused && html`<${Conversations} ...${{ report, url, route, amend }} />`}
    ${!hasNeverWorked && html`<${Help} isNeeded=${isFailing(report)} />`}`;
}

function TokenForm({ onToken }) {
  const onSubmit = (event) => {
    event.preventDefault();
    sessionStorage.token = event.target.elements.token.value.trim();
    onToken({});
  };
  return html`
    <form class="card stack" onSubmit=${onSubmit}>
      <h2>This page needs its token</h2>
      <p role="alert">${storedToken() ? "That token is wrong." : "It is the setting server.token."}</p>
      <p><label>Token <input name="token" type="password" autocomplete="off" /></label> <button>Open</button></p>
    </form>`;
}

function View({ route, amend, back }) {
  const { conversation, model, search } = route, isOne = conversation || model;
  const [, redraw] = useState();
  const query = isOne ? { conversation, model } : { search, offset: (pageOf(route) - 1) * PAGE };
  const { figures: report, problem, url } = useFigures("stats", query);
  const complaint = problem === "silent" ? "The proxy is not answering" : `The proxy answered ${problem}`;
  return html`
    <header>
      <h1><a href="#">deep<span>warm</span></a></h1>
      ${report?.observing && html`<p id="observing" class="pill">Only observing: no rewrites and no loop guard</p>`}
      ${report && html`<p id="peak" class="pill ${report.peak ? "break" : ""}">
        ${report.peak ? "Peak" : "Off-peak"} prices until ${clock(report.peak_changes_at)}</p>`}
    </header>
    ${problem && problem !== "token" && html`<p id="offline" role="alert">${complaint}${report && ", so these figures may be old"}.</p>`}
    <main>
      ${problem === "token" ? html`<${TokenForm} onToken=${redraw} />`
        : report && html`<${isOne ? Conversation : Overview} ...${{ report, url, route, amend, back }} />`}
    </main>
    <footer class="quiet">
      A <b>hold</b> sends a changed part of the prompt as it was, and tells the model of the change in a note at the end, so
      ${" "}the cache still hits. A <b>break</b> is a change that was not held: all that follows it is billed again.
    </footer>`;
}

function Page() {
  const [route, amend] = useRoute();
  const back = useRef("#"), one = route.conversation ?? route.model;
  if (!one) back.current = link(route);
  return html`<${View} key=${one ?? ""} route=${route} amend=${amend} back=${back.current} />`;
}

render(html`<${Page} />`, document.getElementById("page"));
