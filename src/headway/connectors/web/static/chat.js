// The chat. Its history is the store's; events add replies and keep a draft current.

import { get, pathOf, post } from "./api.js";
import { h, show, throttled } from "./dom.js";
import { moment } from "./figures.js";
import { replyParts } from "./replies.js";

const newId = () => crypto.getRandomValues(new Uint32Array(3)).join("-");

export function chat(id, on) {
  const path = `${pathOf(id)}/messages`;
  const shown = new Map();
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
  const problem = h("p", { class: "error", role: "alert" });

  function add(entry) {
    const [old, { reply }] = [shown.get(entry.key), entry];
    const isDraft = old?.classList.contains("draft");
    if (old && !isDraft && (reply?.is_draft || old.shows === JSON.stringify(reply))) return;
    const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 80;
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
    if (isAtEnd || !reply) log.scrollTop = log.scrollHeight;
  }

  const load = throttled(async () => (await get(path)).messages.forEach(add), 100);

  /** The same `key` again runs nothing twice, so a message whose answer was lost is safe to repeat. */
  async function send(text, files = [], key = newId(), isClick = false) {
    const form = new FormData();
    if (isClick) form.set("click", "1");
    form.set("text", text);
    form.set("id", key);
    files.forEach((file) => form.append("file", file));
    try {
      await post(path, form);
    } catch (error) {
      show(problem, `Not sent. ${error.status ? error.message : "Headway cannot be reached."}`);
      return false;
    }
    show(problem);
    return true;
  }

  const press = (command) => send(command, [], newId(), true);

  on("reply", (event) => event.conversation === id && add(event.entry));
  on("said", (event) => event.conversation === id && load());
  on("hello", () => {
    log.querySelectorAll(".draft").forEach((draft) => draft.remove()); // Its turn may have died with the gateway.
    load();
  });
  load();
  return h("section", { class: "card chat", "aria-label": "Chat" }, log, problem, composer(id, send, press));
}

function composer(id, send, press) {
  let [files, key, isSending] = [[], newId(), false];
  const field = h("textarea", { rows: 1, placeholder: "Message", "aria-label": "Message" });
  const picker = h("input", { type: "file", multiple: true, hidden: true });
  const attached = h("div", { class: "attached" });
  const attach = (chosen) => {
    [files, key] = [chosen, newId()];
    const chip = (file) =>
      h(
        "button",
        {
          type: "button",
          "aria-label": `Remove ${file.name}`,
          onclick: () => attach(files.filter((each) => each !== file)),
        },
        `📎 ${file.name} ✕`,
      );
    show(attached, files.map(chip));
  };
  const edited = () => {
    key = newId();
    sessionStorage.setItem(id, field.value);
  };

  async function onsubmit(event) {
    event.preventDefault();
    const text = field.value;
    if (isSending || !(text.trim() || files.length)) return;
    isSending = true;
    if (await send(text, files, key)) {
      field.value = field.value.startsWith(text) ? field.value.slice(text.length) : field.value;
      attach([]);
      edited();
    }
    isSending = false;
  }

  field.value = sessionStorage.getItem(id) ?? "";
  field.addEventListener("input", edited);
  field.addEventListener(
    "paste",
    ({ clipboardData }) => clipboardData.files.length && attach([...files, ...clipboardData.files]),
  );
  field.addEventListener(
    "keydown",
    (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && onsubmit(event),
  );
  picker.addEventListener("change", () => {
    attach([...files, ...picker.files]);
    picker.value = "";
  });
  return h(
    "form",
    { class: "composer", onsubmit },
    attached,
    picker,
    h(
      "button",
      { type: "button", class: "quiet", "aria-label": "Attach files", onclick: () => picker.click() },
      "📎",
    ),
    field,
    h("button", { type: "button", onclick: () => press("!stop") }, "Stop"),
    h("button", { class: "primary" }, "Send"),
  );
}
