// Requests and the event stream. The token arrives in the link's fragment, which no server or log sees.

const SILENCE_MILLISECONDS = 12_000;

export const UNREACHABLE = "Headway cannot be reached.";
export const signals = new EventTarget();
export const signal = (type, detail) => signals.dispatchEvent(new CustomEvent(type, { detail }));

export function takeTokenFromLink() {
  const token = /^#token=(.+)/.exec(location.hash)?.[1];
  if (token) {
    setToken(decodeURIComponent(token));
    history.replaceState(null, "", location.pathname);
  }
  return Boolean(token);
}

export const setToken = (token) => localStorage.setItem("token", token.replace(/[^ -~]/g, ""));

/** What it throws has a `status` only if Headway answered. */
export async function request(path, options = {}) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}` };
  const response = await fetch(`api/${path}`, { ...options, headers }).catch(() => {
    throw new Error(UNREACHABLE);
  });
  signal("reached");
  if (response.status === 401) signal("locked");
  if (!response.ok) {
    const { error } = await response.json().catch(() => ({}));
    if (response.status === 503) signal("store", error);
    throw Object.assign(new Error(error ?? response.statusText), { status: response.status });
  }
  if (path.startsWith("conversations")) signal("store", null);
  return response;
}

export const get = async (path) => (await request(path)).json();
export const post = async (path, body) => (await request(path, { method: "POST", body })).json();
export const pathOf = (conversation) => `conversations/${encodeURIComponent(conversation)}`;

// A browser keeps only six connections to a server. So one tab reads the stream, and passes it on to the others.
// Over plain HTTP to another machine there are no locks, and each tab reads its own.
const tabs = navigator.locks && new BroadcastChannel("events");
let [reading, silence] = [null, null];

tabs?.addEventListener("message", ({ data }) => hear(data));
signals.addEventListener("locked", () => clearTimeout(silence));

/** Take the stream from whichever tab has it, or else wait for that tab to close. */
export function listen(steal = true) {
  reading?.abort();
  const { signal: over } = (reading = new AbortController());
  watchForSilence();
  if (!tabs) return read(over);
  navigator.locks.request("events", steal ? { steal } : { signal: over }, () => read(over)).catch(() => over.aborted || listen(false));
}

/** The connection may be dead, or the tab that reads it asleep. */
function watchForSilence() {
  clearTimeout(silence);
  silence = setTimeout(() => {
    signal("lost");
    listen();
  }, SILENCE_MILLISECONDS);
}

function hear(event) {
  if (event.type !== "lost") signal("reached");
  watchForSilence();
  signal(event.type, event);
}

/** Until it is `over`, or the token is refused. EventSource cannot send a header, so this reads the stream itself. */
async function read(over) {
  const tell = (event) => {
    tabs?.postMessage(event);
    hear(event);
  };
  for (let delay = 250; ; delay = Math.min(delay * 2, 3000)) {
    try {
      const response = await request("events", { signal: over });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      let unfinished = "";
      for (let chunk; !(chunk = await reader.read()).done; delay = 125) {
        const frames = (unfinished + chunk.value).split("\n\n");
        unfinished = frames.pop();
        for (const frame of frames) tell(JSON.parse(frame.slice("data: ".length)));
      }
    } catch (error) {
      if (over.aborted || error.status === 401) return;
    }
    tell({ type: "lost" });
    await new Promise((resolve) => setTimeout(resolve, delay));
  }
}
