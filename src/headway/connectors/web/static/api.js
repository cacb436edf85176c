// Requests and the event stream. The token arrives in the link's fragment, which no server or log sees.

const SILENCE_MILLISECONDS = 12_000;

export const signals = new EventTarget();
const signal = (type, detail) => signals.dispatchEvent(new CustomEvent(type, { detail }));

export function takeTokenFromLink() {
  const token = /^#token=(.+)/.exec(location.hash)?.[1];
  if (token) {
    setToken(decodeURIComponent(token));
    history.replaceState(null, "", "#/");
  }
  return Boolean(token);
}

export const setToken = (token) => localStorage.setItem("token", token.replace(/[^ -~]/g, ""));

export async function request(path, options = {}) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}` };
  const response = await fetch(`api/${path}`, { ...options, headers });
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

/** Returns once the token is refused. EventSource cannot send a header, so this reads the stream itself. */
export async function listen() {
  for (let delay = 250; ; delay = Math.min(delay * 2, 3000)) {
    const abort = new AbortController();
    let timer = setTimeout(() => abort.abort(), SILENCE_MILLISECONDS);
    try {
      const response = await request("events", { signal: abort.signal });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      let unfinished = "";
      for (let chunk; !(chunk = await reader.read()).done; delay = 125) {
        clearTimeout(timer);
        timer = setTimeout(() => abort.abort(), SILENCE_MILLISECONDS);
        const frames = (unfinished + chunk.value).split("\n\n");
        unfinished = frames.pop();
        for (const event of frames.map((frame) => JSON.parse(frame.slice("data: ".length))))
          signal(event.type, event);
      }
    } catch (error) {
      if (error.status === 401) return;
    } finally {
      clearTimeout(timer);
    }
    signal("lost");
    await new Promise((resolve) => setTimeout(resolve, delay));
  }
}
