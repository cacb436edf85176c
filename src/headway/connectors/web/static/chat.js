// The chat. Its history is the store's; events add replies and keep a draft current.

import { get, pathOf } from "./api.js";
import { turnButtons } from "./checkpoints.js";
import { composer } from "./composer.js";
import { button, h, show, throttled } from "./dom.js";
import { code, moment, muted } from "./figures.js";
import { arrived } from "./outbox.js";
import { replyParts } from "./replies.js";

// The next request can appear under the pointer between the two halves of a double click.
const UNREAD_MILLISECONDS = 800;

export function chat(id, limits, on) {
  const path = `${pathOf(id)}/messages`;
  const shown = new Map();
  let turns = null; // What can be done with each turn's files, if the page can reach them.
  const { element: form, press } = composer(id, limits, on);
  const hint = h(
    "div",
    { class: "empty" },
    h("h3", {}, `Ask ${id.split(":")[0]} for something`),
    muted("Commands work here too: ", code("!status"), ", ", code("!pin"), ", ", code("!help"), "."),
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
  const resizes = new ResizeObserver(follow);
  resizes.observe(log);

  function commandButton({ label, command, danger }, entry, article) {
    const hint = "Reason for denying";
    const reason = command.startsWith("!deny ") && h("input", { placeholder: hint, "aria-label": hint });
    const isUsed = entry.used?.includes(command);
    const onclick = async () => {
      [element.ariaDisabled, follows] = [true, true];
      follow();
      element.ariaDisabled = await press(`${command} ${reason?.value ?? ""}`.trim());
    };
    const wait = article.appearedAt + UNREAD_MILLISECONDS - performance.now();
    const element = button(label, onclick, { class: danger && "danger", "aria-disabled": `${isUsed || wait > 0}`, "data-key": label });
    if (wait > 0 && !isUsed) setTimeout(() => (element.ariaDisabled = false), wait);
    if (reason) reason.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && element.click());
    return [element, reason];
  }

  /** The turn that a reply's buttons are about. Diff, Undo and Redo then open a dialog, as in the history. */
  function turnOf({ buttons }) {
    const [verb, name] = buttons[0]?.command.split(" ") ?? [];
    return turns && (verb === "!diff" || (verb === "!redo" && name in turns)) && name; // An undo can be of another's turn.
  }

  function add(entry, isNew) {
    const { reply } = entry;
    if (!reply) arrived(entry.key);
    const article = shown.get(entry.key) ?? h("article", { title: moment(entry.at) });
    const wasDraft = article.classList.contains("draft");
    if (shown.has(entry.key) && !wasDraft && reply?.is_draft) return;
    const turn = reply && turnOf(reply);
    const next = turn && (turns[turn] ?? (isNew && ["undo"]));
    const fingerprint = JSON.stringify([reply ?? entry, entry.used ?? [], next, turn && entry.at]);
    if (article.fingerprint === fingerprint) return;
    // A revised request stays where it was. A killed turn's files are posted late, and stored at its time.
    const isPlaced = shown.has(entry.key) && !wasDraft && !(turn && entry.at < article.at);
    if (!isPlaced) Object.assign(article, { at: entry.at, appearedAt: performance.now() });
    article.fingerprint = fingerprint;
    article.className = reply ? `reply ${reply.level ?? ""} ${reply.is_draft ? "draft" : ""}` : "said";
    article.ariaBusy = reply?.is_draft || null;
    if (reply) {
      const buttons = turn ? turnButtons(id, turn, next) : reply.buttons.map((each) => commandButton(each, entry, article));
      show(article, replyParts(reply, buttons));
    } else show(article, entry.text, entry.files.map((name) => h("div", { class: "muted" }, `📎 ${name}`)));
    hint.remove();
    shown.set(entry.key, article);
    if (reply?.only_closes_draft && !reply.markdown.length) article.remove();
    else if (!isPlaced) log.insertBefore(article, [...log.children].find((each) => each.at > article.at) ?? null);
    resizes.observe(article);
    follows ||= !reply && !isPlaced;
    follow();
  }

  let replies = 0;
  const load = throttled(async () => {
    const before = replies;
    const found = await get(path);
    if (before !== replies) return; // It may be older than what is shown, and another load is due.
    turns = found.turns;
    if (found.is_cut) log.prepend(older);
    for (const entry of [...found.messages, found.draft]) entry && add(entry, false);
  }, 100);
  const reload = throttled(async () => load(), 1000); // For a run's replies, an undo, and what was forgotten.

  on("reply", ({ conversation, entry }) => {
    if (conversation !== id) return;
    add(entry, true);
    if (entry.reply.is_draft) return;
    replies += 1;
    load();
  });
  on("said", (event) => event.conversation === id && load());
  on("changed", (event) => event.conversation === id && reload());
  on("tick", reload);
  on("hello", () => {
    for (const draft of log.querySelectorAll(".draft")) {
      draft.fingerprint = null;
      draft.remove(); // Its turn may have died with the gateway, which then posts what there was of it.
    }
    load();
  });
  on("leave", () => resizes.disconnect());
  load();
  return h("section", { class: "card chat live", "aria-label": "Chat" }, log, form);
}
