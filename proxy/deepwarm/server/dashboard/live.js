// These hooks keep the page current, and keep it still where someone is reading.

const REFRESH_MS = 1500;
const PATIENCE_MS = 5000;

const storedToken = () => sessionStorage.token ?? new URLSearchParams(location.search).get("token");

// Asks for a page of figures again and again. A `problem` is "token", "silent" or a status.
function useFigures(path, query, everyMs = REFRESH_MS) {
  const token = storedToken();
  const given = Object.entries({ ...query, token }).filter(([, value]) => value);
  const url = `${path}?${new URLSearchParams(given)}`;
  const [state, setState] = useState({});
  useEffect(() => {
    let timer, isWanted = true;
    async function refresh() {
      const news = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) })
        .then(async (reply) => reply.ok
          ? { figures: await reply.json(), problem: null, url }
          : { problem: reply.status === 401 ? "token" : reply.status })
        .catch(() => ({ problem: "silent" }));
      if (!isWanted) return;
      setState((before) => ({ ...before, ...news }));
      if (news.problem !== "token") timer = setTimeout(refresh, everyMs);
    }
    refresh();
    return () => { isWanted = false; clearTimeout(timer); };
  }, [url]);
  return state;
}

// All that chooses a view is in the address, so it can be reloaded or passed on.
const link = (route) => `#${new URLSearchParams(Object.entries(route).filter(([, value]) => value))}`;
const linkToRequest = ({ conversation, model, at }) =>
  link(conversation ? { conversation, request: at } : { model, request: at });

function useRoute() {
  const read = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const [route, setRoute] = useState(read);
  useEffect(() => addEventListener("hashchange", () => setRoute(read())), []);
  const amend = (changes) => {
    history.replaceState(null, "", link({ ...read(), ...changes }));
    setRoute(read());
  };
  return [route, amend];
}

// While a list has the focus or a selection, or is scrolled into, its rows keep their places.
function useSteady(rows, keyOf) {
  const element = useRef(), shown = useRef([]);
  const [, redraw] = useState();
  const list = element.current, selection = getSelection();
  const isInUse = list && (list.contains(document.activeElement) || list.getBoundingClientRect().top < 0
    || (!selection.isCollapsed && selection.containsNode(list, true)));
  const latest = new Map(rows.map((row) => [keyOf(row), row]));
  const keeps = isInUse && shown.current.length > 0;
  shown.current = keeps ? shown.current.map((row) => latest.get(keyOf(row)) ?? row) : rows;
  const isBehind = shown.current.map(keyOf).join() !== rows.map(keyOf).join();
  const catchUp = () => { shown.current = []; redraw({}); };
  const notice = html`<button class="news ${isBehind ? "" : "unseen"}" onClick=${catchUp}>Show what's new</button>`;
  return [shown.current, element, notice];
}
