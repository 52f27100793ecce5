// One conversation, or all the requests for one model.

// The proxy's own request has the time of the one that it serves, so an address also counts them.
function addressesOf(requests) {
  const seen = new Map();
  return requests.map(({ at }) => `${at}~${seen.set(at, (seen.get(at) ?? 0) + 1).get(at)}`);
}

// Unless an address says which, it is a stop or a failure at the end, the dearest break, or the newest.
function mostTelling(requests, at) {
  const last = requests.at(-1);
  const weight = (request) => 1e9 * (request.at === at) + 1e6 * (request === last && !!(last.stopped || last.fault))
    + (request.break && !request.break.expected ? 1 + request.break.cost : 0);
  return requests.reduce((best, request, index) => (weight(request) >= weight(requests[best]) ? index : best), 0);
}

function Requests({ report: { history, currency, complete }, route, amend }) {
  const requests = withNews(history);
  const addresses = addressesOf(requests);
  const named = addresses.indexOf(route.request);
  const picked = named >= 0 ? named : mostTelling(requests, route.request);
  const pick = (index) => amend({ request: addresses[index] });
  useLayoutEffect(() => { if (named < 0) pick(picked); }, [named]);
  return html`
    <${Chart} ...${{ requests, picked, pick }} />
    ${!complete && html`<p class="quiet">Older requests are no longer listed.</p>`}
    <${Request} request=${requests[picked]} index=${picked} currency=${currency}>
      <${EarlierChanges} ...${{ requests, picked }} linkTo=${(index) => link({ ...route, request: addresses[index] })} />
    <//>`;
}

function Conversation({ report, route, amend, back }) {
  const row = route.conversation && report.conversations[0];
  const title = row?.title || (route.model ? `Requests for ${route.model}` : `Conversation ${route.conversation}`);
  const { totals, currency, history: requests } = report;
  const stopped = requests.filter((request) => request.stopped).length;
  const heading = useRef();
  useLayoutEffect(() => heading.current.focus(), []);
  return html`
    <p><a href=${back}>‹ All conversations</a></p>
    <section class="card conversation">
      <div class="spread">
        <h2 ref=${heading} tabindex="-1">${title}</h2><span class="amount">${money(totals.cost, currency)}</span>
      </div>
      <p class="quiet">${joined(sentAndStopped(totals.requests, stopped), `${percent(totals.hit_rate)} hit`)}</p>
      ${requests.length
        ? html`<${Requests} ...${{ report, route, amend }} />`
        : html`<p>No requests are listed under this address. They may have expired.</p>`}
    </section>`;
}

const sentAndStopped = (sent, stopped) => `${counted(sent, "request")} sent${stopped ? `, ${number(stopped)} stopped` : ""}`;
