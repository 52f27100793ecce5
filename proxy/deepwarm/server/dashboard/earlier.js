// A change stays in the prompt, so later requests carry it too. This works out which, from the history.

const FIRST_EARLIER = 5;
const REDONE_EACH_TIME = ["tools", "the request's fields"];

const isRedone = ({ place }) => REDONE_EACH_TIME.includes(place);
const isNote = ({ place }) => place.startsWith("a note");
const isSameChange = (one, other) => ["rewrite", "place", "text"].every((key) => one[key] === other[key]);
const isBuiltOn = (request) => request.status === 200 && !request.is_summary && !request.dropped
  && request.fault !== "error_in_200" && request.break?.expected !== "side-request";
const startsAnew = ({ skipped, break: broke }) => skipped || (broke && broke.class !== "unexplained" && broke.expected !== "side-request");

// A request's `news` are its changes, apart from its holds and from what the one before it had too.
function withNews(requests) {
  let before = [];
  return requests.map((request) => {
    // After a break, what is changed again is changed anew.
    const repeats = startsAnew(request) ? before.filter(isRedone) : before;
    const isOld = (change) => !isNote(change) && [...repeats, ...request.holds].some((other) => isSameChange(change, other));
    const news = request.stopped || request.skipped ? [] : request.changes.filter((change) => !isOld(change));
    if (isBuiltOn(request)) before = request.changes;
    return { ...request, news };
  });
}

// This gives the changes since the last break, newest first, and says whether any came before that.
function earlierChanges(requests, picked) {
  const request = requests[picked], since = [];
  if (!request.conversation || request.stopped || request.skipped || request.is_summary || request.dropped) return { since };
  let isPastABreak = startsAnew(request);
  for (let index = picked - 1; index >= 0; index--) {
    const earlier = requests[index];
    if (earlier.conversation !== request.conversation || !isBuiltOn(earlier)) continue;
    if (earlier.skipped) break;
    const changes = earlier.news.filter((change) => !isRedone(change));
    if (changes.length && isPastABreak) return { since, hasOlder: true };
    if (changes.length) since.push({ index, changes });
    isPastABreak ||= startsAnew(earlier);
  }
  return { since };
}

function EarlierChanges({ requests, picked, linkTo }) {
  const [showsAll, setShowsAll] = useState(false);
  const { since, hasOlder } = earlierChanges(requests, picked);
  const summary = (changes) => [...new Set(changes.map(({ rewrite }) => KNOWN.features[rewrite] ?? rewrite))].join(" ");
  return html`
    ${since.length > 0 && html`
      <h3>Earlier changes that are still sent</h3>
      <ul id="earlier" class="changes">${since.slice(0, showsAll ? undefined : FIRST_EARLIER).map(({ index, changes }) => html`
        <li key=${index}><a href=${linkTo(index)}>Request ${index + 1}</a>: ${summary(changes)}
          ${" "}<span class="quiet">${changes.length > 1 ? counted(changes.length, "change") : changes[0].place}</span></li>`)}
      </ul>
      <${More} left=${since.length - FIRST_EARLIER} ...${{ showsAll, setShowsAll }} />`}
    ${hasOlder && html`<p class="quiet">Requests before the last break made changes too. Those ahead of the break's place are still sent.</p>`}`;
}
