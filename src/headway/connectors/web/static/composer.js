// Writing a message. It leaves the field at once, for the outbox.

import { button, h, show } from "./dom.js";
import { click, send, unsent, withdraw } from "./outbox.js";

const chosen = new Map(); // Each conversation's files. They outlive the view.

export function composer(id, limits, on) {
  const key = `draft:${id}`;
  // When the draft was begun, the names of its files, and the unsent message that it was taken from.
  let about = JSON.parse(sessionStorage.getItem(`about-${key}`) ?? "{}");
  const field = h("textarea", { rows: 1, placeholder: "Message", "aria-label": "Message" }, sessionStorage.getItem(key));
  const picker = h("input", { type: "file", multiple: true, hidden: true });
  const [attached, waiting, problem] = ["attached", "unsent", "unsent error"].map((name) => h("div", { class: name }));
  const files = () => chosen.get(id) ?? [];
  const complain = (text, untilReached) => show(problem, text && h("div", { role: "alert", "data-until-reached": untilReached }, text));

  function save(changes) {
    about = { ...about, ...changes };
    sessionStorage.setItem(key, field.value);
    sessionStorage.setItem(`about-${key}`, JSON.stringify(about));
  }

  function draw() {
    const chip = (file) => {
      const remove = () => {
        field.focus();
        keep(files().filter((each) => each !== file));
      };
      return button(`📎 ${file.name} ✕`, remove, { "aria-label": `Remove ${file.name}` });
    };
    const row = (message) =>
      h(
        "div",
        { role: "status" },
        h("span", { class: message.why ? "error" : "muted" }, noteOn(message)),
        h("span", { class: "clip" }, message.text),
        message.why && button("Edit", () => takeBack(message), { "data-key": message.id }),
      );
    show(attached, files().map(chip));
    show(waiting, unsent.filter((each) => each.conversation === id).map(row));
  }

  function keep(kept) {
    chosen.set(id, kept);
    save({ names: kept.map((file) => file.name) });
    draw();
  }

  function attach(added) {
    const all = [...files(), ...added];
    const fitting = all.filter((file) => file.size <= limits.mebibytes * 2 ** 20).slice(0, limits.files);
    const names = all.filter((file) => !fitting.includes(file)).map((file) => file.name);
    const limit = `A message can have ${limits.files} files of ${limits.mebibytes} MiB each.`;
    complain(names.length > 0 && `Not attached: ${names.join(", ")}. ${limit}`);
    keep(fitting.map((file) => (file instanceof File ? copyOf(file) : file)));
  }

  /** A browser refuses to send a file that has changed since it was chosen, so it is read at once. */
  function copyOf(file) {
    const copy = { name: file.name, size: file.size };
    copy.content = file.arrayBuffer().then(
      (bytes) => new Blob([bytes], { type: file.type }),
      () => {
        complain(`Not attached: ${file.name} could not be read.`);
        keep(files().filter((each) => each !== copy));
      },
    );
    return copy;
  }

  function takeBack(message) {
    field.value = [message.text, field.value].filter(Boolean).join("\n");
    field.focus();
    save({ begunAt: message.begunAt, edited: !message.isAnswered && { id: message.id, text: message.text } });
    withdraw(message);
    attach(message.files);
  }

  function onsubmit(event) {
    event.preventDefault();
    if (!field.value.trim() && !files().length) return;
    send(id, field.value, files(), field.value && about.begunAt, about.edited);
    field.value = "";
    save({ edited: null });
    complain(null);
    keep([]);
  }

  /** Returns whether it was sent. */
  async function press(command) {
    const failure = await click(id, command).catch((error) => error);
    complain(failure && `Not sent. ${failure.message}`, !failure?.status);
    return !failure;
  }

  field.addEventListener("beforeinput", () => {
    const replacesAll = field.selectionEnd - field.selectionStart === field.value.length;
    if (replacesAll) save({ begunAt: Date.now() });
  });
  field.addEventListener("input", () => save());
  field.addEventListener("paste", ({ clipboardData }) => clipboardData.files.length && attach(clipboardData.files));
  field.addEventListener("keydown", (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && onsubmit(event));
  picker.addEventListener("change", () => {
    attach(picker.files);
    picker.value = "";
  });
  on("unsent", draw);
  on("dropped", attach);
  if (about.names?.length && !chosen.has(id)) complain(`The reload dropped this draft's files. Attach them again: ${about.names.join(", ")}.`);
  draw();
  const element = h(
    "form",
    { class: "composer", onsubmit },
    [problem, waiting, attached, picker],
    button("📎", () => picker.click(), { class: "quiet", "aria-label": "Attach files" }),
    field,
    button("Stop", () => press("!stop")),
    h("button", { class: "primary" }, "Send"),
  );
  return { element, press };
}

function noteOn({ why, isRefused }) {
  if (!why) return "Sending…";
  return isRefused ? `Not sent. ${why}` : `Not sent. ${why} It will be sent as soon as it can be.`;
}
