// The chat. Its history is the store's; events add replies and keep a draft current.

import { get, pathOf } from "./api.js";
import { composer } from "./composer.js";
import { h, throttled } from "./dom.js";
import { moment, muted } from "./figures.js";
import { replyParts } from "./replies.js";

export function chat(id, limits, on) {
  const path = `${pathOf(id)}/messages`;
  const shown = new Map();
  const { element: form, press } = composer(path, limits, on);
  const hint = h(
    "div",
    { class: "empty" },
    h("h3", {}, `Ask ${id.split(":")[0]} for something`),
    h(
      "p",
      { class: "muted" },
      "Commands work here too: ",
      h("code", {}, "!status"),
      ", ",
      h("code", {}, "!pin"),
      ", ",
      h("code", {}, "!help"),
      ".",
    ),
  );
  const log = h("div", { class: "log", role: "log", tabindex: 0, "aria-label": "Messages" }, hint);
  const older = Object.assign(muted("Earlier messages are under History."), { at: 0 });
  let [follows, top] = [true, 0];
  const follow = () => follows && (log.scrollTop = log.scrollHeight);
  log.addEventListener("scroll", () => {
    // Only scrolling up ends it. The log also leaves its end when it shrinks, or its content grows.
    const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    [follows, top] = [isAtEnd || (follows && log.scrollTop >= top), log.scrollTop];
  });
  new ResizeObserver(follow).observe(log);

  function add(entry) {
    const [old, { reply }] = [shown.get(entry.key), entry];
    const isDraft = old?.classList.contains("draft");
    if (old && !isDraft && (reply?.is_draft || old.shows === JSON.stringify(reply))) return;
    const kind = reply ? `reply ${reply.level ?? ""} ${reply.is_draft ? "draft" : ""}` : "said";
    const parts = reply
      ? replyParts(reply, press)
      : [entry.text, entry.files.map((name) => h("div", { class: "muted" }, `📎 ${name}`))];
    const element = h(
      "article",
      { class: kind, title: moment(entry.at), "aria-busy": reply?.is_draft && "true" },
      parts,
    );
    element.at = old && !isDraft ? old.at : entry.at; // A revised request stays where it was.
    element.shows = JSON.stringify(reply);
    hint.remove();
    old?.remove();
    shown.set(entry.key, element);
    if (!reply?.only_closes_draft)
      log.insertBefore(element, [...log.children].find((each) => each.at > element.at) ?? null);
    follows ||= !reply;
    follow();
  }

  const load = throttled(async () => {
    const { messages, draft, is_cut: isCut } = await get(path);
    if (isCut) log.prepend(older);
    [...messages, draft].filter(Boolean).forEach(add);
  }, 100);

  on("reply", (event) => event.conversation === id && add(event.entry));
  on("said", (event) => event.conversation === id && load());
  on("hello", () => {
    log.querySelectorAll(".draft").forEach((draft) => draft.remove()); // Its turn may have died with the gateway.
    load();
  });
  load();
  return h("section", { class: "card chat live", "aria-label": "Chat" }, log, form);
}
